"""This module carries out an action on a job, and finds out what came of it.

The stored queue is some seconds old, so the job is read just before the command and just after.
Slurm applies the condition on the job's state where it can, which covers the moment in between.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import chain

from queues.jobs import changes, signals
from queues.jobs.targets import is_held, why_impossible
from queues.models import Action
from queues.scheduler import job_ids, states
from queues.scheduler.actions import ActionType
from queues.scheduler.backend import Backend, BackendError, NotConnected, Unreachable
from queues.scheduler.records import JobRecord

_PAST = {
    ActionType.CANCEL: "cancelled",
    ActionType.HOLD: "held",
    ActionType.RELEASE: "released",
    ActionType.REQUEUE: "requeued",
    ActionType.CHANGE: "changed",
    ActionType.SIGNAL: "signalled",
}
_PLURAL = {"is": "are", "has": "have", "was": "were"}
_ONE_JOB = -1  # in place of a task's index, for a target that is not a list of tasks
_LONGEST_LIST = 60  # characters; past that, tasks are counted and not named

# By the task's index. None stands for one that is not in the queue.
Tasks = Mapping[int, JobRecord | None]


def perform(backend: Backend, action: Action) -> tuple[Action.State, str]:
    verb = ActionType(action.verb)
    try:
        records = _read(backend, action)
    except Unreachable as error:
        raise NotConnected(str(error)) from error
    if records and not any(_is_the_same_job(record, action) for record in records):
        return Action.State.SKIPPED, f"Its id is now another job’s, which was not {_PAST[verb]}."
    if _would_reach_other_tasks(records, action):
        return Action.State.SKIPPED, (
            f"It was not {_PAST[verb]}. Slurm knows it only by its array’s id, which would reach "
            "its other tasks too. Cancel the whole array, or wait until they have ended."
        )
    before = _tasks(records, action)
    skipped = {index: why for index, job in before.items() if (why := _why_skipped(job, action))}
    sent = {index: job for index, job in before.items() if job and index not in skipped}
    if not sent:
        return Action.State.SKIPPED, _sentences(_left_out(skipped, verb))
    if obstacle := _why_unsendable(backend, action, records, len(sent)):
        return Action.State.SKIPPED, f"Nothing was sent. {obstacle}"
    said = refusal = ""
    is_idle, doubt = (
        signals.doubt(backend, action, records) if verb == ActionType.SIGNAL else (False, "")
    )
    try:
        state = _state_for_slurm(action, next(iter(sent.values())))
        argument = _argument(action, sent, records, state)
        if verb == ActionType.CHANGE:
            changes.send(backend, action, argument)
        else:
            said = backend.act(verb, argument, action.reason, state)
    except Unreachable:
        raise
    except BackendError as error:
        refusal = str(error)
    try:
        after = _tasks(_read(backend, action), action, sent)
        if verb == ActionType.HOLD:
            _release_started(backend, action, after)
    except BackendError as error:
        if refusal and _ONE_JOB in sent and verb != ActionType.CHANGE:  # which can be partly done
            return Action.State.REFUSED, refusal
        raise Unreachable(f"It was sent, but then this failed: {error}") from error
    if verb == ActionType.CHANGE:
        return _change_outcome(action, sent, after, skipped, refusal)
    outcome, answer = _outcome(action, sent, after, skipped, refusal, said)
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
        return {_ONE_JOB: min(records, key=_most_active_first, default=None)}
    found: dict[int, JobRecord] = {}
    for job in (job for job in records if job.array_job_id == named.job_id):
        if (spans := job_ids.parse(job.display_id).tasks) is None:
            raise BackendError("Slurm did not list all of these tasks. Act on the whole array.")
        found |= dict.fromkeys(chain(*spans), job)
    if not among:
        shared = (index for index, job in found.items() if job.job_id == action.job_id)
        among = list(shared if named.tasks is None else chain(*named.tasks)) or [_ONE_JOB]
    return {index: found.get(index) for index in among}


def _most_active_first(job: JobRecord) -> tuple[bool, bool, bool]:
    """Returns a sort key: an array or heterogeneous job is in the state of its first part."""
    return job.state in states.ENDED, job.state == "COMPLETING", job.state != "CANCELLED"


def _why_skipped(job: JobRecord | None, action: Action) -> str:
    if job and action.verb == ActionType.REQUEUE and _was_requeued(job, action):
        return "has already been requeued"
    return why_impossible(job, ActionType(action.verb), action.only)


def _was_requeued(job: JobRecord, action: Action) -> bool:
    seen = action.job_submitted_at or job.submitted_at
    return job.restarts > 0 and (job.state in states.WAITING or job.submitted_at > seen)


def _state_for_slurm(action: Action, job: JobRecord) -> str:
    if not action.only:
        return ""
    if action.only == "waiting":
        return "PENDING"
    return "SUSPENDED" if job.state == "SUSPENDED" else "RUNNING"


def _argument(
    action: Action, sent: Mapping[int, JobRecord], records: Sequence[JobRecord], state: str
) -> str:
    if _ONE_JOB in sent:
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
    if marked == [_ONE_JOB]:
        backend.act(ActionType.RELEASE, action.target)
    elif marked:
        backend.act(ActionType.RELEASE, _with_tasks(job_ids.parse(action.target).job_id, marked))


def _outcome(
    action: Action,
    sent: Mapping[int, JobRecord],
    after: Tasks,
    skipped: Mapping[int, str],
    refusal: str,
    said: str,
) -> tuple[Action.State, str]:
    verb, done, left, unexplained = ActionType(action.verb), {}, dict(skipped), {}
    for index, before in sent.items():
        now = after[index]
        # For an array, Slurm also complains of the tasks that it rightly passed over.
        is_refused = refusal and (index == _ONE_JOB or verb == ActionType.SIGNAL)
        if not is_refused and _took_effect(verb, before, now, said):
            done[index] = _effect(action, now)
        elif why := _why_skipped(now, action):
            left[index] = why
        else:
            unexplained[index] = f"was not {_PAST[verb]}"
    if len(unexplained) == len(sent) and not left and refusal:
        return Action.State.REFUSED, refusal
    answer = _sentences(done | _left_out(left, verb) | unexplained)
    if unexplained:
        answer += f"\n{refusal}" if refusal else " Slurm gave no reason."
    if done:
        return (Action.State.PARTIAL if left or unexplained else Action.State.DONE), answer
    return (Action.State.REFUSED if unexplained else Action.State.SKIPPED), answer


def _change_outcome(
    action: Action,
    sent: Mapping[int, JobRecord],
    after: Tasks,
    skipped: Mapping[int, str],
    refusal: str,
) -> tuple[Action.State, str]:
    """Says which tasks were changed, then what each setting is now, then what Slurm said."""
    effects: dict[tuple[int, int], changes.Effect] = {}  # many tasks share a record
    done, left, is_all = {}, dict(skipped), not skipped
    lines: dict[bool, dict[str, None]] = {True: {}, False: {}}  # by whether the task still waits
    for index, before in sent.items():
        now = after[index]
        if (key := (id(before), id(now))) not in effects:
            effects[key] = changes.effect(action, before, now, refusal)
        effect, why = effects[key], _why_skipped(now, action)
        is_all = is_all and effect.is_all and effect.is_any
        if why and not effect.is_any:
            left[index] = why
            continue
        lines[not why] |= dict.fromkeys(effect.lines)
        done[index] = f"{effect.words}, and {why}" if why else effect.words
    if not done:
        return Action.State.SKIPPED, _sentences(_left_out(left, ActionType.CHANGE))
    answer = [_sentences(done | _left_out(left, ActionType.CHANGE)), *(lines[True] or lines[False])]
    if refusal:
        answer.append(f"Slurm said: {refusal}")
    elif not all(effect.is_all for effect in effects.values()):
        answer.append("Slurm reported no error.")
    if not any(effect.is_any for effect in effects.values()):
        is_doubtful = any(effect.is_doubtful for effect in effects.values())
        return Action.State.UNCONFIRMED if is_doubtful else Action.State.REFUSED, "\n".join(answer)
    return Action.State.DONE if is_all else Action.State.PARTIAL, "\n".join(answer)


def _took_effect(verb: ActionType, before: JobRecord, now: JobRecord | None, said: str) -> bool:
    if verb == ActionType.SIGNAL:  # it may end the job, and scancel may pass over one in silence
        runs_on = now and now.restarts == before.restarts and not why_impossible(now, verb)
        return bool(said or runs_on)
    if verb == ActionType.CANCEL:  # waiting tasks that are cancelled can vanish from the queue
        return now is None or now.state in ("CANCELLED", "COMPLETING")
    if now is None:
        return False
    if verb == ActionType.HOLD:
        return now.state in states.WAITING and is_held(now)
    if verb == ActionType.RELEASE:
        return now.state not in states.WAITING or not is_held(now)
    return now.restarts > before.restarts


def _effect(action: Action, now: JobRecord | None) -> str:
    past = _PAST[ActionType(action.verb)]
    # Before 24.05 scancel tests the state itself, a moment before it acts.
    if action.only == "waiting" and action.verb == ActionType.CANCEL and now and now.started_at:
        return f"has started at the last moment, and was {past} all the same"
    if action.verb == ActionType.SIGNAL:
        since = why_impossible(now, ActionType.SIGNAL)
        return f"was {past}: {signals.words(action)}{f'. It {since}' if since else ''}"
    return f"was {past}"


def _left_out(reasons: Mapping[int, str], verb: ActionType) -> dict[int, str]:
    needs_no_more = ("is already held", "is not held", "has already been requeued")
    return {
        index: why if why in needs_no_more else f"{why}, and was not {_PAST[verb]}"
        for index, why in reasons.items()
    }


def _sentences(by_task: Mapping[int, str]) -> str:
    alike = defaultdict(list)
    for index, words in by_task.items():
        alike[words].append(index)
    return " ".join(_sentence(indices, words) for words, indices in alike.items())


def _sentence(indices: Sequence[int], words: str) -> str:
    if len(indices) == 1:
        return f"It {words}." if indices[0] == _ONE_JOB else f"Task {indices[0]} {words}."
    listed = job_ids.expression(indices)
    subject = f"Tasks {listed}" if len(listed) <= _LONGEST_LIST else f"{len(indices):,} tasks"
    return f"{subject} {' '.join(_PLURAL.get(word, word) for word in words.split())}."
