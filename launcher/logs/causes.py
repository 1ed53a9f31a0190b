"""This module gives the failures that `queues.failures` finds in a run's log their statuses."""

from collections import defaultdict
from dataclasses import dataclass

from launcher.logs import log as logs
from launcher.logs import text
from launcher.logs.log import Log
from launcher.logs.log_result import Status
from queues.failures import scanner, wording
from queues.failures.causes import CauseType
from queues.failures.rule import Priority, Rule
from queues.failures.rules import communication, programs, setup, slurm
from queues.failures.scanner import Hit

_STATUS_OF_RULE = {
    communication.COLLECTIVE_TIMEOUT: Status.NCCL_TIMEOUT,
    communication.NO_RENDEZVOUS: Status.RENDEZVOUS_ERROR,
    communication.PORT_IN_USE: Status.RENDEZVOUS_ERROR,
    communication.NO_MPI_PLUGIN: Status.CONFIG_ERROR,
    setup.NOT_IN_SCRIPT: Status.CONFIG_ERROR,
    slurm.CANCELLED: Status.CANCELLED,
}
_STATUS_OF_TYPE: dict[CauseType | None, Status] = {
    CauseType.NODE_FAIL: Status.NODE_FAIL,
    CauseType.PREEMPTED: Status.PREEMPTED,
    CauseType.TIME_LIMIT: Status.TIME_LIMIT,
    CauseType.GPU_OOM: Status.GPU_OOM,
    CauseType.NCCL: Status.NCCL_ERROR,
    CauseType.MISSING_COMMAND: Status.CONFIG_ERROR,
    CauseType.MISSING_PACKAGE: Status.CONFIG_ERROR,
    CauseType.MISSING_LIBRARY: Status.CONFIG_ERROR,
}
# Open MPI says this where other libraries let each rank run alone.
_WITHOUT_PLUGIN = ("appears to have been direct launched", "OMPI was not built with SLURM")
CHOOSE_MPI_PLUGIN = (
    "Set “MPI plugin” to one from `srun --mpi=list` that suits the program's MPI: "
    "pmix for Open MPI, or pmi2 for MPICH and Intel MPI."
)
_ORDER = {Status.GPU_OOM: 0, Status.CONFIG_ERROR: 1}  # among the program's own errors


@dataclass(frozen=True, kw_only=True)
class Cause:
    status: Status
    priority: Priority
    message: str
    lines: tuple[str, ...]
    offset: int
    failed_node: str
    survivable: bool  # programs print it and carry on
    only_at_start: bool  # it explains nothing once the benchmark runs


def causes_in(log: Log) -> list[Cause]:
    """Returns every cause that the log shows, starting with the one that best explains the rest."""
    found = [_cause(hits) for hits in _hits(log).values()]
    found.sort(key=lambda cause: (cause.priority, _ORDER.get(cause.status, 2), cause.offset))
    # Only a whole job's cancellation is someone's doing: a step's also follows a crash.
    is_cancelled = found and found[-1].priority is Priority.CANCELLED
    if not is_cancelled or not text.first_lines(log, " CANCELLED AT ", "JOB "):
        return found
    *others, cancelled = found
    signalled = map(log.find, ("Job step aborted", "death signal"))
    since = min([cancelled.offset, *(at for at in signalled if at >= 0)])
    earlier = [
        one
        for one in others
        if one.priority < Priority.OWN_ERROR or one.status in _ORDER or one.offset < since
    ]
    return [*earlier, cancelled]


def _hits(log: Log) -> dict[Rule, list[Hit]]:
    """Finds the first few lines of every rule, in one pass."""
    hits: dict[Rule, list[Hit]] = defaultdict(list)
    for block in scanner.blocks(log, logs.BLOCK):
        for hit in block.hits():
            if len(hits.get(hit.rule, ())) < text.MAX_LINES and _counts(hit):
                hits[hit.rule].append(hit)
    return hits


def _counts(hit: Hit) -> bool:
    """A run needs a sign that it failed, since its status may be decided by its log alone."""
    rule = hit.rule
    if rule in (programs.SIGNALLED, programs.STEP_ABORTED) or rule.priority is Priority.HINT:
        return False
    if rule is programs.TRACEBACK or hit.stops_program:
        return True
    return _status(rule) in (Status.CONFIG_ERROR, Status.RENDEZVOUS_ERROR, Status.GPU_OOM)


def _status(rule: Rule) -> Status:
    # Only Slurm's own kill says that a point needs more host memory than it was given.
    if rule.priority is Priority.KILLED_FOR_MEMORY:
        return Status.HOST_OOM
    return _STATUS_OF_RULE.get(rule) or _STATUS_OF_TYPE.get(rule.type, Status.CRASHED)


def _cause(hits: list[Hit]) -> Cause:
    first, rule = hits[0], hits[0].rule
    status, message = _status(rule), wording.summary(first)
    if any(words in hit.message for hit in hits for words in _WITHOUT_PLUGIN):
        status = Status.CONFIG_ERROR
        message = f"MPI could not start, for lack of an MPI plugin. {CHOOSE_MPI_PLUGIN}"
    elif status in (Status.CONFIG_ERROR, Status.NCCL_ERROR):
        message += f" {wording.advice(first)}"
    is_vague = status is Status.CRASHED and rule.priority > Priority.OWN_ERROR
    is_from_script = status is Status.CONFIG_ERROR and not first.stops_program
    return Cause(
        status=status,
        priority=Priority.VAGUE if is_vague else rule.priority,
        message=message,
        lines=tuple(dict.fromkeys(map(wording.key_line, hits))),
        offset=first.offset,
        failed_node=wording.node(first) if rule.priority is Priority.NODE_LOST else "",
        survivable=rule.survivable and status is not Status.GPU_OOM,
        only_at_start=is_from_script or rule is communication.PORT_IN_USE,
    )
