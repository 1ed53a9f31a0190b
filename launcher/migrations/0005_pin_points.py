from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("launcher", "0004_mark_sweeps")]

    operations = [
        migrations.RemoveField("baseline", "setting"),
        migrations.AlterField("baseline", "point", models.PositiveIntegerField()),
        migrations.AddConstraint(
            "baseline",
            models.UniqueConstraint(
                fields=("owner", "sweep", "point", "hardware"), name="one_baseline"
            ),
        ),
    ]
