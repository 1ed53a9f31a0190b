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
from queues.models import Cluster, Job, LedgerLine, Phase
from queues.snapshot import store
from queues.snapshot.columns import Floats, Ints, group_by
from queues.snapshot.tables import Snapshot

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


def between(start: datetime, end: datetime, clusters: Collection[Cluster]) -> dict[Owner, Usage]:
    """Returns the usage of each cluster, user and account, of all jobs whoever may see them."""
    now, jobs = timezone.now(), Job.objects.filter(cluster__in=list(clusters))
    first = (start - timedelta(microseconds=1)).astimezone(UTC).date() + _DAY
    after = end.astimezone(UTC).date()
    if now - end < timedelta(seconds=1):  # no booked job is later than the present
        after += _DAY
    booked = jobs.filter(is_booked=True)
    pieces = [_from_jobs(jobs.filter(is_booked=False, over_at__isnull=False), start, end)]
    pieces += [_in_the_queue(cluster, start, end) for cluster in clusters]
    if first < after:
        lines = LedgerLine.objects.filter(cluster__in=list(clusters))
        last_day = _from_jobs(booked, midnight(after), end)
        pieces += [
            _from_jobs(booked, start, midnight(first)),
            _from_ledger(lines, first, after, with_carried=start == midnight(first)),
            ((owner, Usage(*usage)._replace(carried=0)) for owner, usage in last_day),
        ]
    else:
        pieces.append(_from_jobs(booked, start, end))
    found = defaultdict(list)
    for owner, usage in itertools.chain(*pieces):
        found[owner].append(usage)
    return {owner: Usage(*map(sum, zip(*each, strict=True))) for owner, each in found.items()}


def _from_jobs(jobs: QuerySet[Job], start: datetime, end: datetime) -> OwnerUsage:
    return by_job(jobs.filter(over_at__gte=start), start, end) if start < end else iter(())


def _in_the_queue(cluster: Cluster, start: datetime, end: datetime) -> OwnerUsage:
    """Adds up the live jobs as columns, since they are many. It leaves billing out."""
    snapshot = store.get(cluster)
    jobs, since, until = snapshot.jobs, start.timestamp(), end.timestamp()

    def overlap(first: Floats, last: Floats | float) -> Any:
        return np.nan_to_num((np.minimum(last, until) - np.maximum(first, since)).clip(min=0))

    is_waiting = jobs.phase == Phase.WAITING
    is_plain = ~is_waiting & np.isnan(jobs.ran_s) & (jobs.started_s < until)
    others = jobs.id[~is_waiting & ~is_plain].tolist()  # such as suspended jobs
    for batch in bulk.in_batches(Job.objects.all(), others):
        yield from by_job(batch, start, end)
    eligible = np.where(is_plain & np.isnan(jobs.eligible_s), jobs.submitted_s, jobs.eligible_s)
    began = np.where(is_plain, jobs.started_s, until)
    waited = (is_waiting | is_plain) * overlap(eligible, began) * jobs.tasks
    ran = overlap(began, until)
    held = (ran * amount for amount in (np.nan_to_num(jobs.gpus), jobs.cpus, jobs.node_count))
    amounts = is_plain & (began >= since), is_plain & (began < since), waited, *held
    owners, groups = group_by_owner(cluster, snapshot)
    sums = [np.bincount(groups, amount).tolist() for amount in amounts]
    for owner, *totals in zip(owners, *sums, strict=True):
        yield owner, Usage(*map(round, totals))


def group_by_owner(cluster: Cluster, snapshot: Snapshot) -> tuple[list[Owner], Ints]:
    """Returns the distinct owners of the live jobs, and for each job the position of its owner."""

    def group() -> tuple[list[Owner], Ints]:
        jobs = snapshot.jobs
        first_rows, groups = group_by(jobs.user.codes, jobs.account.codes)
        names = zip(jobs.user.at(first_rows), jobs.account.at(first_rows), strict=True)
        return [(cluster.pk, user, account) for user, account in names], groups

    return snapshot.cached(group_by_owner, group)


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
