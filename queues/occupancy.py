"""What every GPU is doing, as one person sees it. Each is in exactly one class."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from django.utils import timezone

from queues import visibility
from queues.access import Access
from queues.capacity import OUT_OF_SERVICE, Resource, Use, Vacancy
from queues.census import Census, Tenancy
from queues.models import Job, Node, Partition, Placement
from queues.slurm.records import GpuRecord
from queues.vacancies import Rules

UNTYPED = "GPU"

Counts = tuple[tuple[Use, int], ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Share:
    """Some of a node's GPUs, CPUs or memory, all in one class."""

    use: Use
    amount: int = 1
    jobs: tuple[Job, ...] = ()  # none if it is idle, or held by a job that we cannot see
    model: str = ""  # of GPUs


@dataclass(frozen=True, slots=True, kw_only=True)
class Cell(Share):
    gpu: GpuRecord


class Load:
    """How one of a node's resources divides. Viewers to whom it looks the same share one."""

    __slots__ = ("counts", "parts", "shares")

    def __init__(self, shares: Sequence[Share]) -> None:
        self.shares = shares  # they add up to what the node has
        self.counts: Counts = tuple(count(shares).items())
        alike: Counter[tuple[Use, tuple[Job, ...], str]] = Counter()
        for share in shares:
            alike[share.use, share.jobs, share.model] += share.amount
        # The same, with like cells as one.
        self.parts = [Share(use=u, jobs=j, model=m, amount=n) for (u, j, m), n in alike.items()]


class NodeView(NamedTuple):
    node: Node
    tenancy: Tenancy
    vacancy: Vacancy
    partitions: tuple[str, ...]  # those of the node's that the viewer may see
    me: str  # blank unless the viewer has a job here

    def load(self, resource: Resource) -> Load:
        _, tenancy, vacancy, _, me = self
        key = resource, vacancy.use, vacancy.cpus_reserved, me
        load: Load | None = tenancy.kept.get(key)
        if load is None:
            load = tenancy.kept[key] = Load(self._shares(resource))
        return load

    def shares(self, resource: Resource) -> Sequence[Share]:
        return self.load(resource).shares

    @property
    def cells(self) -> Sequence[Cell]:
        return self.shares(Resource.GPU)  # type: ignore[return-value]

    @property
    def placements(self) -> Sequence[Placement]:
        return self.tenancy.placements

    @property
    def cpus(self) -> Counter[Use]:
        return count(self.shares(Resource.CPU))

    @property
    def memory_mib(self) -> Counter[Use]:
        return count(self.shares(Resource.MEMORY))

    @property
    def is_out_of_service(self) -> bool:
        return self.vacancy.use in OUT_OF_SERVICE

    @property
    def is_available(self) -> bool:
        """In service, and not set aside for others."""
        is_set_aside = self.vacancy.use == Use.RESERVED and self.node.condition.is_set_aside
        return not self.is_out_of_service and not is_set_aside

    @property
    def is_idle(self) -> bool:
        return self.node.state == "IDLE" and self.is_available

    def _shares(self, resource: Resource) -> Sequence[Share]:
        node = self.node
        if resource == Resource.GPU:
            return tuple(map(self._cell, node.gpus))
        if resource == Resource.MEMORY:
            held = [(one.job, one.memory_mib) for one in self.placements]
            return self._divide(node.memory_mib, node.memory_free_mib, held)
        # A suspended job keeps its memory, but gives up its CPUs.
        held = [(one.job, one.cpus) for one in self.placements if one.job.state != "SUSPENDED"]
        return self._divide(node.cpus, node.cpus_free, held, self.vacancy.cpus_reserved)

    def _cell(self, gpu: GpuRecord) -> Cell:
        """The node decides which GPUs are busy; placements only say whose they are."""
        jobs: tuple[Job, ...] = ()
        if gpu.use == "idle":
            use = self.vacancy.use
        elif gpu.use == "shared":
            use = Use.SHARED
            jobs = tuple(one.job for one in self.placements if gpu.index in one.shared_gpu_indices)
        else:
            jobs = tuple(one.job for one in self.placements if gpu.index in one.gpu_indices)
            use = use_of(jobs, self.me)
        return Cell(gpu=gpu, use=use, jobs=jobs, model=gpu.type or UNTYPED)

    def _divide(
        self, total: int, free: int, held: list[tuple[Job, int]], reserved: int = 0
    ) -> list[Share]:
        shares, busy = [], total - free
        for job, wanted in sorted(held, key=lambda pair: (pair[0].user != self.me, pair[0].job_id)):
            amount = min(busy, wanted)
            busy -= amount
            shares.append(Share(use=use_of([job], self.me), amount=amount, jobs=(job,)))
        shares.append(Share(use=Use.OTHERS, amount=busy))
        shares.append(Share(use=Use.RESERVED, amount=reserved))
        shares.append(Share(use=self.vacancy.use, amount=free - reserved))
        return [share for share in shares if share.amount]


def survey(access: Access, only: Collection[str] | None = None) -> list[NodeView]:
    """Every node that the viewer may see, or a few of them, in natural order."""
    return views_of(visibility.visible_census(access, only), access)


def views_of(census: Census, access: Access) -> list[NodeView]:
    rules, me = Rules(access, timezone.now()), access.identity.user

    def look() -> dict[str, NodeView]:
        standings: dict[str, tuple[Vacancy, tuple[str, ...]]] = {}
        views = {}
        for name, one in census.tenancies.items():
            if (seen := standings.get(one.standing)) is None:
                seen = rules.vacancy(one.node, one.placements), rules.partitions(one.node)
                standings[one.standing] = seen
            views[name] = NodeView(one.node, one, *seen, "")
        return views

    views = census.memo(("views", rules.key), look)
    mine = {name: views[name]._replace(me=me) for name in census.nodes_of.get(me, ())}
    return list((views | mine).values())


def use_of(holders: Sequence[Job], me: str) -> Use:
    active = [job for job in holders if job.state != "SUSPENDED"]
    if holders and not active:
        return Use.SUSPENDED
    return Use.MINE if any(job.user == me for job in active) else Use.OTHERS


def count(shares: Iterable[Share]) -> Counter[Use]:
    counts: Counter[Use] = Counter()
    for share in shares:
        counts[share.use] += share.amount
    return counts


def through(partition: Partition, access: Access, views: Iterable[NodeView]) -> list[NodeView]:
    """Its nodes, for a job sent to it. Another partition's offer of them does not count."""
    closed = None
    if partition.state != "UP":
        closed = Vacancy(Use.DRAINING, "the partition is not up")
    elif barrier := access.barrier(partition):
        closed = Vacancy(Use.RESERVED, barrier)
    return [
        view._replace(vacancy=closed) if closed and not view.is_out_of_service else view
        for view in views
        if partition.name in view.partitions
    ]
