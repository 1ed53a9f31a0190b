"""This module finds out in which hours an ended job was suspended, as `sreport` counts it.

A job's record has only the sum of its suspensions. But accounting tells how long a job had run by
any given time, so the hours are found by halving. Jobs are asked about together at round times.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from queues.limits import ledger
from queues.models import Cluster, Job
from queues.scheduler.backend import Backend
from queues.scheduler.records import JobRecord

MAX_JOBS, MAX_CALLS = 500, 12  # in one collection
_HOUR, _ROUNDING_S = 3600, 2


def is_in_doubt(job: JobRecord) -> bool:
    if not (job.started_at and job.ended_at) or job.ran_s is None:
        return False
    return bool(_hour_within(*_ends(job)))


def _ends(job: Job | JobRecord) -> tuple[tuple[int, int], tuple[int, int]]:
    assert job.started_at
    assert job.ended_at
    return (int(job.started_at.timestamp()), 0), (int(job.ended_at.timestamp()), job.ran_s or 0)


def _hour_within(before: tuple[int, int], after: tuple[int, int]) -> int | None:
    """Returns the roundest hour between two marks, unless the job ran for all or none of that."""
    (start, ran_before), (end, ran_after) = before, after
    first, last = start // _HOUR + 1, (end - 1) // _HOUR
    if first > last or not 0 < ran_after - ran_before < end - start - _ROUNDING_S:
        return None
    unit = 1 << ((first - 1) ^ last).bit_length() - 1
    return last // unit * unit * _HOUR


def _hours_to_ask(job: Job) -> Iterator[int]:
    if job.started_at and job.ended_at:
        first, last = _ends(job)
        marks = itertools.pairwise([first, *(job.run_marks or ()), last])
        yield from filter(None, itertools.starmap(_hour_within, marks))


def read(cluster: Cluster, backend: Backend) -> list[Job]:
    """Returns jobs with their new marks, unsaved."""
    due = cluster.jobs.filter(is_suspension_in_doubt=True).order_by("-over_at")
    jobs = list(
        due.only("cluster", *Job.KEY, "started_at", "ended_at", "ran_s", "run_marks")[:MAX_JOBS]
    )
    hopeless: set[Job] = set()
    for _ in range(MAX_CALLS):
        by_hour = defaultdict(list)
        for job in (job for job in jobs if job not in hopeless):
            for hour in _hours_to_ask(job):
                by_hour[hour].append(job)
        if not by_hour:
            break
        hour, asked = max(by_hour.items(), key=lambda pair: (len(pair[1]), pair[0]))
        hopeless.update(_mark(backend, asked, hour))
    for job in jobs:
        job.is_suspension_in_doubt = job not in hopeless and any(_hours_to_ask(job))
    return jobs


def _mark(backend: Backend, jobs: Sequence[Job], hour: int) -> list[Job]:
    """Adds a mark to each job, and returns those of which accounting has no sound answer."""
    start = min(job.started_at for job in jobs if job.started_at) - timedelta(seconds=1)
    ids, end = sorted({job.job_id for job in jobs}), datetime.fromtimestamp(hour, UTC)
    found, unanswered = backend.run_times(ids, start, end) or {}, []
    for job in jobs:
        marks = sorted(
            [*(job.run_marks or ()), (hour, found.get((job.job_id, job.submitted_at), -1))]
        )
        first, last = _ends(job)
        steps = itertools.pairwise([first, *marks, last])
        if all(0 <= ran - was <= at - since + _ROUNDING_S for (since, was), (at, ran) in steps):
            job.run_marks = tuple(marks)
        else:
            unanswered.append(job)
    return unanswered


def store(jobs: Sequence[Job]) -> None:
    ledger.withdraw(Job.objects.filter(pk__in=[job.pk for job in jobs]))
    Job.objects.bulk_update(jobs, ["run_marks", "is_suspension_in_doubt"])
