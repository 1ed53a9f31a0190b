"""The lines with which every job says what it runs on, and that it is done."""

import re
from itertools import chain

from launcher.logs.log import Log

_START = "nodeglass: job"
_END = "nodeglass: done"
HEAD = 20_000  # characters in which a job has said what it runs on
LAST_COMMAND = f"echo {_END}"


def commands(*, with_gpus: bool) -> list[str]:
    cpu = "grep -m 1 'model name' /proc/cpuinfo 2> /dev/null | cut -d : -f 2-"
    gpus = "nvidia-smi --query-gpu=name --format=csv,noheader 2> /dev/null | sort -u"
    return [
        f'echo "{_START} $SLURM_JOB_ID starts on $SLURM_JOB_NODELIST"',
        f'echo "nodeglass: cpu$({cpu})"',
        *([f"{gpus} | sed 's/^/nodeglass: gpu /'"] if with_gpus else []),
    ]


def has_end(log: str | Log) -> bool:
    """If it has, every command succeeded, and a network file system has delivered all before it."""
    return f"{_END}\n" in log


def last_start(log: Log) -> Log:
    """An admin can still requeue a job, which then appends to its log.

    The last stamp gets a line of its own, so that it does not stick to a program's last number.
    """
    start, end = log.rfind(f"\n{_START} ") + 1, log.rfind(f"{_END}\n")
    if end > start and log.read(end - 1, end) != "\n":
        return Log(chain(log.between(start, end), ["\n"], log.between(end, len(log))))
    return Log(log.between(start, len(log))) if start else log


def nodelist(log: str) -> str:
    found = re.search(rf"^{_START} [0-9]+ starts on ([\w.,\[\]-]+)\n", log, re.MULTILINE)
    return found[1] if found else ""


def model(log: str, kind: str) -> str:
    """Of the first node's `cpu` or `gpu`. Blank if it is not known, or there are several."""
    found = set(re.findall(rf"^nodeglass: {kind} +(\S.{{0,99}})$", log[:5000], re.MULTILINE))
    name = " ".join(found.pop().split()) if len(found) == 1 else ""
    return "" if re.search("failed|error|no devices", name, re.IGNORECASE) else name
