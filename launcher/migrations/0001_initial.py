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
                ("unix_user", models.TextField()),
                ("template_name", models.TextField()),
                ("tag", models.TextField(unique=True)),
                ("typed", models.JSONField(default=dict)),
                ("script", models.TextField()),
                ("directory", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("waiting", "Sending"),
                            ("unconfirmed", "Sending"),
                            ("queued", "Waiting"),
                            ("running", "Running"),
                            ("ending", "Reading results"),
                            ("refused", "Refused"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("unknown", "Outcome unknown"),
                        ],
                        default="waiting",
                    ),
                ),
                ("message", models.TextField(blank=True)),
                ("remarks", models.TextField(blank=True)),
                ("trouble", models.TextField(blank=True)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("watched_at", models.DateTimeField(null=True)),
                ("attempts", models.PositiveIntegerField(default=0)),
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
                ("log", models.TextField(blank=True)),
                ("log_is_cut", models.BooleanField(default=False)),
                ("figures", models.JSONField(default=dict)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="queues.cluster",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
                "indexes": [
                    models.Index(fields=["state", "due_at"], name="launcher_ru_state_f90c94_idx")
                ],
            },
        ),
    ]
