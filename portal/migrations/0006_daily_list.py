"""Adds the topic of the admin's daily list."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("portal", "0005_idle_topics"),
    ]

    operations = [
        migrations.AlterField(
            model_name="notice",
            name="topic",
            field=models.TextField(
                blank=True,
                choices=[
                    ("job_started", "A job of mine starts"),
                    ("job_failed", "A job of mine fails"),
                    ("job_stuck", "A job of mine cannot start"),
                    ("job_idle", "A job of mine leaves GPUs idle"),
                    ("sweep_ended", "A sweep of mine ends"),
                    ("sweep_regressed", "A sweep of mine regresses"),
                    ("budget", "A budget of mine runs out soon"),
                    ("any_job_idle", "Anyone’s job leaves GPUs idle"),
                    ("node_down", "A node goes down"),
                    ("stale", "A cluster is no longer being read"),
                    ("today", "It is 07:00, with what needs an admin’s hand"),
                ],
            ),
        ),
    ]
