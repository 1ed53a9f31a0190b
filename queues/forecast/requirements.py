"""This module works out what a request takes of a node, after Slurm's defaults and rounding."""

import bisect
import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from queues.forecast.node_table import Capacity, Hardware, NodeInfo
from queues.limits.demand import Demand
from queues.models import Partition
from queues.scheduler import hostlist
from queues.scheduler.records import UNLIMITED, SchedulingRecord, ShapeRecord


class NodeShare(NamedTuple):
    """A share is the part of a job that one node is given, or the most that it could take."""

    tasks: int
    gpus: int


Allocation = Mapping[NodeInfo, NodeShare]


class Requirements:
    def __init__(
        self, shape: ShapeRecord, partition: Partition, scheduling: SchedulingRecord
    ) -> None:
        own, usual = partition.policy, scheduling.policy
        self._partition, self._scheduling = partition, scheduling
        self._taken: dict[object, Capacity] = {}
        self._offered: dict[object, NodeShare | None] = {}
        self.shape = shape = _with_defaults(shape, partition, scheduling)
        self.is_exclusive = shape.exclusive or own.whole_nodes or usual.whole_nodes
        self.model = shape.gpu_model if shape.gpus else ""
        self._max_per_cpu, self.max_memory = memory_limits(partition, scheduling)
        self.max_cpus = partition.max_cpus_per_node or UNLIMITED

        self.named = frozenset(hostlist.expand(shape.nodelist))
        self.excluded = frozenset(hostlist.expand(shape.exclude))
        self.max_nodes = shape.max_nodes or shape.tasks or UNLIMITED
        # More names than nodes are a choice among them.
        self.required = self.named if len(self.named) <= self.max_nodes else frozenset()
        wanted = math.ceil((shape.tasks or 0) / (shape.tasks_per_node or UNLIMITED))
        # sbatch lowers the nodes to the tasks.
        self.min_nodes = max(
            min(shape.min_nodes, shape.tasks or shape.min_nodes), len(self.required), wanted
        )
        if self.max_nodes >= partition.min_nodes:
            self.min_nodes = max(self.min_nodes, partition.min_nodes)
        each = shape.tasks_per_node or 1
        # These two are the totals that Slurm may spread over the nodes as it likes.
        self.tasks = None if shape.tasks in (None, each * self.min_nodes) else shape.tasks
        self.gpus = shape.gpus if shape.gpus_per == "job" else 0
        self.least = self.share(1 if self.tasks else each, min(1, self.gpus))
        if self.max_nodes == 1:
            self.least = self.share(self.tasks or each, self.gpus)
            self.tasks, self.gpus = None, 0
        if not (self.tasks or self.gpus):
            self.max_nodes = self.min_nodes
        elif self.tasks:
            self.max_nodes = min(self.max_nodes, self.tasks)

    @property
    def is_uniform(self) -> bool:
        """Says whether every node is given the same share."""
        return not (self.tasks or self.gpus)

    def whole(self, node: Hardware) -> Capacity:
        """Returns what a node has for the request while no job runs there."""
        return Capacity(node.cpus, node.memory_mib, node.gpus_of(self.model), is_whole_node=True)

    def takes(self, node: Hardware, share: NodeShare) -> Capacity:
        if (node, share) not in self._taken:
            self._taken[node, share] = self._takes(node, share)[0]
        return self._taken[node, share]

    def offer(self, node: Hardware, free: Capacity) -> NodeShare | None:
        """Returns the largest share that fits into what is free on a node, if any does."""
        if (node, free) not in self._offered:
            self._offered[node, free] = self._offer(node, free)
        return self._offered[node, free]

    def _takes(self, node: Hardware, share: NodeShare) -> tuple[Capacity, int]:
        """Also returns the CPUs before rounding to cores, which is what MaxCPUsPerNode limits."""
        shape = self.shape
        cpus = max(share.tasks * (shape.cpus_per_task or 1), share.gpus * (shape.cpus_per_gpu or 0))
        memory, per = shape.memory_mib or 0, shape.memory_per
        if self._max_per_cpu != UNLIMITED:  # Slurm adds CPUs, to stay within it
            wanted = memory * {"node": 1, "cpu": cpus, "gpu": share.gpus}[per]
            cpus = max(cpus, math.ceil(wanted / self._max_per_cpu))
            memory, per = (wanted, "node") if memory > self._max_per_cpu else (memory, per)
        asked = cpus = max(cpus, node.cpus) if self.is_exclusive else cpus
        if self._scheduling.whole_cores and not self.is_exclusive:
            cpus += -cpus % node.threads_per_core
        memory *= {"node": 1, "cpu": cpus, "gpu": share.gpus}[per]
        if shape.memory_mib == 0:
            memory = int(min(node.memory_mib, self.max_memory))
        return Capacity(cpus, memory, share.gpus), asked

    def _offer(self, node: Hardware, free: Capacity) -> NodeShare | None:
        def fits(share: NodeShare) -> bool:
            taken, cpus = self._takes(node, share)
            return (
                taken.gpus <= free.gpus
                and cpus <= min(free.cpus, self.max_cpus)
                and taken.memory_mib <= min(free.memory_mib, self.max_memory)
            )

        share = self.least
        if (self.is_exclusive and not free.is_whole_node) or not fits(share):
            return None
        if self.gpus:
            most = min(self.gpus, free.gpus)
            share = share._replace(gpus=_largest(most, lambda n: fits(share._replace(gpus=n))))
        if self.tasks:
            most = min(self.tasks, self.shape.tasks_per_node or self.tasks, free.cpus)
            tasks = _largest(most, lambda n: fits(self.share(n, share.gpus)))
            share = self.share(tasks, share.gpus)
        return share

    def demand(
        self,
        shares: Counter[tuple[NodeInfo, NodeShare]],
        time_s: float,
        licenses: Mapping[str, int],
    ) -> Demand:
        cpus = memory = gpus = 0
        for (node, share), count in shares.items():
            taken = self.takes(node.hardware, share)
            cpus, memory = cpus + count * taken.cpus, memory + count * taken.memory_mib
            # An exclusive job is given every GPU, whether it asks for them or not.
            gpus += count * (len(node.hardware.gpus) if self.is_exclusive else taken.gpus)
        others: dict[str, float] = {f"license/{name}": n for name, n in licenses.items()}
        demand = Demand(
            nodes=shares.total(),
            cpus=cpus,
            memory_mib=memory,
            gpus=gpus,
            gpu_model=self.model,
            time_s=time_s,
            others=others,
        )
        return replace(demand, others={**others, "billing": self._billing(demand)})

    def _billing(self, demand: Demand) -> float:
        weighted = {r: w * (demand.of(r) or 0) for r, w in self._partition.policy.billing}
        if not weighted:
            return demand.cpus
        if any(flag.startswith("MAX_TRES") for flag in self._scheduling.priority_flags):
            of_nodes = [weighted.pop(name) for name in list(weighted) if "license" not in name]
            return int(max(of_nodes, default=0) + sum(weighted.values()))
        return int(sum(weighted.values()))

    def share(self, tasks: int, spread_gpus: int) -> NodeShare:
        each = self.shape.gpus
        return NodeShare(
            tasks, {"node": each, "task": each * tasks, "job": spread_gpus}[self.shape.gpus_per]
        )


