"""An action changes a job, nodes or a reservation. It is sent at most once, or it expires."""

import uuid
from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from queues.access import acting, audit
from queues.access.identities import identity
from queues.clusters import worker_slots
from queues.jobs import job_actions, node_actions, reservation_actions
from queues.jobs.targets import Target, is_anothers
from queues.models import Action, Cluster, Person
from queues.scheduler.actions import ADMIN_HOLD, NODE_VERBS, RESERVATION_VERBS, ActionType
from queues.scheduler.backend import BackendError, NotConnected, Unreachable

MAX_AT_ONCE = 200
# Later, the job may no longer be in the state that its owner saw.
SEND_WITHIN = timedelta(minutes=5)
_ANSWER_WITHIN = timedelta(minutes=20)  # longer than any cluster's timeout
_KEPT = timedelta(days=30)
_CHECK = "Check whether it took effect."
_PERFORM = {
    "jobs": job_actions.perform,
    "nodes": node_actions.perform,
    "reservations": reservation_actions.perform,
}


def create(
    owner: Person,
    batch: uuid.UUID,
    verb: ActionType,
    targets: Iterable[Target],
    setting: str = "",
    question: int | None = None,
) -> None:
    rows = [
        Action(
            cluster=one.job.cluster,
            target=one.display_id,
            job_id=one.job_id,
            job_name=one.job.name,
            job_submitted_at=one.submitted_at,
            job_user=one.job.user if is_anothers(one.job, owner) else "",
            only=one.only,
            reason=one.settings or setting,
            shown={"time_limit_s": one.job.time_limit_s} if one.needs_same_limit else {},
            question=question,
        )
        for one in targets
    ]
    for row in rows:
        row.reason = ADMIN_HOLD if row.job_user and verb == ActionType.HOLD else row.reason
    _store(owner, batch, verb, rows)


def create_for_admin(
    owner: Person,
    cluster: Cluster,
    batch: uuid.UUID,
    verb: ActionType,
    target: str,
    reason: str,
    shown: dict[str, str],
    question: int | None = None,
) -> None:
    """Stores an action on nodes or on a reservation."""
    row = Action(cluster=cluster, target=target, reason=reason, shown=shown, question=question)
    _store(owner, batch, verb, [row])


def _store(owner: Person, batch: uuid.UUID, verb: ActionType, rows: list[Action]) -> None:
    """Stores the actions. If the same confirmation is posted twice, the second stores nothing."""
    for row in rows:
        row.owner_id, row.unix_user = owner.pk, identity(owner, row.cluster).user
        row.batch, row.verb, row.asked_at = batch, verb.value, timezone.now()
    Action.objects.bulk_create(rows, ignore_conflicts=True)


def _kind(action: Action) -> str:
    """Returns the name of the source that reads what the action changes."""
    if action.verb in RESERVATION_VERBS:
        return "reservations"
    return "nodes" if action.verb in NODE_VERBS else "jobs"


def is_uncollected(action: Action) -> bool:
    """Returns whether the stored jobs and nodes may not yet show what this action did or found."""
    if action.state in Action.OPEN:
        return True
    if action.state in (Action.State.REFUSED, Action.State.EXPIRED):
        return False
    source = _kind(action)
    since = action.answered_at or action.asked_at
    return not action.cluster.sources.filter(name=source, read_at__gte=since).exists()


def unsent() -> QuerySet[Action]:
    return Action.objects.filter(
        state=Action.State.WAITING,
        asked_at__gt=timezone.now() - SEND_WITHIN,
        cluster__name__in=settings.CLUSTERS,
    )


def send_all(cluster: Cluster) -> bool:
    """Sends the cluster's waiting actions, and returns whether this worker sent any."""
    sent = False
    with worker_slots.to_act(cluster) as slot:
        while slot and (action := unsent().filter(cluster=cluster).first()):
            if unsent().filter(pk=action.pk).update(state=Action.State.SENT):
                sent = True
                _send(cluster, action)
    return sent


def _send(cluster: Cluster, action: Action) -> None:
    try:
        backend = acting.backend_for(action.owner, cluster, action.unix_user)
        if action.needs_an_admin and not action.owner.may_administer:
            raise BackendError("You are no longer an admin.")
        state, answer = _PERFORM[_kind(action)](backend, action)
    except Unreachable as error:
        state, answer = Action.State.UNCONFIRMED, f"{error} {_CHECK}"
        if isinstance(error, NotConnected):
            state, answer = Action.State.EXPIRED, str(error)
        rest = unsent().filter(cluster=cluster, batch=action.batch)
        _close(rest, Action.State.EXPIRED, f"{cluster} did not answer the one before.")
    except BackendError as error:
        state, answer = Action.State.REFUSED, str(error)
    _close(Action.objects.filter(pk=action.pk), state, answer)


def _close(actions: QuerySet[Action], state: Action.State, answer: str) -> None:
    now = timezone.now()
    for action in list(actions):
        if actions.filter(pk=action.pk).update(state=state, answer=answer, answered_at=now):
            detail = ": ".join(filter(None, (str(state.label), action.reason, answer)))
            audit.note(action.owner, action.verb, subject(action), detail, cluster=action.cluster)


def subject(action: Action) -> str:
    """Names the target for the audit log."""
    return f"{action.target} of {action.job_user}" if action.job_user else action.target


def expire() -> None:
    now = timezone.now()
    for state, timeout, outcome, answer in (
        (Action.State.WAITING, SEND_WITHIN, Action.State.EXPIRED, "No worker took it in time."),
        (Action.State.SENT, _ANSWER_WITHIN, Action.State.UNCONFIRMED, f"Its worker died. {_CHECK}"),
    ):
        _close(Action.objects.filter(state=state, asked_at__lte=now - timeout), outcome, answer)
    if (old := Action.objects.filter(asked_at__lt=now - _KEPT)).exists():
        old.delete()
