import time

from django.apps.registry import Apps
from django.db import migrations, models


def start_from_the_clock(apps: Apps, _: object) -> None:
    """Revisions were random numbers, which could be too high to grow from."""
    clusters, now = apps.get_model("queues", "Cluster").objects, time.time_ns()
    for name in ("revision", "live_revision"):
        clusters.exclude(**{name: 0}).update(**{name: now})


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0010_plain_model_names"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="job",
            name="job_queue",
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("left_queue_at", None)),
                fields=[
                    "phase",
                    "job_id",
                    "cluster",
                    "left_queue_at",
                    "over_at",
                    "digest",
                    "priority",
                    "stuck_on",
                    "placed",
                    "state",
                    "allocation",
                    "task_count",
                    "wait_counted",
                    "partition",
                    "user",
                    "account",
                    "qos",
                    "gpus",
                    "family",
                    "array_job_id",
                ],
                name="job_queue",
            ),
        ),
        migrations.RunPython(start_from_the_clock, migrations.RunPython.noop),
    ]
