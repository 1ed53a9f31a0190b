"""This module stores a notice for each event that a subscriber wants and has not had."""

import functools
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from portal.models import Notice, Subscription, Topic
from portal.models.notices import WEBHOOK
from portal.notifications import Event, channels, clusters, daily, idle_jobs, jobs
from queues.access.identities import identity
from queues.access.permissions import Access
from queues.collector import schedule
from queues.db import bulk
from queues.models import Cluster, Job

EVERY, BUDGETS_EVERY = timedelta(seconds=30), timedelta(hours=1)
LOOK_BACK = timedelta(days=1)  # Older events are not reported.
KEPT = timedelta(days=100)
PEOPLE_AT_ONCE = 100

_OF_JOBS = {Topic.JOB_STARTED, Topic.JOB_FAILED, Topic.JOB_STUCK, Topic.JOB_IDLE}

Outages = Callable[[Cluster], list[tuple[datetime, Event]]]


def create_notices() -> None:
    now = timezone.now()
    is_due = Q(looked_at=None) | ~Q(looked_at__range=(now - EVERY, now))
    due = Subscription.objects.filter(is_due, owner__is_active=True).exclude(topics={})
    known = Cluster.objects.filter(name__in=settings.CLUSTERS)
    outages = functools.cache(lambda cluster: list(clusters.node_events(cluster, now - LOOK_BACK)))
    for one in due.select_related("owner").order_by("looked_at")[:PEOPLE_AT_ONCE]:
        done = {"looked_at": now}
        with_budgets = not one.budgets_looked_at or now - one.budgets_looked_at >= BUDGETS_EVERY
        try:
            if one.owner.has_login_method and (destinations := channels.destinations(one)):
                _store_notices(
                    one, destinations, _events(one, destinations, known, outages, with_budgets)
                )
                done |= {"budgets_looked_at": now} if with_budgets else {}
        finally:  # so that a fault with one person does not hold up the rest
            Subscription.objects.filter(pk=one.pk).update(**done)
    if (old := Notice.objects.filter(created_at__lt=now - KEPT)).exists():
        old.delete()


def _events(
    subscription: Subscription,
    destinations: list[str],
    known: Iterable[Cluster],
    outages: Outages,
    with_budgets: bool,
) -> Iterator[Event]:
    owner, oldest = subscription.owner, timezone.now() - LOOK_BACK
    since: dict[str, datetime] = {
        topic: max(oldest, datetime.fromtimestamp(int(start), UTC))
        for topic, start in subscription.topics.items()
        if owner.sees_all or not Topic(topic).is_for_staff
    }
    has_mail = not all(one.startswith(WEBHOOK) for one in destinations)
    new_keys = functools.partial(_new_keys, destinations)
    if Topic.TODAY in since:
        accesses = (Access(cluster, identity(owner, cluster)) for cluster in known)
        yield from daily.events(accesses, since[Topic.TODAY], new_keys)
    yield from jobs.sweep_events(owner, since)
    for cluster in known:
        me = identity(owner, cluster)
        if me.user and not _OF_JOBS.isdisjoint(since):
            yield from jobs.job_events(owner, cluster, since, new_keys, has_mail)
            if settings.PERSONAL and cluster.jobs.filter(Job.ACTIVE, user=me.user).exists():
                schedule.mark_watched(Cluster.objects.filter(pk=cluster.pk))
        if Topic.JOB_IDLE in since or Topic.ANY_JOB_IDLE in since:
            yield from idle_jobs.events(
                Access(cluster, me), new_keys, of_anyone=Topic.ANY_JOB_IDLE in since
            )
        if me.user and with_budgets and Topic.BUDGET in since:
            yield from clusters.budget_events(Access(cluster, me))
        if start := since.get(Topic.NODE_DOWN):
            yield from (event for at, event in outages(cluster) if at >= start)
        if Topic.STALE in since:
            yield from clusters.staleness_events(cluster)


def _new_keys(destinations: list[str], keys: Iterable[str]) -> set[str]:
    """Returns the keys of the events that one of the destinations has no notice of."""
    found: set[str] = set()
    for batch in bulk.batches(keys):
        notices = Notice.objects.filter(key__in=batch, destination__in=destinations)
        told = set(notices.values_list("key", "destination"))
        found.update(key for key in batch for one in destinations if (key, one) not in told)
    return found


def _store_notices(
    subscription: Subscription, destinations: list[str], events: Iterable[Event]
) -> None:
    for batch in bulk.batches(events):
        new_keys = _new_keys(destinations, (event.key for event in batch))
        new = [
            Notice(
                owner=subscription.owner,
                destination=destination,
                key=event.key,
                topic=event.topic,
                text=event.text,
                detail="" if destination.startswith(WEBHOOK) else event.detail,
                link=settings.SITE.origin and settings.SITE.origin + event.path,
            )
            for event in batch
            if event.key in new_keys
            for destination in destinations
        ]
        Notice.objects.bulk_create(new, ignore_conflicts=True)
