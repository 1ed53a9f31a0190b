"""This module says how far the history, and what is summed from it, reaches back so far."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.utils import timezone

from queues.models import Cluster
from queues.past import coverage

_NEAR_ENOUGH = timedelta(days=1, hours=1)  # days are summed only whole


class Progress(NamedTuple):
    since: datetime  # Figures of an earlier time are incomplete.
    goal: datetime
    share: float

    @property
    def is_done(self) -> bool:
        return self.since <= self.goal + _NEAR_ENOUGH


def of_history(cluster: Cluster) -> Progress | None:
    read = cluster.history_coverage
    if read is None:
        return None
    found = _progress(read.since, timezone.now() - settings.HISTORY.backfill)
    whole_since = coverage.jobs_since(cluster) or read.since
    return Progress(whole_since, whole_since, 1) if found.is_done else found


def of_rollups(cluster: Cluster) -> Progress | None:
    """Returns None if there are to be none."""
    read, history = cluster.history_coverage, of_history(cluster)
    if read is None or history is None or read.user or cluster.hides_past_jobs:
        return None
    return _progress(read.summed_since or timezone.now(), history.goal)


def _progress(since: datetime, goal: datetime) -> Progress:
    now = timezone.now()
    return Progress(since, goal, (now - since) / (now - goal) if goal < since else 1)
