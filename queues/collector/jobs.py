"""This module stores the jobs in the queue, and their placements on nodes."""

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import F, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from queues.collector import arrays, job_nodes, suspensions, waits
from queues.db import bulk, sync
from queues.db.digests import digest
from queues.jobs import search_index
from queues.limits import ledger
from queues.models import Cluster, Job, JobDependency, Phase, Placement
from queues.scheduler import dependencies, job_ids, states
from queues.scheduler.backend import ReadResult
from queues.scheduler.records import AllocationRecord, JobRecord, PlacementRecord


class StoredJob(NamedTuple):
    pk: int
    priority: int


def _queue(cluster: Cluster) -> QuerySet[Job]:
    return cluster.jobs.filter(left_queue_at=None)


def columns_of(cluster: Cluster, job: JobRecord) -> dict[str, Any]:
    family: tuple[object, ...]
    if job.array_job_id:  # not by its submit time or name, which can differ between tasks
        family = ("array", job.array_job_id, job.user, job.directory)
    elif job.het_job_id:  # whose parts can be submitted in different seconds
        family = ("heterogeneous", job.het_job_id, job.user)
    else:
        family = (job.job_id, job.submitted_at)
    phase = Phase.WAITING if job.state in states.WAITING else Phase.RUNNING
    is_over = job.state in states.ENDED
    return {
        **sync.fields_of(job),
        "left_queue_at": None,
        "phase": int(Phase.OVER if is_over else phase),
        "over_at": (job.ended_at or job.started_at or job.submitted_at) if is_over else None,
        "family": digest((cluster.pk, *family)),
        "task_id": job_ids.parse(job.display_id).first_task if job.array_job_id else None,
        "name_key": search_index.name_key(job.name),
        "allocation": digest((job.started_at, job.nodelist, job.tres)),
        "is_suspension_in_doubt": suspensions.is_in_doubt(job),
    }


def stored(cluster: Cluster) -> dict[int, StoredJob]:
    """Returns the queue's rows by their digest. A row without a digest matches no record."""
    rows = _queue(cluster).values_list("digest", "pk", "priority")
    return {old or secrets.randbits(63): StoredJob(pk, priority) for old, pk, priority in rows}


def store(
    cluster: Cluster, before: Mapping[int, StoredJob], reading: ReadResult[JobRecord]
) -> None:
    digests = reading.digests or [digest(job) for job in reading.records]
    read = dict(zip(digests, reading.records, strict=True))
    kept = {
        **{old: job.priority for old, job in read.items() if old in before},
        **reading.unchanged,
    }
    moved = {before[old].pk: now for old, now in kept.items() if before[old].priority != now}
    bulk.assign(Job, "priority", moved)
    changed = {(job.job_id, job.submitted_at): (new, job) for new, job in read.items()}
    fresh = {new: job for new, job in changed.values() if new not in before}
    written = arrays.with_known_tasks(cluster, list(fresh.values()))
    replaced = arrays.waiting_ranges(cluster, written) if cluster.has_accounting is False else []
    read_at = waits.last_read_at(cluster)
    for batch in bulk.batches(zip(fresh, written, strict=True)):
        _write(cluster, batch, read_at)
    unmatched = (row.pk for old, row in before.items() if old not in kept)
    departed = _mark_departed(
        cluster,
        [
            pk
            for rows in bulk.in_batches(Job.objects.all(), unmatched)
            for pk, job_id, submitted_at in rows.values_list("pk", "job_id", "submitted_at")
            if (job_id, submitted_at) not in changed and str(job_id) not in reading.unreadable
        ],
        read_at,
    )
    waits.note_gap(cluster, read_at)
    arrays.keep_unseen_tasks(cluster, replaced)
    arrays.reconcile(cluster, [*written, *departed])


