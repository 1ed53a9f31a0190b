import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("queues", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("point", models.PositiveIntegerField()),
                ("repeat", models.PositiveIntegerField(default=1)),
                ("attempt", models.PositiveIntegerField(default=1)),
                ("is_latest", models.BooleanField(default=True)),
                ("retried_for", models.JSONField(default=list)),
                ("values", models.JSONField(default=dict)),
                ("setting", models.TextField()),
                ("unix_user", models.TextField(blank=True)),
                ("partition", models.TextField(blank=True)),
                ("account", models.TextField(blank=True)),
                ("qos", models.TextField(blank=True)),
                ("tag", models.TextField(unique=True)),
                ("directory", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("planned", "Planned"),
                            ("ready", "Sending"),
                            ("unconfirmed", "Sending"),
                            ("queued", "Waiting"),
                            ("running", "Running"),
                            ("ending", "Reading results"),
                            ("refused", "Refused"),
                            ("succeeded", "Succeeded"),
                            ("invalid", "Not valid"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("unknown", "Outcome unknown"),
                        ],
                        default="planned",
                    ),
                ),
                ("cause", models.TextField(blank=True)),
                ("message", models.TextField(blank=True)),
                ("remarks", models.TextField(blank=True)),
                ("trouble", models.TextField(blank=True)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("watched_at", models.DateTimeField(null=True)),
                ("sends", models.PositiveIntegerField(default=0)),
                ("sent_at", models.DateTimeField(null=True)),
                ("doubted_at", models.DateTimeField(null=True)),
                ("cancel_asked_at", models.DateTimeField(null=True)),
                ("cancel_sent_at", models.DateTimeField(null=True)),
                ("job_id", models.BigIntegerField(null=True)),
                ("job_state", models.TextField(blank=True)),
                ("nodelist", models.TextField(blank=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("exit_code", models.IntegerField(null=True)),
                ("hardware", models.TextField(blank=True)),
                ("gpu_model", models.TextField(blank=True)),
                ("slurm_version", models.TextField(blank=True)),
                ("figures", models.JSONField(default=dict)),
                (
                    "cluster",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="queues.cluster",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Transcript",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="launcher.run",
                    ),
                ),
                ("curves", models.JSONField(default=list)),
                ("notes", models.JSONField(default=list)),
                ("lines", models.JSONField(default=list)),
                ("details", models.JSONField(default=dict)),
                ("script", models.TextField(blank=True)),
                ("files", models.JSONField(default=dict)),
                ("log", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Sweep",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.TextField(unique=True)),
                ("asked", models.TextField(blank=True)),
                ("title", models.TextField()),
                ("template_name", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("going", "Going"),
                            ("paused", "Paused"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="going",
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("waits_for", models.TextField(blank=True)),
                ("concurrency", models.PositiveIntegerField(default=1)),
                ("retries", models.PositiveIntegerField(default=0)),
                ("is_single", models.BooleanField(default=False)),
                ("is_import", models.BooleanField(default=False)),
                (
                    "sharing",
                    models.TextField(
                        choices=[
                            ("private", "Private"),
                            ("results", "Everyone sees the results"),
                            ("all", "Everyone sees results, scripts and logs"),
                        ],
                        default="private",
                    ),
                ),
                ("regressions", models.PositiveIntegerField(null=True)),
                (
                    "every_days",
                    models.PositiveIntegerField(
                        choices=[(1, "Every day"), (7, "Every week"), (28, "Every four weeks")],
                        null=True,
                    ),
                ),
                ("next_at", models.DateTimeField(null=True)),
                ("refused", models.JSONField(default=dict)),
                ("typed", models.JSONField(default=dict)),
                ("template_files", models.JSONField(default=dict)),
                (
                    "origin",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="recurrences",
                        to="launcher.sweep",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sweeps",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Survey",
            fields=[
                (
                    "nodesurvey_ptr",
                    models.OneToOneField(
                        auto_created=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        parent_link=True,
                        primary_key=True,
                        serialize=False,
                        to="queues.nodesurvey",
                    ),
                ),
                ("figure", models.TextField(blank=True)),
                ("kinds", models.JSONField(default=dict)),
                ("left_out", models.JSONField(default=list)),
                ("later", models.JSONField(default=dict)),
                (
                    "sweep",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="survey",
                        to="launcher.sweep",
                    ),
                ),
            ],
            bases=("queues.nodesurvey",),
        ),
        migrations.AddField(
            model_name="run",
            name="sweep",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="runs",
                to="launcher.sweep",
            ),
        ),
        migrations.CreateModel(
            name="Baseline",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("hardware", models.TextField()),
                ("setting", models.TextField()),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="baselines",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "sweep",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="baselines",
                        to="launcher.sweep",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("summary", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("packed", models.BinaryField()),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="uploads",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="sweep",
            name="uploads",
            field=models.ManyToManyField(related_name="sweeps", to="launcher.upload"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["state", "due_at"], name="launcher_ru_state_f90c94_idx"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["sweep", "state"], name="launcher_ru_sweep_i_9cee73_idx"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                fields=("sweep", "point", "repeat", "attempt"), name="one_run"
            ),
        ),
        migrations.AddConstraint(
            model_name="baseline",
            constraint=models.UniqueConstraint(
                fields=("owner", "hardware", "setting"), name="one_baseline"
            ),
        ),
    ]
