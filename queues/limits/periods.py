"""What jobs came to in any period: whole days from the ledger, and the rest job by job."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np
from django.db.models import BigIntegerField, Q, QuerySet, Sum
from django.db.models.functions import Cast
from django.utils import timezone

from queues.db import bulk
from queues.limits.usage_totals import OWNER, Owner, Usage, by_day, by_job
from queues.models import Cluster, Job, LedgerLine, Phase
from queues.snapshot import roll
from queues.snapshot.frames import NULL, Frame

_DAY = timedelta(days=1)

Piece = Iterator[tuple[Owner, tuple[int, ...]]]  # in the order of Usage


def daily(first: date, days: int, which: Q, figure: str) -> Iterator[tuple[date, str, int]]:
    """One figure of what has run, by day and user. Each can come more than once."""
    after = first + days * _DAY
    lines = LedgerLine.objects.filter(which, is_month=False, day__gte=first, day__lt=after)
    yield from lines.exclude(**{figure: 0}).values_list("day", "user", figure)
    unbooked = Job.objects.filter(which, is_booked=False, over_at__gte=midnight(first))
    for jobs in (unbooked, Job.objects.filter(which, Job.ACTIVE, phase=Phase.RUNNING)):
        for (day, (_, user, _)), usage in by_day(jobs).items():
            if first <= day < after and (amount := getattr(usage, figure)):
                yield day, user, amount


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def between(start: datetime, end: datetime, clusters: Collection[Cluster]) -> dict[Owner, Usage]:
    now, jobs = timezone.now(), Job.objects.filter(cluster__in=list(clusters))
    first = (start - timedelta(microseconds=1)).astimezone(UTC).date() + _DAY
    after = end.astimezone(UTC).date()
    if now - end < timedelta(seconds=1):  # no booked job is later than the present
        after += _DAY
    booked = jobs.filter(is_booked=True)
    if first < after:
        pieces = [
            (start, _counted(booked, start, midnight(first))),
            *_booked(LedgerLine.objects.filter(cluster__in=list(clusters)), first, after),
            (midnight(after), _counted(booked, midnight(after), end)),
        ]
    else:
        pieces = [(start, _counted(booked, start, end))]
    unbooked = jobs.filter(is_booked=False)
    pieces.append((start, _counted(unbooked.filter(over_at__isnull=False), start, end)))
    pieces.append((start, _in_the_queue(roll.among(jobs, clusters), start, end)))
    found = defaultdict(list)
    for begins, piece in pieces:
        for owner, usage in piece:
            found[owner].append(usage if begins == start else (usage[0], 0, *usage[2:]))
    return {owner: Usage(*map(sum, zip(*each, strict=True))) for owner, each in found.items()}


def _counted(jobs: QuerySet[Job], start: datetime, end: datetime) -> Piece:
    return by_job(jobs.filter(over_at__gte=start), start, end) if start < end else iter(())


def _in_the_queue(jobs: Frame, start: datetime, end: datetime) -> Piece:
    """These are many, and simple enough to add up all at once. Billing is left out."""
    since, until = start.timestamp(), end.timestamp()

    def overlap(first: Any, last: Any) -> Any:
        return (np.minimum(last, until) - np.maximum(first, since)).clip(min=0)

    is_waiting = roll.meets(jobs, Job.WAITING)
    is_plain = ~is_waiting & (jobs["ran_s"] == NULL) & (jobs.amounts("started_s", 1 << 62) < until)
    odd = jobs.take(~is_waiting & ~is_plain).values("id")  # such as the suspended
    for some in bulk.in_batches(Job.objects.all(), odd):
        yield from by_job(some, start, end)
    eligible = np.where(
        is_plain, jobs.amounts("eligible_s", jobs["submitted_s"]), jobs["eligible_s"]
    )
    has_waited = (is_waiting | is_plain) & (eligible != NULL)
    began = np.where(is_plain, jobs["started_s"], until)
    waited = has_waited * overlap(eligible, began) * jobs.amounts("task_count", 1)
    held = (overlap(began, until) * jobs.amounts(n, 0) for n in ("gpus", "cpus", "node_count"))
    amounts = is_plain & (began >= since), is_plain & (began < since), waited, *held
    for owner, sums in jobs.sums(OWNER, *amounts):
        yield owner, Usage(*map(round, sums))


def _booked(
    lines: QuerySet[LedgerLine], first: date, after: date
) -> Iterator[tuple[datetime, Piece]]:
    """Whole months where it can, and days at either end."""
    months = (first - _DAY).replace(day=28) + 4 * _DAY, after
    from_month, to_month = (day.replace(day=1) for day in months)
    if after > timezone.now().astimezone(UTC).date():  # so the last month is all there is of it
        to_month = after
    spans = [(False, first, after)]
    if from_month < to_month:
        spans = [(False, first, from_month), (True, from_month, to_month), (False, to_month, after)]
    for is_month, since, until in spans:
        sums = {f"all_{name}": Sum(name) for name in Usage._fields}
        sums["all_carried"] = Sum("carried", filter=Q(day=since), default=0)
        within = lines.filter(is_month__in=[is_month], day__gte=since, day__lt=until)
        # PostgreSQL's sums are decimals, which are slow to read.
        whole = {name: Cast(total, BigIntegerField()) for name, total in sums.items()}
        rows = within.values_list(*OWNER).annotate(**whole)
        yield midnight(since), ((row[:3], row[3:]) for row in rows)
