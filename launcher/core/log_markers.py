"""Every job script prints marker lines that say which hardware it runs on, and that it is done."""

import re
from collections import defaultdict
from itertools import chain

from launcher.logs.log import Log

_START = "nodeglass: job"
_END = "nodeglass: done"
_KERNEL = "nodeglass: kernel"
_LINKS = (
    "(cd /sys/class/infiniband && for port in */ports/*; do grep -q ': ACTIVE' $port/state &&",
    "    echo nodeglass: link $port $(cat $port/link_layer $port/rate); done) 2> /dev/null",
    "echo nodeglass: ethernet $(for nic in /sys/class/net/*/device; do",
    "    cat ${nic%/*}/speed; done 2> /dev/null)",
)
HEAD = 20_000  # The start markers are within this many characters.
LAST_COMMAND = f"echo {_END}"


def commands(*, with_gpus: bool) -> list[str]:
    cpu = "grep -m 1 'model name' /proc/cpuinfo 2> /dev/null | cut -d : -f 2-"
    gpus = "nvidia-smi --query-gpu=name --format=csv,noheader 2> /dev/null | sort -u"
    driver = "sed 's/^/nodeglass: driver /' /sys/module/{nvidia,amdgpu}/version 2> /dev/null"
    return [
        # These come before the start, so that no figure's pattern finds their numbers.
        f'echo "{_KERNEL} $(uname -r)"',
        *([driver] if with_gpus else []),
        *_LINKS,
        f'echo "{_START} $SLURM_JOB_ID starts on $SLURM_JOB_NODELIST"',
        f'echo "nodeglass: cpu$({cpu})"',
        *([f"{gpus} | sed 's/^/nodeglass: gpu /'"] if with_gpus else []),
    ]


def has_end(log: str | Log) -> bool:
    """Tells whether every command succeeded and the file system has delivered the whole log."""
    return f"{_END}\n" in log


def last_start(log: Log) -> Log:
    """Returns the log from its last start, since a job that an admin requeues appends to it.

    The end marker gets a line of its own, so that it does not stick to a program's last number.
    """
    start, end = log.rfind(f"\n{_START} ") + 1, log.rfind(f"{_END}\n")
    if end > start and log.read(end - 1, end) != "\n":
        return Log(chain(log.between(start, end), ["\n"], log.between(end, len(log))))
    return Log(log.between(start, len(log))) if start else log


def system(log: Log) -> tuple[dict[str, list[str]], int]:
    """Returns the markers before the log's last start, by their kind, and where that start is."""
    start, found = log.rfind(f"\n{_START} ") + 1, defaultdict(list)
    _, kernel, rest = log.read(max(0, start - HEAD), start).rpartition(_KERNEL)
    for kind, text in re.findall(r"^nodeglass: (\w+) +([ -~]{1,200})$", kernel + rest, re.M):
        found[kind].append(text.strip())
    return found, start


def nodelist(log: str) -> str:
    found = re.search(rf"^{_START} [0-9]+ starts on ([\w.,\[\]-]+)\n", log, re.MULTILINE)
    return found[1] if found else ""


def model(log: str, kind: str) -> str:
    """Returns the model of the first node's `cpu` or `gpu`, or "" if it is unknown or mixed."""
    found = set(re.findall(rf"^nodeglass: {kind} +(\S.{{0,99}})$", log[:5000], re.MULTILINE))
    name = " ".join(found.pop().split()) if len(found) == 1 else ""
    return "" if re.search("failed|error|no devices", name, re.IGNORECASE) else name
