"""A run's status follows from Slurm's state, the errors in its log and the program's reader."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from launcher.logs import text
from launcher.logs.causes import Cause, causes_in
from launcher.logs.log import Log
from launcher.logs.log_result import LogResult, Status
from launcher.logs.prefixes import Output
from queues.failures.rule import Priority
from queues.scheduler import states

# A reader takes a log and those of the run's parameter values that are known.
Reader = Callable[[Output, Mapping[str, Any]], LogResult]

# A reader sets this key of `details` if each task ran as an MPI job of its own.
RAN_ALONE = "ran_alone"

_DECIDED_BY_SLURM = {
    "TIMEOUT": Status.TIME_LIMIT,
    "DEADLINE": Status.TIME_LIMIT,
    "OUT_OF_MEMORY": Status.HOST_OOM,
    "NODE_FAIL": Status.NODE_FAIL,
    "BOOT_FAIL": Status.NODE_FAIL,
    "PREEMPTED": Status.PREEMPTED,
    "CANCELLED": Status.CANCELLED,
}
_NOT_THE_JOBS_DOING = (Status.NODE_FAIL, Status.PREEMPTED, Status.CANCELLED)
_NO_FAILURE = (Status.OK, Status.INCOMPLETE, Status.INVALID)
# A reader knows these from the program's own words; the crash that follows adds nothing.
_DIAGNOSES = (Status.WRONG_RESULT, Status.IO_ERROR, Status.CONFIG_ERROR)
_COMMAND_NOT_FOUND = 127


def diagnose(
    raw_log: str | Log,
    reader: Reader,
    requested: Mapping[str, Any],
    slurm_state: str | None = None,
    exit_code: int | None = None,
) -> LogResult:
    """Returns the result of a log. Without a final `slurm_state`, the log alone decides."""
    output = Output(raw_log)
    result = reader(output, requested)
    log = output.in_order
    causes = causes_in(log)
    if (result.figures or result.details) and exit_code != _COMMAND_NOT_FOUND:
        causes = [cause for cause in causes if not cause.only_at_start]

    state = (slurm_state or "").partition(" ")[0]  # sacct says "CANCELLED by 1000"
    # Ranks that run alone fill one GPU, remove each other's files or choose a size of their own,
    # so the errors and limits that they then meet explain nothing.
    if result.details.get(RAN_ALONE) and _DECIDED_BY_SLURM.get(state) not in _NOT_THE_JOBS_DOING:
        return result
    if state in _DECIDED_BY_SLURM:
        return _ended_by_slurm(result, causes, state)
    if state in ("COMPLETED", "FAILED"):
        causes = [cause for cause in causes if cause.status is not Status.CANCELLED]
    if state == "COMPLETED":
        return _completed(result, causes)
    if state == "FAILED":
        return _failed(result, causes, exit_code, log)
    return _with_best_cause(result, _unless_survived(result, causes))


def _ended_by_slurm(result: LogResult, causes: list[Cause], state: str) -> LogResult:
    status, message = _DECIDED_BY_SLURM[state], states.STOPPED_BECAUSE[state]
    if status is Status.CANCELLED and causes and causes[0].priority <= Priority.ENDED_BY_SLURM:
        status = causes[0].status
    # A rank that died is often why the others waited until Slurm ended them.
    others = [c for c in causes if c.status is not status and c.priority > Priority.ENDED_BY_SLURM]
    if others and others[0].priority <= Priority.PEER_LOST:
        result = _with_note(result, others[0].message)
    elif result.status not in _NO_FAILURE and result.lines:
        result = _with_note(result, result.message)
    for cause in causes:
        if cause.status is status:
            return _with_cause(result, cause)
    return replace(result, status=status, message=message, lines=())


def _completed(result: LogResult, causes: list[Cause]) -> LogResult:
    if result.status is Status.OK:
        for cause in causes:
            if cause.status is Status.HOST_OOM:
                return _with_cause(result, cause)
        fatal = [cause for cause in causes if not cause.survivable]
        return _with_note(result, fatal[0].message) if fatal else result
    result = _with_best_cause(result, _unless_survived(result, causes))
    guessed = result.status not in _DIAGNOSES and not result.lines and not result.figures
    if result.status is Status.INCOMPLETE or guessed:
        return replace(result, status=Status.INVALID)
    return result


def _failed(result: LogResult, causes: list[Cause], exit_code: int | None, log: Log) -> LogResult:
    if result.status is Status.INVALID and result.figures:
        result = _with_note(result, result.message)
    explained = _with_best_cause(result, causes)
    vague = explained.status is Status.CRASHED and (
        not causes or causes[0].priority is Priority.VAGUE
    )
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
    return replace(result, status=Status.CRASHED, message=message, lines=lines)


def _unless_survived(result: LogResult, causes: list[Cause]) -> list[Cause]:
    ran_to_the_end = result.status in (Status.OK, Status.INVALID) and result.figures
    return [] if ran_to_the_end and all(cause.survivable for cause in causes) else causes


def _with_best_cause(result: LogResult, causes: list[Cause]) -> LogResult:
    if not causes:
        return result
    cause = causes[0]
    is_decisive = cause.priority < Priority.OWN_ERROR or cause.status is Status.GPU_OOM
    if result.status in _DIAGNOSES and not is_decisive:
        return result
    if result.status not in _NO_FAILURE and result.lines and cause.priority >= Priority.PEER_LOST:
        return result
    return _with_cause(result, cause)


def _with_cause(result: LogResult, cause: Cause) -> LogResult:
    return replace(
        result,
        status=cause.status,
        message=cause.message,
        lines=cause.lines,
        failed_node=cause.failed_node,
    )


def _with_note(result: LogResult, message: str) -> LogResult:
    return replace(result, notes=(*result.notes, f"The log also shows this: {message}"))
