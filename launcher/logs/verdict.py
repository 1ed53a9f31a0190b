"""One status from three witnesses: Slurm, the log's failure signatures, the program's reader."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from launcher.logs import text
from launcher.logs.causes import Cause, causes_in
from launcher.logs.findings import Findings, Reader, Status
from launcher.logs.log import Log
from launcher.logs.prefixes import Output
from launcher.logs.signatures import Rank
from queues.scheduler import states

_DECIDED_BY_SLURM = {
    "TIMEOUT": Status.TIME_LIMIT,
    "DEADLINE": Status.TIME_LIMIT,
    "OUT_OF_MEMORY": Status.HOST_OOM,
    "NODE_FAIL": Status.NODE_FAIL,
    "BOOT_FAIL": Status.NODE_FAIL,
    "PREEMPTED": Status.PREEMPTED,
    "CANCELLED": Status.CANCELLED,
}
_NO_FAILURE = (Status.OK, Status.INCOMPLETE, Status.INVALID)
# A reader knows these from the program's own words; the crash that follows adds nothing.
_DIAGNOSES = (Status.WRONG_RESULT, Status.IO_ERROR, Status.CONFIG_ERROR)
_COMMAND_NOT_FOUND = 127


def judge(
    raw_log: str | Log,
    reader: Reader,
    asked: Mapping[str, Any],
    slurm_state: str | None = None,
    exit_code: int | None = None,
) -> Findings:
    """Without a final `slurm_state`, the log alone decides."""
    output = Output(raw_log)
    found = reader(output, asked)
    log = output.in_order
    causes = causes_in(log)
    if (found.figures or found.details) and exit_code != _COMMAND_NOT_FOUND:
        causes = [cause for cause in causes if not cause.only_at_start]

    state = (slurm_state or "").partition(" ")[0]  # sacct says "CANCELLED by 1000"
    if state in _DECIDED_BY_SLURM:
        return _ended_by_slurm(found, causes, state)
    if state in ("COMPLETED", "FAILED"):
        causes = [cause for cause in causes if cause.status is not Status.CANCELLED]
    if state == "COMPLETED":
        return _completed(found, causes)
    if state == "FAILED":
        return _failed(found, causes, exit_code, log)
    return _explained(found, _unless_survived(found, causes))


def _ended_by_slurm(found: Findings, causes: list[Cause], state: str) -> Findings:
    status, message = _DECIDED_BY_SLURM[state], states.STOPPED_BECAUSE[state]
    if status is Status.CANCELLED and causes and causes[0].rank <= Rank.ENDED_BY_SLURM:
        status = causes[0].status
    # A rank that died is often why the others waited until Slurm ended them.
    others = [c for c in causes if c.status is not status and c.rank >= Rank.HOST_MEMORY]
    if others and others[0].rank <= Rank.PEER_LOST:
        found = _noting(found, others[0].message)
    elif found.status not in _NO_FAILURE and found.lines:
        found = _noting(found, found.message)
    for cause in causes:
        if cause.status is status:
            return _blaming(found, cause)
    return replace(found, status=status, message=message, lines=())


def _completed(found: Findings, causes: list[Cause]) -> Findings:
    if found.status is Status.OK:
        for cause in causes:
            if cause.status is Status.HOST_OOM:
                return _blaming(found, cause)
        fatal = [cause for cause in causes if not cause.survivable]
        return _noting(found, fatal[0].message) if fatal else found
    found = _explained(found, _unless_survived(found, causes))
    guessed = found.status not in _DIAGNOSES and not found.lines and not found.figures
    if found.status is Status.INCOMPLETE or guessed:
        return replace(found, status=Status.INVALID)
    return found


def _failed(found: Findings, causes: list[Cause], exit_code: int | None, log: Log) -> Findings:
    if found.status is Status.INVALID and found.figures:
        found = _noting(found, found.message)
    explained = _explained(found, causes)
    vague = explained.status is Status.CRASHED and (not causes or causes[0].rank is Rank.VAGUE)
    if explained.status not in _NO_FAILURE and not vague:
        return explained
    message = f"The job failed with exit status {exit_code}." if exit_code else "The job failed."
    if vague and not exit_code:
        message = explained.message
    # srun's own report of the exit would otherwise crowd out the program's last words.
    last = text.last_lines(log, causes[0].offset) if causes else ()
    if not causes or causes[0].survivable:
        lines = text.last_lines(log)
    else:
        lines = (*last[1 - text.MAX_LINES :], causes[0].lines[0])
    return replace(found, status=Status.CRASHED, message=message, lines=lines)


def _unless_survived(found: Findings, causes: list[Cause]) -> list[Cause]:
    ran_to_the_end = found.status in (Status.OK, Status.INVALID) and found.figures
    return [] if ran_to_the_end and all(cause.survivable for cause in causes) else causes


def _explained(found: Findings, causes: list[Cause]) -> Findings:
    if not causes:
        return found
    cause = causes[0]
    if found.status in _DIAGNOSES and cause.rank > Rank.GPU_MEMORY:
        return found
    if found.status not in _NO_FAILURE and found.lines and cause.rank >= Rank.PEER_LOST:
        return found
    return _blaming(found, cause)


def _blaming(found: Findings, cause: Cause) -> Findings:
    return replace(
        found,
        status=cause.status,
        message=cause.message,
        lines=cause.lines,
        failed_node=cause.failed_node,
    )


def _noting(found: Findings, message: str) -> Findings:
    return replace(found, notes=(*found.notes, f"The log also shows this: {message}"))
