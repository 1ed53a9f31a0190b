"""The waiting jobs that compete for nodes, in Slurm's order. They can be far too many to load."""

import bisect
import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from django.db.models import BooleanField, ExpressionWrapper, F, Q, QuerySet
from django.db.models.functions import Coalesce

from queues import bulk
from queues.models import Job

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


class LaneKey(NamedTuple):
    partitions: str
    reservation: str
    is_planned: bool
    is_stuck: bool
    is_untried: bool  # Slurm has not yet come to it

    def is_in(self, partitions: Collection[str]) -> bool:
        return any(name in partitions for name in self.partitions.split(","))


class Line:
    """In lanes of jobs that are alike but for their priority."""

    def __init__(self, jobs: QuerySet[Job]) -> None:
        self._loaded: dict[int, Job] = {}
        flags = (_PLANNED, ~Q(stuck_on=""), _UNTRIED)
        rows = jobs.filter(Job.WAITING, COMPETING).values_list(
            *(
                -F("priority"),
                "job_id",
                "pk",
                Coalesce("task_count", 1),
                "partition",
                "reservation",
            ),
            *(ExpressionWrapper(flag, BooleanField()) for flag in flags),
        )
        lanes = defaultdict(list)  # of each job: its place, its row and its tasks
        for row in rows:
            lanes[row[4:]].append(row[:4])
        self.lanes = {LaneKey(*key): sorted(waiters) for key, waiters in lanes.items()}
        self.totals = {
            key: [0, *itertools.accumulate(waiter[3] for waiter in waiters)]
            for key, waiters in self.lanes.items()
        }

    def jobs(self, pks: Sequence[int]) -> list[Job]:
        missing = (pk for pk in pks if pk not in self._loaded)
        for some in bulk.in_batches(Job.objects.select_related("cluster"), missing):
            self._loaded.update({job.pk: job for job in some})
        return [self._loaded[pk] for pk in pks if pk in self._loaded]

    @cached_property
    def everyone(self) -> "Crowd":
        return Crowd(self, {key: len(waiters) for key, waiters in self.lanes.items()})

    def before(self, places: Mapping[LaneKey, Place], but: Job | None) -> "Crowd":
        lengths = {key: bisect.bisect_left(self.lanes[key], at) for key, at in places.items()}
        return Crowd(self, lengths, but)


class Crowd(NamedTuple):
    """The front of some lanes."""

    line: Line
    lengths: Mapping[LaneKey, int]
    but: Job | None = None

    def where(self, keys: Iterable[LaneKey]) -> "Crowd":
        return self._replace(lengths={key: self.lengths[key] for key in keys})

    def in_partition(self, name: str) -> "Crowd":
        return self.where(key for key in self.lengths if key.is_in([name]))

    def has(self, job: Job) -> bool:
        for key, length in self.lengths.items():
            waiters = self.line.lanes[key]
            at = bisect.bisect_left(waiters, (-job.priority, job.job_id))
            if at < length and waiters[at][2] == job.pk:
                return True
        return False

    @property
    def tasks(self) -> int:
        own = (self.but.task_count or 1) if self.but and self.has(self.but) else 0
        return sum(self.line.totals[key][length] for key, length in self.lengths.items()) - own

    def first(self, most: int | None = None) -> list[Job]:
        """The highest priority first."""
        return self.line.jobs(list(itertools.islice(self._pks(), most)))

    def _pks(self) -> Iterator[int]:
        fronts = (itertools.islice(self.line.lanes[key], n) for key, n in self.lengths.items())
        return (pk for _, _, pk, _ in heapq.merge(*fronts) if not self.but or pk != self.but.pk)
