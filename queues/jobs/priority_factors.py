"""This module stores what `sprio` says of the waiting jobs, and looks up one job in it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import msgspec

from queues.models import Cluster, Job, PriorityReading
from queues.scheduler.records import PRIORITY_FACTORS, PriorityRecord

_JOBS_IN_A_ROW = 1000
_LABELS = {
    "fairshare": "Fair share",
    "age": "Age",
    "qos": "QOS",
    "partition": "Partition",
    "jobsize": "Job size",
    "assoc": "Association",
    "site": "Site",
    "nice": "Nice",
    "tres": "TRES",
}


@dataclass(frozen=True, slots=True)
class Priority:
    total: int
    factors: dict[str, int]  # by label, the largest first; none if an admin has set the total
    read_at: datetime


def readings(
    cluster: Cluster, records: Iterable[PriorityRecord], at: datetime
) -> list[PriorityReading]:
    by_range = defaultdict(list)
    for one in records:
        by_range[_first_id(one.job_id)].append((one.job_id, one.partition, one.total, one.factors))
    return [
        PriorityReading(
            cluster=cluster, first_id=first, read_at=at, jobs=msgspec.json.encode(jobs).decode()
        )
        for first, jobs in by_range.items()
    ]


def store(cluster: Cluster, rows: list[PriorityReading]) -> None:
    PriorityReading.objects.filter(cluster=cluster).delete()
    PriorityReading.objects.bulk_create(rows, batch_size=20)


def of(job: Job, partition: str) -> Priority | None:
    """A job has a priority for each of its partitions and QOS. This is the highest in one."""
    reading = PriorityReading.objects.filter(
        cluster=job.cluster_id, first_id=_first_id(job.job_id), read_at__gte=job.submitted_at
    ).first()
    if reading is None or not job.is_waiting or job.is_held:
        return None
    lines = [line for line in msgspec.json.decode(reading.jobs) if line[0] == job.job_id]
    if not lines:
        return None
    _, _, total, factors = max(lines, key=lambda line: (line[1] == partition, line[2]))
    weights = dict(job.cluster.scheduling.priority_weights) if any(factors) else {}
    named = sorted(zip(PRIORITY_FACTORS, factors, strict=True), key=lambda pair: -pair[1])
    shown = {_LABELS[name]: points for name, points in named if points or weights.get(name)}
    return Priority(total, shown, reading.read_at)


def _first_id(job_id: int) -> int:
    return job_id - job_id % _JOBS_IN_A_ROW
