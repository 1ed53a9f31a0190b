"""Changing jobs and nodes. Each change is sent at most once, and soon or never."""

import uuid
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from queues import slots
from queues.jobs import listing
from queues.models import Action, Cluster, Job, Node, Person
from queues.people import acting, audit
from queues.people.identities import identity
from queues.slurm.backend import BackendError, NotConnected, Unreachable
from queues.slurm.records import JOB_VERBS, Verb

MAX_AT_ONCE = 200
# Later, the job may no longer be in the state that its owner saw.
SEND_WITHIN = timedelta(minutes=5)
_ANSWER_WITHIN = timedelta(minutes=20)  # longer than any cluster's timeout
_KEPT = timedelta(days=30)
_CHECK = "Check whether it took effect."


@dataclass(frozen=True, slots=True)
class Target:
    job: Job
    whole_array: bool = False

    @property
    def job_id(self) -> int:
        """Slurm acts on all the parts of a heterogeneous job at once."""
        return self.job.lead_id if self.whole_array or self.job.het_job_id else self.job.job_id

    @property
    def tasks(self) -> listing.Tasks:
        return listing.tasks_of(Job.objects.all(), [self.job.family])[self.job.family]

    @property
    def display_id(self) -> str:
        return str(self.job_id) if self.whole_array or self.job.het_job_id else self.job.display_id


def obstacle(job: Job, verb: Verb) -> str:
    """Why this cannot be done to the job, or "" if it can."""
    if job.left_queue_at:
        return "it has left the queue"
    if verb == Verb.CANCEL:
        return "it has ended" if job.has_ended else ""
    if verb == Verb.REQUEUE:
        return "" if job.started_at else "it has not run"
    if not job.is_waiting:
        return "it is not waiting"
    if verb == Verb.HOLD:
        return "it is already held" if job.is_held else ""
    return "" if job.is_held else "it is not held"


def verbs_for(job: Job) -> list[Verb]:
    return [verb for verb in reversed(JOB_VERBS) if not obstacle(job, verb)]


def plan(
    verb: Verb, jobs: Iterable[Job], arrays: Iterable[Job], only: Collection[str] = ()
) -> tuple[list[Target], list[tuple[Target, str]]]:
    """What to send, and what is left out and why.

    An array is given by any of its records. It means its tasks, or `only` those in these states.
    """
    targets, skipped = {}, []
    for chosen in (*map(Target, jobs), *(Target(job, whole_array=True) for job in arrays)):
        found = list(_targets(chosen, verb, only))
        targets.update({(target.job.cluster_id, target.job_id): target for target in found})
        if not found:
            why = "it fits none of its tasks" if chosen.whole_array else obstacle(chosen.job, verb)
            skipped.append((chosen, why))
    return list(targets.values()), skipped


def _targets(chosen: Target, verb: Verb, only: Collection[str]) -> Iterator[Target]:
    if not chosen.whole_array:
        yield from () if obstacle(chosen.job, verb) else (chosen,)
        return
    tasks = Job.objects.filter(family=chosen.job.family, left_queue_at=None).order_by("job_id")
    for task in tasks.select_related("cluster").iterator():
        if obstacle(task, verb) or (only and task.state not in only):
            continue
        if verb == Verb.CANCEL and not only:  # in one call, so that no task starts meanwhile
            yield chosen
            return
        yield Target(task)


def order(
    owner: Person, batch: uuid.UUID, verb: Verb, targets: Iterable[Target], setting: str = ""
) -> None:
    _order(
        owner,
        batch,
        verb,
        (
            Action(
                cluster=one.job.cluster,
                target=one.display_id,
                job_id=one.job_id,
                job_name=one.job.name,
                reason=setting,
            )
            for one in targets
        ),
    )


def order_for_node(owner: Person, batch: uuid.UUID, verb: Verb, node: Node, reason: str) -> None:
    _order(owner, batch, verb, [Action(cluster=node.cluster, target=node.name, reason=reason)])


def _order(owner: Person, batch: uuid.UUID, verb: Verb, actions: Iterable[Action]) -> None:
    """The same confirmation sent twice orders nothing twice."""
    rows = list(actions)
    for row in rows:
        row.owner_id, row.unix_user = owner.pk, identity(owner, row.cluster).user
        row.batch, row.verb, row.asked_at = batch, verb.value, timezone.now()
    Action.objects.bulk_create(rows, ignore_conflicts=True)


def unsent() -> QuerySet[Action]:
    return Action.objects.filter(
        state=Action.State.WAITING,
        asked_at__gt=timezone.now() - SEND_WITHIN,
        cluster__name__in=settings.CLUSTERS,
    )


def send_all(cluster: Cluster) -> bool:
    """False if there was nothing for this worker to send."""
    sent = False
    with slots.to_act(cluster) as slot:
        while slot and (action := unsent().filter(cluster=cluster).first()):
            if unsent().filter(pk=action.pk).update(state=Action.State.SENT):
                sent = True
                _send(cluster, action)
    return sent


def _send(cluster: Cluster, action: Action) -> None:
    try:
        backend = acting.backend_for(action.owner, cluster, action.unix_user)
        answer = backend.act(Verb(action.verb), action.target, action.reason)
        state = Action.State.DONE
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
    for action in list(actions):
        if actions.filter(pk=action.pk).update(state=state, answer=answer):
            detail = ": ".join(filter(None, (str(state.label), action.reason, answer)))
            audit.note(action.owner, action.verb, action.target, detail, cluster=action.cluster)


def expire() -> None:
    now = timezone.now()
    for state, patience, outcome, answer in (
        (Action.State.WAITING, SEND_WITHIN, Action.State.EXPIRED, "No worker took it in time."),
        (Action.State.SENT, _ANSWER_WITHIN, Action.State.UNCONFIRMED, f"Its worker died. {_CHECK}"),
    ):
        _close(Action.objects.filter(state=state, asked_at__lte=now - patience), outcome, answer)
    if (old := Action.objects.filter(asked_at__lt=now - _KEPT)).exists():
        old.delete()
