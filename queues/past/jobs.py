"""This module reads, as columns, the jobs that waited or ran at some time in a past period."""

from datetime import datetime

import numpy as np

from queues.db.functions import EpochSeconds
from queues.models import Cluster
from queues.snapshot import reading, store
from queues.snapshot.columns import Floats
from queues.snapshot.reading import Columns
from queues.snapshot.tables import Jobs

_ALWAYS = ("id", "submitted_s", "started_s")


def present_between(cluster: Cluster, start: datetime, end: datetime, *names: str) -> Columns:
    """Returns these columns of Jobs, the few that are always needed, and `over_s`.

    That is when the job ended or was last seen, and infinity for one that has not ended.
    """
    sources = {name: reading.sources_of(Jobs)[name] for name in (*_ALWAYS, *names)}
    ended = cluster.jobs.filter(over_at__gt=start, submitted_at__lte=end).order_by()
    stored = reading.fetch(ended, {**sources, "over_s": (Floats, EpochSeconds("over_at"))})
    jobs = store.get(cluster).jobs
    is_ending = ~jobs.is_holding & (jobs.started_s > 0) & (jobs.ended_s > 0)
    live = {name: getattr(jobs, name) for name in sources}
    live["over_s"] = np.where(is_ending, jobs.ended_s, np.inf)
    is_present = (jobs.submitted_s <= end.timestamp()) & (live["over_s"] > start.timestamp())
    return reading.stack(stored, reading.take(live, np.flatnonzero(is_present)))


def tasks(jobs: Columns) -> Floats:
    """Returns how many jobs each row stood for. A task's earlier run no longer counts itself."""
    return np.where(jobs["started_s"] > 0, 1, np.nan_to_num(jobs["task_count"], nan=1))
