"""This module reads accounting's events: up to the present first, then into the past."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial

from django.conf import settings

from queues.db import bulk, sync
from queues.models import AccountingEvent, Cluster, HistoryCoverage
from queues.scheduler.backend import Backend
from queues.scheduler.events import EventRecord

# A cluster that powers nodes down can have thousands of events a day.
WINDOW, WINDOWS_AT_ONCE, MAX_EVENTS = timedelta(days=30), 6, 20_000
OVERLAP = timedelta(days=1)  # after an outage of accounting, events reach it late


def read(cluster: Cluster, backend: Backend) -> Iterator[Callable[[], object]]:
    """Yields the writing to do. There is none if accounting keeps its events from us."""
    coverage = HistoryCoverage.objects.filter(cluster=cluster).first()
    if coverage is None or cluster.slurm_identity is None:
        return
    now, found = backend.clock(), 0
    since, until = coverage.events_since or now, min(coverage.events_until or now, now)
    # Before the present has been read, the past is not.
    windows = [(until - OVERLAP, min(now + timedelta(seconds=1), until + WINDOW))]
    oldest = now - settings.HISTORY.backfill
    ends = (since - WINDOW * count for count in range(WINDOWS_AT_ONCE - 1))
    windows += [(max(oldest, end - WINDOW), end) for end in ends if end > oldest]
    for start, end in windows:
        if (reading := backend.events(cluster.slurm_identity.name, start, end)) is None:
            return
        since, until = min(since, start), max(until, min(end, now))
        yield partial(_store, cluster, reading.records, start, end)
        covered = HistoryCoverage.objects.filter(cluster=cluster)
        yield partial(covered.update, events_since=since, events_until=until)
        if (found := found + len(reading.records)) > MAX_EVENTS:
            return


def _store(
    cluster: Cluster, records: Sequence[EventRecord], start: datetime, end: datetime
) -> None:
    """Makes the period's events match the records. An event has no key, and its end can change."""
    start, end = start.replace(microsecond=0), end.replace(microsecond=0)
    names = EventRecord.__slots__
    stored = cluster.events.filter(AccountingEvent.overlapping(start, end))
    rows = {tuple(values): pk for pk, *values in stored.values_list("pk", *names)}
    within = {one for one in records if one.started_at < end and (one.ended_at or end) >= start}
    new = [
        {"cluster_id": cluster.pk, "is_outage": one.is_outage, **sync.fields_of(one)}
        for one in within
        if rows.pop(tuple(sync.fields_of(one).values()), None) is None
    ]
    for gone in bulk.in_batches(AccountingEvent.objects.all(), rows.values()):
        gone.delete()
    for batch in bulk.batches(new):
        bulk.insert(AccountingEvent, batch)
