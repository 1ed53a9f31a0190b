"""This module adds up the nodes that an Occupancy selects."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from queues.access.permissions import Access
from queues.capacity.classes import STATUSES, UNTYPED, Resource, Status
from queues.capacity.occupancy import Occupancy
from queues.scheduler import hostlist
from queues.scheduler.records import GpuRecord
from queues.snapshot.columns import Floats, Ints


@dataclass(frozen=True)
class Totals:
    """Totals say how much of one resource is in each class."""

    counts: Counter[Status]

    @classmethod
    def of(cls, amounts: Ints | Floats) -> "Totals":
        """Builds totals from an amount for each status, in the order of STATUSES."""
        return cls(Counter(dict(zip(STATUSES, map(int, amounts.tolist()), strict=True))))

    def with_mine(self, amount: int) -> "Totals":
        """Moves an amount from others' to the viewer's."""
        counts = self.counts.copy()
        counts.update({Status.MINE: amount, Status.OTHERS: -amount})
        return Totals(counts)

    @property
    def mine(self) -> int:
        return self.counts[Status.MINE]

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def usable(self) -> int:
        return self.counts[Status.USABLE]

    @property
    def free(self) -> int:
        """In a past that was rebuilt, what was idle stands in for what was usable."""
        return self.usable + self.counts[Status.UNHELD]

    @property
    def unknown(self) -> int:
        return self.counts[Status.UNKNOWN]

    @property
    def stranded(self) -> int:
        return self.counts[Status.STRANDED]

    @property
    def classes(self) -> list[tuple[Status, int]]:
        return [(status, self.counts[status]) for status in STATUSES if self.counts[status]]


def by_class(occupancy: Occupancy, resource: Resource) -> Totals:
    segments = occupancy.segments(resource, with_jobs=False)
    return Totals.of(np.bincount(segments.status, segments.amount, len(STATUSES)))


def gpus_by_model(occupancy: Occupancy) -> list[tuple[str, Totals]]:
    """Lists the most numerous model first."""
    segments = occupancy.segments(Resource.GPU, with_jobs=False)
    models = occupancy.snapshot.gpus.model
    cells = models.codes[segments.gpu] * len(STATUSES) + segments.status
    counts = np.bincount(cells, minlength=len(models.values) * len(STATUSES)).reshape(
        -1, len(STATUSES)
    )
    pairs = zip(models.values, counts, strict=True)
    found = [(model or UNTYPED, Totals.of(row)) for model, row in pairs if row.any()]
    return sorted(found, key=lambda pair: (-pair[1].total, pair[0]))


@dataclass(frozen=True, slots=True)
class NodeCounts:
    total: int
    available: int  # These are in service, busy or not.
    idle: int
    out_of_service: int


def nodes(occupancy: Occupancy) -> NodeCounts:
    rows = occupancy.rows
    masks = occupancy.is_available, occupancy.is_idle, occupancy.is_out_of_service
    return NodeCounts(len(rows), *(int(mask[rows].sum()) for mask in masks))


@dataclass(frozen=True, slots=True)
class Capacity:
    nodes: NodeCounts
    models: list[tuple[str, Totals]]
    cpus: Totals
    memory: Totals


def capacity(occupancy: Occupancy) -> Capacity:
    cpus, memory = by_class(occupancy, Resource.CPU), by_class(occupancy, Resource.MEMORY)
    return Capacity(nodes(occupancy), gpus_by_model(occupancy), cpus, memory)


def cluster_capacity(access: Access) -> Capacity:
    """Returns the capacity of all nodes. Viewers under the same rules share most of the work."""
    occupancy = Occupancy.of(access)
    key, own = (Capacity, occupancy.idle.rules), occupancy.with_own_jobs
    shared = occupancy.snapshot.cached(key, lambda: capacity(occupancy.for_anyone))
    gpus = Counter({model: totals.mine for model, totals in gpus_by_model(own)})
    return Capacity(
        shared.nodes,
        [(model, totals.with_mine(gpus[model])) for model, totals in shared.models],
        shared.cpus.with_mine(by_class(own, Resource.CPU).mine),
        shared.memory.with_mine(by_class(own, Resource.MEMORY).mine),
    )


class Hardware(NamedTuple):
    cpus: int
    memory_mib: int
    gpus: tuple[tuple[str, int], ...]
    features: tuple[str, ...]


def count_models(gpus: tuple[GpuRecord, ...]) -> tuple[tuple[str, int], ...]:
    return tuple(Counter(gpu.type or UNTYPED for gpu in gpus).items())


def by_hardware(occupancy: Occupancy) -> list[tuple[Hardware, str, NodeCounts]]:
    """Returns each kind of node with its host list and counts, the most numerous first."""
    table, rows = occupancy.snapshot.nodes, occupancy.rows
    kinds = map(
        Hardware,
        table.cpus[rows].tolist(),
        table.memory_mib[rows].tolist(),
        table.gpus.recode(count_models).at(rows),
        table.features.recode(lambda names: tuple(sorted(names))).at(rows),
    )
    alike = defaultdict(list)
    for row, kind in zip(rows.tolist(), kinds, strict=True):
        alike[kind].append(row)
    return [
        (kind, hostlist.compress(table.name.at(np.array(some))), nodes(occupancy.at(some)))
        for kind, some in sorted(alike.items(), key=lambda pair: -len(pair[1]))
    ]
