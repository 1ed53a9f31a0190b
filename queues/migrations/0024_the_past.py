"""Adds recordings of the map, accounting's events, and what reports on the past are summed into."""

import django.db.models.deletion
from django.db import migrations, models

import queues.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0023_empty_the_ledger"),
    ]

    operations = [
        migrations.CreateModel(
            name="AccountingEvent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("type", models.TextField()),
                ("started_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("nodelist", models.TextField(blank=True)),
                ("state", models.TextField(blank=True)),
                ("flags", queues.models.fields.NamesField(default=tuple)),
                ("reason", models.TextField(blank=True)),
                ("reason_user", models.TextField(blank=True)),
                ("tres", models.TextField(blank=True)),
                ("is_outage", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="CapacityDay",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
                ("resource", models.TextField()),
                ("covered_s", models.IntegerField()),
                ("short_s", models.IntegerField()),
                ("supply_s", models.FloatField()),
                ("out_s", models.FloatField(null=True)),
                ("held_s", models.FloatField()),
                ("awaited_s", models.FloatField()),
                ("idle_awaited_s", models.FloatField()),
                ("started", queues.models.fields.IndicesField(default=tuple)),
                ("waits", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="JobNode",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("node", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Recording",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("chain", models.BigIntegerField()),
                ("at", models.DateTimeField()),
                ("until", models.DateTimeField()),
                ("chain_bytes", models.BigIntegerField()),
                ("is_last", models.BooleanField(default=True)),
                ("changes", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="SuspectNode",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("node", models.TextField()),
                ("since", models.DateTimeField()),
                ("last_failed_at", models.DateTimeField()),
                ("users", models.JSONField()),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="ledgerline",
            name="one_ledger_line",
        ),
        migrations.RemoveIndex(
            model_name="ledgerline",
            name="queues_ledg_account_75c083_idx",
        ),
        migrations.RemoveField(
            model_name="ledgerline",
            name="user",
        ),
        migrations.AddField(
            model_name="historycoverage",
            name="events_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="historycoverage",
            name="events_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="historycoverage",
            name="summed_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="historycoverage",
            name="summed_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="gpu_model_of_nodes",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="job",
            name="is_suspension_in_doubt",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="run_marks",
            field=queues.models.fields.MarksField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="waits",
            field=queues.models.fields.WaitsField(null=True),
        ),
        migrations.AddField(
            model_name="ledgerline",
            name="name",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="ledgerline",
            name="prompt_starts",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="ledgerline",
            name="split",
            field=models.TextField(
                choices=[("user", "User"), ("partition", "Partition"), ("model", "GPU model")],
                default="user",
            ),
        ),
        migrations.AddField(
            model_name="ledgerline",
            name="start_waits_s",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="sample",
            name="idle_by_model",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="sample",
            name="rebuilt_from",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AlterField(
            model_name="jobdependency",
            name="job",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="dependencies",
                to="queues.job",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("is_suspension_in_doubt", True)),
                fields=["over_at"],
                name="job_suspended",
            ),
        ),
        migrations.AddIndex(
            model_name="ledgerline",
            index=models.Index(
                fields=["account", "split", "is_month", "day"], name="ledger_of_account"
            ),
        ),
        migrations.AddConstraint(
            model_name="ledgerline",
            constraint=models.UniqueConstraint(
                fields=("split", "is_month", "day", "cluster", "account", "name"),
                name="one_ledger_line",
            ),
        ),
        migrations.AddField(
            model_name="accountingevent",
            name="cluster",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="events",
                to="queues.cluster",
            ),
        ),
        migrations.AddField(
            model_name="capacityday",
            name="cluster",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="capacity_days",
                to="queues.cluster",
            ),
        ),
        migrations.AddField(
            model_name="jobnode",
            name="job",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="nodes", to="queues.job"
            ),
        ),
        migrations.AddField(
            model_name="recording",
            name="cluster",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="recordings",
                to="queues.cluster",
            ),
        ),
        migrations.AddField(
            model_name="suspectnode",
            name="cluster",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="suspect_nodes",
                to="queues.cluster",
            ),
        ),
        migrations.DeleteModel(
            name="GpuLedgerLine",
        ),
        migrations.AddIndex(
            model_name="accountingevent",
            index=models.Index(fields=["cluster", "ended_at", "started_at"], name="event_by_end"),
        ),
        migrations.AddIndex(
            model_name="accountingevent",
            index=models.Index(
                condition=models.Q(("type", "node")), fields=["nodelist"], name="event_by_node"
            ),
        ),
        migrations.AddConstraint(
            model_name="capacityday",
            constraint=models.UniqueConstraint(
                fields=("cluster", "day", "resource"), name="one_capacity_day"
            ),
        ),
        migrations.AddIndex(
            model_name="jobnode",
            index=models.Index(fields=["node", "job"], name="job_on_node"),
        ),
        migrations.AddIndex(
            model_name="recording",
            index=models.Index(fields=["cluster", "at"], name="recording_at"),
        ),
        migrations.AddIndex(
            model_name="recording",
            index=models.Index(fields=["cluster", "chain", "id"], name="recording_chain"),
        ),
        migrations.AddIndex(
            model_name="recording",
            index=models.Index(
                condition=models.Q(("is_last", True)), fields=["cluster"], name="recording_last"
            ),
        ),
    ]
