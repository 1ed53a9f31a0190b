"""This module works out which selected jobs an action applies to, and on what condition."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Min

from queues.access.identities import Viewer, identity
from queues.jobs import listing
from queues.jobs.filters import STATES, JobFilter
from queues.models import Job
from queues.scheduler import states
from queues.scheduler.actions import JOB_VERBS, ActionType
from queues.scheduler.records import JobRecord

# An action can be limited to jobs in one of these, which are also filters of the job list.
CONDITIONS = ("waiting", "running", "suspended")
HELD_BY_OWNER, HELD_BY_ADMIN = "JobHeldUser", "JobHeldAdmin"


@dataclass(frozen=True, slots=True)
class Target:
    job: Job
    whole_array: bool = False
    only: str = ""  # one of CONDITIONS, or blank for a job in any state
    shown_id: str = ""  # as confirmed; the record of an array's waiting tasks changes its id
    one_component: bool = False  # and not all of its heterogeneous job
    settings: str = ""  # of a change, if they are not the same for all targets
    needs_same_limit: bool = False  # whether the stored time limit must still be the job's

    @property
    def is_whole(self) -> bool:
        return self.whole_array or bool(self.job.het_job_id and not self.one_component)

    @property
    def job_id(self) -> int:
        return self.job.lead_id if self.is_whole else self.job.job_id

    @property
    def display_id(self) -> str:
        return str(self.job_id) if self.is_whole else self.shown_id or self.job.display_id

    @property
    def submitted_at(self) -> datetime:
        if not self.whole_array:
            return self.job.submitted_at
        queued = Job.objects.filter(family=self.job.family, left_queue_at=None)
        return queued.aggregate(first=Min("submitted_at"))["first"] or self.job.submitted_at

    @property
    def tasks(self) -> listing.ArraySummary:
        return listing.array_summaries(Job.objects.all(), [self.job.family])[self.job.family]


def is_held(job: Job | JobRecord) -> bool:
    return job.priority == 0 or job.reason.startswith("JobHeld")


def why_impossible(
    job: Job | JobRecord | None, verb: ActionType, only: str = "", *, is_anothers: bool = False
) -> str:
    """Returns why this cannot be done to the job, in words that follow "it", or "" if it can.

    An admin can hold another's job over its owner's hold, and the owner then cannot release it.
    """
    if job and job.state in states.CONTINUED:
        return "has been requeued or resized"
    if job is None or (isinstance(job, Job) and job.left_queue_at):
        return "has left the queue"
    if verb == ActionType.REQUEUE and not job.started_at:
        return "has not run"
    if verb == ActionType.REQUEUE and not only:
        return ""
    if job.state in states.ENDED:
        return "has ended"
    if verb == ActionType.SIGNAL and job.state != "COMPLETING":
        return _why_not_signalled(job.state)
    needed = only if verb in (ActionType.CANCEL, ActionType.REQUEUE) else "waiting"
    needed = only or needed if verb == ActionType.CHANGE else needed
    # Slurm also calls a job COMPLETING while it is on its way back into the queue.
    if job.state == "COMPLETING" and (needed or not job.restarts):
        return "is ending"
    if needed and job.state not in STATES[needed]:
        return "has started" if needed == "waiting" else f"is no longer {needed}"
    if "[" in job.display_id and "JobHeld" in job.reason and "," in job.reason:
        return ""  # squeue joins the reasons of a range in which only some tasks are held
    if verb == ActionType.HOLD and is_held(job):
        return "" if is_anothers and job.reason != HELD_BY_ADMIN else "is already held"
    return "is not held" if verb == ActionType.RELEASE and not is_held(job) else ""


def _why_not_signalled(state: str) -> str:
    if state in states.WAITING:
        return "is waiting"
    return {"SUSPENDED": "is suspended", "CONFIGURING": "is waiting for its nodes"}.get(state, "")


def is_anothers(job: Job, viewer: Viewer) -> bool:
    return job.user != identity(viewer, job.cluster).user


def _why_not(viewer: Viewer, job: Job, verb: ActionType, only: str = "") -> str:
    return why_impossible(job, verb, only, is_anothers=is_anothers(job, viewer))


def verbs_for(viewer: Viewer, job: Job) -> list[ActionType]:
    return [verb for verb in reversed(JOB_VERBS) if not _why_not(viewer, job, verb)]


def condition(job: Job, verb: ActionType, state_filter: str = "") -> str:
    """Returns the state that the job must still be in when the action reaches it."""
    if verb == ActionType.REQUEUE:  # a job that finishes meanwhile should not be run again
        return "running" if job.is_holding else ""
    if verb != ActionType.CANCEL or state_filter == "stuck" or "[" in job.display_id:
        return "waiting"
    if job.array_job_id and "_" not in job.display_id:  # or it would mean the whole array
        return "waiting" if job.is_waiting else "running"
    wanted = "running" if state_filter == "idle" else state_filter
    return wanted if wanted in CONDITIONS else ""


def plan(
    viewer: Viewer,
    verb: ActionType,
    jobs: Iterable[Job],
    arrays: Iterable[Job],
    filters: JobFilter | None = None,
) -> tuple[list[Target], list[tuple[Target, str]]]:
    """Returns the targets to act on, and the skipped targets with the reason for each.

    An array is given by any of its records. It means those of its tasks that match the filters.
    """
    state_filter = filters.state if filters else ""
    targets, skipped = [], []
    for job in jobs:
        target = Target(job, only=condition(job, verb, state_filter))
        if why := _why_not(viewer, job, verb, target.only):
            skipped.append((target, f"it {why}"))
        else:
            targets.append(target)
    for job in arrays:
        targets += (found := list(_tasks(viewer, job, verb, filters)))
        if not found:
            skipped.append((Target(job, whole_array=True), "it fits none of its tasks"))
    # An action on one component of a heterogeneous job reaches the others too.
    reached = {_key(one) for one in targets}
    return distinct(targets), [(one, why) for one, why in skipped if _key(one) not in reached]


def _key(target: Target) -> tuple[int, str]:
    return target.job.cluster_id, target.display_id


def distinct(targets: Iterable[Target]) -> list[Target]:
    return list({_key(one): one for one in targets}.values())


def _tasks(
    viewer: Viewer, job: Job, verb: ActionType, filters: JobFilter | None
) -> Iterator[Target]:
    queued = Job.objects.filter(family=job.family, left_queue_at=None)
    tasks = queued.select_related("cluster").order_by("job_id")
    fitting = matching = [task for task in tasks if not _why_not(viewer, task, verb)]
    state_filter = ""
    if filters:
        state_filter = filters.state
        pks = set(queued.filter(filters.q()).values_list("pk", flat=True))
        matching = [task for task in fitting if task.pk in pks]
    is_whole = len(matching) == len(fitting) > 0 and state_filter in ("", "live")
    if verb == ActionType.CANCEL and is_whole:  # in one call, so that no task starts meanwhile
        yield Target(job, whole_array=True)
    else:
        yield from (Target(task, only=condition(task, verb, state_filter)) for task in matching)
