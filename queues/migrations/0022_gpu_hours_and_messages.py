"""Adds measured GPU-hours to the ledger, and books the jobs that it holds by GPU model too."""

from collections import Counter
from datetime import date, timedelta
from typing import Any

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

_DAY_S = 86_400


def book_by_model(apps: Any, _: Any) -> None:
    """Rounds each job's day as the ledger does, so that withdrawing a job later is exact."""
    line, sums = apps.get_model("queues", "GpuLedgerLine"), Counter[tuple[int, int, str, str]]()
    jobs = apps.get_model("queues", "Job").objects.filter(is_booked=True, gpus__gt=0)
    fields = "cluster_id", "account", "gpu_types", "gpus", "ran_s", "started_at", "over_at"
    rows = jobs.exclude(started_at=None).exclude(over_at=None).values_list(*fields)
    for cluster, account, models_, gpus, ran_s, started_at, over_at in rows.iterator(5000):
        began, last = round(started_at.timestamp()), round(over_at.timestamp())
        active = min(1, ran_s / (last - began)) if ran_s is not None and last > began else 1
        for day in range(began // _DAY_S, last // _DAY_S + 1):
            ran = max(0, min(last, (day + 1) * _DAY_S) - max(began, day * _DAY_S))
            sums[day, cluster, account, ",".join(models_)] += round(ran * active * gpus)
    lines = (
        line(
            day=date(1970, 1, 1) + timedelta(days=day),
            cluster_id=cluster,
            account=account,
            gpu_model=model,
            gpu_s=gpu_s,
            measured_gpu_s=0,
            used_gpu_s=0,
        )
        for (day, cluster, account, model), gpu_s in (+sums).items()
    )
    line.objects.bulk_create(lines, 500)


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0021_measured_usage"),
    ]

    operations = [
        migrations.AddField(
            model_name="ledgerline",
            name="measured_gpu_s",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="ledgerline",
            name="used_gpu_s",
            field=models.BigIntegerField(default=0),
        ),
        migrations.CreateModel(
            name="JobMessage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.UUIDField()),
                ("sender", models.TextField()),
                ("text", models.TextField()),
                ("sent_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="queues.job",
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="GpuLedgerLine",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
                ("account", models.TextField(blank=True)),
                ("gpu_model", models.TextField(blank=True)),
                ("gpu_s", models.BigIntegerField()),
                ("measured_gpu_s", models.BigIntegerField()),
                ("used_gpu_s", models.BigIntegerField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="gpu_ledger",
                        to="queues.cluster",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("day", "cluster", "account", "gpu_model"),
                        name="one_gpu_ledger_line",
                    )
                ],
            },
        ),
        migrations.RunPython(book_by_model, migrations.RunPython.noop),
    ]
