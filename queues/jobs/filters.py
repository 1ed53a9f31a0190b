"""A job filter selects the same jobs in two ways: as a query, and as a mask over a snapshot."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
from django.db.models import Case, Q, QuerySet, When
from django.utils import timezone

from queues.jobs import search_index
from queues.jobs.search_index import JobField
from queues.models import Job, JobNode, Placement
from queues.scheduler import job_ids, states
from queues.snapshot.columns import Categorical, Mask, find
from queues.snapshot.tables import Jobs, Snapshot
from queues.snapshot.usage import MeasuredUsage

SINGLE_STATES = (
    "SUSPENDED",
    "COMPLETED",
    "CANCELLED",
    *sorted(states.FAILURES),
    states.WAS_REQUEUED,
    Job.UNKNOWN,
)
STATES: dict[str, Collection[str]] = {
    "live": states.HOLDING | states.WAITING,
    "running": states.HOLDING,
    "waiting": states.WAITING,
    "stuck": states.WAITING,
    "idle": {"RUNNING"},  # with at least one GPU that it leaves idle
    "ended": Job.OVER,
    "unsuccessful": states.FAILURES,
    **{state.lower(): {state} for state in SINGLE_STATES},
}
_NUMBER = re.compile(r"[0-9]{1,10}")


@dataclass(frozen=True, kw_only=True)
class JobFilter:
    """A job matches if it meets every condition that is set. Visibility is applied apart."""

    user: str = ""  # in any letter case, as are the account, the name and the words
    account: str = ""
    partition: str = ""
    reservation: str = ""
    node: str = ""
    array: int | None = None
    state: str = ""  # a key of STATES
    name_part: str = ""
    words: tuple[str, ...] = ()  # each is part of the job's name, or is its user or its id
    ended_since: datetime | None = None  # jobs that have not ended always match
    submitted_by: datetime | None = None
    running_at: datetime | None = None
    waiting_at: datetime | None = None

    def q(self) -> Q:
        q = Q()
        if self.user:
            q &= search_index.equal_to(JobField.USER, self.user)
        if self.account:
            q &= search_index.equal_to(JobField.ACCOUNT, self.account)
        if self.partition:
            q &= search_index.in_partition(self.partition)
        if self.reservation:  # the second condition lets the database use a partial index
            q &= Q(reservation=self.reservation, reservation__gt="")
        if self.node:
            q &= on_nodes([self.node])
        if self.array:
            q &= Q(array_job_id=self.array)
        if self.state:
            q &= Q(state__in=sorted(STATES[self.state]))
        if self.state == "stuck":
            q &= ~Q(stuck_on="")
        if self.state == "idle":
            q &= Q(usage__idle_gpus__gt=0, usage__current_until__gt=timezone.now())
        if self.name_part:
            q &= search_index.name_contains(self.name_part)
        for word in self.words:
            is_user = search_index.equal_to(JobField.USER, word)
            q &= search_index.name_contains(word) | is_user | with_id(word)
        if self.ended_since:
            q &= Q(over_at=None) | Q(over_at__gte=self.ended_since)
        if self.submitted_by:
            q &= Q(submitted_at__lte=self.submitted_by)
        for at in filter(None, (self.running_at, self.waiting_at)):
            q &= (Q(over_at=None) | Q(over_at__gt=at)) & Q(submitted_at__lte=at)
        if self.running_at:
            q &= Q(started_at__lte=self.running_at)
        if self.waiting_at:
            q &= Q(started_at=None) | Q(started_at__gt=self.waiting_at)
        return q

    def mask(self, snapshot: Snapshot) -> Mask:
        jobs = snapshot.jobs
        mask = np.ones(len(jobs), np.bool_)
        if self.user:
            mask &= _equal_to(jobs.user, self.user)
        if self.account:
            mask &= _equal_to(jobs.account, self.account)
        if self.partition:
            mask &= jobs.partition.map(lambda names: self.partition in names.split(","))
        if self.reservation:
            mask &= jobs.reservation.isin([self.reservation])
        if self.node:  # the snapshot's placements leave out nodes that Slurm no longer has
            alone = jobs.nodelist.isin([self.node]) & (jobs.node_count == 1)
            first = jobs.id.min(initial=1 << 62)
            recent = [pk for some in _placed_on([self.node]) for pk in some.filter(job__gte=first)]
            mask &= alone | (find(jobs.id, np.array(recent, np.int64)) >= 0)
        if self.array:
            mask &= jobs.array_job_id == self.array
        if self.state:
            mask &= jobs.state.isin(STATES[self.state])
        if self.state == "stuck":
            mask &= ~jobs.stuck_on.isin([""])
        if self.state == "idle":
            mask &= MeasuredUsage(snapshot, timezone.now().timestamp()).idle_gpus > 0
        if self.name_part:
            mask &= _contains(jobs.name, self.name_part)
        for word in self.words:
            mask &= _contains(jobs.name, word) | _equal_to(jobs.user, word) | _has_id(jobs, word)
        for at in filter(None, (self.submitted_by, self.running_at, self.waiting_at)):
            mask &= jobs.submitted_s <= at.timestamp()
        if self.running_at:
            mask &= jobs.started_s <= self.running_at.timestamp()
        if self.waiting_at:
            mask &= ~(jobs.started_s <= self.waiting_at.timestamp())
        return mask

    def ended_q(self) -> Q:
        """Selects the ended jobs that match, in a form for which the database has an index."""
        if self.state and Job.OVER.isdisjoint(STATES[self.state]):
            return Q(pk__in=())
        since = max(
            filter(None, (self.ended_since, self.running_at, self.waiting_at)), default=None
        )
        has_ended = Q(over_at__gte=since) if since else Q(over_at__isnull=False)
        return replace(self, ended_since=None).q() & has_ended


def _equal_to(column: Categorical[str], text: str) -> Mask:
    folded = text.lower()
    return column.map(lambda value: value.lower() == folded)


def _contains(column: Categorical[str], text: str) -> Mask:
    folded = text.lower()
    return column.map(lambda value: folded in value.lower())


def on_nodes(names: Collection[str]) -> Q:
    """Selects the jobs that run or ran on any of these nodes."""
    alone = Job.objects.filter(nodelist__in=names, node_count=1).values("pk")
    return Q(pk__in=alone.union(*_placed_on(names)))


def _placed_on(names: Collection[str]) -> list[QuerySet[Any, int]]:
    rows = (one.objects.filter(node__in=names).order_by() for one in (Placement, JobNode))
    return [some.values_list("job", flat=True) for some in rows]


def with_id(text: str) -> Q:
    """Selects the jobs that an id means, such as 811, 811_3 or 811+1. Other text selects none."""
    if _NUMBER.fullmatch(text):
        return Q(job_id=int(text)) | Q(array_job_id=int(text)) | Q(het_job_id=int(text))
    return Q(pk__in=_with_compound_id(text))


def _has_id(jobs: Jobs, text: str) -> Mask:
    if _NUMBER.fullmatch(text):
        ids = jobs.job_id, jobs.array_job_id, jobs.het_job_id
        return np.asarray(np.any([column == int(text) for column in ids], axis=0))
    return np.isin(jobs.id, _with_compound_id(text))


def _with_compound_id(text: str) -> list[int]:
    if task := re.fullmatch(r"([0-9]{1,10})_([0-9]{1,9})", text):
        return _records_of_task(int(task[1]), int(task[2]))
    if lead := re.match(r"([0-9]{1,10})([_+])", text):
        field = "array_job_id" if lead[2] == "_" else "het_job_id"
        named = Job.objects.filter(**{field: int(lead[1])}, display_id=text)
        return list(named.values_list("pk", flat=True))
    return []


def _records_of_task(array_id: int, task: int) -> list[int]:
    """Returns the task's own records, and its range if it waits or was cancelled before it ran."""
    array = Job.objects.filter(array_job_id=array_id)
    rows = array.filter(Q(task_id=task) | Q(display_id__contains="["))
    named = [
        row
        for row in rows.only("display_id", "family", "task_count")
        if job_ids.parse(row.display_id).has_task(task)
    ]
    own = [row for row in named if "[" not in row.display_id]
    counted = {row.family for row in own if row.task_count}
    return [row.pk for row in named if row in own or row.family not in counted]


def latest_first(jobs: QuerySet[Job]) -> QuerySet[Job]:
    """Orders the records of one id so that the current one comes first.

    The submit time is not enough, since a requeued task can wait in a range that is older.
    """
    is_superseded = Case(When(task_count=0, then=1), default=0)
    return jobs.order_by(is_superseded, "-submitted_at", "job_id")
