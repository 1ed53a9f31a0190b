"""This module removes what terminals, srun, mpirun and torchrun add to a program's lines."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from launcher.logs import temp_database
from launcher.logs.log import BLOCK, Log
from queues import text_files

_MAX_TASKS = 100_000  # the lines of any further ones stay where they are

_TORCHRUN = re.compile(r"\[(?:default|rank)[0-9]{1,7}\]:")
# srun --label adds this. The part that starts with P is the component of a heterogeneous job.
_SRUN = re.compile(r"^((?:P[0-9]{1,3} )? {0,6}[0-9]{1,7}):(?: |$)", re.MULTILINE)
# Hydra, the launcher of MPICH and Intel MPI, adds this with mpiexec -prepend-rank.
_HYDRA = re.compile(r"\[([0-9]{1,7})\](?: |$)", re.MULTILINE)
# Open MPI's mpirun gives the time, the rank or both, and from version 5 on the host too.
_CTIME = r"[A-Z][a-z]{2} [A-Z][a-z]{2} {1,2}[0-9]{1,2} [0-9]{2}:[0-9]{2}:[0-9]{2} [0-9]{4}"
_RANK = r"\[(?:[\w.@-]{1,80},)?([0-9]{1,7})\](?:\[[\w.-]{1,80}:\w{1,10}\])?"
_MPIRUN = re.compile(rf"(?=[A-Z\[])(?:{_CTIME}|\[{_CTIME}\])?(?:{_RANK})?<std(out|err|diag)>:")
_WITHOUT_SPACE = re.compile(r"<std(?:out|err|diag)>:[^ \n]")

_NUMBERED = re.compile(rf"{_SRUN.pattern}|^{_HYDRA.pattern}", re.MULTILINE)
# A newline is many times faster to search for than the start of a line.
_NUMBERED_LINE = re.compile(rf"\n(?:{_NUMBERED.pattern})", re.MULTILINE)
_ANY = re.compile("|".join(one.pattern for one in (_NUMBERED, _MPIRUN, _TORCHRUN)), re.MULTILINE)
# NCCL's own messages are full of numbers in brackets, from this point on.
_NCCL_MESSAGE = re.compile(r":[0-9]{1,10}:[0-9]{1,10} \[[0-9]{1,3}\] | NCCL (?:INFO|WARN) |$")
_NO_BREAK_SPACE = re.compile(r"(?<![0-9])\xa0|\xa0(?![0-9])")  # unless it groups digits
_AFTER_A_CELL = re.compile(r"(?<= )(?:-?[0-9.]+(?:e[-+][0-9]+)?|N/A)$")

_Line = tuple[str, str]  # the task that wrote it, if that is known, and its text with the newline
_Write = tuple[tuple[str, str], str]  # a rank and its stream, and what it wrote there


class Output:
    """This class gives a log in several forms, all without colour codes or carriage returns."""

    def __init__(self, log: str | Log) -> None:
        self.with_prefixes = Log(map(_plain, Log.of(log)))

    @cached_property
    def has_prefixes(self) -> bool:
        return any(map(_has_prefix, self.with_prefixes))

    @cached_property
    def in_order(self) -> Log:
        """Returns the lines without their prefixes, in the order in which they were written."""
        if not self.has_prefixes:
            return self.with_prefixes
        return Log("".join(line for _, line in lines) for lines in self._lines())

    @cached_property
    def by_task(self) -> Log:
        """Returns the lines without their prefixes, each task's moved up to its first one."""
        return Log(self._regrouped()) if self.has_prefixes else self.with_prefixes

    @cached_property
    def counts_steps(self) -> bool:
        """Tells whether the numbers that start lines are steps. Ranks would include 0."""
        numbers: set[int] = set()
        for block in self.with_prefixes:
            numbers |= {
                int((srun or hydra).split()[-1]) for srun, hydra in _NUMBERED.findall(block)
            }
            numbers = set(sorted(numbers)[:2])
        return len(numbers) > 1 and 0 not in numbers

    def _regrouped(self) -> Iterator[str]:
        store = temp_database.database(self, "lines (place, text)")
        store.execute("CREATE INDEX by_place ON lines (place)")
        places: dict[str, int] = {}
        for lines in self._lines():
            gathered = defaultdict(list)
            for task, line in lines:
                if task and task not in places and len(places) < _MAX_TASKS:
                    places[task] = 2 * len(places) + 1
                gathered[places.get(task, 2 * len(places))].append(line)
            rows = ((place, "".join(some)) for place, some in gathered.items())
            store.executemany("INSERT INTO lines VALUES (?, ?)", rows)
        for (text,) in store.execute("SELECT text FROM lines ORDER BY place, rowid"):
            yield text
        store.close()

    def _lines(self) -> Iterator[list[_Line]]:
        """Yields the lines of each block."""
        # From version 5 on, Open MPI ends every tag with a space.
        is_spaced = not any(map(_WITHOUT_SPACE.search, self.with_prefixes))
        partial_lines: dict[tuple[str, str], str] = {}
        for block in self.with_prefixes:
            if _has_prefix(block):
                yield [
                    (task, _TORCHRUN.sub("", text))
                    for line in re.findall(r".*\n|.+", block)
                    for task, text in _joined_writes(line, partial_lines, is_spaced)
                ]
            else:
                yield [("", block)]
            if sum(map(len, partial_lines.values())) > BLOCK:
                yield _flush(partial_lines)
        yield _flush(partial_lines)


