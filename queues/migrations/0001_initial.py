from typing import Any

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import queues.models.fields
import queues.slurm.records.clusters


def create_statistics(apps: Any, editor: Any) -> None:
    """PostgreSQL takes columns to be independent. These three are not, and it would plan for a
    queue of a few rows."""
    if editor.connection.vendor == "postgresql":
        editor.execute(
            "CREATE STATISTICS IF NOT EXISTS job_activity (mcv) "
            "ON phase, left_queue_at, over_at FROM queues_job"
        )


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("actor", models.TextField(blank=True)),
                ("action", models.TextField()),
                ("cluster", models.TextField(blank=True)),
                ("unix_user", models.TextField(blank=True)),
                ("target", models.TextField(blank=True)),
                ("detail", models.TextField(blank=True)),
                ("address", models.TextField(blank=True)),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Cluster",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("watched_at", models.DateTimeField(null=True)),
                ("refresh_asked_at", models.DateTimeField(null=True)),
                ("revision", models.BigIntegerField(default=0)),
                ("live_revision", models.BigIntegerField(default=0)),
                ("version", models.TextField(blank=True)),
                ("login_user", models.TextField(blank=True)),
                ("login_groups", queues.models.fields.NamesField(default=tuple)),
                ("login_home", models.TextField(blank=True)),
                ("has_accounting", models.BooleanField(null=True)),
                ("enforces", queues.models.fields.NamesField(default=tuple)),
                ("private_data", queues.models.fields.NamesField(default=tuple)),
                ("usage_half_life_s", models.BigIntegerField(null=True)),
                ("counts_usage", models.BooleanField(default=True)),
                ("usage_reset", models.TextField(blank=True)),
                ("access_is_inherited", models.BooleanField(default=True)),
                ("accounts_for_gpus", models.BooleanField(default=True)),
                (
                    "scheduling",
                    queues.models.fields.SchedulingField(
                        default=queues.slurm.records.clusters.SchedulingRecord
                    ),
                ),
                ("utc_offset_s", models.IntegerField(null=True)),
                ("untold", queues.models.fields.NamesField(default=tuple)),
                (
                    "accounting_private_data",
                    queues.models.fields.NamesField(default=None, null=True),
                ),
                ("is_read_by_operator", models.BooleanField(default=False)),
                ("refusals", models.JSONField(default=dict)),
                ("lacks_gpus", models.BooleanField(default=False)),
                ("diagnostics", models.JSONField(default=dict)),
                ("licenses", queues.models.fields.LicensesField(default=tuple)),
                ("group_members", models.JSONField(default=dict)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.BigIntegerField(default=0)),
                ("job_id", models.BigIntegerField()),
                ("display_id", models.TextField()),
                ("array_job_id", models.BigIntegerField(null=True)),
                ("task_count", models.IntegerField(null=True)),
                ("het_job_id", models.BigIntegerField(null=True)),
                ("name", models.TextField(blank=True)),
                ("user", models.TextField()),
                ("account", models.TextField(blank=True)),
                ("partition", models.TextField()),
                ("qos", models.TextField(blank=True)),
                ("state", models.TextField()),
                ("reason", models.TextField(blank=True)),
                ("priority", models.BigIntegerField()),
                ("nice", models.BigIntegerField()),
                ("submitted_at", models.DateTimeField()),
                ("eligible_at", models.DateTimeField(null=True)),
                ("expected_start_at", models.DateTimeField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("ends_by", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("ran_s", models.BigIntegerField(null=True)),
                ("restarts", models.IntegerField()),
                ("time_limit_s", queues.models.fields.LimitField(null=True)),
                ("node_count", models.BigIntegerField()),
                ("cpus", models.BigIntegerField()),
                ("memory_mib", models.BigIntegerField(null=True)),
                ("gpus", models.BigIntegerField(null=True)),
                ("gpu_types", queues.models.fields.NamesField(default=tuple)),
                ("tres", models.TextField(blank=True)),
                ("nodelist", models.TextField(blank=True)),
                ("dependency", models.TextField(blank=True)),
                ("reservation", models.TextField(blank=True)),
                ("exit_code", models.IntegerField(null=True)),
                ("exit_signal", models.IntegerField(null=True)),
                ("directory", models.TextField(blank=True)),
                ("output_path", models.TextField(blank=True)),
                ("error_path", models.TextField(blank=True)),
                ("licenses", models.TextField(blank=True)),
                ("shape", queues.models.fields.ShapeField(null=True)),
                ("planned_nodes", models.TextField(blank=True)),
                ("left_queue_at", models.DateTimeField(null=True)),
                (
                    "phase",
                    models.SmallIntegerField(choices=[(0, "Running"), (1, "Waiting"), (2, "Over")]),
                ),
                ("over_at", models.DateTimeField(null=True)),
                ("family", models.BigIntegerField(db_index=True)),
                ("name_key", models.BigIntegerField()),
                ("allocation", models.BigIntegerField()),
                ("placed", models.BigIntegerField(default=0)),
                ("is_booked", models.BooleanField(default=False)),
                ("requested_tres", models.TextField(blank=True)),
                ("name_at_start", models.TextField(blank=True)),
                ("stuck_on", models.TextField(blank=True)),
                ("wait_counted", models.BooleanField(default=False)),
                ("usage_asked", models.BooleanField(default=False)),
                ("cpu_time_s", models.FloatField(null=True)),
                ("peak_memory_mib", models.FloatField(null=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="jobs",
                        to="queues.cluster",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Lease",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("holder", models.UUIDField()),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Coverage",
            fields=[
                (
                    "cluster",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="queues.cluster",
                    ),
                ),
                ("user", models.TextField(blank=True)),
                ("since", models.DateTimeField()),
                ("until", models.DateTimeField()),
                ("window_s", models.IntegerField()),
                ("reread_from", models.DateTimeField(null=True)),
                ("reread_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Call",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(db_index=True)),
                ("command", models.TextField()),
                ("took_s", models.FloatField()),
                ("failed", models.BooleanField()),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="calls",
                        to="queues.cluster",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Report",
            fields=[
                ("asked_at", models.DateTimeField(null=True)),
                ("read_at", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="queues.job",
                    ),
                ),
                ("requested_tres", models.TextField(blank=True)),
                ("steps", queues.models.fields.StepsField(default=tuple)),
                ("output_path", models.TextField(blank=True)),
                ("error_path", models.TextField(blank=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Excerpt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("asked_at", models.DateTimeField(null=True)),
                ("read_at", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
                ("of_errors", models.BooleanField()),
                ("wanted_start", models.BigIntegerField()),
                ("path", models.TextField(blank=True)),
                ("text", models.TextField(blank=True)),
                ("is_binary", models.BooleanField(default=False)),
                ("start", models.BigIntegerField(default=0)),
                ("size_bytes", models.BigIntegerField(null=True)),
                (
                    "viewer",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="queues.job"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LedgerLine",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("is_month", models.BooleanField()),
                ("day", models.DateField()),
                ("user", models.TextField()),
                ("account", models.TextField(blank=True)),
                ("started", models.BigIntegerField()),
                ("carried", models.BigIntegerField()),
                ("waited_s", models.BigIntegerField()),
                ("gpu_s", models.BigIntegerField()),
                ("cpu_s", models.BigIntegerField()),
                ("node_s", models.BigIntegerField()),
                ("billing_s", models.BigIntegerField()),
                ("measured_cpu_s", models.BigIntegerField()),
                ("idle_cpu_s", models.BigIntegerField()),
                ("measured_mib_s", models.BigIntegerField()),
                ("unused_mib_s", models.BigIntegerField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="ledger",
                        to="queues.cluster",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Node",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.BigIntegerField(default=0)),
                ("name", models.TextField()),
                ("state", models.TextField()),
                ("flags", queues.models.fields.NamesField(default=tuple)),
                ("reason", models.TextField(blank=True)),
                ("reason_user", models.TextField(blank=True)),
                ("reason_at", models.DateTimeField(null=True)),
                ("cpus", models.IntegerField()),
                ("cpus_allocated", models.IntegerField()),
                ("memory_mib", models.BigIntegerField()),
                ("memory_allocated_mib", models.BigIntegerField()),
                ("threads_per_core", models.IntegerField()),
                ("gpus", queues.models.fields.GpusField(default=tuple)),
                ("gres", models.TextField(blank=True)),
                ("features", queues.models.fields.NamesField(default=tuple)),
                ("partitions", queues.models.fields.NamesField(default=tuple)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="%(class)ss",
                        to="queues.cluster",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="NodeEvent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("node", models.TextField()),
                ("at", models.DateTimeField()),
                (
                    "service",
                    models.TextField(
                        choices=[
                            ("in_service", "In service"),
                            ("maintenance", "In maintenance"),
                            ("draining", "Draining"),
                            ("down", "Down"),
                        ]
                    ),
                ),
                ("state", models.TextField()),
                ("reason", models.TextField(blank=True)),
                ("reason_user", models.TextField(blank=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="node_events",
                        to="queues.cluster",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="NodeSurvey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("is_shared", models.BooleanField(default=False)),
                ("benchmark", models.TextField()),
                ("path", models.TextField()),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="surveys",
                        to="queues.cluster",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="surveys",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="NodeResult",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("node", models.TextField(db_index=True)),
                ("measured_at", models.DateTimeField()),
                (
                    "verdict",
                    models.TextField(
                        choices=[
                            ("slow", "Slow"),
                            ("failing", "Failing"),
                            ("unclear", "Cannot tell"),
                            ("cleared", "Passed a retest"),
                            ("normal", "Normal"),
                        ]
                    ),
                ),
                ("why", models.TextField(blank=True)),
                ("label", models.TextField(blank=True)),
                ("unit", models.TextField(blank=True)),
                ("figure", models.FloatField(null=True)),
                ("speed", models.FloatField(null=True)),
                (
                    "survey",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="results",
                        to="queues.nodesurvey",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Partition",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.BigIntegerField(default=0)),
                ("name", models.TextField()),
                ("state", models.TextField()),
                ("is_default", models.BooleanField(null=True)),
                ("hidden", models.BooleanField(null=True)),
                ("nodelist", models.TextField(blank=True)),
                ("default_time_s", queues.models.fields.LimitField(null=True)),
                ("max_time_s", queues.models.fields.LimitField(null=True)),
                ("min_nodes", models.IntegerField()),
                ("max_nodes", queues.models.fields.LimitField(null=True)),
                ("max_cpus_per_node", queues.models.fields.LimitField(null=True)),
                ("max_memory_per_node_mib", queues.models.fields.LimitField(null=True)),
                ("max_memory_per_cpu_mib", queues.models.fields.LimitField(null=True)),
                ("priority_tier", models.IntegerField()),
                ("qos", models.TextField(blank=True)),
                ("allow_groups", queues.models.fields.NamesField(default=tuple)),
                ("allow_accounts", queues.models.fields.NamesField(default=tuple)),
                ("deny_accounts", queues.models.fields.NamesField(default=tuple)),
                ("allow_qos", queues.models.fields.NamesField(default=tuple)),
                ("deny_qos", queues.models.fields.NamesField(default=tuple)),
                ("root_only", models.BooleanField(null=True)),
                ("needs_reservation", models.BooleanField(null=True)),
                ("priority_factor", models.IntegerField()),
                ("policy", queues.models.fields.PolicyField()),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="%(class)ss",
                        to="queues.cluster",
                    ),
                ),
            ],
            options={
                "ordering": ["-is_default", "name"],
            },
        ),
        migrations.CreateModel(
            name="Placement",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("node", models.TextField()),
                ("cpus", models.IntegerField()),
                ("memory_mib", models.BigIntegerField()),
                ("gpu_indices", queues.models.fields.IndicesField(default=tuple)),
                ("shared_gpu_indices", queues.models.fields.IndicesField(default=tuple)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="placements",
                        to="queues.job",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Qos",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.BigIntegerField(default=0)),
                ("name", models.TextField()),
                ("priority", models.BigIntegerField()),
                ("usage_factor", models.FloatField()),
                ("limit_factor", models.FloatField(null=True)),
                ("flags", queues.models.fields.NamesField(default=tuple)),
                ("limits", queues.models.fields.LimitsField(default=tuple)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="qos",
                        to="queues.cluster",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Reservation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.BigIntegerField(default=0)),
                ("name", models.TextField()),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField()),
                ("nodelist", models.TextField(blank=True)),
                ("cores", queues.models.fields.AmountsField(default=tuple)),
                ("partition", models.TextField(blank=True)),
                ("flags", queues.models.fields.NamesField(default=tuple)),
                ("users", queues.models.fields.NamesField(default=tuple)),
                ("groups", queues.models.fields.NamesField(default=tuple)),
                ("accounts", queues.models.fields.NamesField(default=tuple)),
                ("qos", queues.models.fields.NamesField(default=tuple)),
                ("allowed_partitions", queues.models.fields.NamesField(default=tuple)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="%(class)ss",
                        to="queues.cluster",
                    ),
                ),
            ],
            options={
                "ordering": ["starts_at", "name"],
            },
        ),
        migrations.CreateModel(
            name="Sample",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("span_s", models.IntegerField()),
                ("starts_at", models.DateTimeField()),
                ("weight_s", models.FloatField(default=0)),
                ("gpus", models.FloatField(default=0)),
                ("gpus_allocated", models.FloatField(default=0)),
                ("gpus_out", models.FloatField(default=0)),
                ("cpus", models.FloatField(default=0)),
                ("cpus_allocated", models.FloatField(default=0)),
                ("cpus_out", models.FloatField(default=0)),
                ("memory_mib", models.FloatField(default=0)),
                ("memory_mib_allocated", models.FloatField(default=0)),
                ("memory_mib_out", models.FloatField(default=0)),
                ("running", models.FloatField(default=0)),
                ("waiting", models.FloatField(default=0)),
                ("idle_gpus", models.JSONField(default=dict)),
                ("started", models.IntegerField(default=0)),
                ("total_wait_s", models.BigIntegerField(default=0)),
                ("longest_wait_s", models.BigIntegerField(default=0)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="samples",
                        to="queues.cluster",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Source",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("tried_at", models.DateTimeField(null=True)),
                ("read_at", models.DateTimeField(null=True)),
                ("took_s", models.FloatField(default=0)),
                ("failures", models.PositiveIntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                ("warning", models.TextField(blank=True)),
                ("last_error", models.TextField(blank=True)),
                ("failed_at", models.DateTimeField(null=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sources",
                        to="queues.cluster",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Switch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.BigIntegerField(default=0)),
                ("name", models.TextField()),
                ("nodelist", models.TextField(blank=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="switches",
                        to="queues.cluster",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Term",
            fields=[
                ("key", models.BigIntegerField(primary_key=True, serialize=False)),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("name", "Name"),
                            ("user", "User"),
                            ("account", "Account"),
                            ("partition", "Partition"),
                        ]
                    ),
                ),
                ("text", models.TextField()),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("kind", "name"), _negated=True),
                        fields=["kind"],
                        name="term_kinds",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="UnixUser",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("checked_at", models.DateTimeField(null=True)),
                ("uid", models.BigIntegerField(null=True)),
                ("groups", queues.models.fields.NamesField(default=tuple)),
                ("home", models.TextField(blank=True)),
                ("public_key", models.TextField(blank=True)),
                ("sealed_key", models.TextField(blank=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="unix_users",
                        to="queues.cluster",
                    ),
                ),
                (
                    "person",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="unix_users",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "Unix user",
            },
        ),
        migrations.CreateModel(
            name="Wait",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("for_id", models.BigIntegerField(db_index=True)),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="waits",
                        to="queues.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="BudgetReading",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("budget", models.TextField()),
                ("day", models.DateField()),
                ("at", models.DateTimeField()),
                ("used_min", models.FloatField()),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="budget_readings",
                        to="queues.cluster",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("cluster", "budget", "day"), name="one_budget_reading"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Association",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.BigIntegerField(default=0)),
                ("account", models.TextField()),
                ("user", models.TextField(blank=True)),
                ("partition", models.TextField(blank=True)),
                ("ancestors", queues.models.fields.NamesField(default=tuple)),
                ("is_default", models.BooleanField()),
                ("shares", models.BigIntegerField(null=True)),
                ("level_shares", models.BigIntegerField(null=True)),
                ("raw_usage", models.FloatField(null=True)),
                ("fair_share", models.FloatField(null=True)),
                ("coordinators", queues.models.fields.NamesField(default=tuple)),
                ("qos", queues.models.fields.NamesField(default=tuple)),
                ("default_qos", models.TextField(blank=True)),
                ("running_jobs", models.IntegerField(null=True)),
                ("cpus_in_use", models.BigIntegerField(null=True)),
                ("gpus_in_use", models.BigIntegerField(null=True)),
                ("memory_in_use_mib", models.BigIntegerField(null=True)),
                ("queued_jobs", models.IntegerField(null=True)),
                ("minutes_used", queues.models.fields.AmountsField(default=tuple)),
                ("limits", queues.models.fields.LimitsField(default=tuple)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="%(class)ss",
                        to="queues.cluster",
                    ),
                ),
            ],
            options={
                "ordering": ["account", "user", "partition"],
                "indexes": [
                    models.Index(fields=["cluster", "user"], name="queues_asso_cluster_0ad3ea_idx")
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("cluster", "account", "user", "partition"), name="one_association"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Action",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("batch", models.UUIDField()),
                ("unix_user", models.TextField()),
                (
                    "verb",
                    models.TextField(
                        choices=[
                            ("cancel", "cancel"),
                            ("hold", "hold"),
                            ("release", "release"),
                            ("requeue", "requeue"),
                            ("change", "change"),
                            ("drain", "drain"),
                            ("resume", "resume"),
                        ]
                    ),
                ),
                ("target", models.TextField()),
                ("reason", models.TextField(blank=True)),
                ("job_id", models.BigIntegerField(null=True)),
                ("job_name", models.TextField(blank=True)),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("waiting", "Waiting to be sent"),
                            ("sent", "Sent"),
                            ("done", "Done"),
                            ("refused", "Refused"),
                            ("unconfirmed", "Not confirmed"),
                            ("expired", "Not sent"),
                        ],
                        db_index=True,
                        default="waiting",
                    ),
                ),
                ("answer", models.TextField(blank=True)),
                ("asked_at", models.DateTimeField()),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="actions",
                        to="queues.cluster",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("batch", "cluster", "verb", "target"), name="one_action"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "account",
                    models.CharField(
                        help_text="Accounts below it are charged to it too.", max_length=200
                    ),
                ),
                (
                    "hours",
                    models.BigIntegerField(
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000000000),
                        ]
                    ),
                ),
                (
                    "resource",
                    models.CharField(
                        choices=[
                            ("gres/gpu", "GPU-hours"),
                            ("cpu", "CPU-hours"),
                            ("node", "node-hours"),
                            ("billing", "billing-hours"),
                        ],
                        max_length=20,
                        verbose_name="unit",
                    ),
                ),
                ("first_day", models.DateField(help_text="Days are those of UTC.")),
                ("last_day", models.DateField()),
                ("title", models.CharField(blank=True, max_length=200)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="grants",
                        to="queues.cluster",
                    ),
                ),
            ],
            options={
                "ordering": ["account", "first_day"],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("last_day__gte", models.F("first_day"))),
                        name="grant_ends_after_it_starts",
                        violation_error_message="The last day is before the first.",
                    )
                ],
            },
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
                ],
                name="job_queue",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("left_queue_at", None)), fields=["phase"], name="job_phase"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("is_booked", False)), fields=["over_at"], name="job_unbooked"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("ended_at__isnull", False), ("usage_asked", False)),
                fields=["ended_at"],
                name="job_unmeasured",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("over_at__isnull", False)),
                fields=[
                    "over_at",
                    "job_id",
                    "submitted_at",
                    "cluster",
                    "state",
                    "partition",
                    "family",
                    "id",
                ],
                name="job_history",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["name_key", "over_at", "job_id"], name="job_by_name_key"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                fields=[
                    "account",
                    "over_at",
                    "job_id",
                    "user",
                    "cluster",
                    "state",
                    "partition",
                    "family",
                    "id",
                ],
                name="job_by_account",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                fields=[
                    "user",
                    "over_at",
                    "job_id",
                    "account",
                    "cluster",
                    "state",
                    "partition",
                    "family",
                    "id",
                ],
                name="job_by_user",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("started_at__isnull", False)),
                fields=["partition", "started_at", "gpus", "node_count", "cpus", "time_limit_s"],
                name="job_starts",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("node_count", 1)), fields=["nodelist"], name="job_by_node"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("reservation__gt", "")),
                fields=["reservation", "over_at"],
                name="job_by_reservation",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("array_job_id__isnull", False)),
                fields=["array_job_id"],
                name="job_by_array_job_id",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("het_job_id__isnull", False)),
                fields=["het_job_id"],
                name="job_by_het_job_id",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                fields=("job_id", "submitted_at", "cluster"), name="one_job"
            ),
        ),
        migrations.AddConstraint(
            model_name="excerpt",
            constraint=models.UniqueConstraint(
                fields=("job", "viewer", "of_errors", "wanted_start"), name="one_excerpt"
            ),
        ),
        migrations.AddIndex(
            model_name="ledgerline",
            index=models.Index(fields=["account", "day"], name="queues_ledg_account_75c083_idx"),
        ),
        migrations.AddConstraint(
            model_name="ledgerline",
            constraint=models.UniqueConstraint(
                fields=("is_month", "day", "cluster", "account", "user"), name="one_ledger_line"
            ),
        ),
        migrations.AddConstraint(
            model_name="node",
            constraint=models.UniqueConstraint(fields=("cluster", "name"), name="one_node"),
        ),
        migrations.AddIndex(
            model_name="nodeevent",
            index=models.Index(fields=["cluster", "node"], name="queues_node_cluster_e36afa_idx"),
        ),
        migrations.AddConstraint(
            model_name="noderesult",
            constraint=models.UniqueConstraint(fields=("survey", "node"), name="one_node_result"),
        ),
        migrations.AddConstraint(
            model_name="partition",
            constraint=models.UniqueConstraint(fields=("cluster", "name"), name="one_partition"),
        ),
        migrations.AddIndex(
            model_name="placement",
            index=models.Index(fields=["node", "job"], name="placement_on_node"),
        ),
        migrations.AddConstraint(
            model_name="qos",
            constraint=models.UniqueConstraint(fields=("cluster", "name"), name="one_qos"),
        ),
        migrations.AddConstraint(
            model_name="reservation",
            constraint=models.UniqueConstraint(fields=("cluster", "name"), name="one_reservation"),
        ),
        migrations.AddConstraint(
            model_name="sample",
            constraint=models.UniqueConstraint(
                fields=("cluster", "span_s", "starts_at"), name="one_sample"
            ),
        ),
        migrations.AddConstraint(
            model_name="source",
            constraint=models.UniqueConstraint(fields=("cluster", "name"), name="one_source"),
        ),
        migrations.AddConstraint(
            model_name="switch",
            constraint=models.UniqueConstraint(fields=("cluster", "name"), name="one_switch"),
        ),
        migrations.AddConstraint(
            model_name="unixuser",
            constraint=models.UniqueConstraint(fields=("person", "cluster"), name="one_unix_user"),
        ),
        migrations.AddConstraint(
            model_name="wait",
            constraint=models.UniqueConstraint(fields=("job", "for_id"), name="one_wait"),
        ),
        migrations.RunPython(create_statistics, migrations.RunPython.noop),
    ]
