"""What jobs came to, by user and account, in any period.

A job that has left the queue is booked: its figures are added to those of each day and month that
it touched. So a year is a few lines for each user, and only the rest is counted job by job. Whoever
changes a booked job withdraws it first. Figures are whole numbers, so that this is exact.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from operator import add
from typing import Any, NamedTuple

from django.db.models import F, FloatField, Func, Q, QuerySet, Sum
from django.db.models.functions import Coalesce, Greatest
from django.utils import timezone

from queues import bulk
from queues.models import Job, LedgerLine, Phase
from queues.slurm.values import tres

DAY_S = 86400
_DAY, _EPOCH = timedelta(days=1), date(1970, 1, 1)
_OWNER = ("cluster_id", "user", "account")

Owner = tuple[int, str, str]


class Figures(NamedTuple):
    started: int = 0
    carried: int = 0  # jobs that were running as the period began
    waited_s: int = 0  # by each task, while it was eligible
    gpu_s: int = 0
    cpu_s: int = 0
    node_s: int = 0
    billing_s: int = 0
    measured_cpu_s: int = 0  # these four: of the jobs that accounting measured
    idle_cpu_s: int = 0
    measured_mib_s: int = 0
    unused_mib_s: int = 0

    def plus(self, other: Iterable[int]) -> "Figures":
        return Figures._make(map(add, self, other))


class _Seconds(Func):
    """Since 1970. Numbers are much quicker to fetch than times."""

    template = "round(date_part('epoch', %(expressions)s))"
    output_field = FloatField()

    def as_sqlite(self, *context: Any, **more: Any) -> Any:
        template = "round((julianday(%(expressions)s) - 2440587.5) * 86400)"
        return self.as_sql(*context, template=template, **more)  # type: ignore[misc]


class _Life(NamedTuple):
    cluster_id: int
    user: str
    account: str
    task_count: int | None
    gpus: int | None
    cpus: int
    node_count: int
    memory_mib: int | None
    tres: str
    ran_s: int | None
    cpu_time_s: float | None
    peak_memory_mib: float | None
    submitted: float
    eligible: float | None
    started: float | None
    over: float | None

    def within(self, start: float, end: float, now: float) -> Figures:
        began, last = self.started, self.over or now
        first = self.eligible or (began and self.submitted)
        waited = max(0, min(began or last, end) - max(first, start)) if first else 0
        waited_s = round(waited * (self.task_count or 1))
        if began is None or began >= end or (last <= start and began < start):
            return Figures(waited_s=waited_s)
        ran = max(0, min(last, end) - max(began, start))
        if self.ran_s is not None and last > began:  # Slurm does not say when it was suspended
            ran *= min(1, self.ran_s / (last - began))
        cpu = ran * self.cpus
        measured = idle = sized = unused = 0.0
        if self.cpu_time_s is not None and self.ran_s and self.cpus:
            measured, idle = cpu, cpu * max(0, 1 - self.cpu_time_s / (self.ran_s * self.cpus))
        if self.peak_memory_mib is not None and self.memory_mib:
            sized = ran * self.memory_mib
            unused = ran * max(0, self.memory_mib - self.peak_memory_mib)
        billed = ran * tres.amounts(self.tres).get("billing", self.cpus)
        held = (ran * (self.gpus or 0), cpu, ran * self.node_count, billed)
        amounts = map(round, (*held, measured, idle, sized, unused))
        return Figures(int(began >= start), int(began < start), waited_s, *amounts)


def _lives(jobs: QuerySet[Job]) -> Iterator[_Life]:
    times = (_Seconds(f"{name}_at") for name in _Life._fields[-4:])
    return map(_Life._make, jobs.values_list(*_Life._fields[:-4], *times).iterator(5000))


def book(jobs: QuerySet[Job]) -> None:
    _enter(jobs, 1)
    jobs.update(is_booked=True)


def withdraw(jobs: QuerySet[Job]) -> None:
    if _enter(booked := jobs.filter(is_booked=True), -1):
        booked.update(is_booked=False)


def forget_empty_lines(before: date) -> None:
    empty = LedgerLine.objects.filter(**dict.fromkeys(Figures._fields, 0))
    empty.filter(is_month__in=[False, True], day__lt=before).delete()


def _enter(jobs: QuerySet[Job], sign: int) -> bool:
    lines: defaultdict[tuple[bool, date, Owner], Figures] = defaultdict(Figures)
    for (day, owner), figures in _by_day(jobs).items():
        lines[False, day, owner] = figures
        key = True, day.replace(day=1), owner
        lines[key] = lines[key].plus(figures if day.day == 1 else figures._replace(carried=0))
    names = ("is_month", "day", *_OWNER, *Figures._fields)
    rows = (
        dict(zip(names, (is_month, day, *owner, *(sign * n for n in figures)), strict=True))
        for (is_month, day, owner), figures in lines.items()
    )
    for batch in bulk.batches(rows):
        bulk.insert(LedgerLine, batch, names[:5], adding=Figures._fields)
    return bool(lines)


def _by_day(jobs: QuerySet[Job]) -> dict[tuple[date, Owner], Figures]:
    """Counted job by job."""
    now = timezone.now().timestamp()
    days: defaultdict[tuple[int, Owner], Figures] = defaultdict(Figures)
    for life in _lives(jobs):
        first = min(filter(None, (life.submitted, life.eligible, life.started)))
        for day in range(int(first // DAY_S), int((life.over or now) // DAY_S) + 1):
            key = day, life[:3]
            days[key] = days[key].plus(life.within(day * DAY_S, (day + 1) * DAY_S, now))
    return {(_EPOCH + day * _DAY, owner): figures for (day, owner), figures in days.items()}


def daily(first: date, days: int, which: Q, figure: str) -> Iterator[tuple[date, str, int]]:
    """One figure of what has run, by day and user. Each can come more than once."""
    after = first + days * _DAY
    lines = LedgerLine.objects.filter(which, is_month=False, day__gte=first, day__lt=after)
    yield from lines.exclude(**{figure: 0}).values_list("day", "user", figure)
    unbooked = Job.objects.filter(which, is_booked=False, over_at__gte=midnight(first))
    for jobs in (unbooked, Job.objects.filter(which, Job.ACTIVE, phase=Phase.RUNNING)):
        for (day, (_, user, _)), figures in _by_day(jobs).items():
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


Piece = Iterator[tuple[Owner, Figures]]


def _counted(jobs: QuerySet[Job], start: datetime, end: datetime) -> Piece:
    return _each(jobs.filter(over_at__gte=start), start, end) if start < end else iter(())


def _each(jobs: QuerySet[Job], start: datetime, end: datetime) -> Piece:
    span = start.timestamp(), end.timestamp(), timezone.now().timestamp()
    return ((life[:3], life.within(*span)) for life in _lives(jobs.filter(submitted_at__lt=end)))


def _in_the_queue(jobs: QuerySet[Job], start: datetime, end: datetime) -> Piece:
    """Those that wait are many, and simple enough for the database to add up."""
    yield from _each(jobs.filter(phase=Phase.RUNNING), start, end)
    since = Greatest(_Seconds("eligible_at"), start.timestamp())
    waited = Sum(
        (end.timestamp() - since) * Coalesce(F("task_count"), 1), output_field=FloatField()
    )
    waiting = jobs.filter(phase=Phase.WAITING, eligible_at__lt=end).values_list(*_OWNER)
    for cluster, user, account, seconds in waiting.annotate(waited=waited):
        yield (cluster, user, account), Figures(waited_s=max(0, round(seconds)))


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
        rows = within.values_list(*_OWNER).annotate(**sums)
        yield midnight(since), ((row[:3], Figures._make(map(int, row[3:]))) for row in rows)
