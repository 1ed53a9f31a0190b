from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0027_former_accounts"),
    ]

    operations = [
        migrations.AlterField(
            model_name="noderesult",
            name="verdict",
            field=models.TextField(
                choices=[
                    ("slow", "Slow"),
                    ("failing", "Failing"),
                    ("missed", "Missed its target"),
                    ("unclear", "Cannot tell"),
                    ("cleared", "Passed a retest"),
                    ("normal", "Normal"),
                ]
            ),
        ),
    ]
