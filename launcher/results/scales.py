"""Axes for measured values. Places run from 0 to 100."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from queues.web.charts.axes import Tick

_MAX_TICKS = 8
_MARGIN = 4  # so that a mark at either end is drawn whole


@dataclass(frozen=True, slots=True)
class Scale:
    place: Callable[[Any], float]
    ticks: list[Tick]


def short(value: float) -> str:
    for factor, suffix in ((1e12, " T"), (1e9, " G"), (1e6, " M"), (1e3, " k")):
        if abs(value) >= max(factor, 1e5):
            return f"{value / factor:.4g}{suffix}"
    return f"{value:,.6g}"


def linear(values: Sequence[float], *, from_zero: bool = True, margin: float = 0) -> Scale:
    low, high = (min(0, *values), max(0, *values)) if from_zero else (min(values), max(values))
    if high - low <= abs(high) * 1e-9 + 1e-300:
        low, high = (0, 1) if not high else (low - abs(low) / 100, high + abs(high) / 100)
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(n * power for n in (1, 2, 5, 10, 20) if (high - low) / (n * power) <= 5)
    first, last = math.floor(low / step), math.ceil(high / step)
    place = _between(first * step, last * step, margin)
    return Scale(place, [Tick(place(n * step), short(n * step)) for n in range(first, last + 1)])


def logarithmic(values: Sequence[float]) -> Scale:
    first, last = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
    between = _between(first, max(last, first + 1), 0)
    powers = range(first, last + 1, math.ceil((last - first + 1) / 6))
    return Scale(lambda v: between(math.log10(v)), [Tick(between(n), short(10**n)) for n in powers])


def at_values(values: Sequence[float], write: Callable[[Any], str]) -> Scale:
    """With ticks where something was measured. Values that span a wide range are spread by log."""
    ordered = sorted(set(values))
    is_wide = ordered[0] > 0 and ordered[-1] / ordered[0] > 32
    stretch: Callable[[float], float] = math.log if is_wide else float
    between = _between(stretch(ordered[0]), stretch(ordered[-1]), _MARGIN)
    ticks = [Tick(between(stretch(value)), write(value)) for value in ordered]
    return Scale(lambda value: between(stretch(value)), _thinned(ticks))


def categories(values: Sequence[Any], write: Callable[[Any], str]) -> Scale:
    places = {value: round(100 * (n + 0.5) / len(values), 2) for n, value in enumerate(values)}
    longest = max(8, 64 // min(len(values), _MAX_TICKS))
    labels = {value: write(value) or "none" for value in values}
    cut = {
        v: text if len(text) <= longest else f"…{text[1 - longest :]}" for v, text in labels.items()
    }
    return Scale(places.__getitem__, _thinned([Tick(at, cut[v]) for v, at in places.items()]))


def _between(low: float, high: float, margin: float) -> Callable[[float], float]:
    if low == high:
        return lambda _: 50
    return lambda value: round(margin + (100 - 2 * margin) * (value - low) / (high - low), 2)


def _thinned(ticks: list[Tick]) -> list[Tick]:
    kept = ticks[:1]
    for tick in ticks[1:]:
        if tick.at - kept[-1].at >= 88 / _MAX_TICKS:
            kept.append(tick)
    return kept
