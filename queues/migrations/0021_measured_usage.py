"""Adds the tables of measured usage, and fills in what accounting had told of ended jobs."""

import django.db.models.deletion
from django.db import migrations, models

import queues.models.fields

_FROM_ACCOUNTING = """
INSERT INTO queues_jobusage (
    job_id, cpu_percent, cpu_source, peak_memory_mib, memory_percent, memory_source,
    gpu_measured_s, gpu_source, gpu_energy_measured_s, idle_gpus, gpus_now
)
SELECT
    id,
    100 * cpu_time_s / NULLIF(cpus * ran_s, 0),
    CASE WHEN cpu_time_s IS NOT NULL AND cpus * ran_s > 0 THEN 'sacct' ELSE '' END,
    peak_memory_mib,
    100 * peak_memory_mib / NULLIF(memory_mib, 0),
    CASE WHEN peak_memory_mib IS NULL THEN '' ELSE 'sacct' END,
    0, '', 0, 0, %s
FROM queues_job
WHERE started_at IS NOT NULL AND (cpu_time_s IS NOT NULL OR peak_memory_mib IS NOT NULL)
"""


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0020_signal_action"),
    ]

    operations = [
        migrations.CreateModel(
            name="SstatSample",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="queues.job",
                    ),
                ),
                ("asked_at", models.DateTimeField()),
                ("cpu_times_s", models.JSONField(null=True)),
                ("has_used_gpus", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="UsageSeries",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="queues.job",
                    ),
                ),
                ("read_at", models.DateTimeField(db_index=True)),
                ("series", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="node",
            name="host_names",
            field=queues.models.fields.NamesField(default=tuple),
        ),
        migrations.CreateModel(
            name="JobUsage",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="usage",
                        serialize=False,
                        to="queues.job",
                    ),
                ),
                ("gpu_percent", models.FloatField(null=True)),
                ("gpu_measured_s", models.FloatField(default=0)),
                ("gpu_peak_percent", models.FloatField(null=True)),
                ("gpu_peak_memory_mib", models.FloatField(null=True)),
                ("gpu_source", models.TextField(blank=True, default="")),
                ("cpu_percent", models.FloatField(null=True)),
                ("cpu_source", models.TextField(blank=True, default="")),
                ("peak_memory_mib", models.FloatField(null=True)),
                ("memory_percent", models.FloatField(null=True)),
                ("node_peak_memory_mib", models.FloatField(null=True)),
                ("memory_source", models.TextField(blank=True, default="")),
                ("gpu_energy_j", models.FloatField(null=True)),
                ("gpu_energy_measured_s", models.FloatField(default=0)),
                ("node_energy_j", models.FloatField(null=True)),
                ("current_until", models.DateTimeField(null=True)),
                ("idle_gpus", models.IntegerField(default=0)),
                ("idle_since", models.DateTimeField(null=True)),
                ("gpus_now", models.BinaryField(default=b"")),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("idle_gpus__gt", 0)),
                        fields=["current_until"],
                        name="usage_idle",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="NodeUsage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("source", models.TextField()),
                ("read_until", models.DateTimeField()),
                ("readings", models.BinaryField()),
                ("contradicted_s", models.JSONField(default=dict)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="node_usage",
                        to="queues.cluster",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("cluster", "source"), name="one_node_usage")
                ],
            },
        ),
        migrations.RunSQL([(_FROM_ACCOUNTING, [b""])], migrations.RunSQL.noop),
    ]