def memory_limits(partition: Partition, scheduling: SchedulingRecord) -> tuple[float, float]:
    """Returns MaxMemPerCPU and MaxMemPerNode. If a partition sets either, the cluster's are off."""
    per_cpu, per_node = partition.max_memory_per_cpu_mib, partition.max_memory_per_node_mib
    if {per_cpu, per_node} <= {None, UNLIMITED}:
        usual = scheduling.policy
        per_cpu, per_node = usual.most_memory_per_cpu_mib, usual.most_memory_per_node_mib
    return per_cpu or UNLIMITED, per_node or UNLIMITED


def _largest(most: int, fits: Callable[[int], bool]) -> int:
    """Returns the largest number up to `most` that fits. It takes for granted that 1 does."""
    return max(1, bisect.bisect_left(range(1, most + 1), True, key=lambda n: not fits(n)))


def _with_defaults(
    shape: ShapeRecord, partition: Partition, scheduling: SchedulingRecord
) -> ShapeRecord:
    policies = (partition.policy, scheduling.policy)
    if shape.gpus and not shape.cpus_per_task and not shape.cpus_per_gpu:
        shape = replace(shape, cpus_per_gpu=policies[0].cpus_per_gpu or policies[1].cpus_per_gpu)
    if shape.memory_mib is not None:
        return shape
    for policy in policies if shape.gpus else ():
        if policy.memory_per_gpu_mib:
            return replace(shape, memory_mib=policy.memory_per_gpu_mib, memory_per="gpu")
    for policy in policies:
        if policy.memory_per_cpu_mib:
            return replace(shape, memory_mib=policy.memory_per_cpu_mib, memory_per="cpu")
        if policy.memory_per_node_mib:
            return replace(shape, memory_mib=policy.memory_per_node_mib, memory_per="node")
    # With no default, a job that names no memory is given all of a node's.
    return replace(shape, memory_mib=0, memory_per="node") if scheduling.counts_memory else shape
