"""A timeline says what is free on each node at any time, if jobs run to their time limits."""

import bisect
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from queues.forecast.answer import UNKNOWN
from queues.forecast.node_room import Room
from queues.forecast.node_steps import OVERDUE_S, Steps
from queues.forecast.node_table import Capacity, NodeInfo, NodePool
from queues.forecast.requirements import Allocation, Requirements
from queues.models import Reservation
from queues.snapshot.columns import Floats, Ints, Mask

PREEMPTED_BY_S = 10**8  # jobs that yield at once are given ends before this time, in 1973


@dataclass(frozen=True, slots=True)
class Booking:
    """During a booking, a node or a part of it is kept for a reservation or a waiting job."""

    start: float
    end: float
    reservation: Reservation | None = None
    job_row: int | None = None
    part: Capacity | None = None  # None is the whole node
    inside: tuple[tuple[float, int], ...] = ()  # the end and CPUs of each job in the reservation

    def part_at(self, at: float) -> Capacity | None:
        """The cores of a job that ends inside a reservation go back to the reservation."""
        returned = sum(cpus for end, cpus in self.inside if end <= at)
        return self.part and self.part._replace(cpus=self.part.cpus + returned)

    def overlaps(self, start: float, duration_s: float) -> bool:
        return self.start < start + duration_s and start < self.end


class Timeline:
    """A timeline reads the steps as of one moment, which puts off the ends of overdue jobs."""

    def __init__(self, steps: Steps, now: float, *, preempts: bool = False) -> None:
        self.preempts, self._present = preempts, steps.first[:-1]  # each node's step at present
        if preempts:
            self._present = self._present + steps.on_nodes(steps.ends < PREEMPTED_BY_S)
        self._steps, self._first_end = steps, now + OVERDUE_S
        self._rooms: dict[Requirements, Room] = {}
        self._free_now: dict[object, tuple[Ints, Ints, Ints]] = {}

    def room(self, needs: Requirements) -> Room:
        if needs not in self._rooms:
            self._rooms[needs] = Room(self._steps, needs)
        return self._rooms[needs]

    def free(self, needs: Requirements) -> tuple[Ints, Ints, Ints]:
        """Returns the CPUs, memory and GPUs that a request could have at each step."""
        return self.room(needs).usable

    def capacity(self, node: NodeInfo, at: float, needs: Requirements) -> Capacity:
        return self.room(needs).capacity(node.hardware, self._step(node, at))

    def capacities(self, pool: NodePool, at: float, needs: Requirements) -> tuple[Ints, Ints, Ints]:
        """Returns the free CPUs, memory and GPUs of each available node of a pool."""
        steps, rows = self._steps, pool.available
        if at >= self._first_end:
            return self._at(np.flatnonzero((steps.since <= at) & (at < steps.until))[rows], needs)
        if (key := (pool, *map(id, self.free(needs)))) not in self._free_now:
            self._free_now[key] = self._at(self._present[rows], needs)
        return self._free_now[key]

    def first_free(self, rows: Ints, wanted: Capacity, needs: Requirements) -> Floats:
        """Returns when each of these nodes first has this much free. It only ever gets more."""
        steps, (cpus, memory, gpus) = self._steps, self.free(needs)
        is_short = (cpus < wanted.cpus) | (memory < wanted.memory_mib) | (gpus < wanted.gpus)
        short, times = np.flatnonzero(is_short), np.zeros(len(steps.first))
        np.maximum.at(times, steps.node[short], self._put_off(steps.until[short]))
        return times[rows]

    @cached_property
    def idle_from(self) -> Floats:
        """Returns when the last job on each node ends."""
        steps = self._steps
        return np.where(
            steps.has_hidden_jobs, UNKNOWN, self._put_off(steps.since[steps.first[1:] - 1])
        )

    def _put_off(self, ends: Floats) -> Floats:
        return np.where(ends < PREEMPTED_BY_S, ends, ends.clip(self._first_end))

    def shares_cores(self, needs: Requirements, allocation: Allocation) -> bool:
        """Says whether a job that starts now gets cores that are in use."""
        sharing, idle = needs.oversubscription, self._steps.nodes.cpus_free
        taken = (
            (node.row, needs.takes(node.hardware, share)) for node, share in allocation.items()
        )
        return bool(sharing and sharing.rows > 1) and any(
            one.cpus > idle[row] for row, one in taken
        )

    def may_share_unseen(self, needs: Requirements, pool: NodePool) -> bool:
        """Says whether hidden jobs are on a node where the request might share their cores now."""
        if not (needs.oversubscription and needs.oversubscription.rows > 1):
            return False
        rows, room = pool.available, self.room(needs)
        wanted = pool.table.by_hardware(lambda one: needs.takes(one, needs.least)[1:3], int)[rows]
        free = np.stack([room.memory, room.gpus], axis=1)[self._steps.first[rows]]
        return bool((self._steps.has_hidden_jobs[rows] & (free >= wanted).all(axis=1)).any())

    def next_end(self, node: NodeInfo, after: float) -> float:
        return max(self._first_end, self._steps.until.item(self._step(node, after)))

    def jobs_ending(self, node: NodeInfo, at: float) -> list[int]:
        jobs = self._steps.placements.job
        return [jobs.item(one) for one, end in self._placements(node) if end == at]

    def cpus_held(self, node: NodeInfo, at: float, by_jobs: Mask) -> int:
        return sum(cpus for end, cpus in self.held(node, by_jobs) if end > at)

    def held(self, node: NodeInfo, by_jobs: Mask) -> tuple[tuple[float, int], ...]:
        """Returns the end and the CPUs of each of these jobs on a node."""
        placements = self._steps.placements
        theirs = ((one, end) for one, end in self._placements(node) if by_jobs[placements.job[one]])
        return tuple((end, placements.cpus.item(one)) for one, end in theirs)

    def _at(self, steps: Ints, needs: Requirements) -> tuple[Ints, Ints, Ints]:
        cpus, memory, gpus = self.free(needs)
        return cpus[steps], memory[steps], gpus[steps]

    def _placements(self, node: NodeInfo) -> list[tuple[int, float]]:
        """Returns the row and the end of each placement on a node."""
        rows = range(*self._steps.first_placement[node.row : node.row + 2])
        return [(one, max(self._first_end, self._steps.ends.item(one))) for one in rows]

    def _step(self, node: NodeInfo, at: float) -> int:
        steps, first = self._steps, self._present.item(node.row)
        if at < self._first_end:
            return first
        return bisect.bisect_right(steps.since.data, at, first, steps.first.item(node.row + 1)) - 1
