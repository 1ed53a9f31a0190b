"""This module finds why a job failed by searching its log for known error messages."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import islice

from launcher.logs import text
from launcher.logs.log import Log
from launcher.logs.signatures import FAILURES, Priority, Signature

_Hit = tuple[int, str, tuple[str, ...]]  # the offset, the line, and what the pattern captured


@dataclass(frozen=True, kw_only=True)
class Cause(Signature):
    """A cause is a signature that was found, with its message filled in."""

    lines: tuple[str, ...]
    offset: int
    failed_node: str


def causes_in(log: Log) -> list[Cause]:
    """Returns every cause that the log shows, starting with the one that best explains the rest."""
    found = [_cause(signature, sorted(hits)) for signature, hits in _hits(log).items() if hits]
    found.sort(key=lambda cause: (cause.priority, cause.offset))
    # Only a whole job's cancellation is someone's doing: a step's also follows a crash.
    is_cancelled = found and found[-1].priority is Priority.CANCELLED
    if not is_cancelled or not text.first_lines(log, " CANCELLED AT ", "JOB "):
        return found
    *others, cancelled = found
    signalled = map(log.find, ("Job step aborted", "death signal"))
    since = min([cancelled.offset, *(at for at in signalled if at >= 0)])
    earlier = [one for one in others if one.priority < Priority.OWN_ERROR or one.offset < since]
    return [*earlier, cancelled]


def _hits(log: Log) -> dict[Signature, list[_Hit]]:
    """Finds the first few lines of every signature, in one pass."""
    hits: dict[Signature, list[_Hit]] = defaultdict(list)
    start = 0
    for block in log:
        for signature in FAILURES:
            if len(hits[signature]) >= text.MAX_LINES:
                continue
            pattern = re.compile(signature.pattern)
            unless = re.compile(signature.unless or "(?!)")
            for needle in signature.needles:
                matching = (
                    (offset, line, match.groups())
                    for offset, line in text.lines_with([block], needle, start)
                    if (match := pattern.search(line)) and not unless.search(line)
                )
                hits[signature] += islice(matching, text.MAX_LINES)
        start += len(block)
    return hits


def _cause(signature: Signature, hits: list[_Hit]) -> Cause:
    offset, _, captured = hits[0]
    return Cause(
        **vars(replace(signature, message=text.clip(signature.message.format(*captured)))),
        lines=tuple(dict.fromkeys(text.clip(line) for _, line, _ in hits))[: text.MAX_LINES],
        offset=offset,
        failed_node=captured[0] if signature.priority is Priority.NODE_LOST else "",
    )
