"""Lines and numbers out of text that may hold anything."""

import re
from collections.abc import Iterator

MAX_LINES = 5
_SHOWN = 400
_READ = 2000
_LINE = re.compile(r"\S[^\n]*")


def lines(log: str) -> Iterator[str]:
    """Without blank ones and indentation, and cut, so that no pattern meets an endless line."""
    for match in _LINE.finditer(log):
        yield match[0][:_READ].rstrip()


def lines_with(log: str, needle: str) -> Iterator[tuple[int, str]]:
    """Each line that holds `needle`, with its offset; of a long line, the part around it."""
    at = log.find(needle)
    while at >= 0:
        start = log.rfind("\n", 0, at) + 1
        end = log.find("\n", at)
        if end < 0:
            end = len(log)
        if at + len(needle) - start > _SHOWN:
            start = at - _SHOWN // 4
        yield at, log[start : min(end, start + _READ)].strip()
        at = log.find(needle, end)


def last_lines(log: str) -> tuple[str, ...]:
    tail = log.rstrip()[-MAX_LINES * _READ :]
    return tuple(clip(line) for line in list(lines(tail))[-MAX_LINES:])


def clip(text: str, length: int = _SHOWN) -> str:
    """Short and printable: databases refuse NULs and lone surrogates."""
    if len(text) > length:
        text = text[: length - 1] + "…"
    return "".join(char if char.isprintable() else " " for char in text)


def number(value: object) -> float | None:
    """None also for what no benchmark measures, so that sums and products stay finite."""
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
