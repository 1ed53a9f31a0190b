"""This module chooses, among the errors in a log, the one that made the job fail."""

import re
from dataclasses import replace

from queues.failures import lines, scanner
from queues.failures.causes import CauseType
from queues.failures.evidence import FAR, LAST_WORDS, NEARBY, Evidence, led_to_another
from queues.failures.rule import Priority
from queues.failures.rules import banners, programs, resources, slurm
from queues.failures.scanner import Hit
from queues.failures.tracebacks import Handling

# These are numbers of lines.
_ADJACENT = 3
_BODY = 6
_GPU = (CauseType.GPU_OOM, CauseType.GPU_UNUSABLE)
# Other failures end in these, so they never explain another error.
_OUTCOMES = (CauseType.EXCEPTION, CauseType.SEGFAULT, CauseType.MPI)
# Healthy jobs print these in passing more than any others.
_COMMONPLACE = (CauseType.MISSING_FILE, CauseType.PERMISSION, CauseType.NETWORK)
# An error's message is over at these, or at a line of the shell or of a tool that handles files.
_NEXT_COMMAND = re.compile(
    r"Traceback \(most|Execution halted|Exited with exit code|: line [0-9]+: "
    r"|\n(?:cp|mv|cat|tar|gzip|mkdir|head|tail|sed|awk|chmod): "
)


def best(evidence: Evidence) -> Hit | None:
    hits = evidence.hits
    suspects = [
        hit
        for hit in hits
        if hit.rule.type
        and not _follows_a_stop(hit, hits, evidence)
        and not _was_survived(hit, hits, evidence)
    ]
    if not suspects:
        return None
    first = min(suspects, key=lambda hit: _rank(hit, evidence))
    # The lines that go on with an error's message count, however far the log's end is.
    reasons = [
        hit
        for hit in hits
        if hit in suspects or (hit.rule.type and 0 < hit.line_number - first.line_number <= _BODY)
    ]
    return next((hit for hit in reasons if _explains(hit, first)), None) or _unwrapped(first)


def _follows_a_stop(hit: Hit, hits: list[Hit], evidence: Evidence) -> bool:
    """A program that is told to stop often prints errors on its way out."""
    if hit.rule.priority <= Priority.KILLED_FOR_MEMORY:
        return False
    earlier = {one.rule for one in hits if one.offset < hit.offset}
    # Only a whole job's cancellation is someone's doing: a step's also follows a crash.
    is_cancelled = not evidence.has_failed and any(
        one.rule is slurm.CANCELLED and "JOB " in one.message + one.text_after[:300] for one in hits
    )
    if is_cancelled:
        is_after = earlier & {slurm.CANCELLED, programs.SIGNALLED, programs.STEP_ABORTED}
        return bool(is_after) or not hit.stops_program or evidence.is_outlived(hit)
    if hit.rule is resources.KILLED:
        return bool(earlier & {slurm.CANCELLED, programs.SIGNALLED})
    return programs.SIGNALLED in earlier and hit.rule.priority >= Priority.PEER_LOST


def _was_survived(hit: Hit, hits: list[Hit], evidence: Evidence) -> bool:
    if hit.rule.priority <= Priority.KILLED_FOR_MEMORY:
        return False
    failures = [one for one in hits if one.rule.priority is Priority.VAGUE and one.stops_program]
    if not hit.stops_program:
        if hit.rule in banners.LAST_WORDS:
            return evidence.is_outlived(hit) or not _is_last_word(hit, hits, evidence)
        ends = (*(one.line_number for one in failures), evidence.line_count)
        is_minor = hit.rule.type in _COMMONPLACE and not lines.says_error(hit.message)
        reach = _ADJACENT if is_minor and not evidence.has_failed else LAST_WORDS
        is_last = any(0 <= end - hit.line_number <= reach for end in ends)
        return evidence.is_outlived(hit) or not is_last
    if any(0 <= one.line_number - hit.line_number <= FAR for one in failures):
        return False
    if evidence.has_failed:
        return hit.offset < min(evidence.calm_at, evidence.went_on_at)
    if hit.handling is Handling.UNCAUGHT:  # A script's report of success may be unconditional.
        return hit.offset < max(min(evidence.succeeded_at, evidence.went_on_at), evidence.calm_at)
    if hit.is_raised:  # Python's buffered output comes after its traceback.
        return hit.offset < max(evidence.succeeded_at, evidence.calm_at)
    return hit.offset < evidence.went_on_at


