"""These functions say what a job has used of a resource, and what it may still use."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q, QuerySet

from queues.models import Job
from queues.scheduler import tres
from queues.scheduler.records import UNLIMITED

_NEEDED = (
    *("cluster", "user", "account", "state", "task_count", "tres", "gpus", "cpus", "memory_mib"),
    *("node_count", "submitted_at", "eligible_at", "started_at", "ended_at", "left_queue_at"),
    *("ran_s", "ends_by", "time_limit_s", "cpu_time_s", "peak_memory_mib"),
)


def present_between(jobs: QuerySet[Job], start: datetime, end: datetime) -> Iterator[Job]:
    present = jobs.filter(Q(over_at__gt=start) | Job.ACTIVE, submitted_at__lt=end)
    return present.only(*_NEEDED).iterator(5000)


def hours_run(job: Job, start: datetime, end: datetime, now: datetime) -> float:
    """Returns the hours that the job ran within the period.

    Slurm does not say when a job was suspended, so that time is taken off evenly.
    """
    if job.started_at is None:
        return 0
    last = job.ended_at or job.left_queue_at or now
    whole_s = (last - job.started_at).total_seconds()
    active = min(1, job.ran_s / whole_s) if job.ran_s is not None and whole_s > 0 else 1
    return max(0, (min(last, end) - max(job.started_at, start)).total_seconds()) * active / 3600


def amount(job: Job, resource: str) -> float:
    """Returns how much of the resource the job holds, in the unit that budgets count hours of."""
    known = {"gres/gpu": job.gpus, "cpu": job.cpus, "node": job.node_count}
    if resource in known:
        return known[resource] or 0
    if resource == "mem":
        return (job.memory_mib or 0) / 1024
    return tres.amounts(job.tres).get(resource, job.cpus if resource == "billing" else 0)


class Commitment(NamedTuple):
    """A commitment is what a running job will still use of a budget, up to its time limit."""

    seconds: float  # that the job may still run
    amount: float  # of the budget's resource


def commitments(
    jobs: QuerySet[Job], resource: str, now: datetime, until: datetime
) -> list[Commitment]:
    """Returns the jobs' commitments, shortest first. A job without a limit runs until `until`."""
    found = []
    for job in jobs.filter(Job.HOLDING).exclude(state="SUSPENDED"):
        end = until if job.time_limit_s == UNLIMITED else job.deadline
        if end and (left := min(end, until) - now) > timedelta():
            found.append(Commitment(left.total_seconds(), amount(job, resource)))
    return sorted(found)


def committed_hours(running: Sequence[Commitment]) -> float:
    return sum(one.seconds * one.amount for one in running) / 3600


def scaled_to(running: Sequence[Commitment], total_hours: float) -> list[Commitment]:
    """Scales the commitments to add up to Slurm's own total, which includes each UsageFactor."""
    ours = committed_hours(running)
    return [one._replace(amount=one.amount * total_hours / ours) for one in running if ours]
