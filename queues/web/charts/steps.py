"""This module draws amounts over spans of time as steps."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import numpy as np

from queues import units
from queues.web.charts import axes
from queues.web.charts.chart import Chart, Layer, Tip

Span = tuple[datetime, datetime]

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


def stacked_bars(
    title: str, spans: Sequence[Span], labels: Sequence[str], amounts: Mapping[str, Sequence[float]]
) -> Chart:
    """Draws a bar for each span, divided among the names. A blank name counts among the others."""
    order = sorted(
        (name for name in amounts if name and any(amounts[name])),
        key=lambda name: -sum(amounts[name]),
    )
    rest = [amounts[name] for name in amounts.keys() - order[:NAMED]]
    parts = [(f"part-{at}", name, amounts[name]) for at, name in enumerate(order[:NAMED], start=1)]
    parts += [("part-0", "Others", np.sum(rest, axis=0).tolist())] if np.any(rest) else []
    tops = np.cumsum([[0.0] * len(spans), *(values for _, _, values in parts)], axis=0)
    axis, scale = axes.TimeAxis(spans[0][0], spans[-1][1]), axes.up_to(tops.max(), write=axes.short)
    bars = [(start + (gap := (end - start) * _GAP / 2), end - gap) for start, end in spans]
    layers = [
        Layer(style, name, path(axis, scale, zip(bars, top.tolist(), strict=True), is_area=True))
        for (style, name, _), top in zip(parts, tops[1:], strict=True)
    ]
    tips = []
    for at, span in enumerate(spans):
        lines = (f"\n{name}: {units.hours(own[at])}" for _, name, own in parts if own[at])
        tips.append(tip(axis, span, f"{labels[at]}: {units.hours(tops[-1][at])}{''.join(lines)}"))
    summary = f"{units.hours(tops[-1].sum())} in all"
    return Chart(title, summary, axis, scale.ticks, layers[::-1], tips)