def _is_last_word(hit: Hit, hits: list[Hit], evidence: Evidence) -> bool:
    reach = NEARBY if evidence.has_failed else _ADJACENT
    return evidence.line_count - hit.line_number <= reach or any(
        one.rule.priority in (Priority.SYMPTOM, Priority.VAGUE)
        and one.stops_program
        and abs(one.line_number - hit.line_number) <= NEARBY
        for one in hits
    )


def _rank(hit: Hit, evidence: Evidence) -> tuple[bool, float, bool, int]:
    priority: float = hit.rule.priority
    if priority <= Priority.ENDED_BY_SLURM:  # The job may have been requeued, and run again.
        return hit.offset < max(evidence.calm_at, evidence.went_on_at), priority, False, hit.offset
    if priority == Priority.KILLED_FOR_MEMORY:
        return False, priority, False, hit.offset
    if hit.stops_program:
        return evidence.is_outlived(hit), priority, False, hit.offset
    # An error that was merely printed yields to a lost peer, but not to a hint.
    priority = max(priority, Priority.PEER_LOST) + 0.5
    return False, priority, hit.rule.type is CauseType.MISSING_FILE, hit.offset


def _explains(hit: Hit, chosen: Hit) -> bool:
    """Tells whether `hit` is a more exact account of the same failure."""
    kind, distance = chosen.rule.type, hit.line_number - chosen.line_number
    if hit.rule.type in (*_OUTCOMES, kind) or hit.rule.priority > Priority.OWN_ERROR:
        return False
    if kind is CauseType.NCCL:
        return hit.rule.type in _GPU and -LAST_WORDS <= distance <= NEARBY
    if kind in (CauseType.EXCEPTION, CauseType.MISSING_FILE) and led_to_another(chosen):
        return hit.stops_program and 0 < distance < FAR
    # That a file could not be opened does not say why.
    is_open = kind is CauseType.MISSING_FILE and not re.search("(?i)no such|exist", chosen.message)
    if is_open and hit.rule.type in (CauseType.PERMISSION, CauseType.DISK_FULL):
        return 0 < distance <= _BODY
    if kind is not CauseType.EXCEPTION and chosen.rule.priority < Priority.PEER_LOST:
        return False
    if distance < 0:
        if hit.rule.type is CauseType.DISK_FULL:  # Its empty files make later steps fail.
            return distance >= -LAST_WORDS
        return distance >= -_ADJACENT and not (
            chosen.is_raised or chosen.rule is programs.ARGUMENTS
        )
    between = chosen.text_after[: hit.offset - chosen.offset]
    if hit.rule.type in _COMMONPLACE and _NEXT_COMMAND.search(between):
        return False
    reach = FAR if hit.rule.type in _GPU and hit.stops_program else NEARBY
    return distance <= reach and "Traceback (most" not in between


def _unwrapped(hit: Hit) -> Hit:
    """Looks again at an error that no rule knows, in case its message was wrapped."""
    if hit.rule.type is not CauseType.EXCEPTION:
        return hit
    following = hit.after[: 2 if hit.message.endswith(":") else 1]
    if _NEXT_COMMAND.search("\n".join(["", *following])):
        return hit
    parts = [hit.message, *map(lines.without_prefixes, following)]
    for block in scanner.blocks([" ".join(parts), "\n", "".join(parts)]):
        for joined in block.hits():
            if joined.rule.type not in (None, *_OUTCOMES) and not lines.is_warning(parts[-1]):
                return replace(hit, rule=joined.rule, line=joined.line, message=joined.message)
    return hit
