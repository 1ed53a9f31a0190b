from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0019_file_requests_and_diagnoses"),
    ]

    operations = [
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
                ]
            ),
        ),
    ]
