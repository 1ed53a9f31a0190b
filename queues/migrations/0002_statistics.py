"""PostgreSQL takes columns to be independent. These three are not, and it would plan for a queue
of a few rows."""

from typing import Any

from django.db import migrations


def create(apps: Any, editor: Any) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute(
            "CREATE STATISTICS IF NOT EXISTS job_activity (mcv) "
            "ON phase, left_queue_at, over_at FROM queues_job"
        )


class Migration(migrations.Migration):
    dependencies = [("queues", "0001_initial")]
    operations = [migrations.RunPython(create, migrations.RunPython.noop)]
