"""A node over time: what is free on it when, if every job runs to its limit."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from queues.answers.answer import UNKNOWN
from queues.census import Census, Tenancy
from queues.memos import Memo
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
        self.node, condition = node, node.condition
        self.holders = [(end_of(one.job, now), one) for one in placements]
        self._gpus = [(gpu.type or "", self._free_at(gpu.index, gpu.use)) for gpu in node.gpus]
        self.changes = sorted({end for end, _ in self.holders} - {UNKNOWN})
        self._times, self._rooms = [0, *self.changes], dict[str, list[Room]]()
        self.free = self._room(0, "")  # now
        self.is_restarting = not {"REBOOT_ISSUED", "POWERING_DOWN"}.isdisjoint(node.flags)
        # It takes no job now, but may come back by itself.
        self.is_away = self.is_restarting or condition.is_only_silent
        self.is_out = (condition.is_down and not self.is_away) or condition.is_withdrawn
        self.is_set_aside = condition.is_set_aside
        self.size = node.cpus, node.threads_per_core, node.memory_mib
        self.kind = repr((self.size, [model for model, _ in self._gpus], node.features))
        # Of nodes that would do, Slurm takes the awake and the smaller.
        flags = "POWERED_DOWN" in node.flags, "PLANNED" in node.flags
        self.preference = (*flags, len(node.gpus), node.cpus)

    @classmethod
    def of(cls, tenancy: Tenancy, now: float) -> "Slot":
        """The one that was made before serves until a job on it is about to be overdue."""
        slot: Slot | None = tenancy.kept.get(cls)
        if slot is None or (slot.changes and slot.changes[0] < now + _OVERDUE_S):
            slot = cls(tenancy.node, tenancy.placements, now)
            if not slot.changes or slot.changes[0] > now + _OVERDUE_S:
                tenancy.kept[cls] = slot
        return slot

    def cpus_in(self, reservation: Reservation, after: float = 0) -> int:
        held = (one for end, one in self.holders if end > after)
        return sum(one.cpus for one in held if one.job.reservation == reservation.name)

    def cpus_of(self, partition: str, after: float) -> int:
        held = (one for end, one in self.holders if end > after)
        return sum(one.cpus for one in held if one.job.partition.partition(",")[0] == partition)

    def whole(self, model: str) -> Room:
        gpus = sum(model in ("", kind) for kind, _ in self._gpus)
        return Room(self.node.cpus, self.node.memory_mib, gpus, is_empty=True)

    def rooms(self, model: str) -> list[Room]:
        """Now, and after each change. They only grow."""
        if model not in self._rooms:
            if model and not any(model == kind for kind, _ in self._gpus):  # anyone can name one
                return [room._replace(gpus=0) for room in self.rooms("")]
            self._rooms[model] = [self._room(at, model) for at in self._times]
        return self._rooms[model]

    def room(self, at: float, model: str) -> Room:
        return self.rooms(model)[bisect.bisect_right(self.changes, at)]

    def ready_at(self, least: Room, model: str) -> float:
        cpus, memory, gpus, _ = least
        for step, room in enumerate(self.rooms(model)):
            if room[2] >= gpus and room[0] >= cpus and room[1] >= memory:
                return self._times[step]
        return UNKNOWN

    def _room(self, at: float, model: str) -> Room:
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


class Floor:
    """All the nodes. It is shared by whoever sees the same jobs, for half a minute."""

    def __init__(self, census: Census, now: float) -> None:
        self.slots = {name: Slot.of(tenancy, now) for name, tenancy in census.tenancies.items()}
        self.memo = Memo(256)
        members: dict[str, list[Slot]] = defaultdict(list)
        for slot in sorted(self.slots.values(), key=attrgetter("preference")):
            for partition in ("", *slot.node.partitions):
                members[partition].append(slot)
        self._members = dict(members)
        self.out = [slot for slot in self.slots.values() if slot.is_out]

    @classmethod
    def of(cls, census: Census, now: float) -> "Floor":
        return census.memo((cls, now // (_OVERDUE_S / 2)), lambda: cls(census, now))

    def slots_in(self, partition: str) -> list[Slot]:
        """The preferred first. Blank is the whole cluster."""
        return self._members.get(partition, [])

    def kinds_in(self, partition: str) -> list[tuple[Slot, int]]:
        """One node of each kind and how many are like it. Each that is out stands alone."""

        def count() -> list[tuple[Slot, int]]:
            alike: dict[str, Slot] = {}
            slots = self.slots_in(partition)
            return [*Counter(s if s.is_out else alike.setdefault(s.kind, s) for s in slots).items()]

        return self.memo(("kinds", partition), count)
