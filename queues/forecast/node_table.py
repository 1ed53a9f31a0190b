"""This module groups and filters a snapshot's nodes, and describes single nodes on demand."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from queues.scheduler.records import GresRecord, LayoutRecord
from queues.scheduler.states import NodeState
from queues.snapshot.columns import Ints, Mask, group_by
from queues.snapshot.tables import Nodes

PLANNED = 2**32  # this bit of a node's rank is above every weight


@dataclass(frozen=True, slots=True, eq=False)
class Hardware:
    """Hardware describes how a node is built. Identical nodes share one instance."""

    cpus: int
    threads_per_core: int
    memory_mib: int
    gpus: tuple[str, ...]  # the model of each GPU, blank where Slurm names none
    gpu_sockets: tuple[int | None, ...]  # None where a GPU is not tied to one
    guesses_sockets: bool
    gres: tuple[GresRecord, ...]  # the other generic resources
    layout: LayoutRecord | None

    @property
    def socket_cpus(self) -> list[int]:
        """The cores that are set aside for the system come off the last sockets first."""
        count, cores = self.layout.sockets if self.layout else 1, self.cpus // self.threads_per_core
        return [(cores + count - 1 - at) // count * self.threads_per_core for at in range(count)]

    def gpus_of(self, model: str) -> int:
        """Counts the GPUs of a model, or all of them if the model is blank."""
        return self.gpus.count(model) if model else len(self.gpus)

    def sockets(self, cpus: Iterable[int], gpus: Iterable[int], model: str) -> "tuple[Socket, ...]":
        """Returns each socket with its CPUs, and with how many of the given GPUs are tied to it."""
        near = [self.gpu_sockets[index] for index in gpus if model in ("", self.gpus[index])]
        return tuple(Socket(count, near.count(at)) for at, count in enumerate(cpus))


class Socket(NamedTuple):
    cpus: int
    gpus: int


class Capacity(NamedTuple):
    cpus: int
    memory_mib: int
    gpus: int  # of the model that was asked for
    is_whole_node: bool = False
    # These two are empty where they are not looked at.
    gres: tuple[tuple[str, int], ...] = ()  # by name
    sockets: tuple[Socket, ...] = ()

    def less(self, taken: "Capacity") -> "Capacity":
        return Capacity(
            self.cpus - taken.cpus,
            self.memory_mib - taken.memory_mib,
            self.gpus - taken.gpus,
            gres=tuple((name, n - dict(taken.gres).get(name, 0)) for name, n in self.gres),
            sockets=self.sockets,
        )


@dataclass(slots=True, eq=False)
class NodeInfo:
    row: int  # in the snapshot's nodes
    name: str
    hardware: Hardware
    state: NodeState
    preference: tuple[int, ...]  # of the nodes that would do, Slurm takes the lowest

    def __str__(self) -> str:
        return self.name


def is_restarting(state: NodeState) -> bool:
    """Slurm drains a node that is to reboot or power down at once, and later lifts that itself."""
    planned = ("REBOOT_REQUESTED", "POWER_DOWN") if state.is_withdrawn else ()
    return not {"REBOOT_ISSUED", "POWERING_DOWN", *planned}.isdisjoint(state.flags)


def is_away(state: NodeState) -> bool:
    """Says whether a node takes no job at the moment but may come back by itself."""
    return is_restarting(state) or state.is_only_silent


def is_out_of_service(state: NodeState) -> bool:
    is_off = state.is_withdrawn or (state.is_down and not state.is_only_silent)
    return is_off and not is_restarting(state)


def _gpu_sockets(gpus: Sequence[tuple[str, tuple[int, ...]]]) -> tuple[int | None, ...]:
    """Slurm names only all the sockets of a model. Its GPUs are taken to fill them in order."""
    found = list[int | None]()
    for index, gpu in enumerate(gpus):
        sockets, count, place = gpu[1], gpus.count(gpu), gpus[:index].count(gpu)
        found.append(sockets[place * len(sockets) // count] if 0 < len(sockets) <= count else None)
    return tuple(found)


class NodeTable:
    def __init__(self, nodes: Nodes) -> None:
        self.columns, self._described = nodes, dict[int, NodeInfo]()
        gpus = nodes.gpus.recode(lambda all_: tuple((gpu.type or "", gpu.sockets) for gpu in all_))
        gres = nodes.other_gres.recode(lambda all_: tuple(replace(one, used=0) for one in all_))
        _, builds = group_by(gpus.codes, gres.codes, nodes.layout.codes)
        sizes = nodes.cpus, nodes.threads_per_core, nodes.memory_mib
        rows, self.hardware_codes = group_by(*sizes, builds)
        self._hardware = [
            Hardware(
                sizes[0].item(row),
                sizes[1].item(row),
                sizes[2].item(row),
                tuple(model for model, _ in gpus[row]),
                _gpu_sockets(gpus[row]),
                any(len(sockets) > 1 for _, sockets in gpus[row]),
                gres[row],
                nodes.layout[row],
            )
            for row in rows
        ]
        asleep = nodes.flags.map(lambda flags: "POWERED_DOWN" in flags)
        planned = nodes.flags.map(lambda flags: "PLANNED" in flags)
        # A node that has to boot, or that is kept for another job, counts as the heaviest.
        self.weight_rank: Ints = nodes.weight + (2 * asleep + planned) * PLANNED
        self._preference = np.stack([self.weight_rank, nodes.gpu_count, nodes.cpus], axis=1)
        self._preferred_first: Ints = np.lexsort(self._preference.T[::-1])

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, row: int) -> NodeInfo:
        if found := self._described.get(row):
            return found
        name, state = self.columns.name[row], self.columns.condition[row]
        node = NodeInfo(row, name, self.hardware(row), state, tuple(self._preference[row].tolist()))
        return self._described.setdefault(row, node)  # another thread may have been quicker

    def hardware(self, row: int) -> Hardware:
        return self._hardware[self.hardware_codes.item(row)]

    def by_hardware(self, function: Callable[[Hardware], Any], dtype: type = bool) -> NDArray[Any]:
        """Returns the function's result for each node, calling it once for each kind."""
        return np.array(list(map(function, self._hardware)), dtype).take(self.hardware_codes, 0)

    def in_partition(self, name: str) -> Ints:
        """Returns rows, the preferred first. A blank name stands for the whole cluster."""
        is_member = self.columns.partitions.map(lambda names: not name or name in names)
        return self._preferred_first.compress(is_member[self._preferred_first])

    def count_alike(self, rows: Ints, *columns: Ints) -> Counter[NodeInfo]:
        """Counts the nodes that agree in hardware and in these columns, under the first of each."""
        first, groups = group_by(self.hardware_codes[rows], *columns)
        order = np.argsort(first)
        nodes = map(self.__getitem__, rows[first[order]].tolist())
        return Counter(dict(zip(nodes, np.bincount(groups)[order].tolist(), strict=True)))


class NodePool:
    """A pool holds the nodes that a request may use, as rows with the preferred first."""

    def __init__(self, table: NodeTable, rows: Ints, is_unavailable: Mask) -> None:
        self.table, self.rows, self.available = table, rows, rows[~is_unavailable[rows]]

    @cached_property
    def types(self) -> Counter[NodeInfo]:
        return self.table.count_alike(self.rows)

    @cached_property
    def available_types(self) -> Counter[NodeInfo]:
        return self.table.count_alike(self.available)

    @cached_property
    def totals(self) -> Counter[str]:
        """Adds up the nodes by resource, under the names that TRES have."""
        totals: Counter[str] = Counter()
        for node, count in self.types.items():
            each = Counter(f"gres/gpu:{model}" for model in node.hardware.gpus)
            each.update({"node": 1, "gres/gpu": each.total()})
            each.update(cpu=node.hardware.cpus, mem=node.hardware.memory_mib)
            totals.update({resource: count * amount for resource, amount in each.items()})
        return totals

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(self.table.columns.name.at(self.rows))

    @cached_property
    def partitions(self) -> frozenset[str]:
        """Returns every partition that has one of the pool's nodes."""
        return frozenset().union(*self.table.columns.partitions.take(self.rows).values)
