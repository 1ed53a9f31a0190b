"""Renames two models in the migration state. Tables and columns keep their names."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("launcher", "0006_forget_survey"), ("queues", "0009_rename_node_checks")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameModel("Transcript", "RunOutput"),
                migrations.AlterModelTable("RunOutput", "launcher_transcript"),
                migrations.AlterField(
                    "RunOutput",
                    "run",
                    models.OneToOneField(
                        "launcher.run",
                        models.CASCADE,
                        primary_key=True,
                        serialize=False,
                        related_name="output",
                    ),
                ),
                migrations.CreateModel(
                    "NodeCheck",
                    [
                        (
                            "summary",
                            models.OneToOneField(
                                "queues.nodechecksummary",
                                models.CASCADE,
                                parent_link=True,
                                primary_key=True,
                                serialize=False,
                                db_column="nodesurvey_ptr_id",
                            ),
                        ),
                        (
                            "sweep",
                            models.OneToOneField(
                                "launcher.sweep", models.CASCADE, related_name="node_check"
                            ),
                        ),
                        ("figure", models.TextField(blank=True)),
                        ("kinds", models.JSONField(default=dict)),
                        ("left_out", models.JSONField(default=list)),
                        ("later", models.JSONField(default=dict)),
                    ],
                    options={"db_table": "launcher_survey"},
                    bases=("queues.nodechecksummary",),
                ),
            ]
        )
    ]
