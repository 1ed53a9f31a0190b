from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="unixuser",
            name="may_retry_login",
            field=models.BooleanField(default=False),
        ),
    ]
