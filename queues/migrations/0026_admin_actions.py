"""Lets an action be on another's job, a list of nodes or a reservation."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0025_look_back_at_stored_jobs"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="action",
            name="node_reason",
        ),
        migrations.AddField(
            model_name="action",
            name="job_user",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="action",
            name="shown",
            field=models.JSONField(default=dict),
        ),
        migrations.AlterField(
            model_name="action",
            name="verb",
            field=models.TextField(
                choices=[
                    ("cancel", "cancel"),
                    ("hold", "hold"),
                    ("release", "release"),
                    ("requeue", "requeue"),
                    ("change", "change"),
                    ("signal", "signal"),
                    ("drain", "drain"),
                    ("resume", "resume"),
                    ("reserve", "reserve"),
                    ("reschedule", "reschedule"),
                    ("unreserve", "unreserve"),
                ]
            ),
        ),
    ]
