"""This module draws amounts over spans of time as steps."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from queues import units
from queues.web.charts import axes
from queues.web.charts.chart import Chart, Layer, Tip

Span = tuple[datetime, datetime]
Amounts = Mapping[str, Sequence[float]]  # by name, for each span

NAMED = 5  # The rest share one colour.
_GAP = 0.12  # between bars, as a share of their width


def path(
    axis: axes.TimeAxis,
    scale: axes.Scale,
    steps: Iterable[tuple[Span, float | None]],
    *,
    is_area: bool,
) -> str:
    """Returns an SVG path, with a gap wherever a span or its value is missing."""
    stretches, end = [], None
    for (since, until), value in steps:
        if value is not None:
            y = scale.place(value)
            if since != end:
                stretches.append(f"M{axis.place(since)} {100 if is_area else y}")
            stretches[-1] += f"V{y}H{axis.place(end := until)}"
    return "".join(f"{one}V100Z" if is_area else one for one in stretches)


def tip(axis: axes.TimeAxis, span: Span, text: str) -> Tip:
    return Tip(at := axis.place(span[0]), round(axis.place(span[1]) - at, 3), text)


@dataclass(frozen=True, slots=True)
class _MonthAxis(axes.TimeAxis):
    """Each month's name stands under its bar."""

    months: Sequence[Span]

    @property
    def ticks(self) -> list[axes.Tick]:
        return [
            axes.Tick(
                self.place(start + (end - start) / 2),
                f"{start:%b}" if start.month > 1 else f"{start:%Y}",
            )
            for start, end in self.months[:: math.ceil(len(self.months) / 13)]
        ]


def largest(*amounts: Amounts) -> list[str]:
    """Returns the names that get a colour, which is the same in the charts of all these amounts."""
    shares = defaultdict[str, float](float)
    for one in amounts:
        whole = sum(map(sum, one.values()))
        for name in (name for name in one if name and any(one[name])):
            shares[name] += sum(one[name]) / whole
    return sorted(shares, key=lambda name: (-shares[name], name))[:NAMED]


def stacked_bars(
    title: str, spans: Sequence[Span], amounts: Amounts, named: Sequence[str], *, is_monthly: bool
) -> Chart:
    """Draws a bar for each day or month of UTC that a span is in, divided among the names."""
    if is_monthly:
        firsts = [start.replace(day=1) for start, _ in spans]
        spans = [(first, (first + timedelta(days=32)).replace(day=1)) for first in firsts]
        axis: axes.TimeAxis = _MonthAxis(spans[0][0], spans[-1][1], spans)
    else:
        spans = [(start, start + timedelta(days=1)) for start, _ in spans]
        axis = axes.TimeAxis(spans[0][0], spans[-1][1])
    coloured = ((f"part-{at}", name) for at, name in enumerate(named, start=1))
    parts = [(style, name, amounts[name]) for style, name in coloured if any(amounts.get(name, ()))]
    if np.any(rest := [amounts[name] for name in amounts.keys() - named]):
        parts.append(("part-0", "Others", np.sum(rest, axis=0).tolist()))
    tops = np.cumsum([[0.0] * len(spans), *(values for _, _, values in parts)], axis=0)
    scale = (
        axes.up_to(tops.max(), write=axes.short) if tops.max() >= 1e6 else axes.up_to(tops.max())
    )
    bars = [(start + (gap := (end - start) * _GAP / 2), end - gap) for start, end in spans]
    layers = [
        Layer(style, name, path(axis, scale, zip(bars, top.tolist(), strict=True), is_area=True))
        for (style, name, _), top in zip(parts, tops[1:], strict=True)
    ]
    tips = []
    for at, span in enumerate(spans):
        when = f"{span[0]:%B %Y}" if is_monthly else f"{span[0]:%a} {span[0].day} {span[0]:%b}"
        lines = (f"\n{name}: {units.hours(own[at])}" for _, name, own in parts if own[at])
        tips.append(tip(axis, span, f"{when}: {units.hours(tops[-1][at])}{''.join(lines)}"))
    summary = f"{units.hours(tops[-1].sum())} in total"
    return Chart(title, summary, axis, scale.ticks, layers[::-1], tips)
