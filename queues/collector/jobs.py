"""The queue, and where its jobs run."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from django.db.models import F, Q
from django.utils import timezone

from queues.collector import sync
from queues.models import Cluster, Job, Placement
from queues.slurm.backend import Reading
from queues.slurm.records import JobRecord, PlacementRecord
from queues.slurm.values import states


def columns_of(cluster: Cluster, job: JobRecord) -> dict[str, Any]:
    kin: tuple[object, ...]
    if job.array_job_id:  # not by its submit time or name, which can differ between tasks
        kin = ("array", job.array_job_id, job.user, job.directory)
    elif job.het_job_id:  # whose parts can be submitted in different seconds
        kin = ("heterogeneous", job.het_job_id, job.user)
    else:
        kin = (job.job_id, job.submitted_at)
    return {**sync.fields_of(job), "family": sync.digest((cluster.pk, *kin)), "left_queue_at": None}


def _stamp(job: JobRecord) -> int:
    return sync.digest((job.job_id, job.submitted_at, job.started_at, job.nodelist, job.tres))


def unplaced(cluster: Cluster, jobs: Sequence[JobRecord]) -> list[JobRecord]:
    """Placement is costly to read, and changes only with a job's allocation."""
    placed = Placement.objects.filter(job__cluster=cluster, job__left_queue_at=None)
    known = set(placed.values_list("stamp", flat=True))
    return [job for job in jobs if job.state in states.HOLDING and _stamp(job) not in known]


def store(cluster: Cluster, reading: Reading[JobRecord]) -> None:
    queue = cluster.jobs.filter(left_queue_at=None)
    left = sync.write_changes(cluster, queue, reading, partial(columns_of, cluster))
    restarted = queue.filter(restarts__gt=0)
    for jobs in sync.in_batches(Job.objects.all(), left):
        jobs.update(left_queue_at=timezone.now())
        cut_short = jobs.exclude(state__in=states.ENDED)
        cut_short.update(state=Job.UNKNOWN, reason="", ends_by=None, expected_start_at=None)
        cut_short.filter(job_id__in=restarted.values("job_id")).update(state=states.WAS_REQUEUED)
    # Once a job starts, the queue tells only what it was given.
    unnoted = queue.filter(state="PENDING").exclude(requested_tres=F("tres"))
    if unnoted.exists():
        unnoted.update(requested_tres=F("tres"))
    by_name = Q(output_path__contains="%x") | Q(error_path__contains="%x")
    unnoted = queue.filter(by_name, name_at_start="", state__in=states.HOLDING).exclude(name="")
    if unnoted.exists():
        unnoted.update(name_at_start=F("name"))


def store_placements(
    cluster: Cluster, asked: Sequence[JobRecord], found: Mapping[int, Sequence[PlacementRecord]]
) -> None:
    records = {job.job_id: job for job in asked}
    queue = cluster.jobs.filter(left_queue_at=None)
    for jobs in sync.in_batches(queue, list(records), "job_id"):
        rows = dict(jobs.values_list("pk", "job_id"))
        Placement.objects.filter(job__in=rows).delete()
        Placement.objects.bulk_create(
            Placement(job_id=pk, stamp=_stamp(records[job_id]), **sync.fields_of(placement))
            for pk, job_id in rows.items()
            for placement in found.get(job_id, ())
        )
