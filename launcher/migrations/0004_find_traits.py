"""Gives stored runs their traits, and each point of a pinned sweep a baseline of its own.

Traits are worked out by today's code, since they have to equal those of runs that are made today.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from django.db import migrations

from launcher.core import figures, identity, inputs, points, template

GAP = "[The middle of this log is left out.]"

logger = logging.getLogger(__name__)


def find_traits(apps: Any, _: object) -> None:
    _pin_points(apps)
    sweeps = apps.get_model("launcher", "Sweep").objects
    for pk in list(sweeps.values_list("pk", flat=True)):
        sweep = sweeps.get(pk=pk)
        try:
            used = template.restore(sweep.template_name, sweep.template_files)
            (_of_import if sweep.is_import else _of_sweep)(apps, sweep, used)
        except ValueError as error:  # its page cannot be shown either, which must not stop the rest
            logger.warning("Sweep %s cannot be compared with others: %s", pk, error)
    sweeps.update(regressions=None)


def _pin_points(apps: Any) -> None:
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


def _of_sweep(apps: Any, sweep: Any, used: template.Template) -> None:
    """Only first attempts count, since a retry may have more time or leave out a node."""
    runs = apps.get_model("launcher", "Run").objects.filter(sweep=sweep)
    planned = dict(runs.filter(attempt=1, repeat=1).values_list("point", "values"))
    if names := identity.varied(used, sweep.typed, list(planned.values())):
        changed = list(runs.only("point"))
        for run in changed:
            run.traits = {name: planned[run.point].get(name) for name in names}
        runs.bulk_update(changed, ["traits"], 200)


def _of_import(apps: Any, sweep: Any, used: template.Template) -> None:
    runs = apps.get_model("launcher", "Run").objects.filter(sweep=sweep)
    transcripts = apps.get_model("launcher", "Transcript").objects
    by_name = {run.values["log_file"]: run for run in runs}
    said = {k: v for run in by_name.values() for k, v in run.values.items() if k != "log_file"}
    asked = inputs.constants(used.spec, sweep.typed, only="figures") | said
    found = {
        kept.run.values["log_file"]: _found(used, kept, asked)
        for kept in transcripts.filter(run__sweep=sweep).select_related("run").iterator(20)
    }
    succeeded = {name for name, run in by_name.items() if run.state == "succeeded"}
    setting = points.setting(used, sweep.typed)({})
    for name, traits in identity.of_logs(used, said, found, succeeded).items():
        runs.filter(pk=by_name[name].pk).update(setting=setting, traits=traits)


def _found(used: template.Template, kept: Any, asked: Mapping[str, Any]) -> dict[str, Any]:
    traits = dict(figures.judge(used.spec, kept.log, asked).traits)
    if GAP in kept.log and len(tests := kept.details.get("tests", ())) == 1:
        traits |= _of_whole_nccl_log(tests[0], kept.curves, kept.log)
    return traits


def _of_whole_nccl_log(test: Mapping[str, Any], curves: list[Any], ends: str) -> dict[str, Any]:
    """NCCL_DEBUG makes a log so long that only its ends were kept, but all of it was read."""
    sizes = [int(size) for curve in curves for size, _ in curve["points"]]
    names = test.get("host_names", ())
    factor = re.search(r"step: ([0-9]{1,9})\(factor", ends)
    row = re.search(r"(?m)^ *[0-9]+ +[0-9]+ +([a-z]\w{0,20}) ", ends)
    found = {
        "factor": factor and int(factor[1]),
        "datatype": row and row[1],
        "collective": test.get("test", "").partition("_perf")[0],
        "ranks": test.get("ranks"),
        "nodes": test.get("hosts"),
        "gpu_model": test.get("gpu_model"),
        "min_size": min(sizes, default=None),
        "max_size": max(sizes, default=None),
        "size_count": len(sizes),
        "hosts": ",".join(sorted(names)) if len(names) == test.get("hosts") else None,
    }
    return {name: value for name, value in found.items() if value}


class Migration(migrations.Migration):
    dependencies = [("launcher", "0003_add_traits")]

    operations = [migrations.RunPython(find_traits, migrations.RunPython.noop)]
