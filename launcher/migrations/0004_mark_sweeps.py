"""Gives each point of a pinned sweep a baseline of its own, and marks the stored sweeps.

Their traits have to equal those of new runs, so the application works them out afterwards.
"""

from collections import defaultdict
from typing import Any

from django.db import migrations


def mark_sweeps(apps: Any, _: object) -> None:
    apps.get_model("launcher", "Sweep").objects.update(needs_traits=True, regressions=None)


def pin_points(apps: Any, _: object) -> None:
    baseline, run = apps.get_model("launcher", "Baseline"), apps.get_model("launcher", "Run")
    old = baseline.objects.filter(point=None)
    owners = defaultdict(list)
    for owner, *key in old.order_by("sweep").values_list("owner", "sweep", "hardware", "setting"):
        owners[tuple(key)].append(owner)
    runs = run.objects.filter(sweep__in=old.values("sweep"), state="succeeded", is_latest=True)
    measured = sorted(set(runs.values_list("sweep", "point", "hardware", "setting")))
    pinned = [
        baseline(owner_id=owner, sweep_id=sweep, point=point, hardware=hardware, setting=setting)
        for sweep, point, hardware, setting in measured
        for owner in owners[sweep, hardware, setting]
    ]
    old.delete()
    baseline.objects.bulk_create(pinned, 500)


class Migration(migrations.Migration):
    dependencies = [("launcher", "0003_add_traits")]

    operations = [
        migrations.RunPython(mark_sweeps, migrations.RunPython.noop),
        migrations.RunPython(pin_points, migrations.RunPython.noop),
    ]
