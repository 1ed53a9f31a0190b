"""Why GPUs are idle. Each idle one has exactly one cause, the same for every viewer."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from django.db import models
from django.db.models import F, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from queues.forecast import reasons
from queues.forecast.answer import ObstacleType
from queues.models import Cluster, Job, Node
from queues.scheduler.records import NodeRecord
from queues.scheduler.states import NodeState


class Cause(models.TextChoices):
    STRANDED = "stranded", "Stranded"
    PLANNED = "planned", "Planned for a waiting job"
    LIMITED = "limited", "Wanted, but limits hold the jobs back"
    MISFIT = "misfit", "Wanted, but the jobs do not fit"
    UNWANTED = "unwanted", "No job is ready for them"
    RESERVED = "reserved", "Reserved"
    POWERED_DOWN = "powered_down", "Powered down"
    DRAINING = "draining", "Draining"
    DOWN = "down", "Down"


_WANTING = {
    ObstacleType.LIMIT: Cause.LIMITED,
    **dict.fromkeys(
        (ObstacleType.RESOURCES, ObstacleType.QUEUE, ObstacleType.RESERVATION), Cause.MISFIT
    ),
}


@dataclass
class Idleness:
    counts: Counter[str] = field(default_factory=Counter)
    nodes: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by cause
    models: Counter[tuple[str | None, Cause]] = field(default_factory=Counter)

    def add(self, cause: Cause, node: str, model: str | None) -> None:
        self.models[model, cause] += 1
        self.counts[cause.value] += 1
        self.nodes[cause.value][node] += 1


@dataclass(slots=True)
class _Wish:
    cause: Cause
    partitions: frozenset[str]
    models: tuple[str, ...]
    gpus: int


def explain(cluster: Cluster, nodes: Sequence[Node | NodeRecord]) -> Idleness:
    """No more GPUs count as wanted than the waiting jobs ask for."""
    found, now = Idleness(), timezone.now()
    idle = [(node, gpus) for node in nodes if (gpus := [g for g in node.gpus if g.use == "idle"])]
    if not idle:
        return found
    up = set(cluster.partitions.filter(state="UP").values_list("name", flat=True))
    in_part = {n for one in cluster.reservations.all() if one.is_active(now) for n in one.cores_on}
    wishes = _wishes(cluster)
    for node, gpus in idle:
        cause = _of_node(node, bool(up.intersection(node.partitions)), node.name in in_part)
        for gpu in gpus:
            found.add(cause or _wanted_by(wishes, node, gpu.type or ""), node.name, gpu.type)
    return found


def _of_node(node: Node | NodeRecord, is_offered: bool, is_reserved_in_part: bool) -> Cause | None:
    """In the order of the map's classes."""
    condition = NodeState(node.state, node.flags)
    if condition.is_down:
        return Cause.DOWN
    if condition.is_withdrawn or not is_offered:
        return Cause.DRAINING
    if condition.is_set_aside and not is_reserved_in_part:
        return Cause.RESERVED
    if "POWERED_DOWN" in node.flags or condition.is_draining:
        return Cause.POWERED_DOWN
    if node.cpus_allocated >= node.cpus or node.memory_allocated_mib >= node.memory_mib:
        return Cause.STRANDED
    return Cause.PLANNED if "PLANNED" in node.flags else None


def _wishes(cluster: Cluster) -> list[_Wish]:
    waiting = cluster.jobs.filter(Job.WAITING, state="PENDING", gpus__gt=0, stuck_on="")
    groups = waiting.values_list("reason", "partition", "gpu_types").order_by()
    merged: Counter[tuple[Cause, str, tuple[str, ...]]] = Counter()
    for code, partition, types, gpus in groups.annotate(
        n=Sum(F("gpus") * Coalesce("task_count", 1))
    ):
        if (reason := reasons.explain(code)) and reason.kind in _WANTING:
            merged[_WANTING[reason.kind], partition, types] += gpus
    wishes = [_Wish(c, frozenset(p.split(",")), t, n) for (c, p, t), n in merged.items()]
    return sorted(wishes, key=lambda wish: (wish.cause != Cause.LIMITED, not wish.models))


def _wanted_by(wishes: list[_Wish], node: Node | NodeRecord, model: str) -> Cause:
    for wish in wishes:
        is_suited = not wish.models or model in wish.models
        if wish.gpus and is_suited and not wish.partitions.isdisjoint(node.partitions):
            wish.gpus -= 1
            return wish.cause
    return Cause.UNWANTED
