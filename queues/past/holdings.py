"""This module works out what jobs certainly held on each node, given only their totals.

Accounting has a job's nodes and its totals. It does not say how those were spread over the nodes,
nor which GPUs they were.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from queues.scheduler import hostlist, tres
from queues.scheduler.records import GpuRecord
from queues.snapshot.columns import Categorical, Ints
from queues.snapshot.reading import Columns
from queues.snapshot.tables import ALLOCATED, GPU_USES, IDLE, SHARED, Snapshot, Unknown

_GUESSED = len(GPU_USES)  # The GPU stands for one of its model that was allocated.
_ANY_AMOUNT = Unknown.GPU | Unknown.CPU | Unknown.MEMORY


class JobTotals(NamedTuple):
    job_id: int
    nodelist: str
    cpus: int
    memory_mib: float
    gpus: float
    tres: str
    was_suspended: bool  # at some time, in which it held no CPUs


class Holdings:
    """Holdings track what jobs held on each node. They start from today's nodes, all empty."""

    def __init__(self, live: Snapshot) -> None:
        self._nodes = nodes = live.nodes
        self._row_of = nodes.rows_by_name()
        self._first, self._count = nodes.first_gpu.tolist(), nodes.gpu_count.tolist()
        self._models = live.gpus.model.at(slice(None))
        self._gpus = bytearray(len(live.gpus))
        self._cpus_free: list[int] = nodes.cpus.tolist()
        self._memory_free: list[int] = nodes.memory_mib.tolist()
        self._unknown = [0] * len(nodes)
        # Each has the recorded columns of a placement, in their order.
        self.placements: list[tuple[int, str, int, int, tuple[int, ...], tuple[int, ...]]] = []

    def add_placements(self, placed: Columns) -> None:
        """Adds the placements that Nodeglass saw for itself. Call it before adding any job."""
        node = placed["node_name"].map(lambda name: self._row_of.get(name, -1), np.int64)
        for free, name in ((self._cpus_free, "cpus"), (self._memory_free, "memory_mib")):
            held = np.bincount(node + 1, placed[name], len(free) + 1)[1:]
            free[:] = (np.array(free) - held).clip(0).astype(np.int64).tolist()
        counts = np.append(self._nodes.gpu_count, 0)
        for name, use in (("shared_gpu_indices", SHARED), ("gpu_indices", ALLOCATED)):
            rows, items = placed[name].explode()
            index, on = items.map(int, np.int64), node[rows]
            exists = index < counts[on]
            gpus = self._nodes.first_gpu[on[exists]] + index[exists]
            np.frombuffer(self._gpus, np.uint8)[gpus] = use

    def add_doubt(self, nodelist: str, what: Unknown = _ANY_AMOUNT) -> None:
        for name in hostlist.expand(nodelist):
            if (row := self._row_of.get(name)) is not None:
                self._unknown[row] |= what.value

    def add_job(self, job: JobTotals) -> None:
        """Jobs on fewer nodes should come first, since what they hold leaves less in doubt."""
        names = hostlist.expand(job.nodelist)
        rows = [self._row_of.get(name) for name in names]
        cpus = self._spread(0 if job.was_suspended else job.cpus, rows, self._cpus_free)
        memory = self._spread(int(np.nan_to_num(job.memory_mib)), rows, self._memory_free)
        gpus = self._take_gpus(job, rows)
        is_shared = "gres/shard" in job.tres or "gres/mps" in job.tres
        in_doubt = Unknown.CPU.value * (sum(cpus) != job.cpus)
        in_doubt |= Unknown.MEMORY.value * (sum(memory) != job.memory_mib)
        in_doubt |= Unknown.GPU.value * (is_shared or sum(map(len, gpus)) != job.gpus)
        for name, row, *held, indices in zip(names, rows, cpus, memory, gpus, strict=True):
            if row is not None:
                self._unknown[row] |= in_doubt | Unknown.GPU_INDEX.value * bool(indices)
                self.placements.append((job.job_id, name, held[0], held[1], indices, ()))

    def _spread(self, total: int, rows: Sequence[int | None], free: list[int]) -> list[int]:
        amounts = _at_least(total, [total if row is None else free[row] for row in rows])
        for row, amount in zip(rows, amounts, strict=True):
            if row is not None:
                free[row] -= amount
        return amounts

    def _take_gpus(self, job: JobTotals, rows: Sequence[int | None]) -> list[tuple[int, ...]]:
        taken: list[tuple[int, ...]] = [()] * len(rows)
        if not job.gpus > 0:
            return taken
        by_model: Mapping[str, int] = tres.parse(job.tres).gpu_types or {"": int(job.gpus)}
        for model, count in by_model.items():
            idle = [range(count) if row is None else self._idle(row, model) for row in rows]
            amounts = _at_least(count, list(map(len, idle)), on_each=len(by_model) == 1)
            for at, (row, amount) in enumerate(zip(rows, amounts, strict=True)):
                if row is not None:
                    taken[at] += tuple(idle[at][:amount])
                    for index in idle[at][:amount]:
                        self._gpus[self._first[row] + index] = _GUESSED
        return taken

    def _idle(self, row: int, model: str) -> Sequence[int]:
        """Returns the node's idle GPUs of this model.

        It returns none if the node has several models and accounting names none of them.
        """
        first = self._first[row]
        models = self._models[first : first + self._count[row]]
        if not model and len(set(models)) > 1:
            return ()
        return [
            index
            for index, own in enumerate(models)
            if self._gpus[first + index] == IDLE and model.lower() in ("", own.lower())
        ]

    def node_columns(self) -> Columns:
        nodes, uses = self._nodes, bytes(self._gpus)

        @cache
        def gpus(code: int, own: bytes) -> tuple[GpuRecord, ...]:
            pairs = zip(nodes.gpus.values[code], own, strict=True)
            return tuple(_used(gpu.index, gpu.type, gpu.shares, use) for gpu, use in pairs)

        # Hardware that is alike but for its present use gets one code.
        bare = nodes.gpus.recode(lambda own: tuple(_used(g.index, g.type, g.shares) for g in own))
        nodes = replace(nodes, gpus=bare)
        each = zip(bare.codes.tolist(), self._first, self._count, strict=True)
        keys = Categorical.of([(code, uses[first : first + count]) for code, first, count in each])
        unknown: Ints = np.array(self._unknown, np.int64)
        return {
            "cpus_allocated": nodes.cpus - self._cpus_free,
            "memory_allocated_mib": nodes.memory_mib - self._memory_free,
            "gpus": Categorical(keys.codes, [gpus(*key) for key in keys.values]),
            "unknown": unknown,
        }


@cache
def _used(index: int, model: str | None, shares: int | None, use: int = IDLE) -> GpuRecord:
    name: Any = GPU_USES[ALLOCATED if use == _GUESSED else use]
    return GpuRecord(index=index, type=model, shares=shares, use=name, is_guessed=use == _GUESSED)


def _at_least(total: int, rooms: Sequence[int], *, on_each: bool = True) -> list[int]:
    """Returns the least part of a total that each node must have held, given each node's room.

    With `on_each`, a job that has enough holds some on each of its nodes, as Slurm sees to.
    """
    least, spare = int(on_each and total >= len(rooms)), sum(rooms) - total
    return [min(room, max(least, room - spare)) for room in rooms]
