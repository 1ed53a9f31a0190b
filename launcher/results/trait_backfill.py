"""This module works out the traits of runs that were stored without them, after migration."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from django.db import transaction

from launcher.core import figures, points, run_traits
from launcher.core.names import LOG_FILE
from launcher.models import Run, RunOutput, Sweep
from launcher.results import storage

logger = logging.getLogger(__name__)


def backfill() -> None:
    """Each sweep has its own transaction, so the next start carries on if one is cut short."""
    for pk in list(Sweep.objects.filter(needs_traits=True).values_list("pk", flat=True)):
        with transaction.atomic():
            sweep = Sweep.objects.get(pk=pk)
            try:
                (_of_import if sweep.is_import else _of_sweep)(sweep)
            except ValueError as error:  # a template that cannot be read must not stop the rest
                logger.warning("Sweep %s cannot be compared with others: %s", pk, error)
            sweep.change(needs_traits=False, regressions=None)


def _of_sweep(sweep: Sweep) -> None:
    """Only first attempts count, since a retry may have more time or leave out a node."""
    planned = dict(sweep.runs.filter(attempt=1, repeat=1).values_list("point", "values"))
    if names := run_traits.varied(sweep.template, sweep.typed, list(planned.values())):
        runs = list(sweep.runs.only("sweep", "point"))
        for run in runs:
            run.traits = {name: planned[run.point].get(name) for name in names}
        Run.objects.bulk_update(runs, ["traits"], 200)


def _of_import(sweep: Sweep) -> None:
    template, by_name = sweep.template, {run.values[LOG_FILE]: run for run in sweep.runs.all()}
    stated = {k: v for run in by_name.values() for k, v in run.values.items() if k != LOG_FILE}
    requested = template.constants(sweep.typed, only="figures") | stated
    outputs = RunOutput.objects.filter(run__sweep=sweep).select_related("run")
    found = {
        kept.run.values[LOG_FILE]: _in_log(sweep, kept, requested) for kept in outputs.iterator(20)
    }
    succeeded = {name for name, run in by_name.items() if run.state == Run.State.SUCCEEDED}
    setting = points.setting(template, sweep.typed)({})
    for name, traits in run_traits.of_logs(template, stated, found, succeeded).items():
        by_name[name].change(setting=setting, traits=traits)


def _in_log(sweep: Sweep, kept: RunOutput, requested: Mapping[str, Any]) -> dict[str, Any]:
    traits = dict(figures.parse_log(sweep.template.spec, kept.log, requested).traits)
    if storage.GAP in kept.log and len(tests := kept.details.get("tests", ())) == 1:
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
