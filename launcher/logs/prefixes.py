"""What terminals and launchers add to a program's output."""

import re
from collections.abc import Iterator

_TERMINAL = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]|[\ufeff\x00]")
_TORCHRUN = re.compile(r"\[(?:default|rank)[0-9]{1,7}\]:")
_MPIRUN = re.compile(r"\[[\w.@-]{1,80},([0-9]{1,7})\]<std(?:out|err|diag)>:")
# The part that starts with P is the component of a heterogeneous job.
_LABEL = re.compile(r"^((?:P[0-9]{1,3} )? {0,6}[0-9]{1,7}):(?: |$)", re.MULTILINE)


def strip(log: str, *, regroup: bool = True) -> str:
    """The log as the programs wrote it.

    Tasks write at the same time, so with `regroup` the lines of each task that `srun --label` or
    mpirun names are moved up to its first one. Without it, lines keep their order in time.
    """
    log = _TERMINAL.sub("", log).replace("\r\n", "\n").replace("\r", "\n")
    log = _TORCHRUN.sub("", log)
    if not _LABEL.search(log) and not _MPIRUN.search(log):
        return log
    if not regroup:
        return "".join(f"{line}\n" for _, line in _by_task(log))
    untagged: list[str] = []
    blocks = [untagged]
    tasks: dict[str, list[str]] = {}
    for task, line in _by_task(log):
        if not task:
            untagged.append(line)
        elif task in tasks:
            tasks[task].append(line)
        else:
            tasks[task], untagged = [line], []
            blocks += [tasks[task], untagged]
    return "".join("\n".join(block) + "\n" for block in blocks if block)


def _by_task(log: str) -> Iterator[tuple[str, str]]:
    """mpirun tags each write, not each line, so another rank's may come in the middle of a row."""
    begun: dict[str, list[str]] = {}
    for line in log.removesuffix("\n").split("\n"):
        task = ""
        if label := _LABEL.match(line):
            task, line = label[1].strip(), line[label.end() :]
        if ">:" not in line:
            yield task, line
            continue
        before, *pieces = _MPIRUN.split(line)
        if before or not pieces:
            yield task, before
        for rank, piece in zip(pieces[::2], pieces[1::2], strict=True):
            begun.setdefault(rank, []).append(piece)
        if pieces:
            yield pieces[-2], "".join(begun.pop(pieces[-2]))
    for rank, rest in begun.items():
        yield rank, "".join(rest)
