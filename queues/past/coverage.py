"""This module works out since when the stored history is complete.

Accounting purges old jobs and events, and answers for those times as if nothing had happened.
"""

from datetime import datetime, timedelta

from django.db.models import Max, Min, QuerySet
from django.utils import timezone

from queues.models import AccountingEvent, Cluster
from queues.scheduler.events import EventType

# A cluster that got its first job this soon after its first event was new then.
_FIRST_JOB_WITHIN = timedelta(days=7)
_EVENTS_KEPT_FOR = timedelta(days=30)  # at least, at any site that keeps them for a purpose
LONGEST_SILENCE = timedelta(minutes=20)  # an unwatched personal instance reads every 15 minutes


def _time(events: QuerySet[AccountingEvent], which: Max | Min) -> datetime | None:
    found: datetime | None = events.aggregate(at=which)["at"]
    return found


def _first_event_at(cluster: Cluster) -> datetime | None:
    sizes = cluster.events.filter(type=EventType.CLUSTER)
    return cluster.shared(_first_event_at, lambda: _time(sizes, Min("started_at")))


def jobs_since(cluster: Cluster) -> datetime | None:
    """Jobs that ended before the first stored one may be purged, unless the cluster was new."""
    if (coverage := cluster.history_coverage) is None:
        return None
    born = _first_event_at(cluster)
    if coverage.user or (coverage.events_since and born is None):
        return coverage.since
    ended = cluster.jobs.filter(over_at__isnull=False).order_by("over_at")
    first = cluster.shared(jobs_since, ended.values_list("submitted_at", "over_at").first)
    submitted_at, over_at = first or (timezone.now(), coverage.until)
    was_new = born and abs(submitted_at - born) <= _FIRST_JOB_WITHIN
    return coverage.since if was_new else max(coverage.since, over_at or coverage.until)


def of_all_jobs(cluster: Cluster) -> tuple[datetime, datetime] | None:
    """Returns the period for which the history has the jobs of all users, if there is one.

    A job that ran at some moment may have ended at any later one. So there is no such period while
    the history is catching up with the queue.
    """
    coverage = cluster.history_coverage
    if coverage is None or coverage.user or cluster.hides_past_jobs or coverage.check_before:
        return None
    read_at = queue_read_at(cluster)
    if read_at and read_at - coverage.until > LONGEST_SILENCE:
        return None
    return jobs_since(cluster) or coverage.since, coverage.until


def queue_read_at(cluster: Cluster) -> datetime | None:
    return next((one.read_at for one in cluster.source_statuses if one.name == "jobs"), None)


def has_events_at(cluster: Cluster, moment: datetime) -> bool:
    """Says whether accounting's events are complete at this moment.

    Accounting purges only events that have ended, so a long time without any may once have had
    some.
    """
    coverage = cluster.history_coverage
    if not (coverage and coverage.events_since and coverage.events_until):
        return False
    since, born = coverage.events_since, _first_event_at(cluster)
    first_end = cluster.shared(has_events_at, lambda: _time(cluster.events.all(), Min("ended_at")))
    if born and (first_end or timezone.now()) - max(born, since) > _EVENTS_KEPT_FOR:
        since = min(first_end or timezone.now(), timezone.now() - _EVENTS_KEPT_FOR)
    return since <= moment <= coverage.events_until


def gpus_since(cluster: Cluster) -> datetime | None:
    """Returns since when accounting counts GPUs, if it once did not and the cluster has any."""
    if cluster.lacks_gpus:
        return None
    sizes = cluster.events.filter(type=EventType.CLUSTER).exclude(tres="")
    without = sizes.exclude(tres__contains="gres/gpu")
    return cluster.shared(gpus_since, lambda: _time(without, Max("ended_at")))
