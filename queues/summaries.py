"""Totals over nodes and jobs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from django.db.models import Q, QuerySet, Sum
from django.db.models.functions import Coalesce

from queues import occupancy
from queues.models import Job
from queues.occupancy import NodeView, Use
from queues.slurm.values import states

UNTYPED = "GPU"


@dataclass(frozen=True)
class Tally:
    """How much of something is in each class."""

    counts: Counter[Use]

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def usable(self) -> int:
        return self.counts[Use.USABLE]

    @property
    def stranded(self) -> int:
        return self.counts[Use.STRANDED]

    @property
    def classes(self) -> list[tuple[Use, int]]:
        return [(use, self.counts[use]) for use in Use if self.counts[use]]


def gpus(views: Iterable[NodeView]) -> Tally:
    return Tally(occupancy.count(cell for view in views for cell in view.cells))


def gpus_by_model(views: Iterable[NodeView]) -> list[tuple[str, Tally]]:
    """The most numerous first."""
    counts: defaultdict[str, Counter[Use]] = defaultdict(Counter)
    for view in views:
        for cell in view.cells:
            counts[cell.gpu.type or UNTYPED][cell.use] += 1
    tallies = [(model, Tally(count)) for model, count in counts.items()]
    return sorted(tallies, key=lambda pair: (-pair[1].total, pair[0]))


def cpus(views: Iterable[NodeView]) -> Tally:
    return Tally(sum((view.cpus for view in views), Counter()))


def memory_mib(views: Iterable[NodeView]) -> Tally:
    return Tally(sum((view.memory_mib for view in views), Counter()))


@dataclass(frozen=True, slots=True)
class NodeCounts:
    total: int
    available: int  # in service, busy or not
    idle: int
    out_of_service: int


def nodes(views: Sequence[NodeView]) -> NodeCounts:
    conditions = [view.node.condition for view in views]
    return NodeCounts(
        total=len(views),
        available=sum(one.schedulable for one in conditions),
        idle=sum(one.schedulable and one.base == "IDLE" for one in conditions),
        out_of_service=sum(one.is_down or one.is_draining for one in conditions),
    )


def queue(jobs: QuerySet[Job]) -> dict[str, int]:
    """Running and waiting jobs, counting every task of an array."""
    tasks = Coalesce("task_count", 1)
    return jobs.filter(left_queue_at=None).aggregate(
        running=Sum(tasks, filter=Q(state__in=states.HOLDING), default=0),
        waiting=Sum(tasks, filter=Q(state__in=states.WAITING), default=0),
    )
