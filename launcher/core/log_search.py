"""This module searches a log of any size for a regular expression, a block at a time."""

import re
from collections.abc import Iterator

import regex

from launcher.core import patterns
from launcher.logs.log import Log

MAX_AT_ONCE = 32 << 20  # characters, for what cannot be read a block at a time
_OVERLAP = 32 << 10
# How far such a pattern reaches can depend on the log's last line.
_CROSSES_ANY_LINE = re.compile(
    r"\(\?[a-zA-Z01]*[rs]|\[(?:\\[sSdDwW]){2}\]|\.\|\\n|\\n\|\.|\\n\)[*+]"
)


class TooLong(Exception):
    def __init__(self) -> None:
        super().__init__(
            f"A pattern spans more than {MAX_AT_ONCE >> 20} MiB of this log. "
            "Make it match within a line, or a few."
        )


def spans(pattern: "regex.Pattern[str]", log: Log) -> Iterator[tuple[str, list[tuple[int, int]]]]:
    """Yields parts of the log, each with the spans of the first group in it. Raises TimeoutError.

    A match that comes near the end of a part is left for the next, which starts before that match.
    """
    needs_all = _CROSSES_ANY_LINE.search(pattern.pattern)
    if needs_all and len(log) > MAX_AT_ONCE:
        raise TooLong
    part, position, seen, undecided = "", 0, 0, 0
    for block in [log.read()] if needs_all else log if len(log) else [""]:
        part, seen = part + block, seen + len(block)
        is_last = seen == len(log)
        if not is_last and len(part) - position < 2 * undecided:  # or the work would be quadratic
            continue
        limit = len(part) if is_last else len(part) - _OVERLAP
        found, resume = [], max(position, limit)
        for match in pattern.finditer(
            part, position, partial=not is_last, timeout=patterns.TIMEOUT_S
        ):
            if not is_last and match.end() >= limit:
                resume = min(resume, match.start())
                break
            found.append(match.span(min(pattern.groups, 1)))
        yield part, found
        undecided = len(part) - resume
        if undecided > MAX_AT_ONCE:
            raise TooLong
        start = max(resume - _OVERLAP, 0)  # lookbehinds need what came before
        part, position = part[start:], resume - start


def occurs(pattern: str, log: Log) -> bool:
    return any(found for _, found in spans(regex.compile(pattern, regex.MULTILINE), log))
