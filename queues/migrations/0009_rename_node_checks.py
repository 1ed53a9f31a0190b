"""Renames a model and a field in the migration state. Tables and columns keep their names."""

from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("queues", "0008_scheduling_default")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameModel("NodeSurvey", "NodeCheckSummary"),
                migrations.AlterModelTable("NodeCheckSummary", "queues_nodesurvey"),
                migrations.AlterField(
                    "NodeCheckSummary",
                    "cluster",
                    models.ForeignKey("queues.cluster", models.CASCADE, related_name="node_checks"),
                ),
                migrations.AlterField(
                    "NodeCheckSummary",
                    "owner",
                    models.ForeignKey(
                        settings.AUTH_USER_MODEL, models.CASCADE, related_name="node_checks"
                    ),
                ),
                migrations.RemoveConstraint("NodeResult", "one_node_result"),
                migrations.RenameField("NodeResult", "survey", "node_check"),
                migrations.AlterField(
                    "NodeResult",
                    "node_check",
                    models.ForeignKey(
                        "queues.nodechecksummary",
                        models.CASCADE,
                        related_name="results",
                        db_column="survey_id",
                    ),
                ),
                migrations.AddConstraint(
                    "NodeResult",
                    models.UniqueConstraint(fields=("node_check", "node"), name="one_node_result"),
                ),
            ]
        )
    ]
