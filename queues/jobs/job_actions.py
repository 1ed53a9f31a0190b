"""This module sends an action on a job to Slurm. `job_outcomes` works out its result.

The stored queue is some seconds old, so the job is read just before the command and just after.
Slurm applies the condition on the job's state where it can, which covers the moment in between.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain

from queues.jobs import changes, job_outcomes, node_actions, signals
from queues.jobs.job_outcomes import ONE_JOB, PAST_TENSE, Tasks
from queues.jobs.targets import is_held
from queues.models import Action
from queues.scheduler import job_ids, states
from queues.scheduler.actions import ActionType
from queues.scheduler.backend import Backend, BackendError, Denied, NotConnected, Unreachable
from queues.scheduler.records import JobRecord


def perform(backend: Backend, action: Action) -> tuple[Action.State, str]:
    verb = ActionType(action.verb)
    try:
        records = _read(backend, action)
    except Unreachable as error:
        raise NotConnected(str(error)) from error
    if records and not any(_is_the_same_job(record, action) for record in records):
        return (
            Action.State.SKIPPED,
            f"Its id is now another job’s, which was not {PAST_TENSE[verb]}.",
        )
    if _would_reach_other_tasks(records, action):
        return Action.State.SKIPPED, (
            f"It was not {PAST_TENSE[verb]}. Slurm knows it only by its array’s id, which would "
            "reach its other tasks too. Cancel the whole array, or wait until they have ended."
        )
    before = _tasks(records, action)
    skipped = {
        index: why
        for index, job in before.items()
        if (why := job_outcomes.why_skipped(job, action))
    }
    sent = {index: job for index, job in before.items() if job and index not in skipped}
    if not sent:
        return Action.State.SKIPPED, job_outcomes.describe_skipped(skipped, verb)
    if obstacle := _why_unsendable(backend, action, records, len(sent)):
        return Action.State.SKIPPED, f"Nothing was sent. {obstacle}"
    said = refusal = ""
    is_idle, doubt = (
        signals.doubt(backend, action, records) if verb == ActionType.SIGNAL else (False, "")
    )
    first = next(iter(sent))
    state = _state_for_slurm(action, sent[first])
    argument = _argument(action, sent, records, state)
    try:
        if verb == ActionType.CHANGE:
            changes.send(backend, action, argument)
        else:
            said = backend.act(verb, argument, action.reason, state)
    except Unreachable:
        raise
    except BackendError as error:
        refusal = str(error)
        if isinstance(error, Denied) and action.job_user:
            refusal += "\n" + node_actions.not_allowed(action, "do this to any job", "Operator")
    try:
        after = _tasks(later := _read(backend, action), action, sent)
        if verb == ActionType.HOLD:
            _release_started(backend, action, after)
        elif (
            verb == ActionType.CHANGE
            and refusal
            and changes.send_resources_again(backend, action, argument, sent[first], after[first])
        ):
            after = _tasks(_read(backend, action), action, sent)
    except BackendError as error:
        if refusal and ONE_JOB in sent and verb != ActionType.CHANGE:  # which can be partly done
            return Action.State.REFUSED, refusal
        raise Unreachable(f"It was sent, but then this failed: {error}") from error
    if verb == ActionType.CHANGE:
        return job_outcomes.of_change(action, sent, after, skipped, refusal)
    outcome, answer = job_outcomes.of_action(action, sent, after, skipped, refusal, said)
    if verb in (ActionType.HOLD, ActionType.RELEASE):
        return job_outcomes.with_holds(action, (outcome, answer), refusal, records, later)
    if doubt and outcome == Action.State.DONE:
        return Action.State.UNCONFIRMED if is_idle else outcome, f"{answer} {doubt}"
    return outcome, answer


def _why_unsendable(
    backend: Backend, action: Action, records: Sequence[JobRecord], count: int
) -> str:
    if action.verb == ActionType.CHANGE:
        return changes.why_unsendable(action, records, count)
    return signals.why_unsendable(backend, action) if action.verb == ActionType.SIGNAL else ""


def _read(backend: Backend, action: Action) -> Sequence[JobRecord]:
    """Another's job is read as the collector's user, since Slurm may hide it from this one."""
    reader = action.cluster.settings.backend if action.job_user else backend
    return reader.queued(action.job_id or job_ids.parse(action.target).job_id)


def _is_the_same_job(job: JobRecord, action: Action) -> bool:
    """A job with a later submit time either has been requeued or has reused the id."""
    if job.user != (action.job_user or action.unix_user):
        return False
    was_requeued = job.restarts > 0 and job.name == action.job_name
    return was_requeued or job.submitted_at == (action.job_submitted_at or job.submitted_at)


def _would_reach_other_tasks(records: Sequence[JobRecord], action: Action) -> bool:
    """A range that is cancelled by naming its tasks, and then requeued, looks like a plain job."""
    is_meant_for_all = action.verb == ActionType.CANCEL and not action.only
    if is_meant_for_all or job_ids.parse(action.target).is_array:
        return False
    others = (job for job in records if job.array_job_id and job.job_id != action.job_id)
    return any(action.verb == ActionType.REQUEUE or job.state not in states.ENDED for job in others)


def _tasks(records: Sequence[JobRecord], action: Action, among: Collection[int] = ()) -> Tasks:
    named = job_ids.parse(action.target)
    if not named.is_array:
        if named.het_offset is not None:
            records = [job for job in records if job.job_id == action.job_id]
        # Among equally active parts, one that the action still applies to stands for the job.
        parts = sorted(records, key=lambda job: bool(job_outcomes.why_skipped(job, action)))
        return {ONE_JOB: min(parts, key=_most_active_first, default=None)}
    found: dict[int, JobRecord] = {}
    for job in (job for job in records if job.array_job_id == named.job_id):
        if (spans := job_ids.parse(job.display_id).tasks) is None:
            raise BackendError("Slurm did not list all of these tasks. Act on the whole array.")
        found |= dict.fromkeys(chain(*spans), job)
    if not among:
        shared = (index for index, job in found.items() if job.job_id == action.job_id)
        among = list(shared if named.tasks is None else chain(*named.tasks)) or [ONE_JOB]
    return {index: found.get(index) for index in among}


def _most_active_first(job: JobRecord) -> tuple[bool, bool, bool]:
    """Returns a sort key: an array or heterogeneous job is in the state of its first part."""
    return job.state in states.ENDED, job.state == "COMPLETING", job.state != "CANCELLED"


def _state_for_slurm(action: Action, job: JobRecord) -> str:
    if not action.only:
        return ""
    if action.only == "waiting":
        return "PENDING"
    return "SUSPENDED" if job.state == "SUSPENDED" else "RUNNING"


def _argument(
    action: Action, sent: Mapping[int, JobRecord], records: Sequence[JobRecord], state: str
) -> str:
    if ONE_JOB in sent:
        return action.target
    array_id = job_ids.parse(action.target).job_id
    if action.verb == ActionType.CANCEL and state == "PENDING" and action.job_id == array_id:
        # Slurm's queue forgets which tasks a record had if they are cancelled by their indices.
        waiting = (job.task_count or 1 for job in records if job.state in states.WAITING)
        if sum(waiting) == len(sent):
            return str(array_id)
    return _with_tasks(array_id, sent)


def _with_tasks(array_id: int, indices: Collection[int]) -> str:
    listed = job_ids.expression(indices)
    return f"{array_id}_{listed}" if len(indices) == 1 else f"{array_id}_[{listed}]"


def _release_started(backend: Backend, action: Action, after: Tasks) -> None:
    """Releases the tasks that started just before a hold reached them.

    Slurm cannot hold only waiting jobs. It marks a running one, to be held if it is requeued.
    """
    marked = [i for i, job in after.items() if job and job.state in states.HOLDING and is_held(job)]
    if marked == [ONE_JOB]:
        backend.act(ActionType.RELEASE, action.target)
    elif marked:
        backend.act(ActionType.RELEASE, _with_tasks(job_ids.parse(action.target).job_id, marked))
