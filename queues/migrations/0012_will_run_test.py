import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import queues.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0011_increasing_revisions"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="WillRunTest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("unix_user", models.TextField()),
                ("digest", models.TextField()),
                ("script", models.TextField(blank=True)),
                ("flags", queues.models.fields.NamesField(default=tuple)),
                ("asked_at", models.DateTimeField()),
                ("is_sent", models.BooleanField(default=False)),
                ("answered_at", models.DateTimeField(null=True)),
                ("is_accepted", models.BooleanField(null=True)),
                ("message", models.TextField(blank=True)),
                ("starts_at", models.DateTimeField(null=True)),
                ("partition", models.TextField(blank=True)),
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
    ]
