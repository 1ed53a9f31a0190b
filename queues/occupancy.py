"""What every GPU is doing, as one person sees it. Each is in exactly one class."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db import models
from django.db.models import QuerySet
from django.utils import timezone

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


@dataclass(frozen=True, slots=True)
class Vacancy:
    """The class of whatever is idle on a node, and why."""

    use: Use
    why: str = ""


@dataclass(frozen=True, slots=True)
class Cell:
    gpu: GpuRecord
    use: Use
    jobs: tuple[Job, ...] = ()  # none if it is idle, or held by a job that we cannot see


@dataclass(frozen=True, slots=True)
class NodeView:
    node: Node
    vacancy: Vacancy
    cells: tuple[Cell, ...]
    placements: Sequence[Placement]
    me: str

    @property
    def cpus(self) -> Counter[Use]:
        return self._divide("cpus", self.node.cpus, self.node.cpus_free)

    @property
    def memory_mib(self) -> Counter[Use]:
        return self._divide("memory_mib", self.node.memory_mib, self.node.memory_free_mib)

    def _divide(self, resource: str, total: int, free: int) -> Counter[Use]:
        own = [one for one in self.placements if use_of([one.job], self.me) == Use.MINE]
        mine = min(total - free, sum(getattr(one, resource) for one in own))
        return +Counter({Use.MINE: mine, Use.OTHERS: total - free - mine, self.vacancy.use: free})


def survey(access: Access, jobs: QuerySet[Job]) -> list[NodeView]:
    """Every node of the cluster once, in natural order. Only these jobs are named."""
    cluster = access.cluster
    holding = {job.pk: job for job in jobs.filter(cluster=cluster, state__in=states.HOLDING)}
    on_node = defaultdict(list)
    for placement in Placement.objects.filter(job__cluster=cluster, job__state__in=states.HOLDING):
        if job := holding.get(placement.job_id):
            placement.job = job
            on_node[placement.node].append(placement)
    rules = Rules(access, cluster.reservations.all(), timezone.now())
    nodes = sorted(cluster.nodes.all(), key=lambda node: natural_order(node.name))
    return [
        view_of(node, rules.vacancy(node), on_node[node.name], access.identity.user)
        for node in nodes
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
        cells.append(Cell(gpu, use, jobs))
    return NodeView(node, vacancy, tuple(cells), placements, me)


def use_of(holders: Sequence[Job], me: str) -> Use:
    active = [job for job in holders if job.state != "SUSPENDED"]
    if holders and not active:
        return Use.SUSPENDED
    return Use.MINE if any(job.user == me for job in active) else Use.OTHERS


def count(cells: Iterable[Cell]) -> Counter[Use]:
    return Counter(cell.use for cell in cells)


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
        if condition.is_draining:
            return Vacancy(Use.DRAINING, node.reason or str(condition))
        partitions = set(node.partitions) - self._closed
        if not partitions:
            return Vacancy(Use.DRAINING, "it is in no partition that is up")
        reservation = self._reservation(node) if condition.is_set_aside else None
        if condition.is_set_aside and (reservation is None or reservation.name not in self._mine):
            return Vacancy(Use.RESERVED, f"by {reservation}" if reservation else str(condition))
        if partitions <= self._barred:
            return Vacancy(Use.RESERVED, "its partitions are closed to you")
        if "POWERED_DOWN" in node.flags:
            return Vacancy(Use.POWERED_DOWN, "Slurm starts it when a job needs it")
        if not node.cpus_free or not node.memory_free_mib:
            return Vacancy(Use.STRANDED, f"no {'memory' if node.cpus_free else 'CPU'} is left")
        if "PLANNED" in node.flags:
            return Vacancy(Use.PLANNED, "kept for a waiting job; a short one may still fit")
        return Vacancy(Use.USABLE, f"with --reservation={reservation}" if reservation else "")

    def _reservation(self, node: Node) -> Reservation | None:
        """Maintenance overrides the others; of those, one of mine is enough."""
        covering = [one for one in self._active if node.name in one.node_names]
        return max(
            covering, key=lambda one: (one.is_maintenance, one.name in self._mine), default=None
        )
