"""A partition as a place to run: what its nodes are like, and whether a point fits there."""

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from launcher.core.points import NodeHardware
from launcher.core.resources import Resources
from queues import formatting, units
from queues.access.permissions import Access
from queues.access.visibility import visible_nodes
from queues.limits.demand import Demand
from queues.limits.descriptions import Quota
from queues.limits.precedence import Limits
from queues.models import Node, Partition
from queues.scheduler import features, hostlist


def usable_partitions(access: Access) -> list[Partition]:
    return [partition for partition in access.open_partitions if partition.accepts_jobs]


def nodes_by_name(access: Access) -> dict[str, Node]:
    return {node.name: node for node in visible_nodes(access)}


@dataclass(frozen=True)
class Pool:
    """The nodes that a point may be given."""

    gpu_model: str
    kinds: Counter[NodeHardware]
    in_service: Counter[NodeHardware]
    names: frozenset[str]

    @functools.cached_property
    def usual(self) -> NodeHardware | None:
        """The commonest kind, and of those the largest."""
        return max(self.kinds, key=lambda k: (self.kinds[k], k.gpus, k.cpus), default=None)


class Place:
    def __init__(
        self,
        access: Access,
        nodes: Mapping[str, Node],
        partition: Partition,
        account: str,
        qos: str,
    ) -> None:
        self.access, self.partition, self.account, self.qos = access, partition, account, qos
        self._known = nodes
        self._nodes = [node for node in nodes.values() if partition.name in node.partitions]
        self._pools: dict[tuple[Any, ...], Pool | str] = {}  # or why there is none
        self.spelled = functools.cache(lambda typed: hostlist.compress(self.named(typed)))

    def __str__(self) -> str:
        return f"{self.access.cluster}/{self.partition}"

    @property
    def gpu_models(self) -> list[str]:
        return [model for model in _models(self._nodes) if model]

    @functools.cached_property
    def _limits(self) -> Limits:
        return Limits(self.access)

    @functools.cached_property
    def quotas(self) -> list[Quota]:
        return self._limits.enforced(self.account, self.qos, self.partition)

    def pool(self, values: Mapping[str, Any], gpu_model: str) -> Pool:
        words = (values.get(name) or "" for name in ("nodelist", "exclude", "features"))
        key: tuple[Any, ...] = (gpu_model, values.get("gpus_per_node") != 0, *words)
        if key not in self._pools:
            try:
                self._pools[key] = self._find_pool(*key)
            except ValueError as error:
                self._pools[key] = str(error)
        if isinstance(found := self._pools[key], str):
            raise ValueError(found)
        return found

    def named(self, typed: str) -> list[str]:
        """In Slurm's own letter case."""
        try:
            names = hostlist.expand(",".join(typed.replace(", ", ",").split()))
        except ValueError as error:
            raise ValueError(f"“{typed[:80]}” is not a list of nodes: {error}") from error
        if not self._known or all(name in self._known for name in names):
            return names
        alike = {name.lower(): name for name in self._known}
        if unknown := next((name for name in names if name.lower() not in alike), None):
            raise ValueError(f"{self.access.cluster} has no node named {unknown}.")
        return [alike[name.lower()] for name in names]

    def demand(self, asked: Resources, pool: Pool) -> Demand:
        """The least that Slurm would count: whole cores, and for whole nodes all that they have."""
        fitting = [kind for kind in pool.kinds if _holds(kind, asked)]
        cpus, gpus = asked.cpus_per_node, asked.gpus_per_node
        if fitting and asked.exclusive:
            cpus, gpus = min(k.cpus for k in fitting), min(k.gpus for k in fitting)
        elif fitting:
            threads = min(kind.threads_per_core for kind in fitting)
            cpus = math.ceil(cpus / threads) * threads
        return Demand(
            nodes=asked.nodes,
            cpus=asked.nodes * cpus,
            memory_mib=asked.nodes * asked.memory,
            gpus=asked.nodes * gpus,
            gpu_model=pool.gpu_model,
            time_s=asked.time,
        )

    def check(self, asked: Resources, pool: Pool, demand: Demand) -> str:
        """Raises what Slurm would refuse, or accept and leave waiting. Returns a warning or ""."""
        partition, where = self.partition, f"Partition {self.partition}"
        if partition.needs_reservation and not asked.reservation:
            raise ValueError(f"{where} takes jobs only in a reservation. Name one.")
        if why := partition.finds_too_few(asked.nodes, self._limits.qos_named(self.qos)):
            raise ValueError(why)
        if len(named := self.named(asked.nodelist)) > asked.nodes:
            raise ValueError(f"It names {len(named)} nodes, and asks for {asked.nodes}.")
        counted = pool if len(named) in (0, asked.nodes) else None
        able = sum(count for kind, count in pool.kinds.items() if _holds(kind, asked))
        if self._known and counted and able < asked.nodes:
            among = "Among those named there" if named else where
            raise ValueError(
                f"{among} {'are' if named else 'has'} {able or 'no'} node{'s' * (able != 1)} with "
                f"{_needs(asked, pool)}, and this needs {asked.nodes}."
            )
        if bar := next(filter(None, map(demand.why_never_allowed, self.quotas)), ""):
            raise ValueError(bar)
        up = sum(count for kind, count in pool.in_service.items() if _holds(kind, asked))
        if self._known and counted and up < asked.nodes:
            return f"It needs {asked.nodes} such nodes in {self}, and {up} are in service."
        return f"{self} is down, so its jobs will wait." if not partition.is_up else ""

    def _find_pool(
        self, gpu_model: str, wants_gpus: bool, nodelist: str, exclude: str, constraint: str
    ) -> Pool:
        nodes = self._nodes
        if named := self.named(nodelist) if self._known else []:
            nodes = [self._known[name] for name in named]
            if stray := next((n for n in nodes if self.partition.name not in n.partitions), None):
                mine = [p.name for p in self.access.open_partitions if p.name in stray.partitions]
                within = f" It is in {', '.join(mine)}." if mine else ""
                raise ValueError(f"{stray} is not in partition {self.partition}.{within}")
        left_out = set(self.named(exclude))
        nodes = [node for node in nodes if node.name not in left_out]
        if self._known and not nodes:
            raise ValueError(f"Partition {self.partition} has no node left to run it on.")
        if constraint and (matches := features.matcher(constraint)):
            # If none has them, Slurm says so in its own words.
            nodes = [node for node in nodes if matches(node.features)] or nodes
        if gpu_model and not wants_gpus:
            raise ValueError("A GPU model means nothing without GPUs. Ask for at least one.")
        if gpu_model and self._known and gpu_model not in _models(nodes):
            raise ValueError(f"{self} has no {formatting.model_name(gpu_model)} for this.")
        model = gpu_model or next(iter(_models(nodes)), None) if wants_gpus else None
        nodes = [node for node in nodes if model is None or _gpus(node, model)]
        return Pool(
            model or "",
            Counter(self._kind(node, model) for node in nodes),
            Counter(self._kind(node, model) for node in nodes if node.is_in_service),
            frozenset(node.name for node in nodes),
        )

    def _kind(self, node: Node, model: str | None) -> NodeHardware:
        partition = self.partition
        cpus = int(min(node.cpus, partition.max_cpus_per_node or math.inf))
        caps = (partition.max_memory_per_node_mib, (partition.max_memory_per_cpu_mib or 0) * cpus)
        memory = int(min([node.memory_mib, *filter(None, caps)]))
        gpus = len(node.gpus) if model is None else _gpus(node, model)
        return NodeHardware(cpus, node.threads_per_core, memory, gpus)


