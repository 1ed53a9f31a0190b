"""The colours of busy cells. Only the few largest holders get one of their own."""

import heapq
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from queues.capacity.classes import Use
from queues.capacity.loads import Holdings, free_by_s
from queues.capacity.occupancy import Share

HOLDERS_SHOWN = 5

_WITHIN = {"Within an hour": 3600, "6 hours": 6 * 3600, "A day": 86400, "3 days": 3 * 86400}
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
            order = heapq.nsmallest(HOLDERS_SHOWN, amounts, key=lambda key: (-amounts[key], key))
            styles = _hues(order)
        self._styles = styles
        self.swatches = [Swatch(styles[key], key, amounts[key]) for key in order]

    def style(self, share: Share) -> str:
        if not share.jobs or self._by == "speed":
            return ""
        if self._by == "time":
            return self._styles.get(_time_left(free_by_s(share.jobs), self._now), "")
        if share.use == Use.SHARED:  # it has no one holder
            return ""
        job = share.jobs[0]
        return self._styles.get(job.account if self._by == "account" else job.user, "")


def amounts(by: str, holdings: Holdings, now: datetime) -> Counter[str]:
    if by == "time":
        held, labels = holdings.frame.take(holdings.frame["is_held"] > 0), (*_WITHIN, _LATER)
        spans = np.searchsorted([*_WITHIN.values()], held["free_by_s"] - now.timestamp())
        sums = np.bincount(spans, held["amount"], len(labels))
        return Counter(dict(zip(labels, map(round, sums), strict=True)))
    found = holdings.amounts("account" if by == "account" else "user")
    del found[""]
    return Counter() if by == "speed" else +found


def _time_left(end_s: float, now: datetime) -> str:
    left_s = end_s - now.timestamp()
    return next((label for label, span_s in _WITHIN.items() if left_s <= span_s), _LATER)


def _hues(names: Iterable[str]) -> dict[str, str]:
    """A holder keeps a colour as others come and go, unless two want the same."""
    free, styles = list(range(HOLDERS_SHOWN)), {}
    for name in sorted(names):
        wanted = zlib.crc32(name.encode()) % HOLDERS_SHOWN
        free.remove(hue := wanted if wanted in free else free[0])
        styles[name] = f"hue-{hue + 1}"
    return styles
