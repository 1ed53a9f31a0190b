"""A series holds one metric of a job over time, for one GPU, one node or all of the job.

It has a fixed number of points. When they run out, each two become one, so a month costs what an
hour does. Its mean and its peak are kept apart, and lose nothing by that. A whole cluster's series
are worked on as one array, since there can be 100,000 of them.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from queues.db import bulk
from queues.db.digests import digest
from queues.models import UsageSeries
from queues.scheduler.usage import Metric, UsageSource
from queues.snapshot.columns import Floats, Ints

POINTS = 72
FIRST_STEP_S = 15
IDLE_BELOW_PERCENT = 1
_SCALE = 1024  # 16 bits hold a point to three digits, but only up to 65,504

# This is stored, and so are the two lists of codes below it, to which one may only add.
SERIES = np.dtype(
    [
        ("job", "<i8"),  # its primary key
        ("node", "<i8"),  # its `node_key`, or 0 for the whole job
        ("gpu", "S12"),  # in its source's words
        ("index", "<i2"),  # Slurm's index of the GPU on which the map shows it
        ("is_matched", "?"),  # whether that is surely this GPU, and not another of the job's
        ("metric", "u1"),
        ("source", "u1"),
        ("total", "<f8"),  # of each reading times the seconds that it stands for
        ("measured_s", "<f8"),
        ("peak", "<f4"),
        ("last", "<f4"),
        ("last_s", "<f8"),
        ("low_since_s", "<f8"),  # since when it has read as idle without a gap, or NaN
        ("origin_s", "<f8"),
        ("step_s", "<f4"),
        ("open_total", "<f4"),  # this and the next are of the latest point alone
        ("open_s", "<f4"),
        ("points", "<f2", POINTS),
    ]
)
METRICS = (Metric.GPU, Metric.GPU_MEMORY, Metric.GPU_POWER, Metric.CPUS, Metric.MEMORY)
SOURCES = (UsageSource.SSTAT, UsageSource.PROMETHEUS, UsageSource.SIMULATION, UsageSource.JOBSTATS)

Array = Any  # of SERIES


@dataclass(frozen=True, eq=False)
class Credited:
    """This class holds readings that are credited to jobs. Rows may share a series."""

    series: Array  # blank ones, which say what each row is about
    ends_s: Floats  # of each column
    values: Floats  # NaN is no reading
    span_s: Floats  # for each row, the time that one reading covers
    bridged_s: Floats  # a reading stands for all the time since the last, if that is no longer


def blank(count: int, **columns: object) -> Array:
    series = np.zeros(count, SERIES)
    for name in ("peak", "last", "last_s", "low_since_s", "points"):
        series[name] = np.nan
    for name, values in {"index": -1, "step_s": FIRST_STEP_S, **columns}.items():
        series[name] = values
    return series


def gpu_label(text: str) -> bytes:
    """A label that is too long for its field keeps its start, and stays distinct."""
    label = text.encode()
    return label if len(label) <= 12 else b"%s~%06x" % (label[:5], digest(text) & 0xFFFFFF)


def load(job_pks: Iterable[int]) -> Array:
    parts = bulk.in_batches(UsageSeries.objects.all(), job_pks)
    stored = (data for part in parts for data in part.values_list("series", flat=True))
    return np.frombuffer(bytearray().join(stored), SERIES)


def packed(series: Array) -> Mapping[int, bytes]:
    """Returns what is stored for each job. The series must be in the order of their jobs."""
    pks, firsts = np.unique(series["job"], return_index=True)
    data = series.view(np.uint8).data
    edges = (np.append(firsts, len(series)) * SERIES.itemsize).tolist()
    return {pk: bytes(data[edges[at] : edges[at + 1]]) for at, pk in enumerate(pks.tolist())}


def add(stored: Array, new: Credited) -> Array:
    """Returns the series with these readings, by job. One that was added before is passed over."""
    has_any = np.flatnonzero(~np.isnan(new.values).all(axis=1))
    about = new.series[has_any]
    keys = np.concatenate([_keys(stored), _keys(about)])
    _, firsts, rows = np.unique(keys, return_index=True, return_inverse=True)
    is_old = firsts < len(stored)
    series = np.concatenate([stored[firsts[is_old]], about[firsts[~is_old] - len(stored)]])
    place = np.argsort(np.argsort(~is_old, kind="stable"))
    rows = place[rows[len(stored) :]]
    for name in ("index", "is_matched"):
        series[name][rows] = about[name]
    values = np.full((len(series), len(new.ends_s)), np.nan)
    np.fmax.at(values, rows, new.values[has_any])
    span_s, bridged_s = np.zeros((2, len(series)))
    span_s[rows], bridged_s[rows] = new.span_s[has_any], new.bridged_s[has_any]
    for column, end_s in zip(values.T, new.ends_s.tolist(), strict=True):
        at = np.flatnonzero(~np.isnan(column) & ~(series["last_s"] >= end_s))
        if len(at):
            _add_one(series, at, column[at], end_s, span_s[at], bridged_s[at])
    return series[np.argsort(series["job"], kind="stable")]


def _keys(series: Array) -> Ints:
    """Returns a 64-bit hash of what each series is about."""
    label = np.ascontiguousarray(series["gpu"]).view("<u4").reshape(-1, 3).T
    keys = np.zeros(len(series), np.uint64)
    for part in (*(series[name] for name in ("job", "node", "metric", "source")), *label):
        keys = (keys ^ keys >> np.uint64(29) ^ part.astype(np.uint64)) * np.uint64(
            2**64 - 59 * 3**31
        )
    return keys.view(np.int64)


def _add_one(
    series: Array, at: Ints, value: Floats, end_s: float, span_s: Floats, bridged_s: Floats
) -> None:
    last_s = series["last_s"][at]
    follows = end_s - last_s <= np.maximum(span_s, bridged_s)
    start_s = np.where(follows, last_s, np.maximum(end_s - span_s, series["origin_s"][at]))
    low_since_s = np.fmin(np.where(follows, series["low_since_s"][at], np.nan), start_s)
    # A low mean of all a job's GPUs may hide one that works.
    is_low = np.where(series["node"][at] == 0, value == 0, value < IDLE_BELOW_PERCENT)
    series["low_since_s"][at] = np.where(is_low, low_since_s, np.nan)
    series["total"][at] += value * (end_s - start_s)
    series["measured_s"][at] += end_s - start_s
    series["peak"][at] = np.fmax(series["peak"][at], value)
    _make_room(series, at, end_s)
    _draw(series, at, value, start_s, end_s)
    series["last"][at], series["last_s"][at] = value, end_s


def _make_room(series: Array, at: Ints, end_s: float) -> None:
    while len(at := at[end_s - series["origin_s"][at] > series["step_s"][at] * POINTS]):
        written = at[~np.isnan(series["last_s"][at])]
        pairs = series["points"][written].astype(np.float32).reshape(len(written), POINTS // 2, 2)
        first, second = pairs[..., 0], pairs[..., 1]
        step_s, since_s = series["step_s"][written], series["last_s"] - series["origin_s"]
        latest = np.ceil(since_s[written] / step_s).astype(np.int64) - 1
        before = first[np.arange(len(written)), latest // 2] * _SCALE
        joins = (latest % 2 == 1) & ~np.isnan(before)  # the open point takes in the one before it
        series["open_total"][written] += np.where(joins, before * step_s, 0)
        series["open_s"][written] += np.where(joins, step_s, 0)
        series["points"][written] = np.nan
        means = (np.fmin(first, second) + np.fmax(first, second)) / 2
        series["points"][written, : POINTS // 2] = means
        series["step_s"][at] *= 2


def _draw(series: Array, at: Ints, value: Floats, start_s: Floats, end_s: float) -> None:
    """Averages each reading into the points that its time falls on."""
    origin_s, step_s = series["origin_s"][at], series["step_s"][at].astype(np.float64)
    first, last = (start_s - origin_s) / step_s, (end_s - origin_s) / step_s
    point = np.floor(first).astype(np.int64)
    is_open = np.ceil((series["last_s"][at] - origin_s) / step_s) - 1 == point
    while len(going := np.flatnonzero(point < last)):
        at, value, step_s, is_open = at[going], value[going], step_s[going], is_open[going]
        first, last, point = first[going], last[going], point[going]
        seconds = (np.minimum(last, point + 1) - np.maximum(first, point)) * step_s
        total = series["open_total"][at] * is_open + value * seconds
        seconds += series["open_s"][at] * is_open
        series["open_total"][at], series["open_s"][at] = total, seconds
        series["points"][at, point] = np.minimum(total / seconds / _SCALE, 65_504)
        point, is_open = point + 1, np.zeros_like(is_open)


def points_on(series: Array, origin_s: float, step_s: float, count: int) -> Floats:
    """Returns each series' values in the middle of these steps, or at its last reading in one."""
    starts_s = origin_s + step_s * np.arange(count)
    last_s = series["last_s"][:, None]
    moments_s = np.minimum(starts_s + step_s / 2, last_s - 0.001)
    point = np.floor((moments_s - series["origin_s"][:, None]) / series["step_s"][:, None])
    is_known = (point >= 0) & (point < POINTS) & (starts_s < last_s)
    found = np.take_along_axis(series["points"], np.where(is_known, point, 0).astype(int), axis=1)
    return np.where(is_known, found.astype(np.float64) * _SCALE, np.nan)


def preferred(series: Array, metric: Metric) -> Array:
    """Returns the series of this metric that come from each job's most trusted source."""
    rows = np.flatnonzero(series["metric"] == METRICS.index(metric))
    pks, job = np.unique(series["job"][rows], return_inverse=True)
    rank = np.array([list(UsageSource).index(one) for one in SOURCES])[series["source"][rows]]
    best = np.zeros(len(pks), np.int64)
    np.maximum.at(best, job, rank)
    return series[rows[rank == best[job]]]
