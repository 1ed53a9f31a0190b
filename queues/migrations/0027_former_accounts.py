"""Adds the parents of accounts that have been deleted."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0026_admin_actions"),
    ]

    operations = [
        migrations.AddField(
            model_name="cluster",
            name="former_accounts",
            field=models.JSONField(default=dict),
        ),
    ]
