import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("portal", "0001_initial"),
        ("queues", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="UnlinkedKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("public_key", models.TextField()),
                ("sealed_key", models.TextField()),
            ],
        ),
        migrations.AddField(
            model_name="token",
            name="form_key",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="user",
            name="session_salt",
            field=models.TextField(blank=True, editable=False),
        ),
        migrations.AlterField(
            model_name="user",
            name="is_active",
            field=models.BooleanField(
                default=True,
                help_text="Disabling it ends their sessions and tokens for good, and pauses their sweeps.",
                verbose_name="may log in",
            ),
        ),
        migrations.AlterField(
            model_name="user",
            name="subject",
            field=models.CharField(
                blank=True,
                help_text="Clear it if the provider has renamed them, or given their name to another. That ends their sessions and tokens.",
                max_length=500,
                verbose_name="provider id",
            ),
        ),
        migrations.AddConstraint(
            model_name="token",
            constraint=models.UniqueConstraint(
                condition=models.Q(("form_key", ""), _negated=True),
                fields=("owner", "form_key"),
                name="one_token",
            ),
        ),
        migrations.AddField(
            model_name="unlinkedkey",
            name="cluster",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="queues.cluster"
            ),
        ),
        migrations.AddField(
            model_name="unlinkedkey",
            name="person",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="unlinked_keys",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddConstraint(
            model_name="unlinkedkey",
            constraint=models.UniqueConstraint(
                fields=("person", "cluster", "name"), name="one_unlinked_key"
            ),
        ),
    ]
