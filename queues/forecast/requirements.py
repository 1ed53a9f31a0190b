"""This module works out what a request takes of a node, after Slurm's defaults and rounding."""

import bisect
import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from queues.forecast import defaults, generic_resources
from queues.forecast.cores import Cores
from queues.forecast.node_sharing import Claim, Oversubscription
from queues.forecast.node_table import Capacity, Hardware, NodeInfo, Socket
from queues.limits.demand import Demand
from queues.models import Cluster, Partition
from queues.scheduler import hostlist
from queues.scheduler.records import UNLIMITED, ShapeRecord


class NodeShare(NamedTuple):
    """A share is the part of a job that one node is given, or the most that it could take."""

    tasks: int
    gpus: int


Allocation = Mapping[NodeInfo, NodeShare]


class Requirements:
    def __init__(
        self,
        asked: ShapeRecord,
        partition: Partition,
        cluster: Cluster,
        nodes: defaults.PartitionNodes,
        claim: Claim,
        oversubscription: Oversubscription | None,
    ) -> None:
        own, usual = partition.policy, cluster.scheduling.policy
        self.asked, self.partition, self._scheduling = asked, partition, cluster.scheduling
        self.claim, self.oversubscription = claim, oversubscription
        self._taken: dict[object, Capacity] = {}
        self._offered: dict[object, NodeShare | None] = {}
        shape, self.too_much_memory = defaults.applied(asked, partition, cluster, nodes)
        self.shape, self.cores = shape, Cores(shape, asked, own, usual)
        self.is_exclusive = shape.exclusive or own.whole_nodes or usual.whole_nodes
        self.model, self.gres = shape.gpu_model if shape.gpus else "", shape.gres
        self.spans_gpus = "multiple_sharing_gres_pj" in usual.select_options
        # Where the settings are not known, memory is taken to be counted.
        options = own.select_options or usual.select_options
        self.takes_memory = not options or any(one.endswith("memory") for one in options)
        self._free_per_gpu = 0
        if self.takes_memory and shape.memory_per != "gpu":
            self._free_per_gpu = defaults.memory_per_gpu(partition, cluster.scheduling) or 0
        is_one_total = shape.gpus_per == "job" and (shape.max_nodes or shape.tasks) == 1
        self._checks_one_gpu = is_one_total and cluster.version >= "26.05"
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

    def whole(self, node: Hardware, *, spans_gpus: bool = False) -> Capacity:
        """Returns what a node has for the request while no job runs there."""
        gres = tuple(
            (one.name, generic_resources.most(node, one, spans_gpus=spans_gpus or self.spans_gpus))
            for one in self.gres
        )
        sockets: tuple[Socket, ...] = ()
        if self.cores.minds_sockets:
            sockets = node.sockets(node.socket_cpus, range(len(node.gpus)), self.model)
        return Capacity(node.cpus, node.memory_mib, node.gpus_of(self.model), True, gres, sockets)

    def takes(self, node: Hardware, share: NodeShare) -> Capacity:
        if (node, share) not in self._taken:
            cpus = self.cores.taken(node, share.tasks, self._gpus_on(node, share))
            cpus *= node.threads_per_core
            cpus = max(cpus, node.cpus) if self.is_exclusive else cpus
            memory = self._memory(node, share, cpus) * self.takes_memory
            kept = {one.name for one in node.gres if one.no_consume}
            gres = tuple(one for one in self.gres_of(share) if one[0] not in kept)
            self._taken[node, share] = Capacity(cpus, memory, share.gpus, gres=gres)
        return self._taken[node, share]

    def offer(self, node: Hardware, free: Capacity) -> NodeShare | None:
        """Returns the largest share that fits into what is free on a node, if any does."""
        if (node, free) not in self._offered:
            self._offered[node, free] = self._offer(node, free)
        return self._offered[node, free]

    def memory_for_gpus(self, node: Hardware, share: NodeShare) -> int:
        """Slurm looks for DefMemPerGPU even for a job that is given its own --mem instead."""
        gpus = self._gpus_on(node, share)
        return self._free_per_gpu * (min(1, gpus) if self._checks_one_gpu else gpus)

    def gres_of(self, share: NodeShare) -> tuple[tuple[str, int], ...]:
        """Returns a share's other generic resources. A total is divided evenly."""
        found = []
        for one in self.gres:
            times = {"task": share.tasks, "socket": self.shape.sockets_per_node or 1}
            count = one.count * times.get(one.per, 1)
            found.append((one.name, -(-count // self.min_nodes) if one.per == "job" else count))
        return tuple(found)

    def _gpus(self, share: NodeShare) -> int:
        """Counts a share's GPUs of all models."""
        return share.gpus + sum(count for name, count in self.gres_of(share) if name == "gpu")

    def _gpus_on(self, node: Hardware, share: NodeShare) -> int:
        """A job for whole nodes needs its CPUs per GPU for all of their GPUs of its model."""
        has_all = self.is_exclusive and share.gpus
        return max(self._gpus(share), node.gpus_of(self.model) if has_all else 0)

    def _counted(self, node: Hardware, share: NodeShare, taken: int) -> int:
        """Returns how many of the CPUs that it takes Slurm counts as the job's."""
        if self._scheduling.whole_cores or self.is_exclusive:
            return taken
        return self.cores.asked(share.tasks, self._gpus(share))

    def _memory(self, node: Hardware, share: NodeShare, taken: int) -> int:
        if self.shape.memory_mib == 0:
            return node.memory_mib
        cpus = self._counted(node, share, taken)
        cpus = min(cpus, taken // node.threads_per_core * self.cores.threads(node))
        gpus = len(node.gpus) if self.is_exclusive else self._gpus(share)
        times = {"node": 1, "cpu": cpus, "gpu": gpus}[self.shape.memory_per]
        return (self.shape.memory_mib or 0) * times

    def _fits(self, node: Hardware, share: NodeShare, free: Capacity) -> bool:
        cores, taken, gpus = self.cores, self.takes(node, share), self._gpus_on(node, share)
        # MaxCPUsPerNode limits the CPUs before they are rounded to cores.
        cpus = taken.cpus if self.is_exclusive else cores.asked(share.tasks, gpus)
        wanted = max(cores.needed(node, share.tasks, gpus), cores.room_wanted(node))
        left = free.cpus - cores.kept_for_gpus(node, free.gpus - share.gpus)
        gres = zip(self.gres_of(share), free.gres, strict=False)
        return (
            taken.gpus <= free.gpus
            and cpus <= min(free.cpus, self.max_cpus)
            and wanted <= math.ceil(left / node.threads_per_core)
            and max(taken.memory_mib, self.memory_for_gpus(node, share)) <= free.memory_mib
            and all(amount <= has for (_, amount), (_, has) in gres)
            and (not free.sockets or cores.have_sockets(node, *share, free))
        )

    def _offer(self, node: Hardware, free: Capacity) -> NodeShare | None:
        if (self.is_exclusive and not free.is_whole_node) or self.cores.lacks(node.layout):
            return None
        # Even where memory is not counted, a node has to be built with enough.
        if (self.shape.memory_mib or 0) > node.memory_mib:
            return None
        # A share may fit with more GPUs where it does not with one, since they bring their sockets.
        counts = range(min(self.gpus, free.gpus), 0, -1) if self.gpus else [self.least.gpus]
        shares = (self.least._replace(gpus=count) for count in counts)
        if not (share := next((one for one in shares if self._fits(node, one, free)), None)):
            return None
        if self.tasks:
            most, gpus = min(self.tasks, self.shape.tasks_per_node or self.tasks), share.gpus
            most = most if self.shape.overcommit else min(most, self._most_tasks(free))
            tasks = _largest(most, lambda n: self._fits(node, self.share(n, gpus), free))
            return self.share(tasks, gpus)
        return share

    def _most_tasks(self, free: Capacity) -> int:
        """Returns a bound that is usually reached, which spares a search."""
        shape, cpus = self.shape, free.cpus
        if self.takes_memory and shape.memory_mib and shape.memory_per == "cpu":
            cpus = min(cpus, free.memory_mib // shape.memory_mib)
        return max(1, cpus // (shape.cpus_per_task or 1))

    def demand(
        self,
        shares: Counter[tuple[NodeInfo, NodeShare]],
        time_s: float,
        licenses: Mapping[str, int],
    ) -> Demand:
        cpus = memory = 0
        gres = Counter[str]()
        for (node, share), count in shares.items():
            taken = self.takes(node.hardware, share).cpus
            cpus += count * self._counted(node.hardware, share, taken)
            memory += count * self._memory(node.hardware, share, taken)
            for name, type_, amount in self._given(node.hardware, share):
                gres.update(dict.fromkeys({name, f"{name}:{type_}".rstrip(":")}, count * amount))
        others: dict[str, float] = {f"license/{name}": n for name, n in licenses.items()}
        others |= {f"gres/{name}": n for name, n in gres.items() if name != "gpu"}
        return Demand(
            nodes=shares.total(),
            cpus=cpus,
            memory_mib=memory,
            gpus=gres["gpu"],
            gpu_model=self.model,
            time_s=time_s,
            others=others,
        )

    def _given(self, node: Hardware, share: NodeShare) -> list[tuple[str, str, int]]:
        """An exclusive job is given all of a node's resources but parts of GPUs, asked or not."""
        if not self.is_exclusive:
            amounts = zip(self.gres, self.gres_of(share), strict=True)
            return [
                ("gpu", self.model, share.gpus),
                *((g.name, g.type, n) for g, (_, n) in amounts),
            ]
        gres = (
            one
            for one in node.gres
            if one.name not in generic_resources.PARTS and not one.no_consume
        )
        return [
            *(("gpu", model, 1) for model in node.gpus),
            *((g.name, g.type, g.count) for g in gres),
        ]

    def share(self, tasks: int, spread_gpus: int) -> NodeShare:
        each = self.shape.gpus
        return NodeShare(
            tasks, {"node": each, "task": each * tasks, "job": spread_gpus}[self.shape.gpus_per]
        )


def _largest(most: int, fits: Callable[[int], bool]) -> int:
    """Returns the largest number up to `most` that fits. It takes for granted that 1 does."""
    if fits(most):
        return most
    return max(1, bisect.bisect_left(range(1, most), True, key=lambda n: not fits(n)))
