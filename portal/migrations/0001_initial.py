import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="User",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                (
                    "last_login",
                    models.DateTimeField(blank=True, null=True, verbose_name="last login"),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[("user", "User"), ("support", "Support"), ("admin", "Admin")],
                        default="user",
                        max_length=10,
                    ),
                ),
                ("username", models.CharField(max_length=300, unique=True, verbose_name="login")),
                (
                    "subject",
                    models.CharField(
                        blank=True,
                        help_text="Clear it if the provider has renamed them, or given their name to another.",
                        max_length=500,
                        verbose_name="provider id",
                    ),
                ),
                ("is_active", models.BooleanField(default=True, verbose_name="may log in")),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Subscription",
            fields=[
                (
                    "owner",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("topics", models.JSONField(default=dict)),
                ("channels", models.JSONField(default=list)),
                ("address", models.TextField(blank=True)),
                ("is_confirmed", models.BooleanField(default=False)),
                ("looked_at", models.DateTimeField(null=True)),
                ("budgets_looked_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("digest", models.TextField(unique=True)),
                (
                    "scope",
                    models.TextField(
                        choices=[
                            ("read", "Read"),
                            ("write", "Read, submit and cancel"),
                            ("metrics", "Metrics only"),
                        ]
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField()),
                ("used_at", models.DateTimeField(null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("destination", models.TextField()),
                ("key", models.TextField()),
                (
                    "topic",
                    models.TextField(
                        blank=True,
                        choices=[
                            ("job_started", "A job of mine starts"),
                            ("job_failed", "A job of mine fails"),
                            ("job_stuck", "A job of mine cannot start"),
                            ("sweep_ended", "A sweep of mine ends"),
                            ("sweep_regressed", "A sweep of mine regresses"),
                            ("budget", "A budget of mine runs out soon"),
                            ("node_down", "A node goes down"),
                            ("stale", "A cluster is no longer being read"),
                        ],
                    ),
                ),
                ("text", models.TextField()),
                ("link", models.TextField(blank=True)),
                (
                    "created_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now),
                ),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("unconfirmed", "Not confirmed"),
                            ("sent", "Sent"),
                            ("failed", "Not sent"),
                        ],
                        db_index=True,
                        default="waiting",
                    ),
                ),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("error", models.TextField(blank=True)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notices",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
                "constraints": [
                    models.UniqueConstraint(fields=("key", "destination"), name="one_notice")
                ],
            },
        ),
    ]
