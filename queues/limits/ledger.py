"""The ledger holds the usage of finished jobs, summed by user and account for each day and month.

A year's report therefore reads a few lines for each user. Code that changes a booked job must
withdraw it first. The amounts are whole numbers, so withdrawing is exact.
"""

from collections import defaultdict
from datetime import date

from django.db.models import QuerySet

from queues.db import bulk
from queues.limits.usage_totals import OWNER, Owner, Usage, by_day
from queues.models import GpuLedgerLine, Job, LedgerLine


def book(jobs: QuerySet[Job]) -> None:
    _add(jobs, 1)
    jobs.update(is_booked=True)


def withdraw(jobs: QuerySet[Job]) -> None:
    if _add(booked := jobs.filter(is_booked=True), -1):
        booked.update(is_booked=False)


def forget_empty_lines(before: date) -> None:
    empty = LedgerLine.objects.filter(**dict.fromkeys(Usage._fields, 0))
    empty.filter(is_month__in=[False, True], day__lt=before).delete()
    GpuLedgerLine.objects.filter(gpu_s=0, day__lt=before).delete()


def _add(jobs: QuerySet[Job], sign: int) -> bool:
    lines: defaultdict[tuple[bool, date, Owner], Usage] = defaultdict(Usage)
    for (day, owner), usage in by_day(jobs).items():
        lines[False, day, owner] = usage
        key = True, day.replace(day=1), owner
        lines[key] = lines[key].plus(usage if day.day == 1 else usage._replace(carried=0))
    names = ("is_month", "day", *OWNER, *Usage._fields)
    rows = (
        dict(zip(names, (is_month, day, *owner, *(sign * n for n in usage)), strict=True))
        for (is_month, day, owner), usage in lines.items()
    )
    for batch in bulk.batches(rows):
        bulk.insert(LedgerLine, batch, names[:5], adding=Usage._fields)
    if lines:
        _add_by_model(jobs.filter(gpus__gt=0), sign)
    return bool(lines)


def _add_by_model(jobs: QuerySet[Job], sign: int) -> None:
    key, amounts = ("day", "cluster_id", "gpu_model", "account"), GpuLedgerLine.AMOUNTS
    rows = (
        dict(zip(key, (day, *owner), strict=True)) | {n: sign * getattr(usage, n) for n in amounts}
        for (day, owner), usage in by_day(jobs, by_model=True).items()
        if usage.gpu_s
    )
    for batch in bulk.batches(rows):
        bulk.insert(GpuLedgerLine, batch, key, adding=amounts)
