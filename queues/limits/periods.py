"""This module adds up usage for any period: whole days from the ledger, the rest job by job."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np
from django.db.models import BigIntegerField, Min, Q, QuerySet, Sum, TextField, Value
from django.db.models.functions import Cast, Concat
from django.utils import timezone

from queues.capacity.gpu_models import GpuModels
from queues.db import bulk
from queues.limits.usage_totals import OWNER, PROMPT_S, Owner, Usage, by_day, by_job, total
from queues.models import Cluster, Job, LedgerLine, Phase, Split
from queues.scheduler import suspension, tres
from queues.snapshot import store
from queues.snapshot.columns import Categorical, Floats, Ints, group_by
from queues.snapshot.tables import Snapshot
from queues.snapshot.usage import MeasuredUsage

_DAY = timedelta(days=1)

OwnerUsage = Iterator[tuple[Owner, tuple[int, ...]]]  # in the order of Usage


def daily(
    first: date, days: int, which: Q, figure: str, user: str | None = None
) -> Iterator[tuple[date, str, int]]:
    """Yields one field of Usage by day and user. A day and user can come more than once."""
    after, jobs = first + days * _DAY, Job.objects.filter(which)
    lines = LedgerLine.objects.filter(which, split=Split.USER, is_month__in=[False])
    if user is not None:
        jobs, lines = jobs.filter(user=user), lines.filter(name=user)
    lines = lines.filter(day__gte=first, day__lt=after)
    yield from lines.exclude(**{figure: 0}).values_list("day", "name", figure)
    unbooked = jobs.filter(is_booked=False, over_at__gte=midnight(first))
    for some in (unbooked, jobs.filter(Job.ACTIVE, phase=Phase.RUNNING)):
        for (_, day, (_, name, _)), usage in by_day(some).items():
            if first <= day < after and (amount := getattr(usage, figure)):
                yield day, name, amount


def months(start: datetime, end: datetime) -> list[tuple[datetime, datetime]]:
    """Cuts a period wherever a month of UTC begins."""
    edges, day = [start], start.astimezone(UTC).date()
    while (edge := midnight(day := (day.replace(day=1) + 32 * _DAY).replace(day=1))) < end:
        edges.append(edge)
    return list(itertools.pairwise([*edges, end]))


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def between(
    start: datetime,
    end: datetime,
    clusters: Collection[Cluster],
    *,
    accounts: Collection[str] | None = None,
    by: Split = Split.USER,
) -> dict[Owner, Usage]:
    """Returns the usage by cluster, name and account. It counts all jobs, visible or not."""
    return _between(start, end, clusters, accounts, by, _unbooked(clusters, accounts))


def in_each(
    spans: Iterable[tuple[datetime, datetime]],
    cluster: Cluster,
    *,
    accounts: Collection[str] | None = None,
    by: Split = Split.USER,
) -> list[dict[Owner, Usage]]:
    """Returns `between` for each span. Spans that are too early skip the unbooked jobs."""
    unbooked = _unbooked([cluster], accounts)
    # With any further condition, SQLite may choose an index of all jobs.
    first = Job.objects.filter(is_booked=False).aggregate(at=Min("submitted_at"))["at"]
    first = first or timezone.now()
    return [
        _between(start, end, [cluster], accounts, by, unbooked if first < end else unbooked.none())
        for start, end in spans
    ]


def _between(
    start: datetime,
    end: datetime,
    clusters: Collection[Cluster],
    accounts: Collection[str] | None,
    by: Split,
    unbooked: QuerySet[Job],
) -> dict[Owner, Usage]:
    which = Q(cluster__in=list(clusters)) & (Q() if accounts is None else Q(account__in=accounts))
    now, jobs = timezone.now(), Job.objects.filter(which)
    first = (start - timedelta(microseconds=1)).astimezone(UTC).date() + _DAY
    after = end.astimezone(UTC).date()
    if now - end < timedelta(seconds=1):  # no booked job is later than the present
        after += _DAY

    def from_jobs(some: QuerySet[Job], since: datetime, until: datetime) -> OwnerUsage:
        ended = some.filter(over_at__gte=since)
        return by_job(ended, since, until, by) if since < until else iter(())

    booked = jobs.filter(is_booked=True)
    pieces = [from_jobs(unbooked, start, end)]
    pieces += [_in_the_queue(cluster, start, end, by) for cluster in clusters]
    if first < after:
        lines, is_whole = LedgerLine.objects.filter(which, split=by), start == midnight(first)
        last_day = from_jobs(booked, midnight(after), end)
        pieces += [
            from_jobs(booked, start, midnight(first)),
            _from_ledger(lines, first, after, with_carried=is_whole),
            ((owner, Usage(*usage)._replace(carried=0)) for owner, usage in last_day),
        ]
    else:
        pieces.append(from_jobs(booked, start, end))
    found = defaultdict(list)
    for owner, usage in itertools.chain(*pieces):
        if accounts is None or owner[2] in accounts:
            found[owner].append(usage)
    return {owner: total(each) for owner, each in found.items()}


def _unbooked(clusters: Collection[Cluster], accounts: Collection[str] | None) -> QuerySet[Job]:
    """Returns the ended jobs that are not in the ledger yet.

    They are few, so the query is written to avoid the index of all of an account's jobs.
    """
    jobs = Job.objects.filter(cluster__in=list(clusters), is_booked=False, over_at__isnull=False)
    unindexed = jobs.alias(same_account=Concat("account", Value("", TextField())))
    return jobs if accounts is None else unindexed.filter(same_account__in=accounts)


def _in_the_queue(cluster: Cluster, start: datetime, end: datetime, by: Split) -> OwnerUsage:
    """Adds up the live jobs as columns, since they are many."""
    snapshot, now_s = store.get(cluster), timezone.now().timestamp()
    jobs, since, until = snapshot.jobs, start.timestamp(), end.timestamp()
    if until <= jobs.submitted_s.min(initial=np.inf):
        return

    def overlap(first: Floats, last: Floats | float) -> Any:
        return np.nan_to_num((np.minimum(last, until) - np.maximum(first, since)).clip(min=0))

    is_waiting = jobs.phase == Phase.WAITING
    was_suspended = suspension.seconds(jobs.started_s, jobs.deadline_s, jobs.time_limit_s) > 0
    is_unusual = (
        was_suspended | ~np.isnan(jobs.ran_s) | jobs.gpu_types.map(lambda one: one[1:] > ())
    )
    for batch in bulk.in_batches(Job.objects.all(), jobs.id[~is_waiting & is_unusual].tolist()):
        yield from by_job(batch, start, end, by)
    is_plain = ~is_waiting & ~is_unusual
    has_begun = is_plain & (jobs.started_s < until)
    eligible = np.where(is_plain & np.isnan(jobs.eligible_s), jobs.submitted_s, jobs.eligible_s)
    began = np.where(has_begun, jobs.started_s, until)
    ran, measured = overlap(began, until), MeasuredUsage(snapshot, now_s)
    gpu_s, share = ran * np.nan_to_num(jobs.gpus), ran / np.maximum(1, now_s - began)
    read_s = np.minimum(gpu_s, share * np.nan_to_num(measured.of_jobs("gpu_measured_s")))
    amounts = {
        "gpu_s": gpu_s,
        "measured_gpu_s": read_s,
        "used_gpu_s": read_s * np.nan_to_num(measured.of_jobs("gpu_percent")) / 100,
    }
    if by != Split.MODEL:
        is_new, wait_s = has_begun & (began >= since), np.nan_to_num(began - eligible).clip(0)
        billing = jobs.tres.map(lambda text: tres.amounts(text).get("billing", -1), np.int64)
        amounts |= {
            "started": is_new,
            "carried": has_begun & ~is_new,
            "waited_s": (is_waiting | is_plain) * overlap(eligible, began) * jobs.tasks,
            "cpu_s": ran * jobs.cpus,
            "node_s": ran * jobs.node_count,
            "billing_s": ran * np.where(billing < 0, jobs.cpus, billing),
            "start_waits_s": is_new * wait_s,
            "prompt_starts": is_new & (wait_s <= PROMPT_S),
        }
    owners, groups = group_by_owner(cluster, snapshot, by)
    sums = np.zeros((len(owners), len(Usage._fields)), np.int64)
    for name, amount in amounts.items():
        sums[:, Usage._fields.index(name)] = np.bincount(groups, amount).round()
    yield from zip(owners, map(tuple, sums.tolist()), strict=True)


def group_by_owner(cluster: Cluster, snapshot: Snapshot, by: Split) -> tuple[list[Owner], Ints]:
    """Returns the distinct owners of the live jobs, and for each job the position of its owner."""

    def group() -> tuple[list[Owner], Ints]:
        jobs = snapshot.jobs
        who = _models(snapshot) if by == Split.MODEL else getattr(jobs, by)
        first_rows, groups = group_by(who.codes, jobs.account.codes)
        names = zip(who.at(first_rows), jobs.account.at(first_rows), strict=True)
        return [(cluster.pk, name, account) for name, account in names], groups

    return snapshot.cached((group_by_owner, by), group)


def _models(snapshot: Snapshot) -> Categorical[str]:
    """Returns each job's GPU models, joined by commas. If Slurm names none, its nodes may tell."""
    jobs = snapshot.jobs
    named = jobs.gpu_types.recode(lambda types: ",".join(types).lower())
    unnamed = np.flatnonzero(named.isin([""]) & (jobs.gpus > 0))
    told = jobs.nodelist.take(unnamed).recode(GpuModels.of(snapshot).on_nodes)
    rows = np.arange(len(jobs))
    rows[unnamed] = len(jobs) + np.arange(len(unnamed))
    return Categorical.concatenate([named, told]).take(rows)


