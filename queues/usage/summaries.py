"""This module sums up jobs' series in JobUsage, and stores both."""

import math
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from django.utils import timezone

from queues.db import bulk
from queues.limits import ledger
from queues.models import Cluster, Job, JobUsage, UsageSeries
from queues.scheduler.usage import Metric, UsageSource
from queues.snapshot.usage import CURRENT_FOR_S, GPU_NOW
from queues.usage import series as job_series
from queues.usage.series import SOURCES, Array, Credited

Row = dict[str, Any]

_FIELDS = [one.attname for one in JobUsage._meta.concrete_fields]
_BLANK = {one.attname: one.get_default() for one in JobUsage._meta.concrete_fields[1:]}
_RANKS = {"": -1, **{source.value: rank for rank, source in enumerate(UsageSource)}}


class Allocated(NamedTuple):
    """These are the resources allocated to a job. Its usage is measured against them."""

    node_count: int
    cpus: int
    memory_mib: int | None
    gpus: int
    has_ended: bool = False

    @classmethod
    def of(cls, job: Job, *, has_ended: bool) -> "Allocated":
        return cls(job.node_count, job.cpus, job.memory_mib, job.gpus or 0, has_ended)


class _Totals(NamedTuple):
    """Totals are the sums of one job's series of one metric."""

    source: str
    is_of_whole_job: bool
    series_count: int
    total: float
    measured_s: float
    means: float
    peaks: float
    highest: float


def with_readings(
    cluster: Cluster, given: Mapping[int, Allocated], new: Credited
) -> Callable[[], None]:
    """Works out how these readings change the summaries, and returns the writes to make."""
    pks = np.unique(new.series["job"][~np.isnan(new.values).all(axis=1)]).tolist()
    series = job_series.add(job_series.load(pks), new)
    ended = [pk for pk in pks if given[pk].has_ended]
    rows = stored(ended)  # only these can hold what no series does
    rows |= {pk: {"job_id": pk, **_BLANK} for pk in pks if pk not in rows}
    sum_up(rows, given, series)
    _note_the_present(rows, given, series, cluster.settings.telemetry.idle_after_s)
    return partial(store, rows, job_series.packed(series), ended)


def stored(pks: list[int]) -> dict[int, Row]:
    """Returns the summary of each of these jobs, or a blank one."""
    parts = bulk.in_batches(JobUsage.objects.all(), pks)
    found = {row["job_id"]: row for part in parts for row in part.values(*_FIELDS)}
    return {pk: dict(found.get(pk) or {"job_id": pk, **_BLANK}) for pk in pks}


def store(rows: Mapping[int, Row], series: Mapping[int, bytes], ended: list[int]) -> None:
    for jobs in bulk.in_batches(Job.objects.all(), ended):
        ledger.withdraw(jobs)
    for batch in bulk.batches(rows.values(), 2000):
        bulk.insert(JobUsage, batch, ["job_id"], replacing=_FIELDS[1:])
    now = timezone.now()
    for some in bulk.batches(series.items(), 2000):
        packed = [{"job_id": pk, "read_at": now, "series": data} for pk, data in some]
        bulk.insert(UsageSeries, packed, ["job_id"], replacing=["read_at", "series"])


