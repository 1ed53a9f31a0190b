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

    def __init__(self, by: str, held: Counter[str], now: datetime, me: str) -> None:
        """`held` is from `amounts`."""
        self._by, self._now = by, now
        amounts = held - Counter({me: held[me]}) if by not in ("time", "account") else held
        if by == "time":
            styles = {key: f"ends-{rank}" for rank, key in enumerate((*_WITHIN, _LATER), start=1)}
            order = [key for key in styles if amounts[key]]
        else:
            order = sorted(amounts, key=lambda key: (-amounts[key], key))[:HOLDERS_SHOWN]
            styles = _hues(order)
        self._styles = styles
        self.swatches = [Swatch(styles[key], key, amounts[key]) for key in order]

    def style(self, share: Share) -> str:
        return self._styles.get(_key(self._by, share, self._now), "")


def amounts(by: str, shares: Iterable[Share], now: datetime) -> Counter[str]:
    found: Counter[str] = Counter()
    for share in shares:
        if key := _key(by, share, now):
            found[key] += share.amount
    return found


def _key(by: str, share: Share, now: datetime) -> str:
    if not share.jobs or by == "speed":
        return ""
    if by == "time":
        end = free_by(share.jobs)
        return next((label for label, span in _WITHIN.items() if end and end - now <= span), _LATER)
    if share.use == Use.SHARED:  # it has no one holder
        return ""
    return share.jobs[0].account if by == "account" else share.jobs[0].user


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
