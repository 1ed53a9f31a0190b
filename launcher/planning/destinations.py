"""This module chooses the nodes of a partition for a point, and checks that it could run there.

The rules are those of `queues.forecast.blockers`, so the launcher and Fit always agree.
"""

import functools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from launcher.core.points import NodeHardware
from launcher.core.resources import Resources
from queues import formatting, units
from queues.access.permissions import Access
from queues.forecast import blockers, empty_cluster
from queues.forecast.answer import Obstacle, ObstacleType
from queues.forecast.candidates import Candidate
from queues.forecast.cluster_view import ClusterView
from queues.forecast.defaults import memory_limits
from queues.forecast.node_table import Hardware, NodeInfo
from queues.limits.demand import Demand
from queues.limits.descriptions import Quota, longest_time_s
from queues.models import Partition
from queues.scheduler import hostlist

# Slurm queues a job despite the first two. It may well accept a reservation that is too new to be
# stored, or is for a group whose members are not known, and it refuses any other at no cost.
_ONLY_WARNINGS = (ObstacleType.OUTAGE, ObstacleType.PARTITION, ObstacleType.RESERVATION)


def usable_partitions(access: Access) -> list[Partition]:
    return [partition for partition in access.open_partitions if partition.accepts_jobs]


@dataclass(frozen=True)
class NodeSelection:
    """A selection holds the nodes that a point is meant for, and the hardware it is sized by."""

    gpu_model: str
    names: frozenset[str]
    usual: NodeHardware | None  # None if the nodes are hidden


