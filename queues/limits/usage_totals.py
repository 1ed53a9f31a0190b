"""This module adds up the usage of jobs within a period, one job at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from operator import add
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from queues.db.functions import EpochSeconds
from queues.models import Job
from queues.scheduler import tres

_DAY_S, _EPOCH = 86400, date(1970, 1, 1)
OWNER = ("cluster_id", "user", "account")

Owner = tuple[int, str, str]  # in a sum by GPU model, that stands in the user's place


class Usage(NamedTuple):
    started: int = 0
    carried: int = 0  # jobs that were running as the period began
    waited_s: int = 0  # by each task, while it was eligible
    gpu_s: int = 0
    cpu_s: int = 0
    node_s: int = 0
    billing_s: int = 0
    measured_cpu_s: int = 0  # this and the next three count only jobs that accounting measured
    idle_cpu_s: int = 0
    measured_mib_s: int = 0
    unused_mib_s: int = 0
    measured_gpu_s: int = 0
    used_gpu_s: int = 0  # of those

    def plus(self, other: Iterable[int]) -> "Usage":
        return Usage._make(map(add, self, other))


class _JobTimes(NamedTuple):
    cluster_id: int
    user: str
    account: str
    task_count: int | None
    gpus: int | None
    cpus: int
    node_count: int
    memory_mib: int | None
    tres: str
    ran_s: int | None
    cpu_time_s: float | None
    peak_memory_mib: float | None
    gpu_types: tuple[str, ...]
    usage__gpu_measured_s: float | None
    usage__gpu_percent: float | None
    submitted: float
    eligible: float | None
    started: float | None
    over: float | None

    def owner(self, *, by_model: bool) -> Owner:
        return self.cluster_id, ",".join(self.gpu_types) if by_model else self.user, self.account

    def within(self, start: float, end: float, now: float) -> Usage:
        """Returns the job's usage between two times, which are seconds since 1970."""
        began, last = self.started, self.over or now
        first = self.eligible or (began and self.submitted)
        waited = max(0, min(began or last, end) - max(first, start)) if first else 0
        waited_s = round(waited * (self.task_count or 1))
        if began is None or began >= end or (last <= start and began < start):
            return Usage(waited_s=waited_s)
        ran = max(0, min(last, end) - max(began, start))
        if self.ran_s is not None and last > began:  # Slurm does not say when it was suspended
            ran *= min(1, self.ran_s / (last - began))
        cpu = ran * self.cpus
        measured = idle = sized = unused = 0.0
        if self.cpu_time_s is not None and self.ran_s and self.cpus:
            measured, idle = cpu, cpu * max(0, 1 - self.cpu_time_s / (self.ran_s * self.cpus))
        if self.peak_memory_mib is not None and self.memory_mib:
            sized = ran * self.memory_mib
            unused = ran * max(0, self.memory_mib - self.peak_memory_mib)
        billed = ran * tres.amounts(self.tres).get("billing", self.cpus)
        held = (gpu := ran * (self.gpus or 0), cpu, ran * self.node_count, billed)
        read = used = 0.0
        if self.usage__gpu_percent is not None and gpu:  # its readings count evenly over its run
            share = max(0, min(last, end) - max(began, start)) / (last - began)
            read = min(gpu, share * (self.usage__gpu_measured_s or 0))
            used = read * self.usage__gpu_percent / 100
        amounts = map(round, (*held, measured, idle, sized, unused, read, used))
        return Usage(int(began >= start), int(began < start), waited_s, *amounts)


def _read_jobs(jobs: QuerySet[Job]) -> Iterator[_JobTimes]:
    times = (EpochSeconds(f"{name}_at") for name in _JobTimes._fields[-4:])
    return map(_JobTimes._make, jobs.values_list(*_JobTimes._fields[:-4], *times).iterator(5000))


def by_day(jobs: QuerySet[Job], *, by_model: bool = False) -> dict[tuple[date, Owner], Usage]:
    """Returns the jobs' usage for each UTC day and each cluster, user and account."""
    now = timezone.now().timestamp()
    days: defaultdict[tuple[int, Owner], Usage] = defaultdict(Usage)
    for job in _read_jobs(jobs):
        first = min(filter(None, (job.submitted, job.eligible, job.started)))
        for day in range(int(first // _DAY_S), int((job.over or now) // _DAY_S) + 1):
            key = day, job.owner(by_model=by_model)
            days[key] = days[key].plus(job.within(day * _DAY_S, (day + 1) * _DAY_S, now))
    return {(_EPOCH + timedelta(days=day), owner): usage for (day, owner), usage in days.items()}


def by_job(
    jobs: QuerySet[Job], start: datetime, end: datetime, *, by_model: bool = False
) -> Iterator[tuple[Owner, Usage]]:
    span = start.timestamp(), end.timestamp(), timezone.now().timestamp()
    read = _read_jobs(jobs.filter(submitted_at__lt=end))
    return ((job.owner(by_model=by_model), job.within(*span)) for job in read)
