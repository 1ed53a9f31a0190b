"""This module extracts lines and numbers from untrusted text."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from launcher.logs.log import Log
from queues.failures.lines import clip

MAX_LINES = 5
_SHOWN = 400
_READ = 2000
_LINE = re.compile(r"\S[^\n]*")


def lines(log: Log) -> Iterator[str]:
    """Yields the non-blank lines without indentation or tabs, cut so that patterns stay fast."""
    for block in log:
        yield from map(_cut, _LINE.findall(block.replace("\t", "  ")))


def lines_with(blocks: Iterable[str], needle: str, offset: int = 0) -> Iterator[tuple[int, str]]:
    """Yields each line that holds `needle`, with its offset. A long line is cut around it."""
    for block in blocks:
        at = block.find(needle)
        while at >= 0:
            start = block.rfind("\n", 0, at) + 1
            end = block.find("\n", at)
            if end < 0:
                end = len(block)
            if at + len(needle) - start > _SHOWN:
                start = at - _SHOWN // 4
            yield offset + at, _cut(block[start:end]).lstrip()
            at = block.find(needle, end)
        offset += len(block)


def first_lines(log: Log, needle: str, pattern: str = "") -> tuple[str, ...]:
    """Returns the first few lines that hold both `needle` and a match of `pattern`."""
    matching = (line for _, line in lines_with(log, needle) if re.search(pattern, line))
    return tuple(islice(matching, MAX_LINES))


def last_lines(log: Log, before: int | None = None) -> tuple[str, ...]:
    """Returns the end of the log, or the lines above the one that holds the offset `before`."""
    end = len(log) if before is None else before
    tail = log.read(end - 4 * MAX_LINES * _READ, end)
    if before is not None:
        tail = tail.rpartition("\n")[0]
    return tuple(clip(line.rstrip()) for line in _LINE.findall(tail)[-MAX_LINES:])


def _cut(line: str) -> str:
    """Shortens a long line without splitting a number."""
    if len(line) > _READ:
        line = line[: _READ + 1].rstrip("0123456789.,+-eE")[:_READ] or "…"
    return line.rstrip()


def number(value: object) -> float | None:
    """Returns a float, or None if it is no number or so extreme that products would overflow."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    try:
        read = float(value)
    except (ValueError, OverflowError):
        return None
    return read if read == 0 or 1e-30 < abs(read) < 1e30 else None


def whole(value: object) -> int | None:
    read = number(value)
    return int(read) if read is not None and read >= 0 and read.is_integer() else None
