"""Booking jobs that have left the queue: their figures are added to each day and month touched.

So a year is a few lines for each user. Whoever changes a booked job withdraws it first. Figures are
whole numbers, so that this is exact.
"""

from collections import defaultdict
from datetime import date

from django.db.models import QuerySet

from queues.db import bulk
from queues.limits.usage_totals import OWNER, Figures, Owner, by_day
from queues.models import Job, LedgerLine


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
    for (day, owner), figures in by_day(jobs).items():
        lines[False, day, owner] = figures
        key = True, day.replace(day=1), owner
        lines[key] = lines[key].plus(figures if day.day == 1 else figures._replace(carried=0))
    names = ("is_month", "day", *OWNER, *Figures._fields)
    rows = (
        dict(zip(names, (is_month, day, *owner, *(sign * n for n in figures)), strict=True))
        for (is_month, day, owner), figures in lines.items()
    )
    for batch in bulk.batches(rows):
        bulk.insert(LedgerLine, batch, names[:5], adding=Figures._fields)
    return bool(lines)
