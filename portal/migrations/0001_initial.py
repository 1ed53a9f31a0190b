from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="User",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                (
                    "last_login",
                    models.DateTimeField(blank=True, null=True, verbose_name="last login"),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[("user", "User"), ("support", "Support"), ("admin", "Admin")],
                        default="user",
                        max_length=10,
                    ),
                ),
                ("username", models.CharField(max_length=300, unique=True, verbose_name="login")),
                (
                    "subject",
                    models.CharField(
                        blank=True,
                        help_text="Clear it if the provider has renamed them, or given their name to another.",
                        max_length=500,
                        verbose_name="provider id",
                    ),
                ),
                ("is_active", models.BooleanField(default=True, verbose_name="may log in")),
            ],
            options={
                "abstract": False,
            },
        ),
    ]
