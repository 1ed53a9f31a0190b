from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("launcher", "0002_drafts")]

    operations = [
        migrations.AddField("run", "traits", models.JSONField(default=dict)),
        migrations.AddField("sweep", "needs_traits", models.BooleanField(default=False)),
        migrations.RemoveConstraint("baseline", "one_baseline"),
        migrations.AddField("baseline", "point", models.PositiveIntegerField(null=True)),
    ]
