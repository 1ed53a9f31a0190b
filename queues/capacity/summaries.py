"""Totals over nodes and jobs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from django.db.models import Q, Sum
from django.db.models.functions import Coalesce

from queues.access.permissions import Access
from queues.capacity.classes import Resource, Use
from queues.capacity.loads import Holdings, Load
from queues.capacity.occupancy import UNTYPED, NodeView, Panorama
from queues.models import Cluster, Job, Node, Phase
from queues.scheduler import hostlist, states

_NONE: Counter[Use] = Counter()
_RUNS, _WAITS = Q(state__in=states.HOLDING), Q(phase=Phase.WAITING)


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
    return tally_of([view.load(resource) for view in views])


def tally_of(loads: Iterable[Load]) -> Tally:
    counts: Counter[Use] = Counter()
    for alike, nodes in Counter(map(attrgetter("counts"), loads)).items():
        for use, amount in alike:
            counts[use] += amount * nodes
    return Tally(counts)


def total(tallies: Iterable[Tally]) -> Tally:
    return Tally(sum((one.counts for one in tallies), Counter()))


def gpus(views: Iterable[NodeView]) -> Tally:
    return tally(views, Resource.GPU)


def gpus_by_model(views: Iterable[NodeView]) -> list[tuple[str, Tally]]:
    """The most numerous first."""
    counts: defaultdict[str, Counter[Use]] = defaultdict(Counter)
    holdings = Holdings([view.load(Resource.GPU) for view in views])
    for (model, use), amount in holdings.amounts("model", "use").items():
        counts[model][Use(use)] = amount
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
    standings = [view.tenancy.standing for view in views]
    samples = dict(zip(standings, views, strict=True))
    alike = [(samples[standing], count) for standing, count in Counter(standings).items()]
    return NodeCounts(
        total=len(views),
        available=sum(count for view, count in alike if view.is_available),
        idle=sum(count for view, count in alike if view.is_idle),
        out_of_service=sum(count for view, count in alike if view.is_out_of_service),
    )


def capacity(access: Access) -> dict[str, Any]:
    """Of a whole cluster. It is added up once for all under the same rules, but for their own."""
    panorama = Panorama.of(access)
    counted, sums = panorama.memo(
        "capacity", lambda: (nodes(panorama.views), _sums(panorama.views))
    )
    me = access.identity.user
    gained, lost = _sums([*panorama.own(me).values()]), _sums(panorama.with_jobs_of(me))
    tallies = {k: Tally(sums[k] + gained.get(k, _NONE) - lost.get(k, _NONE)) for k in sums}
    return {
        "nodes": counted,
        "cpus": tallies.pop((Resource.CPU, "")),
        "memory": tallies.pop((Resource.MEMORY, "")),
        "models": [(model, tally) for (_, model), tally in tallies.items()],
    }


def _sums(views: Sequence[NodeView]) -> dict[tuple[Resource, str], Counter[Use]]:
    found = {(Resource.GPU, model): tally.counts for model, tally in gpus_by_model(views)}
    return found | {(r, ""): tally(views, r).counts for r in (Resource.CPU, Resource.MEMORY)}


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


def stored_queue(cluster: Cluster) -> dict[str, int]:
    """Counts the running and waiting jobs in the database, with every task of an array."""
    tasks = Coalesce("task_count", 1)
    return cluster.jobs.filter(Job.ACTIVE).aggregate(
        running=Sum(tasks, filter=_RUNS, default=0), waiting=Sum(tasks, filter=_WAITS, default=0)
    )
