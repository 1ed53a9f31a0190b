"""This module decides which of a cluster's history is kept, and deletes the rest."""

from collections import defaultdict
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from queues import units
from queues.capacity.gpu_models import GpuModels
from queues.collector import samples, trusted_clock
from queues.collector.history_windows import OVERLAP
from queues.db import bulk
from queues.jobs import search_index
from queues.limits import ledger
from queues.models import (
    BudgetReading,
    Cluster,
    HistoryCoverage,
    Job,
    NodeEvent,
    Retention,
    SearchTerm,
)
from queues.past import recording
from queues.snapshot import store
from queues.usage import pruning as series

MAX_DELETED = MAX_BOOKED = 20_000
OTHERS_KEPT_FOR = timedelta(hours=1)
# A retention below this is more often a slip, such as "120m" for months, than a wish.
SHORTEST_UNCONFIRMED = timedelta(days=1)


def review(cluster: Cluster, cluster_time: datetime) -> Retention:
    """Returns the retention as it now stands, unsaved. A shorter one must delete nothing yet."""
    now, wanted = min(timezone.now(), cluster_time), settings.HISTORY.retention
    first = Retention(cluster=cluster, read_at=now, trusted_at=now, proposed_at=now)
    retention = Retention.objects.filter(cluster=cluster).first() or first
    if retention.period is None:  # nothing has been deleted since the trusted time
        is_no_shorter, latest = False, retention.trusted_at
    else:  # the trusted clock may lag, and will catch up
        is_no_shorter, latest = wanted >= retention.period, max(timezone.now(), cluster_time)
    if is_no_shorter or (
        wanted >= SHORTEST_UNCONFIRMED
        and (
            retention is first
            or not any(rows.exists() for rows in older_than(cluster, latest - wanted))
        )
    ):
        retention.period = wanted
    trusted_clock.advance(retention, now)
    retention.users = tuple(sorted({*retention.users, cluster.login_user}))
    if cluster.keeps_all_jobs:
        retention.everyone_until = max(cluster_time, retention.everyone_until or cluster_time)
    return retention


def cutoff(retention: Retention, period: timedelta) -> datetime:
    return min(retention.trusted_at, timezone.now()) - period


def warning(retention: Retention) -> str:
    if retention.period == settings.HISTORY.retention:
        return ""
    return (
        f"The retention is set to {units.duration(settings.HISTORY.retention.total_seconds())}"
        ", which would delete history, so it is not in force. Correct it in nodeglass.toml and "
        "restart, or run `nodeglass prune` to see how much would go and to confirm it."
    )


def older_than(
    cluster: Cluster, moment: datetime
) -> tuple[QuerySet[Job], QuerySet[NodeEvent], QuerySet[BudgetReading]]:
    """A job's submit time is Slurm's, so it holds even if our clock dated the job's end wrongly."""
    return (
        _gone_by(cluster, moment).filter(submitted_at__lte=moment),
        # A node that has been down for longer keeps its reason, and loses only this line.
        cluster.node_events.filter(at__lt=moment),
        cluster.budget_readings.filter(at__lt=moment),
    )


def prune(retention: Retention) -> None:
    """Deletes a bounded number of jobs; the next collection goes on."""
    cluster = retention.cluster
    retention.save()
    if not cluster.keeps_all_jobs:
        live = cluster.jobs.filter(left_queue_at=None).exclude(array_job_id=None).values("family")
        passing = _gone_by(cluster, timezone.now() - OTHERS_KEPT_FOR).exclude(_kept(retention))
        delete_jobs(passing.exclude(family__in=live))  # an array stays whole
    samples.forget_old(cluster, retention.trusted_at)
    series.prune(cluster, retention.trusted_at)
    oldest = None if retention.period is None else cutoff(retention, retention.period)
    recording.prune(cluster, oldest)
    if oldest:
        jobs, events, readings = older_than(cluster, oldest)
        delete_jobs(jobs)
        events.delete()
        readings.delete()
        cluster.events.filter(ended_at__lt=oldest).delete()
        ledger.forget_empty_lines(oldest.date())
        HistoryCoverage.objects.filter(cluster=cluster, since__lt=oldest).update(since=oldest)


def delete_jobs(jobs: QuerySet[Job]) -> int:
    """Deletes up to MAX_DELETED of them, and returns how many."""
    deleted = list(jobs.only("cluster", *SearchTerm.JobField.values)[:MAX_DELETED])
    for batch in bulk.in_batches(Job.objects.only("pk"), (job.pk for job in deleted)):
        ledger.withdraw(batch)
        batch.delete()
    search_index.forget_unused(deleted)
    return len(deleted)


def book(cluster: Cluster) -> None:
    """Adds the jobs that are kept to the ledger, once accounting has had time to report them."""
    unbooked = _gone_by(cluster, timezone.now() - 2 * OVERLAP).filter(is_booked=False)
    if not cluster.keeps_all_jobs:
        retention = Retention.objects.filter(cluster=cluster).first()
        unbooked = unbooked.filter(_kept(retention) if retention else Q(user=cluster.login_user))
    for pks in bulk.batches(list(unbooked.values_list("pk", flat=True)[:MAX_BOOKED]), 5000):
        _name_gpu_models(cluster, jobs := Job.objects.filter(pk__in=pks))
        ledger.book(jobs)


def _name_gpu_models(cluster: Cluster, jobs: QuerySet[Job]) -> None:
    """Many sites do not account for GPUs by model, but a job's nodes tell it."""
    known, by_model = GpuModels.of(store.get(cluster)), defaultdict(list)
    for pk, types, nodes in jobs.filter(gpus__gt=0).values_list("pk", "gpu_types", "nodelist"):
        if not types and (model := known.on_nodes(nodes)):
            by_model[model].append(pk)
    for model, pks in by_model.items():
        Job.objects.filter(pk__in=pks).update(gpu_model_of_nodes=model)


def _kept(retention: Retention) -> Q:
    """Matches the jobs that belong to the history. The others were only seen in the queue."""
    theirs = Q(user__in=retention.users)
    return theirs | Q(over_at__lte=retention.everyone_until) if retention.everyone_until else theirs


def _gone_by(cluster: Cluster, moment: datetime) -> QuerySet[Job]:
    return cluster.jobs.filter(over_at__lte=moment, left_queue_at__lte=moment)
