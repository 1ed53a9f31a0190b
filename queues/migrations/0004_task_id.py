from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0003_action_conditions"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="recall_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="task_id",
            field=models.IntegerField(null=True),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("recall_at__isnull", False)),
                fields=["recall_at"],
                name="job_to_recall",
            ),
        ),
    ]
