import re
import secrets
from typing import Any

from django.db import migrations


def end_access_of_the_disabled(apps: Any, schema_editor: Any) -> None:
    """Their sessions and tokens only slept, and enabling the login would have woken them."""
    for user in apps.get_model("portal", "User").objects.filter(is_active=False):
        user.tokens.all().delete()
        user.session_salt = secrets.token_hex(16)
        user.save(update_fields=["session_salt"])


def undouble_names(apps: Any, schema_editor: Any) -> None:
    """An account that was added as local:carol was stored as local:local:carol.

    Only local accounts have passwords. One whose right name has been taken since keeps its own.
    """
    users = apps.get_model("portal", "User").objects
    for user in users.exclude(password__startswith="!").exclude(password="").order_by("pk"):
        name = re.sub(r"^([^:]+:)\1+(?=.)", r"\1", user.username)
        if not users.filter(username=name).exists():
            users.filter(pk=user.pk).update(username=name)


class Migration(migrations.Migration):
    dependencies = [("portal", "0002_revocation")]

    operations = [
        migrations.RunPython(end_access_of_the_disabled, migrations.RunPython.noop),
        migrations.RunPython(undouble_names, migrations.RunPython.noop),
    ]
