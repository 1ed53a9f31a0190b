"""This module measures how long similar jobs have waited lately."""

import statistics
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from queues.db.functions import EpochSeconds
from queues.models import Job
from queues.scheduler.records import UNLIMITED

DAYS = 14
FEWEST, _MOST = 5, 500


@dataclass(frozen=True, slots=True)
class Waits:
    count: int
    median_s: float | None = None  # these three are None if there are too few jobs
    low_s: float | None = None  # eight in ten lie between these two
    high_s: float | None = None


def of_similar(job: Job, jobs: QuerySet[Job]) -> Waits:
    """Looks at jobs in its partition, with its GPU model and half to twice its size and time.

    An array counts once, and a wait begins when no hold or dependency is left.
    """
    alike = Q(partition__in=job.partition.split(",")) & _near("node_count", job.node_count)
    alike &= _near("gpus", job.gpus) if job.gpus else Q(gpus=0) & _near("cpus", job.cpus)
    if job.time_limit_s and job.time_limit_s != UNLIMITED:
        alike &= _near("time_limit_s", job.time_limit_s)
    recent = jobs.filter(alike, started_at__gte=timezone.now() - timedelta(days=DAYS))
    waited_s = EpochSeconds("started_at") - EpochSeconds(Coalesce("eligible_at", "submitted_at"))
    rows = recent.order_by("-started_at").values_list("family", "gpu_types", waited_s)[:_MOST]
    models = set(job.gpu_types)
    by_family = {family: max(0, wait) for family, types, wait in rows if models.issubset(types)}
    if len(by_family) < FEWEST:
        return Waits(len(by_family))
    tenths = statistics.quantiles(by_family.values(), n=10, method="inclusive")
    return Waits(len(by_family), tenths[4], tenths[0], tenths[8])


def _near(field: str, amount: float) -> Q:
    return Q(**{f"{field}__gte": -(-amount // 2), f"{field}__lte": 2 * amount})
