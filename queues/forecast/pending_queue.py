"""The waiting jobs that compete for nodes, in Slurm's order. They can be far too many to load."""

import heapq
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from django.db.models import Q

from queues.access import visibility
from queues.access.permissions import Access
from queues.db import bulk
from queues.models import Job
from queues.snapshot import roll
from queues.snapshot.frames import Frame

# With any other reason a job is not in the race for nodes, unless Slurm has planned for it anyway:
# it does so even for one that its partition bars.
_UNTRIED = Q(reason__in=("", "Priority", "SchedDefer"))
_PLANNED = ~Q(planned_nodes="")
COMPETING = Q(state="PENDING", priority__gt=0) & (
    _UNTRIED
    | _PLANNED
    | Q(reason="Resources")
    | Q(reason__startswith="ReqNodeNotAvail")
    | Q(reason__startswith="Nodes required")
)

Place = tuple[float, float]  # in a lane: the negative of a priority, and a job's id


class GroupKey(NamedTuple):
    partitions: str
    reservation: str
    is_planned: bool
    is_stuck: bool
    is_untried: bool  # Slurm has not yet come to it

    def is_in(self, partitions: Collection[str]) -> bool:
        return any(name in partitions for name in self.partitions.split(","))


class QueueGroup:
    def __init__(self, jobs: Frame) -> None:
        jobs = jobs.take(np.lexsort((jobs["job_id"], -jobs["priority"])))
        self._ranks, self._ids, self.pks = -jobs["priority"], jobs["job_id"], jobs["id"]
        self.tasks_before = np.cumulative_sum(jobs.amounts("task_count", 1), include_initial=True)

    def before(self, place: Place) -> int:
        """How many of its jobs are."""
        low, high = (np.searchsorted(self._ranks, place[0], side) for side in ("left", "right"))
        return int(low + np.searchsorted(self._ids[low:high], place[1]))

    def front(self, length: int) -> Iterator[tuple[int, int, int]]:
        return zip(self._ranks[:length], self._ids, map(int, self.pks), strict=False)


class PendingQueue:
    """In lanes of jobs that are alike but for their priority."""

    def __init__(self, access: Access) -> None:
        self._cluster, self._loaded = access.cluster, dict[int, Job]()
        jobs = visibility.queue_on(access, Job.WAITING, COMPETING)
        flags = {"is_planned": _PLANNED, "is_stuck": ~Q(stuck_on=""), "is_untried": _UNTRIED}
        jobs = jobs.having(**{name: roll.meets(jobs, flag) for name, flag in flags.items()})
        lanes = jobs.by("partition", "reservation", *flags)
        self.lanes = {GroupKey(*key): QueueGroup(alike) for key, alike in lanes}

    def jobs(self, pks: Sequence[int]) -> list[Job]:
        missing = (pk for pk in pks if pk not in self._loaded)
        for some in bulk.in_batches(self._cluster.jobs.all(), missing):
            self._loaded.update({job.pk: job for job in some})
        return [self._loaded[pk] for pk in pks if pk in self._loaded]

    @cached_property
    def everyone(self) -> "QueueFront":
        return QueueFront(self, {key: len(lane.pks) for key, lane in self.lanes.items()})

    def before(self, places: Mapping[GroupKey, Place], but: Job | None) -> "QueueFront":
        lengths = {key: self.lanes[key].before(at) for key, at in places.items()}
        return QueueFront(self, lengths, but)


class QueueFront(NamedTuple):
    """The front of some lanes."""

    line: PendingQueue
    lengths: Mapping[GroupKey, int]
    but: Job | None = None

    def where(self, keys: Iterable[GroupKey]) -> "QueueFront":
        return self._replace(lengths={key: self.lengths[key] for key in keys})

    def in_partition(self, name: str) -> "QueueFront":
        return self.where(key for key in self.lengths if key.is_in([name]))

    def has(self, job: Job) -> bool:
        return any(job.pk in self.line.lanes[key].pks[:n] for key, n in self.lengths.items())

    @property
    def tasks(self) -> int:
        own = (self.but.task_count or 1) if self.but and self.has(self.but) else 0
        lanes = self.line.lanes
        return sum(int(lanes[key].tasks_before[n]) for key, n in self.lengths.items()) - own

    def first(self, most: int | None = None) -> list[Job]:
        """The highest priority first."""
        return self.line.jobs(list(itertools.islice(self._pks(), most)))

    def _pks(self) -> Iterator[int]:
        fronts = (self.line.lanes[key].front(n) for key, n in self.lengths.items())
        return (pk for _, _, pk in heapq.merge(*fronts) if not self.but or pk != self.but.pk)
