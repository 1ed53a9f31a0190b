"""This module reads ended jobs from accounting: up to the present first, then into the past."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from queues.collector import arrays, history_windows, job_nodes, jobs
from queues.db import bulk, sync
from queues.jobs import search_index
from queues.limits import ledger
from queues.models import Cluster, HistoryCoverage, Job
from queues.scheduler import states
from queues.scheduler.backend import Backend, BackendError, ReadResult
from queues.scheduler.records import QUEUE_ONLY, JobRecord

# One collection stops at any of these limits, and the next goes on from there.
MAX_JOBS, MAX_WINDOWS, BUDGET_S = 10_000, 12, 10
RECALLED_WITHIN = timedelta(hours=1)
MAX_RECALLED = 200

# These columns of a stored job stay as they are when accounting tells of it.
_KEPT = (
    "family",
    "left_queue_at",
    *(one.name for one in fields(JobRecord) if one.metadata == QUEUE_ONLY),
)
_EXIT = ("exit_code", "is_exit_code_in_doubt", "exit_signal")


def read(cluster: Cluster, backend: Backend) -> tuple[ReadResult[JobRecord], HistoryCoverage]:
    """Returns the jobs, and the coverage that holds once they are stored."""
    now, deadline = backend.clock(), time.monotonic() + BUDGET_S
    coverage = history_windows.coverage_of(cluster, now)
    history_windows.plan_second_reading(cluster, coverage, now)
    readings = [_recall(cluster, backend, timezone.now())]
    while window := history_windows.next_window(coverage, now):
        start, end = window
        try:
            reading = backend.history(start, end, coverage.user or None)
        except BackendError:
            coverage.window_s = max(history_windows.MIN_WINDOW_S, coverage.window_s // 2)
            if len(readings) > 1:
                break
            coverage.save()
            raise
        readings.append(reading)
        history_windows.advance(coverage, start, end, len(reading.records) + reading.passed_over)
        found = sum(len(one.records) for one in readings)
        if time.monotonic() > deadline or found > MAX_JOBS or len(readings) > MAX_WINDOWS:
            break
    records = [job for one in readings for job in one.records]
    unreadable = {name: why for one in readings for name, why in one.unreadable.items()}
    return ReadResult(records, unreadable), coverage


def _recall(cluster: Cluster, backend: Backend, now: datetime) -> ReadResult[JobRecord]:
    """Asks by id for jobs that left the queue unseen, which no time window may ever return."""
    unknown = cluster.jobs.filter(
        Q(state=Job.UNKNOWN) | Q(state=states.WAS_REQUEUED, ended_at=None),
        left_queue_at__gt=now - RECALLED_WITHIN,
        over_at__gt=now - RECALLED_WITHIN,
    )
    wanted = set(
        unknown.order_by("-left_queue_at").values_list("job_id", "submitted_at")[:MAX_RECALLED]
    )
    wanted.update(_due_for_recall(cluster).values_list("job_id", "submitted_at"))
    if not wanted:
        return ReadResult([])
    found = backend.recall(sorted({job_id for job_id, _ in wanted})).records
    named = [job for job in found if (job.job_id, job.submitted_at) in wanted]
    return ReadResult(named + _after_resizes(named, found))


def _after_resizes(first_parts: Iterable[JobRecord], among: Iterable[JobRecord]) -> list[JobRecord]:
    """Returns the records that accounting added for those of these jobs that were resized."""
    since = {job.job_id: job.submitted_at for job in first_parts if job.state == states.WAS_RESIZED}
    return [job for job in among if job.submitted_at > since.get(job.job_id, job.submitted_at)]


def _due_for_recall(cluster: Cluster) -> QuerySet[Job]:
    due = cluster.jobs.filter(recall_at__lte=timezone.now())
    return due.order_by("-recall_at")[:MAX_RECALLED]


def store(cluster: Cluster, records: Sequence[JobRecord]) -> None:
    """Stores ended jobs, but not those still in the queue, which knows better about them."""
    recalled = list(_due_for_recall(cluster).values_list("pk", flat=True))
    if recalled:
        Job.objects.filter(pk__in=recalled).update(recall_at=None)
    records = arrays.with_known_tasks(cluster, records)
    ended = {(job.job_id, job.submitted_at): job for job in records}
    queued, exact_codes = [], {}
    for known in bulk.in_batches(cluster.jobs.all(), {job.job_id for job in records}, "job_id"):
        ledger.withdraw(known)
        stored = known.values_list(*Job.KEY, "left_queue_at", "exit_code", "is_exit_code_in_doubt")
        for job_id, submitted_at, left, code, is_in_doubt in stored:
            if left is None and (job := ended.pop((job_id, submitted_at), None)):
                queued.append(job)
            elif code and is_in_doubt is False:
                exact_codes[job_id, submitted_at] = code
    arrays.name_cancelled_tasks(cluster, queued)
    # The queue goes on showing a resized job as one, while accounting adds a record for the rest.
    # So that the rest does not count twice, all its parts are asked for until it has left.
    for job in _after_resizes(queued, ended.values()):
        del ended[job.job_id, job.submitted_at]
    for job in (job for job in queued if job.state == states.WAS_RESIZED):
        first_part = cluster.jobs.filter(job_id=job.job_id, submitted_at=job.submitted_at)
        first_part.update(recall_at=timezone.now())
    # The queue may have told the whole exit code. sacct cuts it, and older slurmrestd loses it.
    for key, code in exact_codes.items():
        if key in ended and ended[key].exit_code == code % 128:
            ended[key] = replace(ended[key], exit_code=code, is_exit_code_in_doubt=False)
    no_exit_code = {key for key, job in ended.items() if job.nodelist and job.exit_code is None}
    _write(cluster, [job for key, job in ended.items() if key not in no_exit_code], _KEPT)
    _write(cluster, [ended[key] for key in no_exit_code], (*_KEPT, *_EXIT))
    arrays.reconcile(cluster, records)


def _write(cluster: Cluster, records: Sequence[JobRecord], kept: tuple[str, ...]) -> None:
    tracked = cluster.accounts_for_gpus
    without = () if tracked or not records else _partitions_without_gpus(cluster)

    def counted(job: JobRecord) -> JobRecord:
        is_known = tracked or cluster.lacks_gpus or job.partition in without
        return replace(job, gpus=job.gpus or 0) if is_known else job

    for batch in bulk.batches(records):
        rows = [
            jobs.columns_of(cluster, counted(job))
            | {"left_queue_at": job.ended_at, "wait_counted": True}
            | {"is_exit_code_in_doubt": job.is_exit_code_in_doubt and cluster.cuts_exit_codes}
            for job in batch
        ]
        search_index.add(batch)
        sync.upsert(cluster, Job, rows, kept if tracked else (*kept, "gpus", "gpu_types"))
        job_nodes.store(cluster, batch)


def _partitions_without_gpus(cluster: Cluster) -> set[str]:
    kinds = list(cluster.nodes.values_list("partitions", "gpus").distinct())
    with_gpus = {name for names, gpus in kinds if gpus for name in names}
    return {name for names, _ in kinds for name in names} - with_gpus
