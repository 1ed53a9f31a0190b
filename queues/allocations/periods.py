"""What jobs came to in any period: whole days from the ledger, and the rest job by job."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django.db.models import Count, F, FloatField, Q, QuerySet, Sum
from django.db.models.functions import Coalesce, Greatest, Least
from django.utils import timezone

from queues import bulk
from queues.allocations.figures import OWNER, Figures, Owner, by_day, of_each
from queues.models import Job, LedgerLine, Phase
from queues.seconds import Seconds

_DAY = timedelta(days=1)

Piece = Iterator[tuple[Owner, Figures]]


def daily(first: date, days: int, which: Q, figure: str) -> Iterator[tuple[date, str, int]]:
    """One figure of what has run, by day and user. Each can come more than once."""
    after = first + days * _DAY
    lines = LedgerLine.objects.filter(which, is_month=False, day__gte=first, day__lt=after)
    yield from lines.exclude(**{figure: 0}).values_list("day", "user", figure)
    unbooked = Job.objects.filter(which, is_booked=False, over_at__gte=midnight(first))
    for jobs in (unbooked, Job.objects.filter(which, Job.ACTIVE, phase=Phase.RUNNING)):
        for (day, (_, user, _)), figures in by_day(jobs).items():
            if first <= day < after and (amount := getattr(figures, figure)):
                yield day, user, amount


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def between(start: datetime, end: datetime, which: Q) -> dict[Owner, Figures]:
    """`which` selects by cluster, user or account."""
    now, jobs = timezone.now(), Job.objects.filter(which)
    first = (start - timedelta(microseconds=1)).astimezone(UTC).date() + _DAY
    after = end.astimezone(UTC).date()
    if now - end < timedelta(seconds=1):  # no booked job is later than the present
        after += _DAY
    booked = jobs.filter(is_booked=True)
    if first < after:
        pieces = [
            (start, _counted(booked, start, midnight(first))),
            *_booked(LedgerLine.objects.filter(which), first, after),
            (midnight(after), _counted(booked, midnight(after), end)),
        ]
    else:
        pieces = [(start, _counted(booked, start, end))]
    unbooked = jobs.filter(is_booked=False)
    pieces.append((start, _counted(unbooked.filter(over_at__isnull=False), start, end)))
    pieces.append((start, _in_the_queue(jobs.filter(Job.ACTIVE), start, end)))
    found: defaultdict[Owner, Figures] = defaultdict(Figures)
    for begins, piece in pieces:
        for owner, figures in piece:
            found[owner] = found[owner].plus(
                figures if begins == start else figures._replace(carried=0)
            )
    return found


def _counted(jobs: QuerySet[Job], start: datetime, end: datetime) -> Piece:
    return of_each(jobs.filter(over_at__gte=start), start, end) if start < end else iter(())


def _in_the_queue(jobs: QuerySet[Job], start: datetime, end: datetime) -> Piece:
    """These are many, and simple enough for the database to add up. Billing is left out."""

    def overlap(first: Any, last: Any) -> Any:
        return Greatest(Least(last, end.timestamp()) - Greatest(first, start.timestamp()), 0.0)

    def total(amount: Any) -> Any:
        return Sum(amount, output_field=FloatField(), default=0)

    waiting = jobs.filter(phase=Phase.WAITING, eligible_at__lt=end).values_list(*OWNER)
    waited = overlap(Seconds("eligible_at"), end.timestamp()) * Coalesce("task_count", 1)
    for row in waiting.annotate(waited=total(waited)):
        yield row[:3], Figures(waited_s=round(row[3]))
    begun, is_plain = jobs.filter(phase=Phase.RUNNING), Q(ran_s=None, started_at__lt=end)
    odd = begun.exclude(is_plain).values_list("pk", flat=True)  # such as the suspended
    for some in bulk.in_batches(Job.objects.all(), list(odd)):
        yield from of_each(some, start, end)
    ran = overlap(Seconds("started_at"), end.timestamp())
    sums = {
        "started": Count("pk", filter=Q(started_at__gte=start)),
        "carried": Count("pk", filter=Q(started_at__lt=start)),
        "waited": total(
            overlap(Seconds(Coalesce("eligible_at", "submitted_at")), Seconds("started_at"))
        ),
        **{f"{name}_s": total(ran * F(name)) for name in ("gpus", "cpus", "node_count")},
    }
    for row in begun.filter(is_plain).values_list(*OWNER).annotate(**sums):
        yield row[:3], Figures(*map(round, row[3:]))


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
        sums = {f"all_{name}": Sum(name) for name in Figures._fields}
        sums["all_carried"] = Sum("carried", filter=Q(day=since), default=0)
        within = lines.filter(is_month__in=[is_month], day__gte=since, day__lt=until)
        rows = within.values_list(*OWNER).annotate(**sums)
        yield midnight(since), ((row[:3], Figures._make(map(int, row[3:]))) for row in rows)
