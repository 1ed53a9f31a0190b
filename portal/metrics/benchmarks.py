"""These metrics give the latest figures of each benchmark, by setting and kind of hardware."""

import statistics
from collections import defaultdict

from launcher.core.digests import short_digest
from launcher.core.spec import NUMERIC
from launcher.models import NodeCheck, Run, Sweep
from launcher.results import columns
from portal.metrics.gauges import Gauges

MAX_RUNS, MAX_SETTINGS = 5000, 500  # Only the latest are exported.


def add_metrics(gauges: Gauges) -> None:
    runs = Run.objects.filter(state=Run.State.SUCCEEDED, is_latest=True, cluster__isnull=False)
    node_checks = set(NodeCheck.objects.values_list("sweep", flat=True))
    repeats: dict[tuple[object, ...], list[Run]] = defaultdict(list)
    for run in runs.order_by("-pk")[:MAX_RUNS]:
        alike = repeats[run.cluster_id, run.hardware, _setting_label(run, node_checks)]
        if not alike or alike[0].sweep_id == run.sweep_id:
            alike.append(run)
    latest = list(repeats.values())[:MAX_SETTINGS]
    sweeps = Sweep.objects.in_bulk({alike[0].sweep_id for alike in latest})
    seen = set()
    for alike in latest:
        run, sweep = alike[0], sweeps[alike[0].sweep_id]
        labels = {
            "cluster": run.values["cluster"],
            "template": sweep.template_name,
            "hardware": run.hardware,
            "setting": _setting_label(run, node_checks)[:12],
            "parameters": _parameters_label(run, sweep),
        }
        if (key := tuple(labels.values())) in seen:
            continue
        seen.add(key)
        gauges.add(
            "benchmark_timestamp_seconds", (run.ended_at or run.created_at).timestamp(), **labels
        )
        for name, figure in sweep.figures.items():
            if samples := [one.figures[name] for one in alike if name in one.figures]:
                median = statistics.median(samples)
                gauges.add("benchmark_figure", median, **labels, figure=name, unit=figure.unit)


def _setting_label(run: Run, node_checks: set[int]) -> str:
    """Identifies a run's settings apart from its cluster, which has a label of its own.

    All like nodes of a node check share one series.
    """
    traits = {name: value for name, value in run.traits.items() if name != "cluster"}
    is_varied = traits and run.sweep_id not in node_checks
    return short_digest([run.setting, traits]) if is_varied else run.setting


def _parameters_label(run: Run, sweep: Sweep) -> str:
    """Lists a run's parameters, leaving out free text such as paths, which can name people."""
    return ",".join(
        f"{column.key}={text}"
        for column in columns.of_parameters(sweep.template.spec)
        if (one := column.parameter) and (one.compared or one.scales or column.key in run.traits)
        if one.type in (*NUMERIC, "choice", "flag")
        if (text := column.write(run.values.get(column.key)))
    )
