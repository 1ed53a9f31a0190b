"""A node over time: what is free on it when, if every job runs to its limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from queues.answers.answer import UNKNOWN
from queues.models import Job, Node, Placement, Reservation

_OVERDUE_S = 60  # how long a job that is past its limit is taken to go on


class Room(NamedTuple):
    cpus: int
    memory_mib: int
    gpus: int  # of the model in question
    is_empty: bool = False

    def less(self, taken: "Room") -> "Room":
        return Room(
            self.cpus - taken.cpus, self.memory_mib - taken.memory_mib, self.gpus - taken.gpus
        )


@dataclass(frozen=True, slots=True)
class Block:
    """A time in which a node, or this much of it, is kept for a reservation or a waiting job."""

    start: float
    end: float
    reservation: Reservation | None = None
    job: Job | None = None
    part: Room | None = None

    def meets(self, start: float, duration_s: float) -> bool:
        return self.start < start + duration_s and start < self.end


def end_of(job: Job, now: float) -> float:
    return max(job.deadline.timestamp(), now + _OVERDUE_S) if job.deadline else UNKNOWN


class Slot:
    """What the node says is in use, but no job that we can see accounts for, never frees."""

    def __init__(self, node: Node, placements: Sequence[Placement], now: float) -> None:
        self.node = node
        self.holders = [(end_of(one.job, now), one) for one in placements]
        self._gpus = [(gpu.type or "", self._free_at(gpu.index, gpu.use)) for gpu in node.gpus]
        self.changes = sorted({end for end, _ in self.holders} - {UNKNOWN})

    @property
    def is_out(self) -> bool:
        condition = self.node.condition
        return (condition.is_down and not self.is_away) or condition.is_withdrawn

    @property
    def is_away(self) -> bool:
        """It takes no job now, but may come back by itself."""
        return self.is_restarting or self.node.condition.is_only_silent

    @property
    def is_restarting(self) -> bool:
        return not {"REBOOT_ISSUED", "POWERING_DOWN"}.isdisjoint(self.node.flags)

    def cpus_in(self, reservation: Reservation, after: float = 0) -> int:
        held = (one for end, one in self.holders if end > after)
        return sum(one.cpus for one in held if one.job.reservation == reservation.name)

    def cpus_of(self, partition: str, after: float) -> int:
        held = (one for end, one in self.holders if end > after)
        return sum(one.cpus for one in held if one.job.partition.partition(",")[0] == partition)

    def whole(self, model: str) -> Room:
        gpus = sum(model in ("", kind) for kind, _ in self._gpus)
        return Room(self.node.cpus, self.node.memory_mib, gpus, is_empty=True)

    def room(self, at: float, model: str) -> Room:
        node = self.node
        cpus, memory = node.cpus_free, node.memory_free_mib
        for end, held in self.holders:
            if end <= at:
                cpus, memory = cpus + held.cpus, memory + held.memory_mib
        gpus = sum(free <= at and model in ("", kind) for kind, free in self._gpus)
        return Room(min(cpus, node.cpus), min(memory, node.memory_mib), gpus, cpus >= node.cpus)

    def _free_at(self, index: int, use: str) -> float:
        if use == "idle":
            return 0
        ends = (
            e for e, one in self.holders if index in (*one.gpu_indices, *one.shared_gpu_indices)
        )
        return max(ends, default=UNKNOWN)
