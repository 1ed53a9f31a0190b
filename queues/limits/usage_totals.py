"""This module adds up the usage of jobs within a period, one job at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import date, datetime, timedelta
from operator import add
from typing import NamedTuple

import numpy as np
from django.db.models import QuerySet
from django.utils import timezone

from queues.db.functions import EpochSeconds
from queues.models import Job, Split
from queues.scheduler import tres

PROMPT_S = 3600  # A job that waited no longer has started promptly.
_DAY_S, _EPOCH = 86400, date(1970, 1, 1)
OWNER = ("cluster_id", "name", "account")

Owner = tuple[int, str, str]  # Its name is that of a user, a partition or a GPU model.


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
    start_waits_s: int = 0  # the whole waits of the jobs that started in the period
    prompt_starts: int = 0

    def plus(self, other: Iterable[int]) -> "Usage":
        return Usage._make(map(add, self, other))

    def of_gpus(self, share: float) -> "Usage":
        """Returns this share of the GPUs' amounts, and nothing else."""
        names = "gpu_s", "measured_gpu_s", "used_gpu_s"
        return Usage(**{name: round(share * getattr(self, name)) for name in names})


def model_shares(resources: str, types: tuple[str, ...], otherwise: str) -> dict[str, float]:
    """Returns the share of a job's GPUs that is of each model."""
    counts = tres.parse(resources).gpu_types if types[1:] else {}
    if total := sum(counts.values()):
        return {model.lower(): count / total for model, count in counts.items()}
    return {types[0].lower() if len(types) == 1 else otherwise: 1}


class _JobTimes(NamedTuple):
    cluster_id: int
    user: str
    account: str
    partition: str
    task_count: int | None
    gpus: int | None
    cpus: int
    node_count: int
    memory_mib: int | None
    tres: str
    ran_s: int | None
    run_marks: tuple[tuple[int, int], ...] | None
    time_limit_s: float | None
    cpu_time_s: float | None
    peak_memory_mib: float | None
    gpu_types: tuple[str, ...]
    gpu_model_of_nodes: str
    usage__gpu_measured_s: float | None
    usage__gpu_percent: float | None
    submitted: float
    eligible: float | None
    started: float | None
    over: float | None
    ends_by: float | None

    def split(self, by: Split, usage: Usage) -> Iterator[tuple[Owner, Usage]]:
        if by != Split.MODEL:
            name = self.user if by == Split.USER else self.partition
            yield (self.cluster_id, name, self.account), usage
        elif usage.gpu_s:
            shares = model_shares(self.tres, self.gpu_types, self.gpu_model_of_nodes)
            for model, share in shares.items():
                yield (self.cluster_id, model, self.account), usage.of_gpus(share)

    def _ran_s(self, began: float, last: float, start: float, end: float) -> float:
        """Suspensions are taken off evenly, between the times for which the time run is known."""
        total_s: float | None = self.ran_s
        if total_s is None and not self.over and self.ends_by and self.time_limit_s:
            total_s = last - began - max(0, self.ends_by - began - self.time_limit_s)
        if total_s is None or total_s >= last - began:
            return max(0, min(last, end) - max(began, start))
        times, run = zip((began, 0), *(self.run_marks or ()), (last, max(0, total_s)), strict=True)
        before, after = np.interp((start, end), times, run)
        return float(after - before)

    def within(self, start: float, end: float, now: float) -> Usage:
        """Returns the job's usage between two times, which are seconds since 1970."""
        began, last = self.started, self.over or now
        first = self.eligible or (began and self.submitted)
        waited = max(0, min(began or last, end) - max(first, start)) if first else 0
        waited_s = round(waited * (self.task_count or 1))
        if began is None or began >= end or (last <= start and began < start):
            return Usage(waited_s=waited_s)
        ran = self._ran_s(began, last, start, end)
        cpu = ran * self.cpus
        measured = idle = sized = unused = 0.0
        if self.cpu_time_s is not None and self.ran_s and self.cpus:
            measured, idle = cpu, cpu * max(0, 1 - self.cpu_time_s / (self.ran_s * self.cpus))
        if self.peak_memory_mib is not None and self.memory_mib:
            sized = ran * self.memory_mib
            unused = ran * max(0, self.memory_mib - self.peak_memory_mib)
        # A suspended job gives up only its CPUs, and sreport charges it for all else.
        lasted = max(0, min(last, end) - max(began, start))
        billed = lasted * tres.amounts(self.tres).get("billing", self.cpus)
        held = (gpu := lasted * (self.gpus or 0), cpu, lasted * self.node_count, billed)
        read = used = 0.0
        if self.usage__gpu_percent is not None and gpu:  # its readings count evenly over its run
            read = min(gpu, lasted / (last - began) * (self.usage__gpu_measured_s or 0))
            used = read * self.usage__gpu_percent / 100
        is_new, wait_s = began >= start, max(0, began - (first or began))
        starts = is_new * wait_s, is_new and wait_s <= PROMPT_S
        amounts = map(round, (*held, measured, idle, sized, unused, read, used, *starts))
        return Usage(int(is_new), int(not is_new), waited_s, *amounts)


def _read_jobs(jobs: QuerySet[Job]) -> Iterator[_JobTimes]:
    times = map(EpochSeconds, ("submitted_at", "eligible_at", "started_at", "over_at", "ends_by"))
    return map(_JobTimes._make, jobs.values_list(*_JobTimes._fields[:-5], *times).iterator(5000))


def by_day(
    jobs: QuerySet[Job], splits: Collection[Split] = (Split.USER,)
) -> dict[tuple[Split, date, Owner], Usage]:
    """Returns the jobs' usage for each UTC day, split in each of these ways."""
    now = timezone.now().timestamp()
    days: defaultdict[tuple[Split, int, Owner], list[Usage]] = defaultdict(list)
    for job in _read_jobs(jobs):
        first = min(filter(None, (job.submitted, job.eligible, job.started)))
        for day in range(int(first // _DAY_S), int((job.over or now) // _DAY_S) + 1):
            whole = job.within(day * _DAY_S, (day + 1) * _DAY_S, now)
            for by in splits:
                for owner, usage in job.split(by, whole):
                    days[by, day, owner].append(usage)
    return {
        (by, _EPOCH + timedelta(days=day), owner): total(each)
        for (by, day, owner), each in days.items()
    }


def total(each: Iterable[Iterable[int]]) -> Usage:
    return Usage(*map(sum, zip(*each, strict=True)))


def by_job(
    jobs: QuerySet[Job], start: datetime, end: datetime, by: Split
) -> Iterator[tuple[Owner, Usage]]:
    span = start.timestamp(), end.timestamp(), timezone.now().timestamp()
    for job in _read_jobs(jobs.filter(submitted_at__lt=end)):
        yield from job.split(by, job.within(*span))
