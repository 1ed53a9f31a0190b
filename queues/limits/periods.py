"""This module adds up usage for any period: whole days from the ledger, the rest job by job."""

import itertools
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
from queues.models import Cluster, GpuLedgerLine, Job, LedgerLine, Phase
from queues.snapshot import store
from queues.snapshot.columns import Floats, Ints, group_by
from queues.snapshot.tables import Snapshot
from queues.snapshot.usage import MeasuredUsage

_DAY = timedelta(days=1)

OwnerUsage = Iterator[tuple[Owner, tuple[int, ...]]]  # in the order of Usage


def daily(first: date, days: int, which: Q, figure: str) -> Iterator[tuple[date, str, int]]:
    """Yields one field of Usage by day and user. A day and user can come more than once."""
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


def between(
    start: datetime,
    end: datetime,
    clusters: Collection[Cluster],
    *,
    account: str | None = None,
    by_model: bool = False,
) -> dict[Owner, Usage]:
    """Returns the usage of each cluster, user and account, of all jobs whoever may see them.

    With `by_model`, GPU models stand in the users' place, and only the GPU-seconds are whole.
    """
    which = Q(cluster__in=list(clusters)) & (Q() if account is None else Q(account=account))
    now, jobs = timezone.now(), Job.objects.filter(which)
    first = (start - timedelta(microseconds=1)).astimezone(UTC).date() + _DAY
    after = end.astimezone(UTC).date()
    if now - end < timedelta(seconds=1):  # no booked job is later than the present
        after += _DAY

    def from_jobs(some: QuerySet[Job], since: datetime, until: datetime) -> OwnerUsage:
        ended = some.filter(over_at__gte=since)
        return by_job(ended, since, until, by_model=by_model) if since < until else iter(())

    booked = jobs.filter(is_booked=True)
    pieces = [from_jobs(jobs.filter(is_booked=False, over_at__isnull=False), start, end)]
    pieces += [_in_the_queue(cluster, start, end, by_model) for cluster in clusters]
    if first < after:
        lines, is_whole = LedgerLine.objects.filter(which), start == midnight(first)
        last_day = from_jobs(booked, midnight(after), end)
        pieces += [
            from_jobs(booked, start, midnight(first)),
            _from_gpu_ledger(which, first, after)
            if by_model
            else _from_ledger(lines, first, after, with_carried=is_whole),
            ((owner, Usage(*usage)._replace(carried=0)) for owner, usage in last_day),
        ]
    else:
        pieces.append(from_jobs(booked, start, end))
    found = defaultdict(list)
    for owner, usage in itertools.chain(*pieces):
        if account in (None, owner[2]):
            found[owner].append(usage)
    return {owner: Usage(*map(sum, zip(*each, strict=True))) for owner, each in found.items()}


def _in_the_queue(cluster: Cluster, start: datetime, end: datetime, by_model: bool) -> OwnerUsage:
    """Adds up the live jobs as columns, since they are many. It leaves billing out."""
    snapshot, now_s = store.get(cluster), timezone.now().timestamp()
    jobs, since, until = snapshot.jobs, start.timestamp(), end.timestamp()

    def overlap(first: Floats, last: Floats | float) -> Any:
        return np.nan_to_num((np.minimum(last, until) - np.maximum(first, since)).clip(min=0))

    is_waiting = jobs.phase == Phase.WAITING
    is_plain = ~is_waiting & np.isnan(jobs.ran_s) & (jobs.started_s < until)
    others = jobs.id[~is_waiting & ~is_plain].tolist()  # such as suspended jobs
    for batch in bulk.in_batches(Job.objects.all(), others):
        yield from by_job(batch, start, end, by_model=by_model)
    eligible = np.where(is_plain & np.isnan(jobs.eligible_s), jobs.submitted_s, jobs.eligible_s)
    began = np.where(is_plain, jobs.started_s, until)
    ran, measured = overlap(began, until), MeasuredUsage(snapshot, now_s)
    gpu_s, share = ran * np.nan_to_num(jobs.gpus), ran / np.maximum(1, now_s - began)
    read_s = np.minimum(gpu_s, share * np.nan_to_num(measured.of_jobs("gpu_measured_s")))
    amounts = {
        "started": is_plain & (began >= since),
        "carried": is_plain & (began < since),
        "waited_s": (is_waiting | is_plain) * overlap(eligible, began) * jobs.tasks,
        "gpu_s": gpu_s,
        "cpu_s": ran * jobs.cpus,
        "node_s": ran * jobs.node_count,
        "measured_gpu_s": read_s,
        "used_gpu_s": read_s * np.nan_to_num(measured.of_jobs("gpu_percent")) / 100,
    }
    owners, groups = group_by_owner(cluster, snapshot, by_model=by_model)
    sums = np.zeros((len(owners), len(Usage._fields)), np.int64)
    for name, amount in amounts.items():
        sums[:, Usage._fields.index(name)] = np.bincount(groups, amount).round()
    yield from zip(owners, map(tuple, sums.tolist()), strict=True)


def group_by_owner(
    cluster: Cluster, snapshot: Snapshot, *, by_model: bool = False
) -> tuple[list[Owner], Ints]:
    """Returns the distinct owners of the live jobs, and for each job the position of its owner."""

    def group() -> tuple[list[Owner], Ints]:
        jobs = snapshot.jobs
        who = jobs.gpu_types.recode(",".join) if by_model else jobs.user
        first_rows, groups = group_by(who.codes, jobs.account.codes)
        names = zip(who.at(first_rows), jobs.account.at(first_rows), strict=True)
        return [(cluster.pk, user, account) for user, account in names], groups

    return snapshot.cached((group_by_owner, by_model), group)


def _from_gpu_ledger(which: Q, first: date, after: date) -> OwnerUsage:
    amounts = GpuLedgerLine.AMOUNTS
    lines = GpuLedgerLine.objects.filter(which, day__gte=first, day__lt=after)
    sums = {f"all_{name}": Cast(Sum(name), BigIntegerField()) for name in amounts}
    for row in lines.values_list("cluster", "gpu_model", "account").annotate(**sums):
        yield row[:3], Usage(**dict(zip(amounts, row[3:], strict=True)))


def _from_ledger(
    lines: QuerySet[LedgerLine], first: date, after: date, *, with_carried: bool
) -> OwnerUsage:
    """Reads the lines of whole months, and adds or takes off those of the days at either end."""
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
