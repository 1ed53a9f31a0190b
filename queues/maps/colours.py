"""The colours of busy cells. Only the few largest holders get one of their own."""

import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from queues.capacity import Use
from queues.models import Job
from queues.occupancy import Share

HOLDERS_SHOWN = 5

_WITHIN = {
    "Within an hour": timedelta(hours=1),
    "6 hours": timedelta(hours=6),
    "A day": timedelta(days=1),
    "3 days": timedelta(days=3),
}
_LATER = "Later or unknown"


@dataclass(frozen=True, slots=True)
class Swatch:
    style: str
    label: str
    amount: int


class Palette:
    """By "account", by "time" until free, or else by owner. By "speed", no holder has a colour."""

    def __init__(self, by: str, shares: Iterable[Share], now: datetime, me: str) -> None:
        self._by, self._now, self._me = by, now, me
        amounts: Counter[str] = Counter()
        for share in shares:
            if key := self._key(share):
                amounts[key] += share.amount
        if by == "time":
            styles = {key: f"ends-{rank}" for rank, key in enumerate((*_WITHIN, _LATER), start=1)}
            order = [key for key in styles if amounts[key]]
        else:
            order = sorted(amounts, key=lambda key: (-amounts[key], key))[:HOLDERS_SHOWN]
            styles = _hues(order)
        self._styles = styles
        self.swatches = [Swatch(styles[key], key, amounts[key]) for key in order]

    def style(self, share: Share) -> str:
        return self._styles.get(self._key(share), "")

    def _key(self, share: Share) -> str:
        if not share.jobs or self._by == "speed":
            return ""
        if self._by == "time":
            return self._time_left(share.jobs)
        if share.use == Use.SHARED:  # it has no one holder
            return ""
        job = share.jobs[0]
        if self._by == "account":
            return job.account
        return "" if job.user == self._me else job.user

    def _time_left(self, jobs: Iterable[Job]) -> str:
        end = free_by(jobs)
        fitting = (label for label, span in _WITHIN.items() if end and end - self._now <= span)
        return next(fitting, _LATER)


def _hues(names: Iterable[str]) -> dict[str, str]:
    """A holder keeps a colour as others come and go, unless two want the same."""
    free, styles = list(range(HOLDERS_SHOWN)), {}
    for name in sorted(names):
        wanted = zlib.crc32(name.encode()) % HOLDERS_SHOWN
        free.remove(hue := wanted if wanted in free else free[0])
        styles[name] = f"hue-{hue + 1}"
    return styles


def free_by(jobs: Iterable[Job]) -> datetime | None:
    """When the last of them runs out of time, if each has such a time."""
    ends = [job.deadline for job in jobs]
    return max(filter(None, ends)) if ends and all(ends) else None