def _models(nodes: Sequence[Node]) -> list[str]:
    """The commonest first. Blank stands for GPUs of no stated model."""
    counts = Counter(gpu.type or "" for node in nodes for gpu in node.gpus)
    return sorted(counts, key=lambda model: (-counts[model], model))


def _gpus(node: Node, model: str) -> int:
    return sum((gpu.type or "") == model for gpu in node.gpus)


def _holds(kind: NodeHardware, asked: Resources) -> bool:
    return (
        kind.gpus >= asked.gpus_per_node
        and kind.cpus >= asked.cpus_per_node
        and kind.memory_mib >= asked.memory
    )


def _needs(asked: Resources, pool: Pool) -> str:
    """What is short on every node, or else all of it."""
    model = formatting.model_name(pool.gpu_model) or "GPUs"
    parts = {
        "gpus": (asked.gpus_per_node, f"{asked.gpus_per_node} {model}"),
        "cpus": (asked.cpus_per_node, f"{asked.cpus_per_node} CPUs"),
        "memory_mib": (asked.memory, units.size(asked.memory)),
    }
    short = [
        t for k, (n, t) in parts.items() if all(getattr(one, k) < n for one in pool.kinds) and n
    ]
    return " and ".join(short or [text for amount, text in parts.values() if amount])
