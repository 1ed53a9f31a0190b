"""This module puts together the charts and tables of what one job has used."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import numpy as np
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.safestring import SafeString

from queues import formatting
from queues.cache import Cache
from queues.models import Job, UsageSeries
from queues.scheduler import hostlist
from queues.scheduler.usage import Metric
from queues.snapshot.usage import CURRENT_FOR_S, node_key
from queues.usage import series as job_series
from queues.usage.series import IDLE_BELOW_PERCENT, Array
from queues.web.charts import usage as charts
from queues.web.charts.chart import Chart

MAX_ROWS = 32
_LAGS_BELOW = 0.75  # of the median of the job's GPUs
_JUDGED_AFTER_S = 300

_panels = Cache(32)  # A job's page is polled every two seconds, and measured once a minute.


@dataclass(frozen=True)
class Part:
    """A part is one GPU of a job, or its CPUs and memory on one node."""

    node: str
    gpu: str
    mean: float | None
    peak_memory_mib: float | None
    curve: str
    remark: str = ""
    is_matched: bool = True


def panel(job: Job) -> SafeString | None:
    """Returns None without any series. It needs the job's `visible_usage`."""
    usage, stored = job.visible_usage, UsageSeries.objects.filter(job=job)
    if not (usage and job.started_at and (read_at := stored.values_list("read_at").first())):
        return None
    minute, zone = timezone.now().timestamp() // 60, timezone.get_current_timezone_name()
    key = job.pk, job.submitted_at, read_at, job.state, usage.is_current, minute, zone
    return _panels(key, lambda: _render(job))


def _render(job: Job) -> SafeString:
    assert job.started_at
    every, slurms_s = job_series.load([job.pk]), job.started_at.timestamp()
    origins_s = every["origin_s"][~np.isnan(every["last_s"])]  # by our clock, not by Slurm's
    start_s = float(origins_s.min()) if len(origins_s) else slurms_s
    end_s = (
        job.over_at.timestamp() + start_s - slurms_s if job.over_at else timezone.now().timestamp()
    )
    grid = charts.Grid(start_s, max(start_s + 1, end_s))
    names = {node_key(name): name for name in hostlist.expand(job.nodelist)}
    of = {metric: job_series.preferred(every, metric) for metric in Metric}
    curves = {m: job_series.preferred(every[~np.isnan(every["last_s"])], m) for m in Metric}
    gpus = _parts(
        of[Metric.GPU], of[Metric.GPU_MEMORY], curves[Metric.GPU], grid, names, job, of_gpus=True
    )
    nodes = _parts(
        of[Metric.CPUS], of[Metric.MEMORY], curves[Metric.CPUS], grid, names, job, of_gpus=False
    )
    context = {
        "job": job,
        "charts": list(_charts(job, grid, curves)),
        "gpus": gpus,
        "gpu_count": np.count_nonzero(of[Metric.GPU]["node"]),
        "has_own_numbers": not all(one.is_matched for one in gpus),
        "nodes": nodes if job.node_count > 1 else [],
        "node_count": np.count_nonzero(of[Metric.CPUS]["node"]),
    }
    return SafeString(render_to_string("queues/job/usage_series.html", context))


def _charts(job: Job, grid: charts.Grid, curves: Mapping[Metric, Array]) -> Iterator[Chart]:
    if len(series := curves[Metric.GPU]):
        yield charts.of_gpus("GPU usage", grid, series, is_memory=False)
    if len(series := curves[Metric.GPU_MEMORY]):
        title = "Memory of each GPU" if series["node"].any() else "Memory of all its GPUs"
        yield charts.of_gpus(title, grid, series, is_memory=True)
    for metric, title, given in (
        (Metric.CPUS, "Busy CPUs", job.cpus),
        (Metric.MEMORY, "Memory", job.memory_mib if job.cluster.allots_memory else None),
    ):
        series = curves[metric]
        if len(series) and (not series["node"].any() or len(series) >= job.node_count):
            yield charts.of_whole_job(title, grid, series, given, is_memory=metric == Metric.MEMORY)


def _parts(
    busy: Array,
    memory: Array,
    curves: Array,
    grid: charts.Grid,
    names: Mapping[int, str],
    job: Job,
    *,
    of_gpus: bool,
) -> list[Part]:
    """Returns a part for each GPU or node. If there are too many, it keeps the least busy."""
    busy = busy[busy["node"] != 0]
    means = busy["total"] / busy["measured_s"]
    remarks = (_remarks if of_gpus else _node_remarks)(busy, means, job) if len(busy) else []
    shown = np.lexsort((means, np.array(remarks, str) == ""))[:MAX_ROWS].tolist()
    peaks = dict(zip(_keys(memory), memory["peak"].tolist(), strict=True))
    curve_of = {key: at for at, key in enumerate(_keys(curves))}
    top = 100 if of_gpus else np.fmax.reduce(curves["peak"], initial=1)
    parts, keys = [], _keys(busy)
    for at in shown:
        (node, gpu), curve = keys[at], ""
        if (row := curve_of.get(keys[at])) is not None:
            heights = 100 - 100 * grid.points(curves[row : row + 1])[0].clip(0, top) / top
            curve = charts.path(grid.edges, heights, np.full(len(heights), 102))
        name = str(busy["index"][at]) if busy["is_matched"][at] else gpu.decode(errors="replace")
        found = names.get(node, "a former node"), name, float(means[at]), peaks.get(keys[at])
        parts.append(Part(*found, curve, remarks[at], bool(busy["is_matched"][at])))
    return sorted(parts, key=lambda one: hostlist.natural_order(f"{one.node} {one.gpu}"))


def _keys(series: Array) -> list[tuple[int, bytes]]:
    return list(zip(series["node"].tolist(), series["gpu"].tolist(), strict=True))


def _remarks(gpus: Array, means: Array, job: Job) -> list[str]:
    """Says of each GPU whether it is idle, was never used, or is less busy than the others."""
    idle_after_s, now_s = job.cluster.settings.telemetry.idle_after_s, timezone.now().timestamp()
    usual, clock = float(np.median(means)), formatting.clocks()

    def remark(mean: float, measured_s: float, last_s: float, low_since_s: float) -> str:
        is_current = job.state == "RUNNING" and now_s - last_s < CURRENT_FOR_S
        if is_current and last_s - low_since_s >= idle_after_s:
            return f"Idle since {clock(datetime.fromtimestamp(low_since_s, UTC))}"
        if job.state == "RUNNING" and not is_current and not math.isnan(last_s):
            return "No recent reading"
        if measured_s >= _JUDGED_AFTER_S and mean < IDLE_BELOW_PERCENT:
            return "Not used"
        return _lag(mean, measured_s, usual)

    columns = (gpus[name].tolist() for name in ("measured_s", "last_s", "low_since_s"))
    return list(map(remark, means.tolist(), *columns))


def _node_remarks(nodes: Array, means: Array, job: Job) -> list[str]:
    """A job may have more CPUs on one node than on another, so their shares are compared."""
    held = job.placements.values_list("node", "cpus") if len(nodes) > 1 else ()
    cpus = {node_key(node): count for node, count in held if count}
    percents = 100 * means / [cpus.get(key, np.nan) for key in nodes["node"].tolist()]
    usual = partial(_lag, usual=float(np.median(percents)))
    return list(map(usual, percents.tolist(), nodes["measured_s"].tolist()))


def _lag(percent: float, measured_s: float, usual: float) -> str:
    lags = measured_s >= _JUDGED_AFTER_S and percent < _LAGS_BELOW * usual and usual - percent > 10
    return "Less busy" if lags else ""
