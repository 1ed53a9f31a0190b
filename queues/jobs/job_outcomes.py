"""This module compares a job before and after an action, and describes the outcome."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from queues.jobs import changes, signals
from queues.jobs.targets import HELD_BY_ADMIN, HELD_BY_OWNER, is_held, why_impossible
from queues.models import Action
from queues.scheduler import job_ids, states
from queues.scheduler.actions import ActionType
from queues.scheduler.records import JobRecord

PAST_TENSE = {
    ActionType.CANCEL: "cancelled",
    ActionType.HOLD: "held",
    ActionType.RELEASE: "released",
    ActionType.REQUEUE: "requeued",
    ActionType.CHANGE: "changed",
    ActionType.SIGNAL: "signalled",
}
_STILL_THE_OWNERS = "is still held by the owner, since only an operator can replace that hold"
_ONLY_AN_OPERATOR = "If an administrator holds a job, Slurm lets only an operator release it."
_PLURAL = {"is": "are", "has": "have", "was": "were"}
ONE_JOB = -1  # in place of a task's index, for a target that is not a list of tasks
_LONGEST_LIST = 60  # characters; past that, tasks are counted and not named

# This maps a task's index to its record, or to None if the task is not in the queue.
Tasks = Mapping[int, JobRecord | None]


def why_skipped(job: JobRecord | None, action: Action) -> str:
    if job and action.verb == ActionType.REQUEUE and _was_requeued(job, action):
        return "has already been requeued"
    verb = ActionType(action.verb)
    return why_impossible(job, verb, action.only, is_anothers=bool(action.job_user))


def _was_requeued(job: JobRecord, action: Action) -> bool:
    seen = action.job_submitted_at or job.submitted_at
    return job.restarts > 0 and (job.state in states.WAITING or job.submitted_at > seen)


def of_action(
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
        is_refused = refusal and (index == ONE_JOB or verb == ActionType.SIGNAL)
        if not is_refused and _took_effect(action, before, now, said):
            done[index] = _effect(action, now)
        elif why := why_skipped(now, action):
            left[index] = why
        elif verb == ActionType.HOLD and not refusal and now and now.reason == HELD_BY_OWNER:
            left[index] = _STILL_THE_OWNERS
        else:
            unexplained[index] = f"was not {PAST_TENSE[verb]}"
    if len(unexplained) == len(sent) and not left and refusal:
        return Action.State.REFUSED, refusal
    answer = _sentences(done | _left_out(left, verb) | unexplained)
    if unexplained:
        answer += f"\n{refusal}" if refusal else " Slurm gave no reason."
    if done:
        return (Action.State.PARTIAL if left or unexplained else Action.State.DONE), answer
    return (Action.State.REFUSED if unexplained else Action.State.SKIPPED), answer


def with_holds(
    action: Action,
    result: tuple[Action.State, str],
    refusal: str,
    before: Sequence[JobRecord],
    after: Sequence[JobRecord],
) -> tuple[Action.State, str]:
    """Adds to the result of a hold or a release who holds what, where that is not plain."""
    outcome, answer = result
    old, new = _holds_of_components(before), _holds_of_components(after)
    if len(set(new.values())) > 1:
        outcome = Action.State.PARTIAL if new != old else outcome
        answer = " ".join(f"{name} {words}." for name, words in new.items())
        answer += f"\n{refusal}" if refusal else ""
    is_admins = any(job.reason == HELD_BY_ADMIN for job in after if job.het_job_id)
    if action.verb == ActionType.RELEASE and (is_admins or "permission denied" in answer):
        answer += f"\n{_ONLY_AN_OPERATOR}"
    return outcome, answer


def _holds_of_components(records: Sequence[JobRecord]) -> dict[str, str]:
    holders = {HELD_BY_OWNER: "is held, and the owner can undo that"}
    holders[HELD_BY_ADMIN] = "is held by an administrator"
    return {
        job.display_id: holders.get(job.reason, "is held" if is_held(job) else "is not held")
        for job in sorted(records, key=lambda job: job.job_id)
        if job.het_job_id
    }


def of_change(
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
        effect, why = effects[key], why_skipped(now, action)
        is_all = is_all and effect.is_all and effect.is_any
        if why and not effect.is_any:
            left[index] = why
            continue
        lines[not why] |= dict.fromkeys(effect.lines)
        done[index] = f"{effect.words}, and {why}" if why else effect.words
    if not done:
        return Action.State.SKIPPED, describe_skipped(left, ActionType.CHANGE)
    answer = [_sentences(done | _left_out(left, ActionType.CHANGE)), *(lines[True] or lines[False])]
    if refusal:
        answer.append(f"Slurm said: {refusal}")
    elif not all(effect.is_all for effect in effects.values()):
        answer.append("Slurm reported no error.")
    if not any(effect.is_any for effect in effects.values()):
        is_doubtful = any(effect.is_doubtful for effect in effects.values())
        return Action.State.UNCONFIRMED if is_doubtful else Action.State.REFUSED, "\n".join(answer)
    return Action.State.DONE if is_all else Action.State.PARTIAL, "\n".join(answer)


def describe_skipped(reasons: Mapping[int, str], verb: ActionType) -> str:
    return _sentences(_left_out(reasons, verb))


def _took_effect(action: Action, before: JobRecord, now: JobRecord | None, said: str) -> bool:
    verb = ActionType(action.verb)
    if verb == ActionType.SIGNAL:  # it may end the job, and scancel may pass over one in silence
        runs_on = now and now.restarts == before.restarts and not why_impossible(now, verb)
        return bool(said or runs_on)
    if verb == ActionType.CANCEL:  # waiting tasks that are cancelled can vanish from the queue
        return now is None or now.state in ("CANCELLED", "COMPLETING")
    if now is None:
        return False
    if verb == ActionType.HOLD:
        is_still_the_owners = before.reason == now.reason == HELD_BY_OWNER
        is_ignored = bool(action.job_user) and is_still_the_owners
        return now.state in states.WAITING and is_held(now) and not is_ignored
    if verb == ActionType.RELEASE:
        return now.state not in states.WAITING or not is_held(now)
    return now.restarts > before.restarts


def _effect(action: Action, now: JobRecord | None) -> str:
    past = PAST_TENSE[ActionType(action.verb)]
    # Before 24.05 scancel tests the state itself, a moment before it acts.
    if action.only == "waiting" and action.verb == ActionType.CANCEL and now and now.started_at:
        return f"has started at the last moment, and was {past} all the same"
    if action.verb == ActionType.HOLD and action.job_user and now:
        if now.reason == HELD_BY_OWNER:  # as a coordinator's hold is
            return "was held, but the owner can undo that, since you lack an operator’s rights"
        if now.reason != HELD_BY_ADMIN:  # such as "job requeued in held state", which stays
            return "was held, though Slurm does not show whether the owner can undo that"
    if action.verb == ActionType.SIGNAL:
        since = why_impossible(now, ActionType.SIGNAL)
        return f"was {past}: {signals.words(action)}{f'. It {since}' if since else ''}"
    return f"was {past}"


def _left_out(reasons: Mapping[int, str], verb: ActionType) -> dict[int, str]:
    needs_no_more = (
        "is already held",
        "is not held",
        "has already been requeued",
        _STILL_THE_OWNERS,
    )
    return {
        index: why if why in needs_no_more else f"{why}, and was not {PAST_TENSE[verb]}"
        for index, why in reasons.items()
    }


def _sentences(by_task: Mapping[int, str]) -> str:
    alike = defaultdict(list)
    for index, words in by_task.items():
        alike[words].append(index)
    return " ".join(_sentence(indices, words) for words, indices in alike.items())


def _sentence(indices: Sequence[int], words: str) -> str:
    if len(indices) == 1:
        return f"It {words}." if indices[0] == ONE_JOB else f"Task {indices[0]} {words}."
    listed = job_ids.expression(indices)
    subject = f"Tasks {listed}" if len(listed) <= _LONGEST_LIST else f"{len(indices):,} tasks"
    return f"{subject} {' '.join(_PLURAL.get(word, word) for word in words.split())}."