def _write(
    cluster: Cluster, batch: Sequence[tuple[int, JobRecord]], read_at: datetime | None
) -> None:
    records = [job for _, job in batch]
    same_ids = cluster.jobs.filter(job_id__in=[job.job_id for job in records])
    ledger.withdraw(same_ids)  # a job can come back
    search_index.add(records)
    rows = [
        {**columns_of(cluster, job), "digest": new, "waits": own}
        for (new, job), own in zip(batch, waits.updated(cluster, records, read_at), strict=True)
    ]
    if not cluster.accounts_for_gpus:
        placed = _gpus_placed(same_ids)
        for row in rows:
            row["gpus"] = placed.get((row["job_id"], row["submitted_at"]), row["gpus"])
    # Once a job starts, the queue tells only what it was given.
    pending = [row | {"requested_tres": row["tres"]} for row in rows if row["state"] == "PENDING"]
    sync.upsert(cluster, Job, pending, ["family"])
    sync.upsert(cluster, Job, [row for row in rows if row["state"] != "PENDING"], ["family"])
    job_nodes.store(cluster, records)
    if dated := [job.job_id for job in records if job.expected_start_at]:
        # Stuck jobs are judged less often than this, and no page may show both.
        same_ids.filter(job_id__in=dated).exclude(stuck_on="").update(stuck_on="")
    if any(job.dependency for job in records):
        named = [
            {"job_id": pk, "for_id": entry.job_id}
            for pk, text in same_ids.exclude(dependency="").values_list("pk", "dependency")
            for entry in dependencies.parse(text)
            if entry.job_id
        ]
        bulk.insert(JobDependency, named, ["job_id", "for_id"])
    if any("%x" in job.output_path + job.error_path for job in records):
        by_name = Q(output_path__contains="%x") | Q(error_path__contains="%x")
        unnoted = same_ids.filter(by_name, name_at_start="", state__in=states.HOLDING)
        unnoted.update(name_at_start=F("name"))


def _gpus_placed(jobs: QuerySet[Job]) -> Counter[tuple[int, datetime]]:
    """Counts placed GPUs. Where they are no TRES, squeue tells only how many were asked for."""
    found = Counter[tuple[int, datetime]]()
    fields = "job__job_id", "job__submitted_at", "gpu_indices"
    for job_id, at, indices in Placement.objects.filter(job__in=jobs).values_list(*fields):
        found[job_id, at] += len(indices)
    return +found


def _mark_departed(cluster: Cluster, pks: Sequence[int], read_at: datetime | None) -> list[Job]:
    """Returns the tasks of arrays that left before they had ended."""
    now = timezone.now()
    tasks: list[Job] = []
    for jobs in bulk.in_batches(Job.objects.all(), pks):
        waits.close(jobs, read_at)
        jobs.update(left_queue_at=now, phase=Phase.OVER, over_at=Coalesce("over_at", now))
        cut_short = jobs.exclude(state__in=states.ENDED)
        cut_short.update(state=Job.UNKNOWN, reason="", ends_by=None, expected_start_at=None)
        tasks += cut_short.exclude(array_job_id=None).only("job_id", "array_job_id")
        ids = list(cut_short.values_list("job_id", flat=True))
        restarted = _queue(cluster).filter(job_id__in=ids, restarts__gt=0)
        cut_short.filter(job_id__in=restarted.values("job_id")).update(state=states.WAS_REQUEUED)
    return tasks


def unplaced(cluster: Cluster) -> dict[int, AllocationRecord]:
    """Returns, by primary key, the jobs whose placement has not been read for their allocation."""
    rows = cluster.jobs.filter(Job.HOLDING).exclude(placed=F("allocation"))
    return {
        pk: AllocationRecord(*fields)
        for pk, *fields in rows.values_list("pk", *AllocationRecord.__slots__)
    }


def store_placements(
    cluster: Cluster,
    asked: Mapping[int, AllocationRecord],
    found: Mapping[int, Sequence[PlacementRecord]],
) -> None:
    for pks in bulk.batches(asked):
        Placement.objects.filter(job__in=pks).delete()
        rows = [
            {"job_id": pk, **sync.fields_of(placement)}
            for pk in pks
            for placement in found.get(asked[pk].job_id, ())
        ]
        bulk.insert(Placement, rows)
        Job.objects.filter(pk__in={row["job_id"] for row in rows}).update(placed=F("allocation"))
        if not cluster.accounts_for_gpus:
            _count_gpus(Job.objects.filter(pk__in=pks))


def _count_gpus(jobs: QuerySet[Job]) -> None:
    placed = _gpus_placed(jobs)
    for pk, job_id, submitted_at, asked in list(jobs.values_list("pk", *Job.KEY, "gpus")):
        if (held := placed[job_id, submitted_at]) and held != asked:
            jobs.filter(pk=pk).update(gpus=held, digest=0)  # so that it is read again everywhere
