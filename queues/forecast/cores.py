"""This module counts the cores that a request takes of a node, and finds sockets for them."""

import math
from collections.abc import Sequence

from queues import units
from queues.forecast.node_table import Capacity, Hardware, Socket
from queues.scheduler.records import ANY_TASKS_PER_CORE, UNLIMITED, LayoutRecord, ShapeRecord
from queues.scheduler.settings import PolicyRecord


class Cores:
    """Slurm hands out whole cores, even where it counts CPUs, or else whole sockets."""

    def __init__(
        self, shape: ShapeRecord, asked: ShapeRecord, policy: PolicyRecord, cluster: PolicyRecord
    ) -> None:
        self._shape, self._each = shape, shape.cpus_per_task or 1
        usual = cluster.select_options
        own = policy.select_options or usual
        self.whole_sockets = any(option.startswith("cr_socket") for option in own)
        self.per_socket = policy.max_cpus_per_socket
        self.has_one_task_per_core = "cr_one_task_per_core" in usual
        is_one = self.has_one_task_per_core and not shape.cpus_per_gpu
        self._tasks_per_core = shape.tasks_per_core or (1 if is_one else None)
        self._gpus_per_socket = asked.gpus if asked.gpus_per == "socket" else 0
        flags = {*shape.gres_flags}
        self.binds = bool(shape.gpus) and "disable-binding" not in flags
        self.binds &= "enforce-binding" in flags or "enforce_binding_gres" in usual
        self.minds_sockets = any(
            (self.binds, self.whole_sockets, self.per_socket, shape.tasks_per_socket)
        ) or any((shape.sockets_per_node, shape.cores_per_socket))

    def threads(self, node: Hardware) -> int:
        """Returns how many threads of each core the job gets. --mem-per-cpu counts only these."""
        return min(node.threads_per_core, self._shape.threads_per_core or node.threads_per_core)

    def asked(self, tasks: int, gpus: int) -> int:
        """Returns the CPUs before any rounding."""
        shape = self._shape
        for_tasks = self._each * (1 if shape.overcommit else tasks)
        return max(for_tasks, gpus * (shape.cpus_per_gpu or 0), shape.min_cpus_per_node or 0)

    def room_wanted(self, node: Hardware) -> int:
        """Returns the CPUs that Slurm wants free on a node.

        It looks for room for all of --ntasks-per-node, -socket or -core, even if the job has fewer
        tasks.
        """
        shape = self._shape
        tasks = shape.tasks_per_node or shape.tasks_per_socket or shape.tasks_per_core
        return (
            0
            if not tasks or tasks == ANY_TASKS_PER_CORE or shape.overcommit
            else self._for_tasks(node, tasks)
        )

    def needed(self, node: Hardware, tasks: int, gpus: int) -> int:
        shape, threads = self._shape, self.threads(node)
        tasks = 1 if shape.overcommit else tasks
        used = min(threads, (self._tasks_per_core or threads) * self._each)
        return max(
            self._for_tasks(node, tasks),
            math.ceil(self.asked(tasks, gpus) / (used if shape.tasks_per_core else threads)),
            math.ceil((shape.min_cpus_per_node or 0) / used),
        )

    def taken(self, node: Hardware, tasks: int, gpus: int) -> int:
        cores = self.needed(node, tasks, gpus)
        if not self.whole_sockets:
            return cores
        size = max(node.socket_cpus) // node.threads_per_core
        return size * math.ceil(cores / size)

    def kept_for_gpus(self, node: Hardware, gpus: int) -> int:
        """Counts the CPUs that RestrictedCoresPerGPU sets aside for this number of GPUs."""
        cores = node.layout.cores_per_gpu if node.layout and not self.whole_sockets else 0
        return gpus * cores * node.threads_per_core

    def lacks(self, layout: LayoutRecord | None) -> str:
        """Names the hardware that the request asks for and that this node lacks, or returns ""."""
        shape = self._shape
        if layout is None:
            return ""
        if (shape.tmp_disk_mib or 0) > layout.tmp_disk_mib:
            return f"{units.size(shape.tmp_disk_mib or 0)} of temporary disk"
        for wanted, has, what in (
            (shape.sockets_per_node, layout.sockets, "sockets"),
            (shape.cores_per_socket, layout.cores_per_socket, "cores per socket"),
            (shape.threads_per_core, layout.threads_per_core, "threads per core"),
        ):
            if (wanted or 0) > has:
                return f"{wanted} {what}"
        return ""

    def leaves_threads(self, node: Hardware) -> bool:
        is_spread = self._tasks_per_core == 1 and self._each % node.threads_per_core
        return bool(is_spread) or self.threads(node) < node.threads_per_core

    def with_idle_threads(self, node: Hardware, cpus: float) -> float:
        """Adds the idle threads to a number of CPUs, since MaxCPUsPerNode does not count them."""
        return cpus * self._for_tasks(node, node.threads_per_core) / self._each

    def rule(self, node: Hardware) -> str:
        """Says why free CPUs may not be of use to the request."""
        if self.binds:
            return "too few are on the sockets of the GPUs, to which the job is bound"
        if self.per_socket:
            return f"the partition may use only {self.per_socket} of a socket's"
        if self.whole_sockets:
            return "Slurm gives out whole sockets here"
        if self.minds_sockets:
            return "they are not spread over the sockets as it asks"
        return "some are kept for the jobs that use the GPUs" if self.kept_for_gpus(node, 1) else ""

    def have_sockets(self, node: Hardware, tasks: int, gpus: int, free: Capacity) -> bool:
        """Says whether the free cores lie on sockets that will do."""
        shape, tpc = self._shape, node.threads_per_core
        sockets = [
            Socket(self._usable(one.cpus, size) // tpc, one.gpus)
            for one, size in zip(free.sockets, node.socket_cpus, strict=True)
        ]
        are_tied = free.gpus == sum(one.gpus for one in free.sockets)
        sockets = [one for one in sockets if one.cpus >= (shape.cores_per_socket or 1)]
        if are_tied:
            sockets = [one for one in sockets if one.gpus >= self._gpus_per_socket]
        if len(sockets) < (shape.sockets_per_node or 1):
            return False
        if self.binds and are_tied:
            sockets = self._with_gpus(node, sockets, gpus)
        most = UNLIMITED
        if shape.tasks_per_socket:
            most = self._for_tasks(node, shape.tasks_per_socket)
            if tasks > shape.tasks_per_socket * len(sockets) and not shape.overcommit:
                return False
        return sum(min(one.cpus, most) for one in sockets) >= self.needed(node, tasks, gpus)

    def _for_tasks(self, node: Hardware, tasks: int) -> int:
        threads = self.threads(node)
        if self._tasks_per_core == 1:
            return tasks * math.ceil(self._each / threads)
        used = min(threads, (self._tasks_per_core or threads) * self._each)
        return math.ceil(tasks * self._each / used)

    def _usable(self, free: int, size: int) -> int:
        return 0 if self.whole_sockets and free < size else min(free, self.per_socket or free)

    def _with_gpus(self, node: Hardware, sockets: Sequence[Socket], gpus: int) -> list[Socket]:
        """Picks the emptiest sockets until they have enough GPUs. The job uses no others."""
        shape, chosen, per_gpu = self._shape, [], self._shape.cpus_per_gpu
        is_one_cpu = self.asked(max(shape.tasks or 1, shape.tasks_per_node or 1), gpus) == 1
        if shape.gpus_per == "job" and is_one_cpu:  # Slurm then looks at one socket only
            sockets = sorted(sockets, key=lambda one: one.gpus)[-1:]
        for one in sorted(sockets, key=lambda one: -one.cpus):
            cpus = one.cpus * self.threads(node)
            near = min(one.gpus, cpus // per_gpu if per_gpu else one.gpus)
            if shape.gpus_per == "task" and not per_gpu:
                near = min(near, cpus // self._each * shape.gpus)
            if near and (gpus > 0 or shape.gpus_per == "task"):
                chosen.append(one)
                gpus -= min(near, self._gpus_per_socket or near)
        return chosen if gpus <= 0 else []
