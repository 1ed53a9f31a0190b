"""This module charts one metric of a job over its run. Where nothing was measured, it has a gap."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from queues import formatting, units
from queues.snapshot.columns import Floats
from queues.usage import series as job_series
from queues.usage.series import FIRST_STEP_S, POINTS, Array
from queues.web.charts import axes
from queues.web.charts.chart import Chart, Layer, Tip

_MOST_TIPS = 36


@dataclass(frozen=True)
class Grid:
    """A grid divides a job's run into the steps on which all its series are drawn."""

    start_s: float
    end_s: float

    @property
    def step_s(self) -> float:
        doublings = math.ceil(
            math.log2(max(1, (self.end_s - self.start_s) / FIRST_STEP_S / POINTS))
        )
        return float(FIRST_STEP_S * 2**doublings)

    @property
    def edges(self) -> Floats:
        """Returns where each step begins, and the last one ends, from 0 to 100."""
        span_s = self.end_s - self.start_s
        steps = np.arange(math.ceil(span_s / self.step_s) + 1)
        return np.minimum(100, 100 * steps * self.step_s / span_s).round(1)

    def points(self, series: Array) -> Floats:
        return job_series.points_on(series, self.start_s, self.step_s, len(self.edges) - 1)


def path(edges: Floats, top: Floats, bottom: Floats | None = None) -> str:
    """Draws each run of known heights as a line, or as an area if `bottom` is given."""
    parts, xs = [], edges.tolist()
    changes = np.flatnonzero(np.diff(~np.isnan(top), prepend=False, append=False)).tolist()
    for first, end in zip(changes[::2], changes[1::2], strict=True):
        places = [xs[first], *((xs[at] + xs[at + 1]) / 2 for at in range(first, end)), xs[end]]
        rows = [first, *range(first, end), end - 1]
        pairs = list(zip(places, top[rows].tolist(), strict=True))
        if bottom is not None:
            pairs += reversed(list(zip(places, bottom[rows].tolist(), strict=True)))
        parts.append("M" + " ".join(f"{x:.1f} {y:.0f}" for x, y in pairs))
    return "".join(parts)


def of_gpus(title: str, grid: Grid, series: Array, *, is_memory: bool) -> Chart:
    """Draws the mean of the GPUs, within a band from the lowest to the highest."""
    points, write = grid.points(series), units.size if is_memory else "{:.0f}%".format
    low, high, count = np.fmin.reduce(points), np.fmax.reduce(points), (~np.isnan(points)).sum(0)
    mean = np.where(count > 0, np.nansum(points, axis=0) / np.maximum(count, 1), np.nan)
    scale = axes.up_to(100, iter([25]), write)
    if is_memory:
        scale = axes.up_to(1.05 * np.fmax.reduce(high, initial=1), axes.round_sizes_mib(), write)
    layers = [Layer("line used", "Mean", path(grid.edges, _heights(scale, mean)))]
    if len(series) > 1:
        band = path(grid.edges, _heights(scale, high), _heights(scale, low))
        layers.insert(0, Layer("spread", "Lowest to highest", band))

    def tip(at: int) -> str:
        spread = f", from {write(low[at])} to {write(high[at])}" if len(series) > 1 else ""
        return f"{write(mean[at])}{spread}"

    return _chart(title, grid, scale, layers, mean, tip)


def of_whole_job(
    title: str, grid: Grid, series: Array, given: float | None, *, is_memory: bool
) -> Chart:
    """Draws the sum of the nodes, where each has a reading, against what the job was given."""
    total, write = grid.points(series).sum(axis=0), units.size if is_memory else units.figure
    steps = axes.round_sizes_mib() if is_memory else None
    scale = axes.up_to(np.fmax.reduce(total, initial=given or 1), steps, write)
    heights = _heights(scale, total)
    layers = [Layer("busy", "Used", path(grid.edges, heights, np.full(len(total), 100)))]
    if given:
        layers.append(Layer("line ahead", "Allocated", f"M0 {scale.place(given)}H100"))
    suffix = f" of {write(given)}" if given else ""
    return _chart(title, grid, scale, layers, total, lambda at: write(total[at]) + suffix)


def _heights(scale: axes.Scale, values: Floats) -> Floats:
    return np.array([scale.place(one) for one in values.tolist()]).clip(0, 100)


def _chart(
    title: str,
    grid: Grid,
    scale: axes.Scale,
    layers: list[Layer],
    values: Floats,
    tip: Callable[[int], str],
) -> Chart:
    edges, clock, every = grid.edges.tolist(), formatting.clocks(), -(-len(values) // _MOST_TIPS)
    tips = []
    for at in range(0, len(values), every):
        text = "Not measured" if math.isnan(values[at]) else tip(at)
        width = round(edges[min(at + every, len(values))] - edges[at], 1)
        tips.append(Tip(edges[at], width, f"{clock(_at(grid.start_s + at * grid.step_s))}\n{text}"))
    axis = axes.TimeAxis(_at(grid.start_s), _at(grid.end_s))
    return Chart(title, "", axis, scale.ticks, layers, tips)


def _at(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