def spans(text: str) -> Iterator[tuple[int, int]]:
    return (match.span() for match in _ANY.finditer(text))


def _plain(block: str) -> str:
    block = text_files.without_escapes(block).replace("\0", "").replace("\N{BYTE ORDER MARK}", "")
    if "\N{NO-BREAK SPACE}" in block:  # as in a log that was copied from a web page or a mail
        block = _NO_BREAK_SPACE.sub(" ", block)
    return block.replace("\r\n", "\n").replace("\r", "\n")


def _has_prefix(block: str) -> bool:
    is_tagged = "<std" in block and _MPIRUN.search(block)
    return bool(is_tagged or _TORCHRUN.search(block) or _NUMBERED_LINE.search(f"\n{block}"))


def _joined_writes(
    line: str, partial_lines: dict[tuple[str, str], str], is_spaced: bool
) -> Iterator[_Line]:
    """mpirun and Hydra tag each write, so a tag, or another rank's line, may interrupt a row."""
    task = ""
    if label := _SRUN.match(line):
        task, line = label[1].strip(), line[label.end() :]
    if "<std" in line and _MPIRUN.search(line):
        before, *parts = _MPIRUN.split(line)
        if before:
            yield task, f"{before}\n"
        writes = [
            ((rank or "", stream), text.removeprefix(" " * is_spaced))
            for rank, stream, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
        ]
    elif tag := _HYDRA.match(line):
        writes = list(_hydra_writes(tag[1], line[tag.end() :]))
    else:
        yield task, line
        return
    for source, text in writes:
        partial_lines[source] = partial_lines.get(source, "") + text
    if line.endswith("\n"):
        source = writes[-1][0]
        yield source[0] or task, partial_lines.pop(source)


def _hydra_writes(rank: str, line: str) -> Iterator[_Write]:
    """Programs print `[3] ` too, so it starts another rank's write only right after a number."""
    start = 0
    message = _NCCL_MESSAGE.search(line)
    for tag in _HYDRA.finditer(line, 0, message.start() if message else 0):
        if tag[1] == rank or _AFTER_A_CELL.search(line, max(tag.start() - 30, 0), tag.start()):
            yield (rank, ""), line[start : tag.start()]
            rank, start = tag[1], tag.end()
    yield (rank, ""), line[start:]


def _flush(partial_lines: dict[tuple[str, str], str]) -> list[_Line]:
    lines = [(rank, f"{_TORCHRUN.sub('', text)}\n") for (rank, _), text in partial_lines.items()]
    partial_lines.clear()
    return lines
