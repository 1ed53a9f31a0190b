"""A cluster's nodes and the jobs that hold them, kept in each process's memory.

Reading 10,000 nodes and their jobs takes seconds, but few of them change between collections. So
only those are read again, and what was worked out about the others is kept. A census is shared by
all viewers and threads: nothing in it may be changed, and pages take it through `visibility`.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from queues.cache import Memo
from queues.db import bulk
from queues.models import Cluster, Job, Node, Placement
from queues.scheduler.hostlist import natural_order
from queues.scheduler.records import GpuRecord
from queues.snapshot import frames


class Tenancy:
    """A node, and the jobs on it."""

    __slots__ = ("gpus", "kept", "node", "placements", "standing", "users")

    def __init__(self, node: Node, placements: Sequence[Placement] = ()) -> None:
        self.node, self.placements = node, placements
        self.gpus = _as_placed(node.gpus, placements)
        self.users = {one.job.user for one in placements}
        self.kept: dict[object, Any] = {}  # what others have worked out from it alone
        # Whoever may use one node of a standing may use them all.
        room = bool(node.cpus_free), bool(node.memory_free_mib)
        own = node.name if node.condition.is_set_aside else ""
        self.standing = repr((node.state, node.flags, node.partitions, node.reason, room, own))

    def with_only(self, jobs: Collection[int]) -> "Tenancy":
        shown = tuple(one for one in self.placements if one.job_id in jobs)
        if len(shown) == len(self.placements):
            return self
        if shown not in self.kept:
            self.kept[shown] = Tenancy(self.node, shown)
        narrowed: Tenancy = self.kept[shown]
        return narrowed


def _as_placed(gpus: Sequence[GpuRecord], placements: Sequence[Placement]) -> Sequence[GpuRecord]:
    """Where a node only counts its busy GPUs, they are first of all those that its jobs name."""
    if not any(gpu.is_guessed for gpu in gpus):
        return gpus
    named = {index for one in placements for index in one.gpu_indices}
    left, found = Counter(gpu.type for gpu in gpus if gpu.is_guessed), list(gpus)
    for gpu in sorted(gpus, key=lambda gpu: gpu.index not in named):
        if gpu.is_guessed or gpu.use == "idle":
            found[gpu.index] = replace(gpu, use="allocated" if left[gpu.type] > 0 else "idle")
            left[gpu.type] -= 1
    return found


class Census:
    def __init__(self, tenancies: Mapping[str, Tenancy], jobs: Mapping[int, Job]) -> None:
        self.tenancies = tenancies  # by name, in natural order
        self.jobs = jobs  # those that hold anything, by row
        self.memo = Memo(128)  # for what is worked out from it

    @cached_property
    def nodes_of(self) -> dict[str, set[str]]:
        """Where each user has jobs."""
        found = defaultdict(set)
        for name, tenancy in self.tenancies.items():
            for user in tenancy.users:
                found[user].add(name)
        return dict(found)

    def with_only(self, jobs: Collection[int]) -> "Census":
        tenancies = {name: one.with_only(jobs) for name, one in self.tenancies.items()}
        return Census(tenancies, {pk: self.jobs[pk] for pk in jobs if pk in self.jobs})


def of_nodes(nodes: Iterable[Node]) -> Census:
    """As if no job could be seen."""
    ordered = sorted(nodes, key=lambda node: natural_order(node.name))
    return Census({node.name: Tenancy(node) for node in ordered}, {})


class _Keeper:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.revision: int | None = None
        self.census = Census({}, {})
        self._node_marks: set[tuple[str, int]] = set()
        self._job_marks: set[tuple[int, ...]] = set()
        self._places: dict[int, list[str]] = {}  # of each job
        self._on_node: dict[str, list[Placement]] = {}

    def catch_up(self, cluster: Cluster) -> None:
        """All is read before anything is changed, so a failure leaves it as it was."""
        holding = cluster.jobs.filter(Job.HOLDING)
        node_marks = set(cluster.nodes.values_list("name", "digest"))
        job_marks = set(map(tuple, frames.numbers(holding, "pk", "digest", "placed").tolist()))
        if (node_marks, job_marks) == (self._node_marks, self._job_marks):
            self.revision = cluster.live_revision
            return
        names = [name for name, _ in node_marks - self._node_marks]
        nodes = {node.name: node for node in _rows(cluster.nodes.all(), names, "name")}
        pks = sorted(pk for pk, *_ in job_marks - self._job_marks)
        jobs = {job.pk: job for job in _rows(cluster.jobs.all(), pks)}
        placements = _rows(Placement.objects.all(), jobs, "job")

        gone = {pk for pk, *_ in self._job_marks - job_marks}
        for placement in placements:
            placement.job = jobs[placement.job_id]
        tenancies = dict(self.census.tenancies)
        for name in self._move(gone, placements).union(nodes):
            if node := nodes.get(name) or (name in tenancies and tenancies[name].node):
                tenancies[name] = Tenancy(node, self._on_node.get(name, ()))
        if not len(self.census.tenancies) == len(tenancies) == len(node_marks):
            present = sorted((name for name, _ in node_marks), key=natural_order)
            tenancies = {name: tenancies[name] for name in present}
        kept = {pk: job for pk, job in self.census.jobs.items() if pk not in gone}
        self.census, self.revision = Census(tenancies, kept | jobs), cluster.live_revision
        self._node_marks, self._job_marks = node_marks, job_marks

    def _move(self, gone: Collection[int], arrived: Sequence[Placement]) -> set[str]:
        """Returns the nodes that this touched. Lists are replaced, since tenancies share them."""
        on_node = self._on_node
        left = {name for pk in gone for name in self._places.pop(pk, ())}
        for name in left:
            on_node[name] = [one for one in on_node[name] if one.job_id not in gone]
        for one in arrived:
            on_node[one.node] = [*on_node.get(one.node, ()), one]
            self._places.setdefault(one.job_id, []).append(one.node)
        return left.union(one.node for one in arrived)


def _rows(rows: Any, values: Iterable[object], field: str = "pk") -> list[Any]:
    return [row for some in bulk.in_batches(rows, values, field) for row in some]


_keepers: defaultdict[int, _Keeper] = defaultdict(_Keeper)


def of(cluster: Cluster) -> Census:
    keeper = _keepers[cluster.pk]
    with keeper.lock:
        if keeper.revision != cluster.live_revision:
            keeper.catch_up(cluster)
        return keeper.census


def forget() -> None:
    _keepers.clear()
