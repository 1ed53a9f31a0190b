import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import queues.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("launcher", "0007_rename_models"),
        ("queues", "0019_file_requests_and_diagnoses"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="ScriptSubmission",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("unix_user", models.TextField()),
                ("key", models.TextField(null=True)),
                ("digest", models.BigIntegerField()),
                ("draft_key", models.TextField(blank=True)),
                ("is_pinned", models.BooleanField(default=False)),
                ("path", models.TextField(blank=True)),
                ("text", models.BinaryField(default=b"")),
                ("name", models.TextField(blank=True)),
                ("folder", models.TextField()),
                ("arguments", queues.models.fields.NamesField(default=tuple)),
                ("changes", models.JSONField(default=dict)),
                ("fixes", queues.models.fields.NamesField(default=tuple)),
                ("ignores_folders", models.BooleanField(default=False)),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("waiting", "Waiting to be sent"),
                            ("sent", "Sent"),
                            ("submitted", "Submitted"),
                            ("refused", "Refused"),
                            ("unconfirmed", "Not confirmed"),
                            ("expired", "Not sent"),
                        ],
                        db_index=True,
                        default="waiting",
                    ),
                ),
                ("asked_at", models.DateTimeField(db_index=True)),
                ("answered_at", models.DateTimeField(null=True)),
                ("message", models.TextField(blank=True)),
                ("job_id", models.BigIntegerField(db_index=True, null=True)),
                ("command", models.TextField(blank=True)),
                ("is_copy", models.BooleanField(default=False)),
                ("job_name", models.TextField(blank=True)),
                ("directory", models.TextField(blank=True)),
                ("sent_at", models.DateTimeField(null=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="queues.cluster",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("owner", "key"), name="one_submission")
                ],
            },
        ),
    ]
