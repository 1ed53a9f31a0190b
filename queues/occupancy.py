"""What every GPU is doing, as one person sees it. Each is in exactly one class."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from django.db.models import QuerySet
from django.utils import timezone

from queues import visibility
from queues.access import Access
from queues.capacity import OUT_OF_SERVICE, Resource, Use, Vacancy
from queues.models import Job, Node, Partition, Placement
from queues.slurm.records import GpuRecord
from queues.slurm.values import states
from queues.vacancies import Rules


@dataclass(frozen=True, slots=True, kw_only=True)
class Share:
    """Some of a node's GPUs, CPUs or memory, all in one class."""

    use: Use
    amount: int = 1
    jobs: tuple[Job, ...] = ()  # none if it is idle, or held by a job that we cannot see


@dataclass(frozen=True, slots=True, kw_only=True)
class Cell(Share):
    gpu: GpuRecord


@dataclass(frozen=True, slots=True)
class NodeView:
    node: Node
    vacancy: Vacancy
    cells: tuple[Cell, ...]
    placements: Sequence[Placement]
    me: str

    def shares(self, resource: Resource) -> Sequence[Share]:
        """They add up to what the node has."""
        if resource == Resource.GPU:
            return self.cells
        node = self.node
        if resource == Resource.MEMORY:
            held = [(one.job, one.memory_mib) for one in self.placements]
            return self._divide(node.memory_mib, node.memory_free_mib, held)
        # A suspended job keeps its memory, but gives up its CPUs.
        held = [(one.job, one.cpus) for one in self.placements if one.job.state != "SUSPENDED"]
        return self._divide(node.cpus, node.cpus_free, held, self.vacancy.cpus_reserved)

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
        is_set_aside = self.node.condition.is_set_aside and self.vacancy.use == Use.RESERVED
        return not self.is_out_of_service and not is_set_aside

    @property
    def is_idle(self) -> bool:
        return self.is_available and self.node.state == "IDLE"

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


def survey(
    access: Access, jobs: QuerySet[Job], only: Collection[str] | None = None
) -> list[NodeView]:
    """Every node of the cluster once, or a few, in natural order. Only these jobs are named."""
    cluster = access.cluster
    nodes = visibility.visible_nodes(access)
    placements = Placement.objects.filter(job__cluster=cluster, job__state__in=states.HOLDING)
    jobs = jobs.filter(cluster=cluster, state__in=states.HOLDING)
    if only is not None:
        nodes, placements = nodes.filter(name__in=only), placements.filter(node__in=only)
        jobs = jobs.filter(pk__in=placements.values("job"))
    holding = {job.pk: job for job in jobs}
    on_node = defaultdict(list)
    for placement in placements:
        if job := holding.get(placement.job_id):
            placement.job, job.cluster = job, cluster
            on_node[placement.node].append(placement)
    rules = Rules(access, timezone.now())
    shown = {partition.name for partition in visibility.visible_partitions(access)}
    views = []
    for node in sorted(nodes, key=lambda node: natural_order(node.name)):
        here = on_node[node.name]
        views.append(view_of(node, rules.vacancy(node, here), here, access.identity.user))
        if not access.identity.sees_all:
            vars(node)["partitions"] = tuple(name for name in node.partitions if name in shown)
    return views


def natural_order(name: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)


def view_of(node: Node, vacancy: Vacancy, placements: Sequence[Placement], me: str) -> NodeView:
    """The node decides which GPUs are busy; placements only say whose they are."""
    cells = []
    for gpu in node.gpus:
        jobs: tuple[Job, ...] = ()
        if gpu.use == "idle":
            use = vacancy.use
        elif gpu.use == "shared":
            use = Use.SHARED
            jobs = tuple(one.job for one in placements if gpu.index in one.shared_gpu_indices)
        else:
            jobs = tuple(one.job for one in placements if gpu.index in one.gpu_indices)
            use = use_of(jobs, me)
        cells.append(Cell(gpu=gpu, use=use, jobs=jobs))
    return NodeView(node, vacancy, tuple(cells), placements, me)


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
        view_of(view.node, closed, view.placements, view.me)
        if closed and not view.is_out_of_service
        else view
        for view in views
        if partition.name in view.node.partitions
    ]
