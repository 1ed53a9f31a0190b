from django.db import migrations, models

import queues.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("queues", "0012_will_run_test"),
    ]

    operations = [
        migrations.AddField(
            model_name="node",
            name="inactive_features",
            field=queues.models.fields.NamesField(default=tuple),
        ),
        migrations.AddField(
            model_name="node",
            name="layout",
            field=queues.models.fields.LayoutField(null=True),
        ),
        migrations.AddField(
            model_name="node",
            name="mcs_label",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="node",
            name="other_gres",
            field=queues.models.fields.GresField(default=tuple),
        ),
        migrations.AddField(
            model_name="node",
            name="owner",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="node",
            name="topology",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="node",
            name="weight",
            field=models.BigIntegerField(default=1),
        ),
        migrations.AddField(
            model_name="placement",
            name="cpu_ids",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="placement",
            name="other_gres",
            field=queues.models.fields.AmountsField(default=tuple),
        ),
        migrations.AddField(
            model_name="placement",
            name="oversubscribe",
            field=models.BooleanField(default=False),
        ),
    ]
