"""Reunites the arrays that 0.1.0 split, and has each task counted by one row."""

import re
from collections import defaultdict
from typing import Any

from django.db import migrations
from django.db.models import Count, Exists, IntegerField, OuterRef, Q, Subquery, Value
from django.db.models.functions import Cast, StrIndex, Substr
from django.utils import timezone

_IS_RANGE = Q(display_id__contains="[")


def _tasks(display_id: str) -> list[range]:
    """Is empty where Slurm did not name them, or cut the list short."""
    found = re.fullmatch(r"\d+_(?:(\d+)|\[([\d,:-]+)(?:%\d+)?\])", display_id)
    spans = re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", found[1] or found[2]) if found else []
    return [range(int(low), int(high or low) + 1, int(step or 1)) for low, high, step in spans]


def _number_tasks(jobs: Any) -> None:
    tasks = jobs.exclude(array_job_id=None)
    index = Substr("display_id", StrIndex("display_id", Value("_")) + 1)
    single = tasks.filter(display_id__contains="_").exclude(_IS_RANGE)
    single.update(task_id=Cast(index, IntegerField()))
    for pk, display_id in list(tasks.filter(_IS_RANGE).values_list("pk", "display_id")):
        if spans := _tasks(display_id):
            jobs.filter(pk=pk).update(task_id=spans[0][0])


def _reunite(jobs: Any) -> None:
    """The queue shows a cancelled range as a plain job, and only accounting names its tasks."""
    cancelled = jobs.filter(state="CANCELLED", started_at=None, het_job_id=None)
    cancelled.filter(array_job_id=None).exclude(digest=0).update(recall_at=timezone.now())
    others = jobs.filter(
        cluster=OuterRef("cluster"),
        array_job_id=OuterRef("job_id"),
        submitted_at=OuterRef("submitted_at"),
    ).exclude(pk=OuterRef("pk"))
    leads = cancelled.filter(Exists(others)).annotate(theirs=Subquery(others.values("family")[:1]))
    for pk, job_id, array_id, family in list(
        leads.values_list("pk", "job_id", "array_job_id", "theirs")
    ):
        unnamed = {} if array_id else {"array_job_id": job_id, "task_count": None}
        jobs.filter(pk=pk).update(family=family, **unnamed)


def _recount(jobs: Any) -> None:
    doubtful = (
        jobs.exclude(array_job_id=None)
        .values("family")
        .annotate(times=Count("submitted_at", distinct=True), ranges=Count("pk", filter=_IS_RANGE))
        .filter(Q(times__gt=1) | Q(ranges__gt=0))
    )
    fields = ("display_id", "task_count", "submitted_at", "over_at", "is_booked")
    for family in list(doubtful.values_list("family", flat=True)):
        rows = list(jobs.filter(family=family).values("pk", *fields))
        rows.sort(
            key=lambda row: (not row["over_at"], "[" not in row["display_id"], row["submitted_at"])
        )
        counted: set[int] = set()
        changes = defaultdict(list)
        for row in reversed(rows):
            before, spans = len(counted), _tasks(row["display_id"])
            counted.update(*spans)
            if not spans or (count := len(counted) - before) == row["task_count"]:
                continue
            # The ledger has a range's wait once for each task. The collector books it anew.
            if row["is_booked"] and (row["task_count"] or 1) > 1:
                jobs.filter(pk=row["pk"]).update(recall_at=timezone.now())
            else:
                changes[count].append(row["pk"])
        for count, pks in changes.items():
            for at in range(0, len(pks), 500):
                jobs.filter(pk__in=pks[at : at + 500]).update(task_count=count)


def count_tasks_once(apps: Any, schema_editor: Any) -> None:
    jobs = apps.get_model("queues", "Job").objects.all()
    _number_tasks(jobs)
    _reunite(jobs)
    _recount(jobs)


class Migration(migrations.Migration):
    dependencies = [("queues", "0004_task_id")]

    operations = [migrations.RunPython(count_tasks_once, migrations.RunPython.noop)]
