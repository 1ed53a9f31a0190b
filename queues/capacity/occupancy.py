"""What every GPU is doing, as one person sees it. Each is in exactly one class."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from django.utils import timezone

from queues.access import visibility
from queues.access.permissions import Access
from queues.cache import Memo
from queues.capacity.classes import OUT_OF_SERVICE, Resource, Use, Vacancy
from queues.capacity.loads import NEVER, Load, Part, free_by_s
from queues.capacity.vacancies import Rules
from queues.models import Job, Node, Partition, Placement
from queues.scheduler.records import GpuRecord
from queues.snapshot.census import Census, Tenancy

UNTYPED = "GPU"


@dataclass(frozen=True, slots=True, kw_only=True)
class Share:
    """Some of a node's GPUs, CPUs or memory, all in one class."""

    use: Use
    amount: int = 1
    jobs: tuple[Job, ...] = ()  # none if it is idle, or held by a job that we cannot see


@dataclass(frozen=True, slots=True, kw_only=True)
class Cell(Share):
    gpu: GpuRecord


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
            load = tenancy.kept[key] = self._load(resource)
        return load

    def shares(self, resource: Resource) -> Sequence[Share]:
        """They add up to what the node has."""
        node = self.node
        if resource == Resource.GPU:
            return self.cells
        if resource == Resource.MEMORY:
            held = [(one.job, one.memory_mib) for one in self.placements]
            return self._divide(node.memory_mib, node.memory_free_mib, held)
        # A suspended job keeps its memory, but gives up its CPUs.
        held = [(one.job, one.cpus) for one in self.placements if one.job.state != "SUSPENDED"]
        return self._divide(node.cpus, node.cpus_free, held, self.vacancy.cpus_reserved)

    @property
    def cells(self) -> Sequence[Cell]:
        return [Cell(gpu=gpu, use=use, jobs=jobs) for gpu, use, jobs in self._gpus()]

    @property
    def placements(self) -> Sequence[Placement]:
        return self.tenancy.placements

    @property
    def cpus(self) -> Counter[Use]:
        return Counter(dict(self.load(Resource.CPU).counts))

    @property
    def memory_mib(self) -> Counter[Use]:
        return Counter(dict(self.load(Resource.MEMORY).counts))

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

    def _load(self, resource: Resource) -> Load:
        if resource == Resource.GPU:
            alike = Counter((use, gpu.type or UNTYPED, jobs) for gpu, use, jobs in self._gpus())
            parts = [Part(use, model, count, jobs) for (use, model, jobs), count in alike.items()]
        else:
            parts = [Part(one.use, "", one.amount, one.jobs) for one in self.shares(resource)]
        # Any job that ends gives back both CPUs and memory.
        ends = (free_by_s([one.job]) for one in self.placements if self.vacancy.use == Use.STRANDED)
        return Load.of(parts, min(ends, default=NEVER))

    def _gpus(self) -> Iterator[tuple[GpuRecord, Use, tuple[Job, ...]]]:
        """The node decides which GPUs are busy, or how many; placements only say whose they are."""
        held = self.placements
        for gpu in self.tenancy.gpus:
            if gpu.use == "idle":
                yield gpu, self.vacancy.use, ()
            elif gpu.use == "shared":
                yield (
                    gpu,
                    Use.SHARED,
                    tuple(p.job for p in held if gpu.index in p.shared_gpu_indices),
                )
            else:
                jobs = tuple(one.job for one in held if gpu.index in one.gpu_indices)
                yield gpu, use_of(jobs, self.me), jobs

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


class Panorama:
    """The nodes as they look to all who are under the same rules and have no job on them."""

    def __init__(self, census: Census, rules: Rules) -> None:
        self.memo, self._nodes_of = Memo(32), census.nodes_of
        self.is_open: dict[str, bool] = {}  # by standing: but for its jobs and reservations
        standings: dict[str, tuple[Vacancy, tuple[str, ...]]] = {}
        self.views = []
        for one in census.tenancies.values():
            if (seen := standings.get(one.standing)) is None:
                seen = rules.vacancy(one.node, one.placements), rules.partitions(one.node)
                standings[one.standing], self.is_open[one.standing] = seen, rules.is_open(one.node)
            self.views.append(NodeView(one.node, one, *seen, ""))
        self._by_name = dict(zip(census.tenancies, self.views, strict=True))
        self.partitions = sorted({name for _, names in standings.values() for name in names})

    @classmethod
    def of(cls, access: Access, only: Collection[str] | None = None) -> "Panorama":
        census, rules = visibility.visible_census(access, only), Rules(access, timezone.now())
        return census.memo((cls, rules.key), lambda: cls(census, rules))

    @cached_property
    def features(self) -> list[str]:
        return sorted(set().union(*{view.node.features for view in self.views}))

    @cached_property
    def has_gpus(self) -> bool:
        return any(view.node.gpus for view in self.views)

    def own(self, me: str) -> dict[str, NodeView]:
        """Those that look otherwise to this user."""
        return {view.node.name: NodeView(*view[:-1], me) for view in self.with_jobs_of(me)}

    def with_jobs_of(self, user: str) -> list[NodeView]:
        return list(map(self._by_name.__getitem__, self._nodes_of.get(user, ())))

    def seen_by(self, me: str) -> list[NodeView]:
        return list((self._by_name | self.own(me)).values())


def node_views(access: Access, only: Collection[str] | None = None) -> list[NodeView]:
    """Every node that the viewer may see, or a few of them, in natural order."""
    return Panorama.of(access, only).seen_by(access.identity.user)


def use_of(holders: Sequence[Job], me: str) -> Use:
    active = [job for job in holders if job.state != "SUSPENDED"]
    if holders and not active:
        return Use.SUSPENDED
    return Use.MINE if any(job.user == me for job in active) else Use.OTHERS


def through(partition: Partition, access: Access, views: Iterable[NodeView]) -> list[NodeView]:
    """Its nodes, for a job sent to it. Another partition's offer of them does not count."""
    closed = None
    if not partition.is_up:
        closed = Vacancy(Use.DRAINING, "the partition is not up")
    elif barrier := access.why_denied(partition):
        closed = Vacancy(Use.RESERVED, barrier)
    return [
        view._replace(vacancy=closed) if closed and not view.is_out_of_service else view
        for view in views
        if partition.name in view.partitions
    ]
