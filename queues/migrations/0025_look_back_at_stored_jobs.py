"""Gives the stored jobs what the collector now notes of new ones."""

import itertools
from typing import Any

from django.db import migrations
from django.db.models import F

from queues.db.functions import EpochSeconds
from queues.scheduler import hostlist

_WAITING = 1


def complete(apps: Any, _: Any) -> None:
    jobs, job_node = apps.get_model("queues", "Job").objects, apps.get_model("queues", "JobNode")
    # These are stored again at the next reading, which begins to count their reasons.
    jobs.filter(left_queue_at=None, phase=_WAITING).update(digest=0)
    ended = jobs.exclude(ended_at=None)
    lasted = ended.alias(lasted_s=EpochSeconds("ended_at") - EpochSeconds("started_at"))
    lasted.filter(lasted_s__gt=F("ran_s") + 2).update(is_suspension_in_doubt=True)
    unplaced = list(ended.filter(node_count__gt=1, placements=None).values_list("pk", "nodelist"))
    rows = (
        job_node(job_id=pk, node=node) for pk, all_ in unplaced for node in hostlist.expand(all_)
    )
    while batch := list(itertools.islice(rows, 5000)):
        job_node.objects.bulk_create(batch)


class Migration(migrations.Migration):
    dependencies = [("queues", "0024_the_past")]

    operations = [migrations.RunPython(complete, migrations.RunPython.noop)]
