"""Where the ticks go, and what they say."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.utils import timezone

_MAX_TIME_TICKS = 8
_MINUTES = (10, 60, 180, 360, 720)
_DAYS = (1, 2, 5, 14)


@dataclass(frozen=True, slots=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True, slots=True)
class TimeAxis:
    start: datetime
    end: datetime

    def place(self, moment: datetime) -> float:
        share = (moment - self.start) / (self.end - self.start)
        return round(100 * min(1.0, max(0.0, share)), 3)

    @property
    def ticks(self) -> list[Tick]:
        """At round times in the viewer's zone, and not so near an end that the label is cut."""
        ticks = (Tick(self.place(moment), label) for moment, label in self._round_times())
        return [tick for tick in ticks if 4 <= tick.at <= 96]

    def _round_times(self) -> Iterator[tuple[datetime, str]]:
        midnight = timezone.localtime(self.start).replace(hour=0, minute=0, second=0, microsecond=0)
        steps = [timedelta(minutes=n) for n in _MINUTES] + [timedelta(days=n) for n in _DAYS]
        step = next((one for one in steps if self.end - self.start <= one * _MAX_TIME_TICKS), None)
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


def scale(
    highest: float, steps: Iterator[int], write: Callable[[float], str]
) -> tuple[float, list[Tick]]:
    """The value at the top of the chart, and up to five ticks measured from there."""
    step = next(step for step in steps if highest < 5 * step)
    top = max(highest, step)
    values = range(0, int(top) + 1, step)
    return top, [Tick(round(100 - 100 * value / top, 3), write(value)) for value in values]
