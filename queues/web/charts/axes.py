"""This module maps values and times to positions along an axis, and chooses its ticks."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from django.utils import timezone

_MAX_TICKS = 8
_MARGIN = 4  # percent, so that a mark at either end is drawn whole
_MINUTES = (1, 5, 10, 60, 180, 360, 720)
_DAYS = (1, 2, 5, 14)


@dataclass(frozen=True, slots=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True, slots=True)
class Scale:
    """A scale maps values to positions from 0 to 100."""

    place: Callable[[Any], float]
    ticks: list[Tick]

    def vertical(self) -> "Scale":
        """Returns the scale reversed, since SVG measures from the top."""
        ticks = [Tick(round(100 - tick.at, 2), tick.label) for tick in self.ticks]
        return Scale(lambda value: round(100 - self.place(value), 2), ticks)


@dataclass(frozen=True, slots=True)
class TimeAxis:
    start: datetime
    end: datetime

    def place(self, moment: datetime) -> float:
        share = (moment - self.start) / (self.end - self.start)
        return round(100 * min(1.0, max(0.0, share)), 3)

    @property
    def ticks(self) -> list[Tick]:
        """Returns ticks at round times in the viewer's zone, except where a label would be cut."""
        ticks = (Tick(self.place(moment), label) for moment, label in self._round_times())
        return [tick for tick in ticks if 4 <= tick.at <= 96]

    def _round_times(self) -> Iterator[tuple[datetime, str]]:
        midnight = timezone.localtime(self.start).replace(hour=0, minute=0, second=0, microsecond=0)
        steps = [timedelta(minutes=n) for n in _MINUTES] + [timedelta(days=n) for n in _DAYS]
        step = next((one for one in steps if self.end - self.start <= one * _MAX_TICKS), None)
        months = next((n for n in (1, 2, 3, 6) if (self.end - self.start).days <= n * 250), 12)
        # Short steps are of real time, so that an hour that is skipped or repeated shows as such.
        origin = midnight.astimezone(UTC) if step and step <= timedelta(hours=1) else midnight
        for count in itertools.count():
            moment = timezone.localtime(origin + count * (step or timedelta(days=1)))
            if moment > self.end:
                return
            if step:
                yield moment, _label(moment, step)
            elif moment.day == 1 and (moment.month - 1) % months == 0:
                yield moment, f"{moment:%Y}" if moment.month == 1 else f"{moment:%b}"


def _label(moment: datetime, step: timedelta) -> str:
    if moment.hour or moment.minute:
        return f"{moment:%H:%M}"
    return f"{moment.day} {moment:%b}" if step.days > 1 else f"{moment:%a} {moment.day}"


def round_numbers(unit: int = 1) -> Iterator[int]:
    return (unit * digit * 10**power for power in itertools.count() for digit in (1, 2, 5))


def round_sizes_mib() -> Iterator[int]:
    return (
        n * 1024**power for power in itertools.count() for n in (1, 2, 5, 10, 20, 50, 100, 256, 512)
    )


def round_durations_s() -> Iterator[int]:
    minutes = (1, 2, 5, 10, 20, 30, 60, 120, 180, 360, 720)
    return itertools.chain((5, 10, 30), (60 * n for n in minutes), round_numbers(86400))


def up_to(
    highest: float,
    steps: Iterator[int] | None = None,
    write: Callable[[float], str] = "{:,.0f}".format,
) -> Scale:
    """Returns a vertical scale from zero to `highest`, with at most five ticks."""
    step = next(step for step in steps or round_numbers() if highest < 5 * step)
    top = max(highest, step)
    place = _between(top, 0)
    return Scale(place, [Tick(place(n), write(n)) for n in range(0, int(top) + 1, step)])


def short(value: float) -> str:
    for factor, suffix in ((1e12, " T"), (1e9, " G"), (1e6, " M"), (1e3, " k")):
        if abs(value) >= max(factor, 1e5):
            return f"{value / factor:.4g}{suffix}"
    return f"{value:,.6g}"


def linear(values: Sequence[float], *, margin: float = 0) -> Scale:
    """Returns a scale that includes zero and the values, and ends on round numbers."""
    return _rounded(min(0, *values), max(0, *values), margin)


def around(values: Sequence[float]) -> Scale:
    """Returns a scale that leaves zero out, but spans at least a tenth of the values' size."""
    low, high = min(values), max(values)
    more = max(0, max(abs(low), abs(high)) / 10 - (high - low)) / 2
    return _rounded(low - more, high + more, 0)


def _rounded(low: float, high: float, margin: float) -> Scale:
    if high - low <= 1e-300:
        low, high = 0, 1
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(n * power for n in (1, 2, 5, 10, 20) if (high - low) / (n * power) <= 5)
    first, last = math.floor(low / step), math.ceil(high / step)
    place = _between(first * step, last * step, margin)
    return Scale(place, [Tick(place(n * step), short(n * step)) for n in range(first, last + 1)])


def logarithmic(values: Sequence[float]) -> Scale:
    first, last = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
    between = _between(first, max(last, first + 1))
    powers = range(first, last + 1, math.ceil((last - first + 1) / 6))
    return Scale(lambda v: between(math.log10(v)), [Tick(between(n), short(10**n)) for n in powers])


def at_values(values: Sequence[float], write: Callable[[Any], str]) -> Scale:
    """Returns a scale with a tick at each value, logarithmic if they span a wide range."""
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


def _between(low: float, high: float, margin: float = 0) -> Callable[[float], float]:
    if low == high:
        return lambda _: 50
    return lambda value: round(margin + (100 - 2 * margin) * (value - low) / (high - low), 2)


def _thinned(ticks: list[Tick]) -> list[Tick]:
    kept = ticks[:1]
    for tick in ticks[1:]:
        if tick.at - kept[-1].at >= 88 / _MAX_TICKS:
            kept.append(tick)
    return kept
