"""The queue, and where its jobs run."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from django.utils import timezone

from queues.collector import sync
from queues.models import Cluster, Job, Placement
from queues.slurm.backend import Reading
from queues.slurm.records import JobRecord, PlacementRecord
from queues.slurm.values import states

KEEP_AFTER_LEAVING = timedelta(days=7)


def _stamp(job: JobRecord) -> int:
    return sync.digest((job.job_id, job.submitted_at, job.started_at, job.nodelist, job.tres))


def unplaced(cluster: Cluster, jobs: Sequence[JobRecord]) -> list[JobRecord]:
    """Placement is costly to read, and changes only with a job's allocation."""
    placed = Placement.objects.filter(job__cluster=cluster, job__left_queue_at=None)
    known = set(placed.values_list("stamp", flat=True))
    return [job for job in jobs if job.state in states.HOLDING and _stamp(job) not in known]


def store(cluster: Cluster, reading: Reading[JobRecord]) -> None:
    now = timezone.now()
    queue = cluster.jobs.filter(left_queue_at=None)
    left = sync.write_changes(cluster, queue, reading, left_queue_at=None)
    for jobs in sync.in_batches(Job.objects.all(), left):
        jobs.exclude(state__in=states.ENDED).update(
            state=Job.UNKNOWN, reason="", ends_by=None, expected_start_at=None
        )
        jobs.update(left_queue_at=now)
    cluster.jobs.filter(left_queue_at__lt=now - KEEP_AFTER_LEAVING).delete()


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
