"""This module says how far the history, and what is summed from it, reaches back so far."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.utils import timezone

from queues.models import Cluster

_NEAR_ENOUGH = timedelta(days=1, hours=1)  # days are summed only whole


class Progress(NamedTuple):
    since: datetime  # Figures of an earlier time are incomplete.
    goal: datetime
    share: float

    @property
    def is_done(self) -> bool:
        return self.since <= self.goal + _NEAR_ENOUGH


def of_history(cluster: Cluster) -> Progress | None:
    coverage = cluster.history_coverage
    return _progress(coverage.since) if coverage else None


def of_rollups(cluster: Cluster) -> Progress | None:
    """Returns None if there are to be none."""
    coverage = cluster.history_coverage
    if coverage is None or coverage.user or cluster.hides_past_jobs:
        return None
    return _progress(coverage.summed_since or timezone.now())


def _progress(since: datetime) -> Progress:
    now, backfill = timezone.now(), settings.HISTORY.backfill
    return Progress(since, now - backfill, min(1, (now - since) / backfill) if backfill else 1)
