"""This module looks for the cause of a failure in logs on a cluster, at a bounded cost.

A small log is read whole. Of a large one it reads the start, the end, and what stands around the
first error messages that a search on the cluster finds in between.
"""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from queues.failures.causes import Cause
from queues.failures.finder import NEEDLES, find_cause
from queues.files.questions import Question
from queues.scheduler.backend import Backend, BackendError
from queues.scheduler.files import FileChunk

_START_BYTES, _END_BYTES = 128 << 10, 384 << 10
_AROUND_BYTES = 16 << 10
_MOST_PLACES, _MOST_LINES_JUDGED = 3, 500
_NEEDLE = re.compile("|".join(map(re.escape, NEEDLES)).encode())


class Effort(NamedTuple):
    whole_bytes: int  # a log up to this size is read whole
    search_s: float
    search_from: int = 0


QUICK, THOROUGH = Effort(_START_BYTES + _END_BYTES, 0), Effort(2 << 20, 20)


@dataclass(frozen=True, kw_only=True)
class LogFinding:
    cause: Cause | None = None
    path: str = ""
    offset: int = 0  # of the line that shows it
    unsearched_from: int | None = None  # where a search gave up, if one did
    has_skipped: bool = False  # whether more effort would read more
    remark: str = ""  # why no log was read


class FindError(Question[LogFinding], frozen=True):
    """This question finds the cause of a failure, or else the first error that was not fatal."""

    path: str
    start: int = 0  # of the search, after an earlier one has found nothing up to there

    def answer(self, backend: Backend) -> LogFinding:
        if not (end := end_of(backend, self.path)):
            raise BackendError("There is no such file.")
        effort = THOROUGH._replace(search_from=self.start)
        return find(backend, {self.path: end}, effort, or_survived=True)


def end_of(backend: Backend, path: str) -> FileChunk | None:
    return backend.read_file(path, _END_BYTES)


def find(
    backend: Backend,
    ends: dict[str, FileChunk],
    effort: Effort,
    state: str = "",
    job_id: int | None = None,
    *,
    or_survived: bool = False,
) -> LogFinding:
    """Searches a job's files as if they were one log. `ends` has each file's end, by path."""
    parts, unsearched_from = list[tuple[str, FileChunk]](), None
    for path, end in ends.items():
        before, searched_to = _before(backend, path, end, effort)
        parts += [(path, chunk) for chunk in _in_whole_lines([*before, end])]
        unsearched_from = searched_to if searched_to < end.start else unsearched_from
    has_skipped = any(end.size_bytes > effort.whole_bytes for end in ends.values())
    cause = find_cause((chunk.text for _, chunk in parts), state=state, job_id=job_id)
    path, offset = _place(parts, cause) if cause else ("", 0)
    if or_survived and not cause:
        cause, path, offset = next(_errors(parts), (None, "", 0))
    return LogFinding(
        cause=cause,
        path=path,
        offset=offset,
        unsearched_from=unsearched_from,
        has_skipped=has_skipped,
    )


def _before(
    backend: Backend, path: str, end: FileChunk, effort: Effort
) -> tuple[list[FileChunk], int]:
    """Returns the parts before the end, and how far the search has come."""
    is_small = end.size_bytes <= effort.whole_bytes
    if not end.start or not (
        first := backend.read_file(path, end.start if is_small else _START_BYTES, 0)
    ):
        return [], end.start
    chunks, at = [first], max(first.end, effort.search_from)
    deadline = time.monotonic() + effort.search_s
    while at < end.start and len(chunks) <= _MOST_PLACES:
        found = backend.search_file(path, NEEDLES, at)
        for match in found.matches:
            is_new = chunks[-1].end <= match.offset < end.start and len(chunks) <= _MOST_PLACES
            if is_new and find_cause([match.text]):
                start = max(chunks[-1].end, match.offset - _AROUND_BYTES)
                length = min(match.offset + _AROUND_BYTES, end.start) - start
                chunks += filter(None, [backend.read_file(path, length, start)])
        is_stuck, at = found.end <= at, found.end
        if is_stuck or time.monotonic() >= deadline:
            break
    return chunks, at


def _in_whole_lines(chunks: Sequence[FileChunk]) -> Iterator[FileChunk]:
    """Joins chunks that touch. Half a line beside a gap could read as another message."""
    joined: list[tuple[int, bytes]] = []
    for chunk in chunks:
        if joined and joined[-1][0] + len(joined[-1][1]) == chunk.start:
            joined[-1] = joined[-1][0], joined[-1][1] + chunk.data
        else:
            joined.append((chunk.start, chunk.data))
    for number, (start, data) in enumerate(joined, 1):
        line_end = re.search(rb"[\r\n]", data) if start else None
        first = line_end.end() if line_end else 0
        last = len(data) if number == len(joined) else max(map(data.rfind, b"\r\n")) + 1
        data = data[first:last].removesuffix(b"\n") + b"\n"
        yield FileChunk(data=data, start=start + first, size_bytes=chunks[-1].size_bytes)


def _place(parts: Sequence[tuple[str, FileChunk]], cause: Cause) -> tuple[str, int]:
    number = cause.line_number
    for path, chunk in parts:
        if number < (count := chunk.data.count(b"\n")):
            rest = chunk.data.split(b"\n", number)[-1]
            line = rest.partition(b"\n")[0]
            # Progress bars can share the line, each before a carriage return.
            within = max((line.find(shown.encode()[-40:]) for shown in cause.lines), default=-1)
            within = within if within >= 0 else line.rstrip(b"\r").rfind(b"\r") + 1
            return path, chunk.end - len(rest) + within
        number -= count
    return parts[-1][0], parts[-1][1].start


def _errors(parts: Sequence[tuple[str, FileChunk]]) -> Iterator[tuple[Cause, str, int]]:
    """Yields the errors that single lines show, without regard to the lines after them."""
    for path, chunk in parts:
        lines = re.finditer(rb"[^\r\n]+", chunk.data)
        for line in islice((one for one in lines if _NEEDLE.search(one[0])), _MOST_LINES_JUDGED):
            if cause := find_cause([line[0][:2000].decode(errors="replace")]):
                yield cause, path, chunk.start + line.start()
