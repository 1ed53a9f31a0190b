from django.db import migrations, models

import queues.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0013_node_layout_and_claims"),
    ]

    operations = [
        migrations.AddField(
            model_name="qos",
            name="preemption",
            field=queues.models.fields.PreemptionField(default=dict),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="switch",
            name="block_index",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="switch",
            name="block_sizes",
            field=queues.models.fields.IndicesField(default=tuple),
        ),
        migrations.AddField(
            model_name="switch",
            name="kind",
            field=models.TextField(default="switch"),
        ),
        migrations.AddField(
            model_name="switch",
            name="top_switches",
            field=queues.models.fields.NamesField(default=tuple),
        ),
        migrations.AddField(
            model_name="switch",
            name="topology",
            field=models.TextField(blank=True, default=""),
        ),
    ]
