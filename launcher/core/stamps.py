"""The lines with which every job says what it runs on, and that it is done."""

import re

_START = "nodeglass: job"
_END = "nodeglass: done"
LAST_COMMAND = f"echo {_END}"


def commands(*, with_gpus: bool) -> list[str]:
    cpu = "grep -m 1 'model name' /proc/cpuinfo 2> /dev/null | cut -d : -f 2-"
    gpus = "nvidia-smi --query-gpu=name --format=csv,noheader 2> /dev/null | sort -u"
    return [
        f'echo "{_START} $SLURM_JOB_ID starts on $SLURM_JOB_NODELIST"',
        f'echo "nodeglass: cpu$({cpu})"',
        *([f"{gpus} | sed 's/^/nodeglass: gpu /'"] if with_gpus else []),
    ]


def has_end(log: str) -> bool:
    """If it has, a network file system has delivered all that came before."""
    return f"{_END}\n" in log


def last_start(log: str) -> str:
    """An admin can still requeue a job, which then appends to its log."""
    return log[log.rfind(f"\n{_START} ") + 1 :]


def model(log: str, kind: str) -> str:
    """Of the first node's `cpu` or `gpu`. Blank if it is not known, or there are several."""
    found = set(re.findall(rf"^nodeglass: {kind} +(\S.{{0,99}})$", log[:5000], re.MULTILINE))
    name = " ".join(found.pop().split()) if len(found) == 1 else ""
    return "" if re.search("failed|error|no devices", name, re.IGNORECASE) else name
