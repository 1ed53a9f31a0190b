import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("launcher", "0008_script_submissions"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="system",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="sweep",
            name="is_check",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="sweep",
            name="misses",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="sweep",
            name="time_of_day",
            field=models.TimeField(null=True),
        ),
        migrations.AddField(
            model_name="sweep",
            name="time_zone",
            field=models.TextField(default="UTC"),
        ),
        migrations.CreateModel(
            name="SuiteRun",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.TextField(unique=True)),
                ("suite_name", models.TextField()),
                ("title", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("nodelist", models.TextField()),
                ("tests", models.JSONField(default=list)),
                ("typed", models.JSONField(default=dict)),
                ("text", models.TextField()),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="suite_runs",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.AddField(
            model_name="sweep",
            name="suite",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="sweeps",
                to="launcher.suiterun",
            ),
        ),
    ]
