"""What every GPU is doing, as one person sees it. Each is in exactly one class."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db import models
from django.db.models import QuerySet
from django.utils import timezone

from queues import quantities
from queues.access import Access
from queues.models import Job, Node, Placement, Reservation
from queues.slurm.records import GpuRecord
from queues.slurm.values import states


class Use(models.TextChoices):
    MINE = "mine", "Mine"
    OTHERS = "others", "Others’"
    SUSPENDED = "suspended", "Suspended"
    SHARED = "shared", "Shared"
    USABLE = "usable", "Usable now"
    STRANDED = "stranded", "Stranded"
    PLANNED = "planned", "Planned"
    RESERVED = "reserved", "Reserved"
    POWERED_DOWN = "powered_down", "Powered down"
    DRAINING = "draining", "Draining"
    DOWN = "down", "Down"

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


_MEANINGS = {
    Use.MINE: "Held by a job of mine",
    Use.OTHERS: "Held by someone else’s job",
    Use.SUSPENDED: "Held by a job that is suspended",
    Use.SHARED: "Lent to jobs in shards or by MPS, so not to be had whole",
    Use.USABLE: "Idle, on a node that I may use and that has CPUs and memory left",
    Use.STRANDED: "Idle, but its node has no CPU or no memory left",
    Use.PLANNED: "Idle, but kept for a waiting job",
    Use.RESERVED: "Idle, in a reservation or a partition that is closed to me",
    Use.POWERED_DOWN: "On a node that Slurm starts when a job needs it",
    Use.DRAINING: "Idle, on a node that takes no new jobs",
    Use.DOWN: "On a node that is down or does not respond",
}


class Resource(models.TextChoices):
    GPU = "gpu", "GPU"
    CPU = "cpu", "CPU"
    MEMORY = "memory", "Memory"

    def figure(self, amount: float) -> str:
        return quantities.size(amount) if self == Resource.MEMORY else f"{amount:,.0f}"

    def words(self, amount: float) -> str:
        if self == Resource.MEMORY:
            return self.figure(amount)
        return f"{self.figure(amount)} {self.label}{'' if amount == 1 else 's'}"


BUSY = frozenset({Use.MINE, Use.OTHERS, Use.SUSPENDED, Use.SHARED})
OUT_OF_SERVICE = frozenset({Use.DRAINING, Use.DOWN})


@dataclass(frozen=True, slots=True)
class Vacancy:
    """The class of whatever is idle on a node, and why."""

    use: Use
    why: str = ""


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
        return self._divide(node.cpus, node.cpus_free, held)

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

    def _divide(self, total: int, free: int, held: list[tuple[Job, int]]) -> list[Share]:
        shares, busy = [], total - free
        for job, wanted in sorted(held, key=lambda pair: (pair[0].user != self.me, pair[0].job_id)):
            amount = min(busy, wanted)
            busy -= amount
            shares.append(Share(use=use_of([job], self.me), amount=amount, jobs=(job,)))
        shares += [Share(use=Use.OTHERS, amount=busy), Share(use=self.vacancy.use, amount=free)]
        return [share for share in shares if share.amount]


def survey(
    access: Access, jobs: QuerySet[Job], only: Collection[str] | None = None
) -> list[NodeView]:
    """Every node of the cluster once, or a few, in natural order. Only these jobs are named."""
    cluster = access.cluster
    nodes = cluster.nodes.all()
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
    rules = Rules(access, cluster.reservations.all(), timezone.now())
    return [
        view_of(node, rules.vacancy(node), on_node[node.name], access.identity.user)
        for node in sorted(nodes, key=lambda node: natural_order(node.name))
    ]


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


class Rules:
    """Whether this person could have what is idle on a node, and if not, the first obstacle."""

    def __init__(self, access: Access, reservations: Iterable[Reservation], now: datetime) -> None:
        self._active = [one for one in reservations if one.is_active(now)]
        self._mine = {one.name for one in self._active if access.may_use(one)}
        self._closed = {one.name for one in access.partitions if one.state != "UP"}
        self._barred = {one.name for one in access.partitions if access.barrier(one)}

    def vacancy(self, node: Node) -> Vacancy:
        condition = node.condition
        if condition.is_down:
            return Vacancy(Use.DOWN, node.reason or str(condition))
        if condition.is_withdrawn:
            return Vacancy(Use.DRAINING, node.reason or str(condition))
        partitions = set(node.partitions) - self._closed
        if not partitions:
            return Vacancy(Use.DRAINING, "it is in no partition that is up")
        reservation = self._reservation(node) if condition.is_set_aside else None
        if condition.is_set_aside and (reservation is None or reservation.name not in self._mine):
            return Vacancy(Use.RESERVED, f"by {reservation}" if reservation else str(condition))
        if partitions <= self._barred:
            return Vacancy(Use.RESERVED, "its partitions are closed to you")
        if "POWERED_DOWN" in node.flags or condition.is_draining:
            return Vacancy(Use.POWERED_DOWN, "Slurm starts it when a job needs it")
        if not node.cpus_free or not node.memory_free_mib:
            return Vacancy(Use.STRANDED, f"no {'memory' if node.cpus_free else 'CPU'} is left")
        if "PLANNED" in node.flags:
            return Vacancy(Use.PLANNED, "kept for a waiting job; a short one may still fit")
        return Vacancy(Use.USABLE, f"with --reservation={reservation}" if reservation else "")

    def is_open(self, node: Node) -> bool:
        """Whether they could use it but for its jobs and reservations."""
        in_service = not (node.condition.is_down or node.condition.is_withdrawn)
        return in_service and bool(set(node.partitions) - self._closed - self._barred)

    def _reservation(self, node: Node) -> Reservation | None:
        """Maintenance overrides the others; of those, one of mine is enough."""
        covering = [one for one in self._active if node.name in one.node_names]
        return max(
            covering, key=lambda one: (one.is_maintenance, one.name in self._mine), default=None
        )
