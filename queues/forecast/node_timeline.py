"""A timeline says what is free on each node at any time, if jobs run to their time limits."""

import bisect
from dataclasses import dataclass

import numpy as np

from queues.forecast.answer import UNKNOWN
from queues.forecast.node_table import Capacity, NodeInfo, NodePool
from queues.forecast.requirements import Requirements
from queues.models import Job, Reservation
from queues.snapshot.columns import Floats, Ints, Mask
from queues.snapshot.tables import IDLE, Snapshot

_OVERDUE_S = 60  # how long a job that is past its limit is assumed to go on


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


def ends_of(deadlines: Floats, now: float) -> Floats:
    """Does what `end_of` does, for deadlines from a snapshot."""
    return np.where(np.isnan(deadlines), UNKNOWN, np.maximum(deadlines, now + _OVERDUE_S))


class Steps:
    """Steps hold the free capacity of all nodes, sorted by node and then by time.

    A node's first step is the present, and each job that ends on it adds another. Whatever a node
    reports as used, but no visible job accounts for, never becomes free.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        nodes, holders, gpus = snapshot.nodes, snapshot.holders, snapshot.gpus
        self.placements = placements = snapshot.placements
        self.ends = ends_of(snapshot.jobs.deadline_s[placements.job], 0)  # of each placement
        self.first_placement = np.searchsorted(placements.node, np.arange(len(nodes) + 1))
        self.first = self.first_placement + np.arange(len(nodes) + 1)
        self.node = np.repeat(np.arange(len(nodes)), np.diff(self.first))
        self._step_of = np.empty(len(placements), np.int64)  # the step at which a placement ends
        # Complex numbers sort by two keys at once, and faster than `lexsort` does.
        by_end = np.empty(len(placements), np.complex128)
        by_end.real, by_end.imag = placements.node, self.ends
        order = np.argsort(by_end, kind="stable")
        self._step_of[order] = np.arange(len(placements)) + placements.node + 1
        self.since, self.until = np.zeros(len(self.node)), np.full(len(self.node), UNKNOWN)
        self.since[self._step_of] = self.until[self._step_of - 1] = self.ends

        self.cpus = self._free(nodes.cpus, nodes.cpus_free, placements.cpus)
        self.memory = self._free(nodes.memory_mib, nodes.memory_free_mib, placements.memory_mib)
        self._models, self._gpus_by_model = gpus.model, dict[int | None, Ints]()
        last_holder = np.full(len(gpus), -1)
        np.maximum.at(last_holder, holders.gpu, self._step_of[holders.placement])
        self._gpu_step = np.where(gpus.use == IDLE, self.first[gpus.node], last_holder)

    def gpus(self, model: str) -> Ints:
        """Counts the free GPUs of a model, or all of them if the model is blank."""
        code = self._models.code(model) if model else None
        if code not in self._gpus_by_model:
            counts = (self._gpu_step >= 0) & (code is None or self._models.codes == code)
            freed = np.bincount(self._gpu_step[counts], minlength=len(self.node))
            self._gpus_by_model[code] = self._accumulate(freed)
        return self._gpus_by_model[code]

    def _free(self, total: Ints, free_now: Ints, placed: Ints) -> Ints:
        freed = np.empty(len(self.node), np.int64)
        freed[self.first[:-1]], freed[self._step_of] = free_now, placed
        return np.minimum(self._accumulate(freed), total[self.node])

    def _accumulate(self, freed: Ints) -> Ints:
        """Returns running totals that start again at each node."""
        totals = np.cumsum(freed)
        before_node: Ints = (totals - freed)[self.first[:-1]]
        return totals - before_node[self.node]


class Timeline:
    """A timeline reads the steps as of one moment, which puts off the ends of overdue jobs."""

    def __init__(self, steps: Steps, now: float) -> None:
        self._steps, self._first_end = steps, now + _OVERDUE_S
        self._free: dict[Requirements, tuple[Ints, Ints, Ints]] = {}
        self._free_now: dict[object, tuple[Ints, Ints, Ints]] = {}

    def free(self, needs: Requirements) -> tuple[Ints, Ints, Ints]:
        """Returns the CPUs, memory and GPUs that a request could have at each step."""
        if needs not in self._free:
            steps = self._steps
            self._free[needs] = steps.cpus, steps.memory, steps.gpus(needs.model)
        return self._free[needs]

    def capacity(self, node: NodeInfo, at: float, needs: Requirements) -> Capacity:
        step, (cpus, memory, gpus) = self._step(node, at), self.free(needs)
        free = cpus.item(step)
        return Capacity(free, memory.item(step), gpus.item(step), free >= node.hardware.cpus)

    def capacities(self, pool: NodePool, at: float, needs: Requirements) -> tuple[Ints, Ints, Ints]:
        """Returns the free CPUs, memory and GPUs of each available node of a pool."""
        steps, rows = self._steps, pool.available
        if at >= self._first_end:
            return self._at(np.flatnonzero((steps.since <= at) & (at < steps.until))[rows], needs)
        if (key := (pool, *map(id, self.free(needs)))) not in self._free_now:
            self._free_now[key] = self._at(steps.first[rows], needs)
        return self._free_now[key]

    def first_free(self, rows: Ints, wanted: Capacity, needs: Requirements) -> Floats:
        """Returns when each of these nodes first has this much free. It only ever gets more."""
        steps, (cpus, memory, gpus) = self._steps, self.free(needs)
        is_short = (cpus < wanted.cpus) | (memory < wanted.memory_mib) | (gpus < wanted.gpus)
        short, times = np.flatnonzero(is_short), np.zeros(len(steps.first))
        np.maximum.at(times, steps.node[short], steps.until[short].clip(self._first_end))
        return times[rows]

    def next_end(self, node: NodeInfo, after: float) -> float:
        return max(self._first_end, self._steps.until.item(self._step(node, after)))

    def jobs_ending(self, node: NodeInfo, at: float) -> list[int]:
        jobs = self._steps.placements.job
        return [jobs.item(one) for one, end in self._placements(node) if end == at]

    def cpus_held(self, node: NodeInfo, at: float, by_jobs: Mask) -> int:
        placements = self._steps.placements
        running = (one for one, end in self._placements(node) if end > at)
        return sum(placements.cpus.item(one) for one in running if by_jobs[placements.job[one]])

    def _at(self, steps: Ints, needs: Requirements) -> tuple[Ints, Ints, Ints]:
        cpus, memory, gpus = self.free(needs)
        return cpus[steps], memory[steps], gpus[steps]

    def _placements(self, node: NodeInfo) -> list[tuple[int, float]]:
        """Returns the row and the end of each placement on a node."""
        rows = range(*self._steps.first_placement[node.row : node.row + 2])
        return [(one, max(self._first_end, self._steps.ends.item(one))) for one in rows]

    def _step(self, node: NodeInfo, at: float) -> int:
        steps, first = self._steps, self._steps.first.item(node.row)
        if at < self._first_end:
            return first
        return bisect.bisect_right(steps.since.data, at, first, steps.first.item(node.row + 1)) - 1
