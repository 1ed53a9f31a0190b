"""This module defines settings.HISTORY, which says how much is kept. It imports no Django."""

from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True)
class HistorySettings:
    everyone: bool  # or only the user that the cluster is read as
    backfill: timedelta = timedelta(days=400)
    retention: timedelta = timedelta(days=400)
    rewind_mib: int = 2048  # the most that one cluster's recordings of the map may take
