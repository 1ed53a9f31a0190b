"""A timeline says what is free on each node at any time, if jobs run to their time limits."""

import bisect
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from queues.forecast.answer import UNKNOWN
from queues.forecast.node_table import Hardware, NodeInfo
from queues.models import Job, Reservation
from queues.snapshot.columns import Floats, Ints, Mask
from queues.snapshot.tables import IDLE, Snapshot

_OVERDUE_S = 60  # how long a job that is past its limit is assumed to go on


class Capacity(NamedTuple):
    cpus: int
    memory_mib: int
    gpus: int  # of the model that was asked for
    is_whole_node: bool = False

    @classmethod
    def of(cls, hardware: Hardware, model: str) -> "Capacity":
        return cls(hardware.cpus, hardware.memory_mib, hardware.gpus_of(model), is_whole_node=True)

    def less(self, taken: "Capacity") -> "Capacity":
        return Capacity(
            self.cpus - taken.cpus, self.memory_mib - taken.memory_mib, self.gpus - taken.gpus
        )


@dataclass(frozen=True, slots=True)
class Booking:
    """During a booking, a node or a part of it is kept for a reservation or a waiting job."""

    start: float
    end: float
    reservation: Reservation | None = None
    job_row: int | None = None
    part: Capacity | None = None  # None is the whole node

    def overlaps(self, start: float, duration_s: float) -> bool:
        return self.start < start + duration_s and start < self.end


def end_of(job: Job, now: float) -> float:
    return max(job.deadline.timestamp(), now + _OVERDUE_S) if job.deadline else UNKNOWN


def ends_of(snapshot: Snapshot, rows: Ints, now: float) -> Floats:
    """Does what `end_of` does, for rows of the snapshot's jobs."""
    deadlines = snapshot.jobs.deadline_s[rows]
    return np.where(np.isnan(deadlines), UNKNOWN, np.maximum(deadlines, now + _OVERDUE_S))


class Timeline:
    """A timeline holds the free capacity of all nodes as steps, sorted by node and then by time.

    A node's first step is the present, and each job that ends on it adds another. Whatever a node
    reports as used, but no visible job accounts for, never becomes free.
    """

    def __init__(self, snapshot: Snapshot, now: float) -> None:
        self._snapshot, self._now = snapshot, now
        nodes, placements, holders = snapshot.nodes, snapshot.placements, snapshot.holders
        self._ends = ends_of(snapshot, placements.job, now)
        self._first_placement = np.searchsorted(placements.node, np.arange(len(nodes) + 1))
        self._first_step = self._first_placement + np.arange(len(nodes) + 1)
        self._node = np.repeat(np.arange(len(nodes)), np.diff(self._first_step))
        self._step_of = np.empty(len(placements), np.int64)  # the step at which a placement ends
        # Complex numbers sort by two keys at once, and faster than `lexsort` does.
        by_end = np.empty(len(placements), np.complex128)
        by_end.real, by_end.imag = placements.node, self._ends
        order = np.argsort(by_end, kind="stable")
        self._step_of[order] = np.arange(len(placements)) + placements.node + 1
        self._times = np.zeros(len(self._node))
        self._times[self._step_of] = self._ends

        self._cpus = self._free(nodes.cpus, nodes.cpus_free, placements.cpus)
        self._memory = self._free(nodes.memory_mib, nodes.memory_free_mib, placements.memory_mib)
        gpus, self._gpus_by_model = snapshot.gpus, dict[str, Ints]()
        last_holder = np.full(len(gpus), -1)
        np.maximum.at(last_holder, holders.gpu, self._step_of[holders.placement])
        self._gpu_step = np.where(gpus.use == IDLE, self._first_step[gpus.node], last_holder)

    def capacity(self, node: NodeInfo, at: float, model: str) -> Capacity:
        step = self._step(node, at)
        cpus, gpus = self._cpus.item(step), self._gpus(model).item(step)
        return Capacity(cpus, self._memory.item(step), gpus, cpus >= node.hardware.cpus)

    def capacities(self, rows: Ints, at: float, model: str) -> tuple[Ints, Ints, Ints]:
        """Returns the free CPUs, memory and GPUs of many nodes."""
        steps = self._first_step[rows]
        if at > self._now:
            steps = steps + self._count_steps(self._times <= at)[rows] - 1
        return self._cpus[steps], self._memory[steps], self._gpus(model)[steps]

    def first_free(self, rows: Ints, wanted: Capacity, model: str) -> Floats:
        """Returns when each of these nodes first has this much free. It only ever gets more."""
        is_short = (self._cpus < wanted.cpus) | (self._memory < wanted.memory_mib)
        is_short |= self._gpus(model) < wanted.gpus
        steps = self._first_step[rows] + self._count_steps(is_short)[rows]
        is_reached = steps < self._first_step[rows + 1]
        return np.where(is_reached, self._times.take(steps, mode="clip"), UNKNOWN)

    def next_end(self, node: NodeInfo, after: float) -> float:
        step = self._step(node, after) + 1
        return self._times.item(step) if step < self._first_step[node.row + 1] else UNKNOWN

    def jobs_ending(self, node: NodeInfo, at: float) -> list[int]:
        jobs = self._snapshot.placements.job
        return [jobs.item(one) for one in self._placements(node) if self._ends[one] == at]

    def cpus_held(self, node: NodeInfo, at: float, by_jobs: Mask) -> int:
        placements = self._snapshot.placements
        running = (one for one in self._placements(node) if self._ends[one] > at)
        return sum(placements.cpus.item(one) for one in running if by_jobs[placements.job[one]])

    def _placements(self, node: NodeInfo) -> range:
        return range(self._first_placement[node.row], self._first_placement[node.row + 1])

    def _step(self, node: NodeInfo, at: float) -> int:
        first, end = self._first_step.item(node.row), self._first_step.item(node.row + 1)
        return bisect.bisect_right(self._times.data, at, first, end) - 1

    def _count_steps(self, which: Mask) -> Ints:
        return np.add.reduceat(which, self._first_step[:-1], dtype=np.int64)

    def _free(self, total: Ints, free_now: Ints, placed: Ints) -> Ints:
        freed = np.empty(len(self._times), np.int64)
        freed[self._first_step[:-1]], freed[self._step_of] = free_now, placed
        return np.minimum(self._accumulate(freed), total[self._node])

    def _gpus(self, model: str) -> Ints:
        if model not in self._gpus_by_model:
            counts = self._gpu_step >= 0
            if model:
                counts &= self._snapshot.gpus.model.isin([model])
            freed = np.bincount(self._gpu_step[counts], minlength=len(self._times))
            self._gpus_by_model[model] = self._accumulate(freed)
        return self._gpus_by_model[model]

    def _accumulate(self, freed: Ints) -> Ints:
        """Returns running totals that start again at each node."""
        totals = np.cumsum(freed)
        before_node: Ints = (totals - freed)[self._first_step[:-1]]
        return totals - before_node[self._node]
