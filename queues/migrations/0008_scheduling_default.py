from django.db import migrations

import queues.models.fields


class Migration(migrations.Migration):
    dependencies = [("queues", "0007_keep_stored_history")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    "cluster", "scheduling", queues.models.fields.SchedulingField()
                )
            ]
        )
    ]
