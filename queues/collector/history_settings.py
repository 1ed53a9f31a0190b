"""This module defines settings.HISTORY, which says how much is kept. It imports no Django."""

from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True)
class HistorySettings:
    everyone: bool  # or only the user that the cluster is read as
    backfill: timedelta = timedelta(days=30)
    retention: timedelta = timedelta(days=400)
