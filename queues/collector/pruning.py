"""Booking ended jobs in the ledger, and deleting what is older than the retention."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from queues.allocations import ledger
from queues.collector.history import LATELY
from queues.collector.windows import OVERLAP
from queues.jobs import terms
from queues.models import Cluster, Job, Term
from queues.storage import bulk

MAX_DELETED = MAX_BOOKED = 20_000


def _gone_for(cluster: Cluster, span: timedelta) -> QuerySet[Job]:
    moment = timezone.now() - span
    return cluster.jobs.filter(over_at__lte=moment, left_queue_at__lte=moment)


def book(cluster: Cluster) -> None:
    """Only the jobs that are kept, and once accounting has had time to tell of them."""
    unbooked = _gone_for(cluster, 2 * OVERLAP).filter(is_booked=False)
    if not settings.HISTORY.everyone:
        unbooked = unbooked.filter(user=cluster.login_user)
    for pks in bulk.batches(list(unbooked.values_list("pk", flat=True)[:MAX_BOOKED]), 5000):
        ledger.book(Job.objects.filter(pk__in=pks))


def prune(cluster: Cluster) -> None:
    oldest = timezone.now() - settings.HISTORY.retention
    _delete(_gone_for(cluster, settings.HISTORY.retention))
    if not settings.HISTORY.everyone:
        live = cluster.jobs.filter(left_queue_at=None).exclude(array_job_id=None).values("family")
        of_others = ~Q(user=cluster.login_user) & ~Q(family__in=live)  # an array stays whole
        _delete(_gone_for(cluster, LATELY).filter(of_others))
    ledger.forget_empty_lines(oldest.date())
    # A node that has been down for longer keeps its reason, and loses only this line.
    cluster.node_events.filter(at__lt=oldest).delete()


def _delete(expired: QuerySet[Job]) -> None:
    deleted = list(expired.only("cluster", *Term.Kind.values)[:MAX_DELETED])
    for batch in bulk.in_batches(Job.objects.only("pk"), (job.pk for job in deleted)):
        ledger.withdraw(batch)
        batch.delete()
    terms.forget_unused(deleted)
