"""Adds measured GPU-hours to the ledger, and messages to the owners of jobs."""

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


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
    ]
