"""What a request takes of a node in one partition, once Slurm's defaults and rounding apply."""

import bisect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from queues.forecast.node_timeline import Capacity, NodeTimeline
from queues.limits.demand import Demand
from queues.models import Node, Partition
from queues.scheduler import hostlist
from queues.scheduler.records import UNLIMITED, SchedulingRecord, ShapeRecord


class NodeShare(NamedTuple):
    """The most that a node offers, or what it is given."""

    tasks: int
    gpus: int


Offers = Mapping[NodeTimeline, NodeShare]


class Requirements:
    def __init__(
        self, shape: ShapeRecord, partition: Partition, scheduling: SchedulingRecord
    ) -> None:
        own, usual = partition.policy, scheduling.policy
        self._partition, self._scheduling = partition, scheduling
        self._taken, self._offered = dict[object, Capacity](), dict[object, NodeShare | None]()
        self.shape = shape = _with_defaults(shape, partition, scheduling)
        self.is_exclusive = shape.exclusive or own.whole_nodes or usual.whole_nodes
        self.model = shape.gpu_model if shape.gpus else ""
        per_cpu, per_node = partition.max_memory_per_cpu_mib, partition.max_memory_per_node_mib
        if {per_cpu, per_node} <= {None, UNLIMITED}:
            per_cpu, per_node = usual.most_memory_per_cpu_mib, usual.most_memory_per_node_mib
        self._most_per_cpu, self.most_memory = per_cpu or UNLIMITED, per_node or UNLIMITED
        self.most_cpus = partition.max_cpus_per_node or UNLIMITED

        self.named = set(hostlist.expand(shape.nodelist))
        self.max_nodes = shape.max_nodes or shape.tasks or UNLIMITED
        # More names than nodes are a choice among them.
        self.required = self.named if len(self.named) <= self.max_nodes else set()
        wanted = math.ceil((shape.tasks or 0) / (shape.tasks_per_node or UNLIMITED))
        # sbatch lowers the nodes to the tasks.
        self.min_nodes = max(
            min(shape.min_nodes, shape.tasks or shape.min_nodes), len(self.required), wanted
        )
        if self.max_nodes >= partition.min_nodes:
            self.min_nodes = max(self.min_nodes, partition.min_nodes)
        each = shape.tasks_per_node or 1
        self.tasks = None if shape.tasks in (None, each * self.min_nodes) else shape.tasks
        self.gpus = shape.gpus if shape.gpus_per == "job" else 0  # these two: to be spread
        self.least = self._share(1 if self.tasks else each, min(1, self.gpus))
        if self.max_nodes == 1:
            self.least = self._share(self.tasks or each, self.gpus)
            self.tasks, self.gpus = None, 0
        if not (self.tasks or self.gpus):
            self.max_nodes = self.min_nodes
        elif self.tasks:
            self.max_nodes = min(self.max_nodes, self.tasks)

    @property
    def is_even(self) -> bool:
        return not (self.tasks or self.gpus)

    @cached_property
    def takes_the_first(self) -> bool:
        """Whether any nodes with room will do, so that the preferred ones are taken."""
        return self.is_even and not self.required

    def preference(self, slot: NodeTimeline) -> tuple[int, ...]:
        """Of whole nodes, their size comes first."""
        return (*slot.preference[2:], *slot.preference) if self.is_exclusive else slot.preference

    def takes(self, node: Node, share: NodeShare) -> Capacity:
        if (key := (node.cpus, node.threads_per_core, node.memory_mib, share)) not in self._taken:
            self._taken[key] = self._takes(node, share)
        return self._taken[key]

    def offer(self, node: Node, room: Capacity) -> NodeShare | None:
        if (key := (node.cpus, node.threads_per_core, node.memory_mib, room)) not in self._offered:
            self._offered[key] = self._offer(node, room)
        return self._offered[key]

    def _takes(self, node: Node, share: NodeShare) -> Capacity:
        shape = self.shape
        cpus = max(share.tasks * (shape.cpus_per_task or 1), share.gpus * (shape.cpus_per_gpu or 0))
        memory, per = shape.memory_mib or 0, shape.memory_per
        if self._most_per_cpu != UNLIMITED:  # Slurm adds CPUs, to stay within it
            wanted = memory * {"node": 1, "cpu": cpus, "gpu": share.gpus}[per]
            cpus = max(cpus, math.ceil(wanted / self._most_per_cpu))
            memory, per = (wanted, "node") if memory > self._most_per_cpu else (memory, per)
        if self._scheduling.whole_cores:
            cpus += -cpus % node.threads_per_core
        cpus = max(cpus, node.cpus) if self.is_exclusive else cpus
        memory *= {"node": 1, "cpu": cpus, "gpu": share.gpus}[per]
        if shape.memory_mib == 0:
            memory = int(min(node.memory_mib, self.most_memory))
        return Capacity(cpus, memory, share.gpus)

    def _offer(self, node: Node, room: Capacity) -> NodeShare | None:
        def fits(share: NodeShare) -> bool:
            taken = self.takes(node, share)
            return (
                taken.gpus <= room.gpus
                and taken.cpus
                <= (room.cpus if self.is_exclusive else min(room.cpus, self.most_cpus))
                and taken.memory_mib <= min(room.memory_mib, self.most_memory)
            )

        share = self.least
        if (self.is_exclusive and not room.is_empty) or not fits(share):
            return None
        if self.gpus:
            most = min(self.gpus, room.gpus)
            share = NodeShare(
                share.tasks, _largest(most, lambda n: fits(NodeShare(share.tasks, n)))
            )
        if self.tasks:
            most = min(self.tasks, self.shape.tasks_per_node or self.tasks, room.cpus)
            tasks = _largest(most, lambda n: fits(self._share(n, share.gpus)))
            share = self._share(tasks, share.gpus)
        return share

    def could_do(self, nodes: int, tasks: int, gpus: int) -> bool:
        return nodes >= self.min_nodes and tasks >= (self.tasks or 0) and gpus >= self.gpus

    def pack(self, offers: Offers) -> dict[NodeTimeline, NodeShare] | None:
        """As few nodes as will do; of those that are alike, the smaller and the awake."""
        if len(self.required) > sum(slot.node.name in self.required for slot in offers):
            return None
        for first, second in ((0, 1), (1, 0)) if self.gpus and self.tasks else ((0, 1),):
            ordered = sorted(
                offers,
                key=lambda slot: (
                    slot.node.name not in self.required,
                    *((0, 0) if self.is_even else (-offers[slot][first], -offers[slot][second])),
                    self.preference(slot),
                ),
            )
            tasks = gpus = 0
            for count, slot in enumerate(ordered, 1):
                tasks, gpus = tasks + offers[slot].tasks, gpus + offers[slot].gpus
                if count <= self.max_nodes and self.could_do(count, tasks, gpus):
                    return self._spread({slot: offers[slot] for slot in ordered[:count]})
        return None

    def demand(
        self, given: Sequence[tuple[Node, NodeShare]], time_s: float, licenses: Mapping[str, int]
    ) -> Demand:
        taken = [self.takes(node, share) for node, share in given]
        cpus, memory, gpus = (sum(room[at] for room in taken) for at in range(3))
        if self.is_exclusive:  # it is given every GPU, whether it asks or not
            gpus = sum(len(node.gpus) for node, _ in given)
        others: dict[str, float] = {f"license/{name}": n for name, n in licenses.items()}
        demand = Demand(
            nodes=len(given),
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

    def _share(self, tasks: int, spread_gpus: int) -> NodeShare:
        each = self.shape.gpus
        return NodeShare(
            tasks, {"node": each, "task": each * tasks, "job": spread_gpus}[self.shape.gpus_per]
        )

    def _spread(self, offers: Offers) -> dict[NodeTimeline, NodeShare]:
        tasks = max(0, (self.tasks or 0) - len(offers) * self.least.tasks)
        gpus = max(0, self.gpus - len(offers) * self.least.gpus)
        given = {}
        for slot, most in offers.items():
            more_tasks = min(tasks, most.tasks - self.least.tasks)
            more_gpus = min(gpus, most.gpus - self.least.gpus)
            tasks, gpus = tasks - more_tasks, gpus - more_gpus
            given[slot] = self._share(self.least.tasks + more_tasks, self.least.gpus + more_gpus)
        return given


def _largest(most: int, fits: Callable[[int], bool]) -> int:
    """From 1, which is known to fit."""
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
