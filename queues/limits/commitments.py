"""A commitment is what a running job will still use of a budget if it reaches its time limit."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import QuerySet

from queues.limits import charges
from queues.models import Job
from queues.scheduler.records import UNLIMITED


class Commitment(NamedTuple):
    seconds: float  # that the job may still run
    amount: float  # of the budget's resource


def of(jobs: QuerySet[Job], resource: str, now: datetime, until: datetime) -> list[Commitment]:
    """Returns the jobs' commitments, shortest first. A job without a limit runs until `until`."""
    found = []
    for job in jobs.filter(Job.HOLDING).exclude(state="SUSPENDED"):
        end = until if job.time_limit_s == UNLIMITED else job.deadline
        if end and (left := min(end, until) - now) > timedelta():
            found.append(Commitment(left.total_seconds(), charges.amount(job, resource)))
    return sorted(found)


def hours(commitments: Sequence[Commitment]) -> float:
    return sum(one.seconds * one.amount for one in commitments) / 3600


def scaled_to(commitments: Sequence[Commitment], total_hours: float) -> list[Commitment]:
    """Scales the commitments to add up to Slurm's own total, which includes each UsageFactor."""
    ours = hours(commitments)
    return [one._replace(amount=one.amount * total_hours / ours) for one in commitments if ours]