def sum_up(rows: Mapping[int, Row], given: Mapping[int, Allocated], series: Array) -> None:
    """Fills the summaries from the series.

    A value for the whole job needs readings from all its nodes. A value for its GPUs comes with the
    share that was measured.
    """
    for pk, found in _totals(series, Metric.GPU):
        row, each = rows[pk], given[pk].gpus if found.is_of_whole_job else 1
        row["gpu_percent"], row["gpu_source"] = found.total / found.measured_s, found.source
        row["gpu_measured_s"] = found.measured_s * each
        if found.is_of_whole_job and not math.isnan(found.highest):  # the others are means
            row["gpu_peak_percent"] = max(found.highest, row["gpu_peak_percent"] or 0)
    for pk, found in _totals(series, Metric.GPU_MEMORY):
        if found.is_of_whole_job or found.series_count >= given[pk].gpus:
            rows[pk]["gpu_peak_memory_mib"] = max(found.peaks, rows[pk]["gpu_peak_memory_mib"] or 0)
    for pk, found in _totals(series, Metric.GPU_POWER):
        rows[pk].update(gpu_energy_j=found.total, gpu_energy_measured_s=found.measured_s)
    for pk, found in _totals(series, Metric.CPUS):
        if found.is_of_whole_job or found.series_count >= given[pk].node_count:
            note_cpus(rows[pk], given[pk], found.means, found.source)
    for pk, found in _totals(series, Metric.MEMORY):
        if found.is_of_whole_job or found.series_count >= given[pk].node_count:
            note_memory(rows[pk], given[pk], found.peaks, found.source)


def note_cpus(row: Row, given: Allocated, busy: float, source: str) -> None:
    if given.cpus and _RANKS[source] >= _RANKS[row["cpu_source"]]:
        row["cpu_percent"], row["cpu_source"] = 100 * busy / given.cpus, source


def note_memory(row: Row, given: Allocated, peak_mib: float, source: str) -> None:
    """The highest peak is believed, since every source misses what lies between its samples."""
    if peak_mib >= (row["peak_memory_mib"] or 0):
        row["peak_memory_mib"], row["memory_source"] = peak_mib, source
        row["memory_percent"] = 100 * peak_mib / given.memory_mib if given.memory_mib else None


def _totals(every: Array, metric: Metric) -> Iterator[tuple[int, _Totals]]:
    series = job_series.preferred(every, metric)
    pks, firsts, counts = np.unique(series["job"], return_index=True, return_counts=True)
    total, measured_s, peak = series["total"], series["measured_s"], series["peak"].astype(float)
    columns = (
        np.array([source.value for source in SOURCES], object)[series["source"][firsts]],
        series["node"][firsts] == 0,
        counts,
        *(np.add.reduceat(one, firsts) for one in (total, measured_s, total / measured_s, peak)),
        np.fmax.reduceat(peak, firsts),
    )
    each = map(_Totals._make, zip(*(one.tolist() for one in columns), strict=True))
    return zip(pks.tolist(), each, strict=True)


def _note_the_present(
    rows: Mapping[int, Row], given: Mapping[int, Allocated], every: Array, idle_after_s: int
) -> None:
    """A GPU that has stopped reporting while its job's others go on is left out."""
    series = job_series.preferred(every, Metric.GPU)
    _, firsts, counts = np.unique(series["job"], return_index=True, return_counts=True)
    latest_s = np.repeat(np.fmax.reduceat(series["last_s"], firsts), counts)
    series = series[series["last_s"] > latest_s - CURRENT_FOR_S / 2]
    now = np.zeros(len(series), GPU_NOW)
    for name in ("node", "index", "is_matched"):
        now[name] = series[name]
    is_idle = series["last_s"] - series["low_since_s"] >= idle_after_s
    now["percent"] = series["last"]
    now["idle_since_s"] = np.where(is_idle, series["low_since_s"], np.nan)
    pks, firsts, counts = np.unique(series["job"], return_index=True, return_counts=True)
    columns = (
        *(pks, firsts * GPU_NOW.itemsize, (firsts + counts) * GPU_NOW.itemsize),
        series["node"][firsts] == 0,
        np.add.reduceat(is_idle.astype(np.int64), firsts),
        np.fmin.reduceat(now["idle_since_s"], firsts),
        np.fmax.reduceat(series["last_s"], firsts) + CURRENT_FOR_S,
    )
    data = now.tobytes()
    for pk, start, end, is_whole, idle, since_s, until_s in zip(
        *(one.tolist() for one in columns), strict=True
    ):
        row = rows[pk]
        row["gpus_now"], row["current_until"] = data[start:end], _moment(until_s)
        row["idle_gpus"] = idle * given[pk].gpus if is_whole else idle
        row["idle_since"] = _moment(since_s) if idle else None


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
