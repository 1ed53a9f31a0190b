"""This module settles a job's numbers of nodes, tasks and GPUs, some of which imply others."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

Per = Literal["node", "task", "job", "socket"]
Amounts = dict[Per, int]

_SHARED = {"shard", "mps"}
_GPU_OPTIONS = {"job": "--gpus", "node": "the GPUs per node"}
_GPU_OPTIONS |= {"task": "--gpus-per-task", "socket": "--gpus-per-socket"}


@dataclass(slots=True, kw_only=True)
class Counts:
    """None stands for a number that was neither given nor implied."""

    min_nodes: int | None
    max_nodes: int | None
    tasks: int | None
    tasks_per_node: int | None
    tasks_per_socket: int | None
    tasks_per_gpu: int | None
    sockets_per_node: int | None
    cpus_per_task: int | None
    # By name and type.
    gres: dict[tuple[str, str], Amounts] = field(default_factory=lambda: defaultdict(dict))

    @property
    def has_gpus(self) -> bool:
        return any(name == "gpu" for name, _ in self.gres)

    def settle_gres(self, release: str) -> None:
        """Applies the rules of Slurm's gres.c, in its order."""
        names = {name for name, _ in self.gres}
        if "gpu" in names and names & _SHARED:
            raise ValueError("Slurm gives a job whole GPUs or shares of one, but not both.")
        for name, kind in self.gres:
            if kind and (name, "") in self.gres:
                raise ValueError(
                    f"The request names {name} with the type {kind} and with none. "
                    "Slurm wants a type in each option or in none."
                )
        is_by_task = self.tasks_per_gpu or any("task" in one for one in self.gres.values())
        if is_by_task and not self.tasks and self.min_nodes and self.min_nodes == self.max_nodes:
            each = self.tasks_per_gpu or self.tasks_per_node or (0 if self.cpus_per_task else 1)
            self.tasks = self.min_nodes * each or None
        if self.tasks_per_gpu:
            self._settle_tasks_per_gpu(self.tasks_per_gpu)
        for (name, _), amounts in self.gres.items():
            self._settle(name, amounts)
            is_single = self.tasks == self.max_nodes == 1
            if name in _SHARED and release < "23.02" and "task" in amounts and not is_single:
                raise ValueError(f"This Slurm gives {name} per task only to a single task.")

    def _settle_tasks_per_gpu(self, each: int) -> None:
        if self.has_gpus:
            asked = (one for (name, _), one in self.gres.items() if name == "gpu")
            nodes = self.min_nodes or 1
            self.tasks = each * sum(max(a.get("job", 0), a.get("node", 0) * nodes) for a in asked)
        elif not self.tasks:
            raise ValueError("--ntasks-per-gpu needs a number of GPUs, of tasks or of nodes.")
        elif self.tasks % each:
            raise ValueError("--ntasks must be a multiple of --ntasks-per-gpu.")
        else:
            self.gres["gpu", ""]["job"] = self.tasks // each

    def _settle(self, name: str, amounts: Amounts) -> None:
        def called(per: Per) -> str:
            return _GPU_OPTIONS[per] if name == "gpu" else f"the {name} per {per}"

        def ratio(whole: Per, part: Per, given: int | None = None, option: str = "") -> int | None:
            """Returns how many of the part the whole has, which must agree with what was given."""
            if whole not in amounts or part not in amounts:
                return given
            count, left = divmod(amounts[whole], amounts[part])
            if left:
                raise ValueError(f"Slurm wants {called(whole)} to be a multiple of {called(part)}.")
            if given not in (None, count):
                raise ValueError(
                    f"With {called(whole)} and {called(part)}, {option} must be {count}."
                )
            return count

        if "socket" in amounts and not self.sockets_per_node:
            raise ValueError("--gpus-per-socket needs --sockets-per-node.")
        if nodes := ratio("job", "node"):
            if not (self.min_nodes or 0) <= nodes <= (self.max_nodes or math.inf):
                raise ValueError(f"With --gpus and the GPUs per node, --nodes must be {nodes}.")
            self.min_nodes = self.max_nodes = nodes
        if amounts.get("socket", 0) > amounts.get("job", math.inf):
            raise ValueError("--gpus-per-socket is more than --gpus.")
        ratio("node", "socket", self.sockets_per_node, "--sockets-per-node")
        self.tasks = ratio("job", "task", self.tasks, "--ntasks")
        if "task" in amounts and not self.tasks:
            raise ValueError(
                f"With {called('task')}, Slurm wants --ntasks, --gpus, or a number of nodes with "
                "--ntasks-per-node."
            )
        self.tasks_per_node = ratio("node", "task", self.tasks_per_node, "--ntasks-per-node")
        self.tasks_per_socket = ratio(
            "socket", "task", self.tasks_per_socket, "--ntasks-per-socket"
        )
        if total := amounts.get("job"):
            if total < (self.min_nodes or 0):
                raise ValueError("--gpus counts for the whole job, and Slurm wants one a node.")
            self.max_nodes = self.max_nodes and min(self.max_nodes, total)
