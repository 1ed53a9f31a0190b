"""Gives the stored jobs what the collector now notes of new ones."""

import itertools
import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.db import migrations
from django.db.models import DurationField, ExpressionWrapper, F

_WAITING = 1


def _names(nodelist: str) -> Iterator[str]:
    for item in re.findall(r"(?:[^,\[]|\[[0-9,-]+\])+", nodelist):
        parts = re.split(r"\[([0-9,-]+)\]", item)
        choices = (_numbers(part) if at % 2 else [part] for at, part in enumerate(parts))
        yield from map("".join, itertools.product(*choices))


def _numbers(ranges: str) -> Iterator[str]:
    for first, last in re.findall("([0-9]+)(?:-([0-9]+))?", ranges):
        yield from (f"{n:0{len(first)}}" for n in range(int(first), int(last or first) + 1))


def complete(apps: Any, _: Any) -> None:
    jobs, job_node = apps.get_model("queues", "Job").objects, apps.get_model("queues", "JobNode")
    # These are stored again at the next reading, which begins to count their reasons.
    jobs.filter(left_queue_at=None, phase=_WAITING).update(digest=0)
    ended = jobs.exclude(ended_at=None)
    ran = ExpressionWrapper((F("ran_s") + 2) * timedelta(seconds=1), DurationField())
    ended.filter(ended_at__gt=F("started_at") + ran).update(is_suspension_in_doubt=True)
    unplaced = list(ended.filter(node_count__gt=1, placements=None).values_list("pk", "nodelist"))
    rows = (job_node(job_id=pk, node=node) for pk, all_ in unplaced for node in _names(all_))
    while batch := list(itertools.islice(rows, 5000)):
        job_node.objects.bulk_create(batch)


class Migration(migrations.Migration):
    dependencies = [("queues", "0024_the_past")]

    operations = [migrations.RunPython(complete, migrations.RunPython.noop)]
