from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("portal", "0003_repair_logins"),
    ]

    operations = [
        migrations.AddField(
            model_name="notice",
            name="detail",
            field=models.TextField(blank=True, default=""),
        ),
    ]
