import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0018_node_resumes_at"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Diagnosis",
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
                ("is_due", models.BooleanField(db_index=True, default=True)),
                ("is_thorough", models.BooleanField(default=False)),
                ("asked_at", models.DateTimeField()),
                ("read_at", models.DateTimeField(db_index=True, null=True)),
                ("error", models.TextField(blank=True)),
                ("finding", models.JSONField(null=True)),
                (
                    "reader",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="FileRequest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("unix_user", models.TextField()),
                ("digest", models.BigIntegerField()),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("sent", "Sent"),
                            ("answered", "Answered"),
                        ],
                        db_index=True,
                        default="waiting",
                    ),
                ),
                ("asked_at", models.DateTimeField(db_index=True)),
                ("answered_at", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
                ("kind", models.TextField()),
                ("question", models.BinaryField()),
                ("answer", models.BinaryField(default=b"")),
                (
                    "cluster",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to="queues.cluster"
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.DeleteModel(
            name="OutputChunk",
        ),
        migrations.AddConstraint(
            model_name="filerequest",
            constraint=models.UniqueConstraint(
                fields=("owner", "cluster", "digest"), name="one_file_request"
            ),
        ),
    ]
