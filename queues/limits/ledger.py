"""The ledger holds the usage of finished jobs for each day and month.

Within each account, it is summed by user, by partition and by GPU model. A year's report therefore
reads a few lines for each of those. Code that changes a booked job must withdraw it first. The
amounts are whole numbers, so withdrawing is exact.
"""

from collections import defaultdict
from datetime import date

from django.db.models import QuerySet

from queues.db import bulk
from queues.limits.usage_totals import OWNER, Owner, Usage, by_day
from queues.models import Job, LedgerLine, Split


def book(jobs: QuerySet[Job]) -> None:
    _add(jobs, 1)
    jobs.update(is_booked=True)


def withdraw(jobs: QuerySet[Job]) -> None:
    if _add(booked := jobs.filter(is_booked=True), -1):
        booked.update(is_booked=False)


def forget_empty_lines(before: date) -> None:
    empty = LedgerLine.objects.filter(**dict.fromkeys(Usage._fields, 0))
    empty.filter(split__in=Split.values, is_month__in=[False, True], day__lt=before).delete()


def _add(jobs: QuerySet[Job], sign: int) -> bool:
    lines: defaultdict[tuple[str, bool, date, Owner], Usage] = defaultdict(Usage)
    for (by, day, owner), usage in by_day(jobs, list(Split)).items():
        lines[by.value, False, day, owner] = usage
        key = by.value, True, day.replace(day=1), owner
        lines[key] = lines[key].plus(usage if day.day == 1 else usage._replace(carried=0))
    unique = ("split", "is_month", "day", *OWNER)
    rows = (
        dict(
            zip((*unique, *Usage._fields), (*key, *owner, *(sign * n for n in usage)), strict=True)
        )
        for (*key, owner), usage in lines.items()
    )
    for batch in bulk.batches(rows):
        bulk.insert(LedgerLine, batch, unique, adding=Usage._fields)
    return bool(lines)
