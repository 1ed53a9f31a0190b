"""Totals over nodes and jobs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from django.db.models import Q, QuerySet, Sum
from django.db.models.functions import Coalesce

from queues import occupancy
from queues.capacity import Resource, Use
from queues.models import Job, Node
from queues.occupancy import NodeView
from queues.slurm.values import hostlist, states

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


def tally(views: Iterable[NodeView], resource: Resource) -> Tally:
    return Tally(occupancy.count(share for view in views for share in view.shares(resource)))


def gpus(views: Iterable[NodeView]) -> Tally:
    return tally(views, Resource.GPU)


def gpus_by_model(views: Iterable[NodeView]) -> list[tuple[str, Tally]]:
    """The most numerous first."""
    counts: defaultdict[str, Counter[Use]] = defaultdict(Counter)
    for view in views:
        for cell in view.cells:
            counts[cell.gpu.type or UNTYPED][cell.use] += 1
    tallies = [(model, Tally(count)) for model, count in counts.items()]
    return sorted(tallies, key=lambda pair: (-pair[1].total, pair[0]))


def cpus(views: Iterable[NodeView]) -> Tally:
    return tally(views, Resource.CPU)


def memory_mib(views: Iterable[NodeView]) -> Tally:
    return tally(views, Resource.MEMORY)


@dataclass(frozen=True, slots=True)
class NodeCounts:
    total: int
    available: int  # in service, busy or not
    idle: int
    out_of_service: int


def nodes(views: Sequence[NodeView]) -> NodeCounts:
    return NodeCounts(
        total=len(views),
        available=sum(view.is_available for view in views),
        idle=sum(view.is_idle for view in views),
        out_of_service=sum(view.is_out_of_service for view in views),
    )


@dataclass(frozen=True, slots=True)
class Hardware:
    cpus: int
    memory_mib: int
    gpus: tuple[tuple[str, int], ...]  # each model, and how many
    features: tuple[str, ...]


def hardware(node: Node) -> Hardware:
    models = Counter(gpu.type or UNTYPED for gpu in node.gpus)
    return Hardware(node.cpus, node.memory_mib, tuple(models.items()), tuple(sorted(node.features)))


def kinds(views: Iterable[NodeView]) -> list[tuple[Hardware, str, NodeCounts]]:
    """Each kind of node, with their names and their counts. The most numerous first."""
    alike = defaultdict(list)
    for view in views:
        alike[hardware(view.node)].append(view)
    return [
        (kind, hostlist.compress(view.node.name for view in members), nodes(members))
        for kind, members in sorted(alike.items(), key=lambda pair: -len(pair[1]))
    ]


def queue(jobs: QuerySet[Job]) -> dict[str, int]:
    """Running and waiting jobs, counting every task of an array."""
    tasks = Coalesce("task_count", 1)
    return jobs.filter(left_queue_at=None).aggregate(
        running=Sum(tasks, filter=Q(state__in=states.HOLDING), default=0),
        waiting=Sum(tasks, filter=Q(state__in=states.WAITING), default=0),
    )