def _from_ledger(
    lines: QuerySet[LedgerLine], first: date, after: date, *, with_carried: bool
) -> OwnerUsage:
    """Sums the ledger's whole months, and then adds or subtracts the days at either end."""
    from_month, to_month = _nearest_first_of_month(first), _nearest_first_of_month(after)
    if after > timezone.now().astimezone(UTC).date():  # so the last month is all there is of it
        to_month = after
    spans = [(False, first, after)]
    if abs(first - from_month) + abs(after - to_month) < after - first:  # it reads fewer days
        spans = [(False, first, from_month), (True, from_month, to_month), (False, to_month, after)]
    for is_month, since, until in spans:
        sign, days = 1 if since < until else -1, sorted((since, until))
        # PostgreSQL's sums are decimals, which are slow to read.
        sums = {f"all_{n}": Cast(sign * Sum(n), BigIntegerField()) for n in Usage._fields}
        del sums["all_carried"]
        within = lines.filter(is_month__in=[is_month], day__gte=days[0], day__lt=days[1])
        rows = within.values_list(*OWNER).annotate(**sums)
        yield from ((row[:3], (row[3], 0, *row[4:])) for row in rows)
    if with_carried:
        rows = lines.filter(is_month__in=[False], day=first).values_list(*OWNER, "carried")
        yield from ((row[:3], Usage(carried=row[3])) for row in rows)


def _nearest_first_of_month(day: date) -> date:
    return (day + 15 * _DAY).replace(day=1)
