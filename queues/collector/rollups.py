"""This module rebuilds trends and capacity from the history: the latest days first, then the past.

It fills only the samples that were not collected. What it stores outlasts the jobs themselves.
"""

import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial

from django.db.models import Min
from django.utils import timezone

from queues.collector import samples
from queues.collector.rebuilt_days import RebuiltDay
from queues.models import CapacityDay, Cluster, HistoryCoverage, Sample
from queues.past.coverage import has_events_at, of_all_jobs

BUDGET_S = 3  # for one collection
LATEST_EVERY = timedelta(minutes=5)
_DAY = timedelta(days=1)
_SETTLES_IN = timedelta(hours=1)  # until then, accounting may still add to a day

Write = Callable[[], object]


def read(cluster: Cluster) -> Iterator[Write]:
    """Yields the writing to do."""
    coverage, period = cluster.history_coverage, of_all_jobs(cluster)
    covered = HistoryCoverage.objects.filter(cluster=cluster)
    if coverage and coverage.check_before:  # all of the history is being read again
        yield partial(covered.update, summed_since=None, summed_until=None)
    statuses = {status.name: status for status in cluster.source_statuses}
    is_ready = all(name in statuses and statuses[name].read_at for name in ("nodes", "events"))
    if not (coverage and period and is_ready):
        return
    oldest, now = max(period[0], coverage.events_since or period[0]), period[1]
    deadline, today = time.monotonic() + BUDGET_S, samples.start_of(now, samples.DAY)
    since, until = coverage.summed_since or today, min(coverage.summed_until or today, now)
    if coverage.summed_until is None or now - until >= LATEST_EVERY:
        day = max(since, samples.start_of(until - _SETTLES_IN, samples.DAY))
        while day <= today and time.monotonic() < deadline:
            until = min(day + _DAY, now)
            if day >= oldest:
                yield _rebuild(cluster, day, until)
            day += _DAY
    first = _first_sign_of_life(cluster) if since - _DAY >= oldest else None
    while since - _DAY >= oldest and time.monotonic() < deadline:
        if (since := since - _DAY) + _DAY > (first or now):
            yield _rebuild(cluster, since, since + _DAY)
    until = min(until, coverage.reread_from or until)
    if (since, until) != (coverage.summed_since, coverage.summed_until):
        yield partial(covered.update, summed_since=since, summed_until=until)


def _first_sign_of_life(cluster: Cluster) -> datetime | None:
    ended = cluster.jobs.filter(over_at__isnull=False).order_by("over_at")
    times = [
        *ended.values_list("submitted_at", flat=True)[:1000],
        cluster.events.aggregate(at=Min("started_at"))["at"],
    ]
    return min(filter(None, times), default=None)


def _rebuild(cluster: Cluster, start: datetime, end: datetime) -> Write:
    day = RebuiltDay(cluster, start, end, has_events_at(cluster, start))
    if day.is_empty:
        return lambda: None
    now, rebuilt = timezone.now(), list[Sample]()
    for span_s, kept_s in samples.SPANS.items():
        if end > (oldest := now - timedelta(seconds=kept_s)):
            rebuilt += (one for one in day.samples(span_s) if one.starts_at >= oldest)
    return partial(_store, cluster, start, rebuilt, list(day.capacity()))


def _store(
    cluster: Cluster, start: datetime, rebuilt: list[Sample], rows: list[CapacityDay]
) -> None:
    spans = {one.span_s for one in rebuilt}
    of_day = cluster.samples.filter(
        span_s__in=spans, starts_at__gte=start, starts_at__lt=start + _DAY
    )
    of_day.exclude(rebuilt_from="").delete()
    Sample.objects.bulk_create(rebuilt, ignore_conflicts=True)
    cluster.capacity_days.filter(day=start.date()).delete()
    CapacityDay.objects.bulk_create(rows)
