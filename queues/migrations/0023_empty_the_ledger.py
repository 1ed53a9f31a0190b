"""Empties the ledger, which the collector then fills again, by partition and GPU model too.

Reports stay right meanwhile, since they add up the jobs that are not booked one by one.
"""

from typing import Any

from django.db import migrations


def empty(apps: Any, _: Any) -> None:
    apps.get_model("queues", "LedgerLine").objects.all().delete()
    apps.get_model("queues", "Job").objects.filter(is_booked=True).update(is_booked=False)


class Migration(migrations.Migration):
    dependencies = [("queues", "0022_gpu_hours_and_messages")]

    operations = [migrations.RunPython(empty, empty)]
