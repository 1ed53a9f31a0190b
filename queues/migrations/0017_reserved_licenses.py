from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0016_job_min_time_and_deadline"),
    ]

    operations = [
        migrations.AddField(
            model_name="reservation",
            name="licenses",
            field=models.TextField(blank=True, default=""),
        ),
    ]