class Destination:
    """A destination is a partition, with the account and QOS under which runs are sent to it."""

    def __init__(self, view: ClusterView, partition: Partition, account: str, qos: str) -> None:
        self.view, self.access = view, view.access
        self.partition, self.account, self.qos = partition, account, qos
        self._selections: dict[tuple[Any, ...], NodeSelection | str] = {}  # or why there is none

    def __str__(self) -> str:
        return f"{self.access.cluster}/{self.partition}"

    @property
    def gpu_models(self) -> list[str]:
        return [model for model in _models(self.view.pool(self.partition.name).types) if model]

    @functools.cached_property
    def quotas(self) -> list[Quota]:
        return self.view.viewer.limits.enforced(self.account, self.qos, self.partition)

    def select(self, values: Mapping[str, Any], gpu_model: str) -> NodeSelection:
        """Raises ValueError if the point's node lists or its GPU model make no sense here."""
        words = (values.get(name) or "" for name in ("nodelist", "exclude", "features"))
        key: tuple[Any, ...] = (gpu_model, values.get("gpus_per_node") != 0, *words)
        if key not in self._selections:
            try:
                self._selections[key] = self._select(*key)
            except ValueError as error:
                self._selections[key] = str(error)
        if isinstance(found := self._selections[key], str):
            raise ValueError(found)
        return found

    def normalize(self, typed: str) -> str:
        """Returns a typed list of nodes as a hostlist in Slurm's own letter case."""
        return self.view.cached(("typed", typed), lambda: hostlist.compress(self._names(typed)))

    def candidate(self, asked: Resources) -> Candidate:
        return Candidate(self.view, self.view.viewer, asked.request)

    def check(self, asked: Resources) -> tuple[Demand, tuple[str, ...]]:
        """Returns how much the configuration counts against limits, and any warnings about it.

        Raises ValueError for what Slurm would refuse, or would accept and never start.
        """
        candidate = self.candidate(asked)
        found = [one for one in blockers.of(candidate) if not _is_full_queue(one)]
        if shape := next((one for one in found if one.kind == ObstacleType.SHAPE), None):
            raise ValueError(self._too_few_nodes(candidate, asked) or shape.text)
        if lasting := next((one for one in found if one.kind not in _ONLY_WARNINGS), None):
            raise ValueError(lasting.text)
        warnings = tuple(self._warning(candidate, one) for one in found)
        return empty_cluster.demand(candidate), warnings

    def _warning(self, candidate: Candidate, blocker: Obstacle) -> str:
        if blocker.kind == ObstacleType.PARTITION:
            return f"{self} is down, so its jobs will wait."
        wanted, up = candidate.needs.min_nodes, _suitable(candidate, candidate.pool.available_types)
        if blocker.kind == ObstacleType.OUTAGE and up < wanted:
            return f"It needs {wanted} such nodes in {self}, and {up} are in service."
        return blocker.text

    def _too_few_nodes(self, candidate: Candidate, asked: Resources) -> str:
        """Words the commonest refusal in the terms of the form. It returns "" for any other."""
        types = candidate.pool.types
        is_capped = candidate.needs.is_exclusive and candidate.needs.max_cpus != math.inf
        able = _suitable(candidate, types)
        if not types or asked.reservation or is_capped or able >= asked.nodes:
            return ""
        if sum(n for node, n in types.items() if _is_built_for(node.hardware, asked)) > able:
            return ""  # a setting rules them out, which Fit's words name
        hardware = [self._usable(node.hardware, asked.gpu_model) for node in types]
        model = formatting.model_name(asked.gpu_model) or "GPUs"
        parts = {
            "gpus": (asked.gpus_per_node, f"{asked.gpus_per_node} {model}"),
            "cpus": (asked.cpus_per_node, f"{asked.cpus_per_node} CPUs"),
            "memory_mib": (asked.memory, units.size(asked.memory)),
        }
        short = [t for k, (n, t) in parts.items() if all(getattr(one, k) < n for one in hardware)]
        what = " and ".join(short or [text for amount, text in parts.values() if amount])
        is_named = len(candidate.needs.named) >= asked.nodes
        where = "Among those named there are" if is_named else f"Partition {self.partition} has"
        nodes = f"{able or 'no'} node{'s' * (able != 1)}"
        return f"{where} {nodes} with {what}, and this needs {asked.nodes}."

    def _names(self, typed: str) -> list[str]:
        try:
            names = hostlist.expand(",".join(typed.replace(", ", ",").split()))
        except ValueError as error:
            raise ValueError(f"“{typed[:80]}” is not a list of nodes: {error}") from error
        known = self.view.snapshot.nodes.name
        if not known or all(known.code(name) >= 0 for name in names):
            return names
        by_lower_case = {name.lower(): name for name in known.values}
        if unknown := next((name for name in names if name.lower() not in by_lower_case), None):
            raise ValueError(f"{self.access.cluster} has no node named {unknown}.")
        return [by_lower_case[name.lower()] for name in names]

    def _select(
        self, gpu_model: str, wants_gpus: bool, nodelist: str, exclude: str, constraint: str
    ) -> NodeSelection:
        view, partition, nodes = self.view, self.partition.name, self.view.snapshot.nodes
        named, excluded = frozenset(self._names(nodelist)), frozenset(self._names(exclude))
        within = (named,) if named else ()
        pool = view.pool(partition, "", excluded, within)
        for row in nodes.rows(named - excluded - pool.names) if named else ():
            mine = [p.name for p in self.access.open_partitions if p.name in nodes.partitions[row]]
            elsewhere = f" It is in {', '.join(mine)}." if mine else ""
            raise ValueError(f"{nodes.name[row]} is not in partition {partition}.{elsewhere}")
        if nodes and not pool.types:
            raise ValueError(f"Partition {partition} has no node left to run it on.")
        # If no node has the features, `check` says so once the point has its values.
        if (with_features := view.pool(partition, constraint, excluded, within)).types:
            pool = with_features
        if gpu_model and not wants_gpus:
            raise ValueError("A GPU model means nothing without GPUs. Ask for at least one.")
        if gpu_model and nodes and gpu_model not in _models(pool.types):
            raise ValueError(f"{self} has no {formatting.model_name(gpu_model)} for this.")
        model = gpu_model or next(iter(_models(pool.types)), None) if wants_gpus else None
        counts = Counter[NodeHardware]()
        for node, count in pool.types.items():
            if model is None or model in node.hardware.gpus:
                counts[self._usable(node.hardware, model or "")] += count
        usual = max(counts, key=lambda k: (counts[k], k.gpus, k.cpus, -k.memory_mib), default=None)
        has_model = view.nodes.by_hardware(lambda one: model is None or model in one.gpus)
        names = nodes.name.at(pool.rows[has_model[pool.rows]])
        return NodeSelection(model or "", frozenset(names), usual)

    def _usable(self, node: Hardware, model: str) -> NodeHardware:
        """Returns as much of a node as the partition lets one job have, and for how long."""
        per_cpu, per_node = memory_limits(self.partition, self.access.cluster.scheduling)
        cpus = int(min(node.cpus, self.partition.max_cpus_per_node or math.inf))
        memory = int(min(node.memory_mib, per_node, per_cpu * cpus))
        found = NodeHardware.of(cpus, node.threads_per_core, memory, node.gpus_of(model), model)
        longest = min(self.partition.max_time_s or math.inf, longest_time_s(self.quotas))
        return replace(found, max_time_s=int(longest) if longest < math.inf else None)


def _is_built_for(node: Hardware, asked: Resources) -> bool:
    has_gpus = node.gpus_of(asked.gpu_model) >= asked.gpus_per_node
    return has_gpus and node.cpus >= asked.cpus_per_node and node.memory_mib >= asked.memory


def _is_full_queue(blocker: Obstacle) -> bool:
    """Says whether the blocker is a limit on submitted jobs, which only slows a sweep down."""
    return bool(
        blocker.quota and "Submit" in blocker.quota.limit.name and blocker.quota.limit.value
    )


def _models(types: Counter[NodeInfo]) -> list[str]:
    """Returns the GPU models, the commonest first. Blank stands for GPUs of no stated model."""
    counts = Counter[str]()
    for node, count in types.items():
        counts.update({model: count * n for model, n in Counter(node.hardware.gpus).items()})
    return sorted(counts, key=lambda model: (-counts[model], model))


def _suitable(candidate: Candidate, types: Counter[NodeInfo]) -> int:
    return sum(types[node] for node in empty_cluster.offers_when_empty(candidate, types))
