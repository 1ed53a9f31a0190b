"""This module decides when each source is next read."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from queues.collector.sources import ACCOUNTING, LIVE, SOURCES
from queues.models import Cluster, SourceStatus

MAX_RETRY_S = 60
UNWATCHED_AFTER = timedelta(minutes=5)
UNWATCHED_EVERY_S = 900
REFRESH_AT_MOST_EVERY = timedelta(seconds=5)


def usual_interval_s(source: SourceStatus) -> float:
    declared = SOURCES[source.name]
    if source.failures:
        return min(settings.TICK_S * 2 ** min(source.failures, 10), MAX_RETRY_S) + source.took_s
    return min(declared.longest_s, max(declared.every_s, source.took_s / declared.busy_share))


def is_due(cluster: Cluster, source: SourceStatus, now: datetime, early_s: float = 0) -> bool:
    if source.tried_at is None or source.tried_at > now:  # or the clock was set back
        return True
    asked = cluster.refresh_asked_at
    if asked and now >= asked > source.tried_at and (source.name in LIVE or source.failures):
        return True
    interval_s = usual_interval_s(source)
    unwatched = cluster.watched_at is None or now - cluster.watched_at > UNWATCHED_AFTER
    if unwatched and settings.PERSONAL:
        interval_s = max(interval_s, UNWATCHED_EVERY_S)
    return (now - source.tried_at).total_seconds() >= interval_s - settings.TICK_S / 2 - early_s


def _keeps_pace(source: SourceStatus) -> bool:
    """Returns False for a source that is read less often than usual, since it is slow or fails."""
    return usual_interval_s(source) == SOURCES[source.name].every_s and not source.failures


def due(cluster: Cluster) -> list[str]:
    now = timezone.now()
    known = {source.name: source for source in cluster.sources.all()}
    names = {name for name in SOURCES if name not in known or is_due(cluster, known[name], now)}
    if "jobs" in names:  # the nodes decide which GPUs are busy, so are never the older
        # Every collection outdates all open pages, so what would be due a tick later comes along.
        names |= {"nodes"} | {
            name
            for name, one in known.items()
            if name in SOURCES and _keeps_pace(one) and is_due(cluster, one, now, settings.TICK_S)
        }
    else:
        names.discard("placements")
    names = names | {"recording"} if "nodes" in names else names - {"recording"}
    if "allocations" in known and known["allocations"].failures and names & set(ACCOUNTING):
        names.add("allocations")  # so that a silent database costs one timeout, not one each
    is_new = cluster.unix_users.filter(checked_at=None, person__is_active=True)
    if (
        "users" in known
        and not known["users"].failures
        and not settings.PERSONAL
        and is_new.exists()
    ):
        names.add("users")
    return [name for name in SOURCES if name in names]


def mark_watched(clusters: QuerySet[Cluster]) -> None:
    """Keeps these clusters at full cadence. It writes at most once a minute."""
    now = timezone.now()
    lapsing = clusters.filter(Q(watched_at=None) | Q(watched_at__lt=now - timedelta(minutes=1)))
    if lapsing.exists():
        lapsing.update(watched_at=now)


def ask_for_refresh(cluster: Cluster) -> bool:
    """Returns False if anyone asked for a refresh a moment ago."""
    now = timezone.now()
    allowed = Q(refresh_asked_at=None) | ~Q(
        refresh_asked_at__range=(now - REFRESH_AT_MOST_EVERY, now)
    )
    return Cluster.objects.filter(allowed, pk=cluster.pk).update(refresh_asked_at=now) == 1
