"""This package has the checks of `nodeglass doctor`."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Literal

from django.utils import timezone

from queues import units


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "note", "FIX"]
    text: str


ok, note, problem = partial(Finding, "ok"), partial(Finding, "note"), partial(Finding, "FIX")


def clock_gap(theirs: datetime, within_s: float) -> str:
    """Says how far another clock is from ours, or returns "" if it is close enough."""
    ahead_s = (theirs - timezone.now()).total_seconds()
    way = "ahead of" if ahead_s > 0 else "behind"
    gap = f"{units.duration(abs(ahead_s))} {way} this machine's"
    return gap if abs(ahead_s) > within_s else ""
