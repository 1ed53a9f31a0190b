"""This module stores the CPU time and memory that accounting measured for ended jobs."""

from collections.abc import Sequence
from datetime import timedelta

from django.utils import timezone

from queues.limits import ledger
from queues.models import Cluster, Job
from queues.scheduler.records import UsageRecord

JOBS_PER_CALL = 500
_SETTLED_AFTER = timedelta(seconds=30)  # by then accounting has a job's last step


def unmeasured(cluster: Cluster) -> list[Job]:
    """Returns the ended jobs whose usage has not been asked for yet, latest first."""
    ended = cluster.jobs.filter(usage_asked=False, ended_at__lt=timezone.now() - _SETTLED_AFTER)
    return list(
        ended.order_by("-ended_at").only("job_id", "submitted_at", "cluster")[:JOBS_PER_CALL]
    )


def store(asked: Sequence[Job], found: Sequence[UsageRecord]) -> None:
    by_key = {(record.job_id, record.submitted_at): record for record in found}
    rows = Job.objects.filter(pk__in=[job.pk for job in asked])
    ledger.withdraw(rows)
    rows.update(usage_asked=True)
    for job in asked:
        if record := by_key.get((job.job_id, job.submitted_at)):
            Job.objects.filter(pk=job.pk).update(
                cpu_time_s=record.cpu_time_s, peak_memory_mib=record.peak_memory_mib
            )
