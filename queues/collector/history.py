"""Ended jobs, from accounting: forwards to the present first, then backwards into the past."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from queues.allocations import ledger
from queues.collector import jobs, sync
from queues.jobs import terms
from queues.models import Cluster, Coverage, Job, Term
from queues.slurm.backend import Backend, BackendError, Reading
from queues.slurm.records import JobRecord
from queues.slurm.values import states
from queues.storage import bulk

OVERLAP = timedelta(minutes=10)  # records reach accounting late
MIN_WINDOW_S, FIRST_WINDOW_S, MAX_WINDOW_S = 60, 3600, 7 * 86400
JOBS_PER_WINDOW = 5_000  # what the window's length is tuned to
# One collection stops at either, and the next goes on.
MAX_JOBS, BUDGET_S = 10_000, 10
LATELY = timedelta(hours=1)
MAX_RECALLED = 200
MAX_DELETED = MAX_BOOKED = 20_000

# What accounting does not know, or knows less well than the queue did.
_KEPT = ("family", "left_queue_at", "nice", "restarts", "dependency", "output_path", "error_path")


def read(cluster: Cluster, backend: Backend) -> tuple[Reading[JobRecord], Coverage]:
    """Returns the jobs, and the coverage that holds once they are stored."""
    now, deadline = backend.clock(), time.monotonic() + BUDGET_S
    coverage = _coverage(cluster, now)
    _plan_second_reading(cluster, coverage, now)
    readings = [_recall(cluster, backend, timezone.now())]
    while window := _next_window(coverage, now):
        start, end = window
        try:
            reading = backend.history(start, end, coverage.user or None)
        except BackendError:
            coverage.window_s = max(MIN_WINDOW_S, coverage.window_s // 2)
            if len(readings) > 1:
                break
            coverage.save()
            raise
        readings.append(reading)
        _advance(coverage, start, end, len(reading.records) + reading.passed_over)
        if time.monotonic() > deadline or sum(len(one.records) for one in readings) > MAX_JOBS:
            break
    records = [job for one in readings for job in one.records]
    unreadable = {name: why for one in readings for name, why in one.unreadable.items()}
    return Reading(records, unreadable), coverage


def _coverage(cluster: Cluster, now: datetime) -> Coverage:
    user = "" if settings.HISTORY.everyone else cluster.login_user
    oldest = now - settings.HISTORY.retention
    known = Coverage.objects.filter(cluster=cluster, user=user, until__gt=oldest).first()
    if known is None:
        start = now - timedelta(seconds=1)
        return Coverage(
            cluster=cluster, user=user, since=start, until=start, window_s=FIRST_WINDOW_S
        )
    known.since, known.until = max(known.since, oldest), min(known.until, now)
    return known


def _plan_second_reading(cluster: Cluster, coverage: Coverage, now: datetime) -> None:
    """After a gap, accounting may itself be catching up, on more than the overlap covers."""
    if coverage.reread_from and coverage.reread_at and coverage.reread_at <= now:
        coverage.until, coverage.reread_from = min(coverage.until, coverage.reread_from), None
    last = cluster.sources.filter(name="history").values_list("read_at", flat=True).first()
    if last and (silence := timezone.now() - last) > OVERLAP / 2:
        coverage.reread_from = max(coverage.since, coverage.reread_from or now - silence)
        coverage.reread_at = now + OVERLAP


def _next_window(coverage: Coverage, now: datetime) -> tuple[datetime, datetime] | None:
    length, oldest = timedelta(seconds=coverage.window_s), now - settings.HISTORY.backfill
    if coverage.until < now:
        end = min(now, coverage.until + length)
        # Only the present needs reading twice, and an overlap would swamp a short window.
        return coverage.until - (OVERLAP if length > OVERLAP or end == now else length), end
    if coverage.since > oldest:
        return max(oldest, coverage.since - length), coverage.since
    return None


def _advance(coverage: Coverage, start: datetime, end: datetime, found: int) -> None:
    coverage.since, coverage.until = min(coverage.since, start), max(coverage.until, end)
    if found > JOBS_PER_WINDOW:
        coverage.window_s = max(MIN_WINDOW_S, coverage.window_s // 2)
    elif found < JOBS_PER_WINDOW / 4 and (end - start).total_seconds() >= coverage.window_s:
        coverage.window_s = min(MAX_WINDOW_S, coverage.window_s * 4)


def _recall(cluster: Cluster, backend: Backend, now: datetime) -> Reading[JobRecord]:
    """Jobs that left the queue unseen. A window may have passed them, or be of another user."""
    unknown = cluster.jobs.filter(
        Q(state=Job.UNKNOWN) | Q(state=states.WAS_REQUEUED, ended_at=None),
        left_queue_at__gt=now - LATELY,
        over_at__gt=now - LATELY,
    )
    wanted = set(
        unknown.order_by("-left_queue_at").values_list("job_id", "submitted_at")[:MAX_RECALLED]
    )
    if not wanted:
        return Reading([])
    found = backend.recall(sorted({job_id for job_id, _ in wanted})).records
    return Reading([job for job in found if (job.job_id, job.submitted_at) in wanted])


def store(cluster: Cluster, records: Sequence[JobRecord]) -> None:
    """The queue knows better about the jobs that are still in it."""
    ended = {(job.job_id, job.submitted_at): job for job in records}
    for known in bulk.in_batches(cluster.jobs.all(), {job.job_id for job in records}, "job_id"):
        ledger.withdraw(known)
        for job_id, submitted_at, left in known.values_list(*Job.KEY, "left_queue_at"):
            if left is None:
                ended.pop((job_id, submitted_at), None)
    # Older versions of slurmrestd lose the exit code, which the queue may have told.
    untold = {key for key, job in ended.items() if job.nodelist and job.exit_code is None}
    _write(cluster, [job for key, job in ended.items() if key not in untold], _KEPT)
    _write(cluster, [ended[key] for key in untold], (*_KEPT, "exit_code", "exit_signal"))


def _write(cluster: Cluster, records: Sequence[JobRecord], kept: tuple[str, ...]) -> None:
    tracked = cluster.accounts_for_gpus
    without = () if tracked or not records else _partitions_without_gpus(cluster)

    def counted(job: JobRecord) -> JobRecord:
        is_told = tracked or cluster.lacks_gpus or job.partition in without
        return replace(job, gpus=job.gpus or 0) if is_told else job

    for batch in bulk.batches(records):
        rows = [
            jobs.columns_of(cluster, counted(job))
            | {"left_queue_at": job.ended_at, "wait_counted": True}
            for job in batch
        ]
        terms.note(batch)
        sync.upsert(cluster, Job, rows, kept if tracked else (*kept, "gpus", "gpu_types"))


def _partitions_without_gpus(cluster: Cluster) -> set[str]:
    kinds = list(cluster.nodes.values_list("partitions", "gpus").distinct())
    with_gpus = {name for names, gpus in kinds if gpus for name in names}
    return {name for names, _ in kinds for name in names} - with_gpus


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
