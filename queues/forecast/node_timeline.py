"""A node over time: what is free on it when, if every job runs to its limit."""

import bisect
import itertools
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from typing import NamedTuple

from queues.cache import Memo
from queues.forecast.answer import UNKNOWN
from queues.models import Job, Reservation
from queues.snapshot.census import Census, Tenancy

_OVERDUE_S = 60  # how long a job that is past its limit is taken to go on
_LACKING = "\0"  # no model's name


class Capacity(NamedTuple):
    cpus: int
    memory_mib: int
    gpus: int  # of the model in question
    is_empty: bool = False

    def less(self, taken: "Capacity") -> "Capacity":
        return Capacity(
            self.cpus - taken.cpus, self.memory_mib - taken.memory_mib, self.gpus - taken.gpus
        )


@dataclass(frozen=True, slots=True)
class Booking:
    """A time in which a node, or this much of it, is kept for a reservation or a waiting job."""

    start: float
    end: float
    reservation: Reservation | None = None
    job: Job | None = None
    part: Capacity | None = None

    def meets(self, start: float, duration_s: float) -> bool:
        return self.start < start + duration_s and start < self.end


def end_of(job: Job, now: float) -> float:
    return max(job.deadline.timestamp(), now + _OVERDUE_S) if job.deadline else UNKNOWN


class NodeTimeline:
    """What the node says is in use, but no job that we can see accounts for, never frees."""

    def __init__(self, tenancy: Tenancy, now: float) -> None:
        node, placements = tenancy.node, tenancy.placements
        self.node, condition = node, node.condition
        self.holders = [(end_of(one.job, now), one) for one in placements]
        ends: dict[int, float] = {}
        for end, one in sorted(self.holders, key=itemgetter(0)):
            ends |= dict.fromkeys((*one.gpu_indices, *one.shared_gpu_indices), end)
        self._gpus = [
            (gpu.type or "", 0 if gpu.use == "idle" else ends.get(gpu.index, UNKNOWN))
            for gpu in tenancy.gpus
        ]
        self.changes = sorted({end for end, _ in self.holders} - {UNKNOWN})
        self._times, self._rooms = [0, *self.changes], dict[str, list[Capacity]]()
        self._models, self._packed = tuple({kind for kind, _ in self._gpus}), dict[str, bytes]()
        self.free = self.rooms("")[0]  # now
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
    def of(cls, tenancy: Tenancy, now: float) -> "NodeTimeline":
        """The one that was made before serves until a job on it is about to be overdue."""
        slot: NodeTimeline | None = tenancy.kept.get(cls)
        if slot is None or (slot.changes and slot.changes[0] < now + _OVERDUE_S):
            slot = cls(tenancy, now)
            if not slot.changes or slot.changes[0] > now + _OVERDUE_S:
                tenancy.kept[cls] = slot
        return slot

    def cpus_in(self, reservation: Reservation, after: float = 0) -> int:
        held = (one for end, one in self.holders if end > after)
        return sum(one.cpus for one in held if one.job.reservation == reservation.name)

    def cpus_of(self, partition: str, after: float) -> int:
        held = (one for end, one in self.holders if end > after)
        return sum(one.cpus for one in held if one.job.partition.partition(",")[0] == partition)

    def whole(self, model: str) -> Capacity:
        gpus = sum(model in ("", kind) for kind, _ in self._gpus)
        return Capacity(self.node.cpus, self.node.memory_mib, gpus, is_empty=True)

    def rooms(self, model: str) -> list[Capacity]:
        """Now, and after each change. They only grow."""
        model = self._as_here(model)
        if model not in self._rooms:
            self._rooms[model] = self._count_rooms(model)
        return self._rooms[model]

    def packed(self, model: str) -> bytes:
        """The same as floats, four for each: from when, CPUs, memory and GPUs."""
        model = self._as_here(model)
        if model not in self._packed:
            each = (
                (at, *room[:3]) for at, room in zip(self._times, self.rooms(model), strict=True)
            )
            self._packed[model] = array("d", itertools.chain.from_iterable(each)).tobytes()
        return self._packed[model]

    def _as_here(self, model: str) -> str:
        """Anyone can name a model, so all that it lacks count as one."""
        if model not in self._models:
            return model and _LACKING
        return model if len(self._models) > 1 else ""

    def room(self, at: float, model: str) -> Capacity:
        return self.rooms(model)[bisect.bisect_right(self.changes, at)]

    def _count_rooms(self, model: str) -> list[Capacity]:
        node, rooms = self.node, []
        gpus = sorted(free for kind, free in self._gpus if model in ("", kind))
        for at in self._times:
            cpus, memory = node.cpus_free, node.memory_free_mib
            for end, held in self.holders:
                if end <= at:
                    cpus, memory = cpus + held.cpus, memory + held.memory_mib
            free = min(cpus, node.cpus), min(memory, node.memory_mib), bisect.bisect_right(gpus, at)
            rooms.append(Capacity(*free, cpus >= node.cpus))
        return rooms


class NodeTable:
    """All the nodes. It is shared by whoever sees the same jobs, for half a minute."""

    def __init__(self, census: Census, now: float) -> None:
        self.slots = {
            name: NodeTimeline.of(tenancy, now) for name, tenancy in census.tenancies.items()
        }
        self.memo = Memo(256)
        members: dict[str, list[NodeTimeline]] = defaultdict(list)
        for slot in sorted(self.slots.values(), key=attrgetter("preference")):
            for partition in ("", *slot.node.partitions):
                members[partition].append(slot)
        self._members = dict(members)
        self.out = [slot for slot in self.slots.values() if slot.is_out]

    @classmethod
    def of(cls, census: Census, now: float) -> "NodeTable":
        return census.memo((cls, now // (_OVERDUE_S / 2)), lambda: cls(census, now))

    def slots_in(self, partition: str) -> list[NodeTimeline]:
        """The preferred first. Blank is the whole cluster."""
        return self._members.get(partition, [])

    def kinds_in(self, partition: str) -> list[tuple[NodeTimeline, int]]:
        """One node of each kind and how many are like it. Each that is out stands alone."""

        def count() -> list[tuple[NodeTimeline, int]]:
            alike: dict[str, NodeTimeline] = {}
            slots = self.slots_in(partition)
            return [*Counter(s if s.is_out else alike.setdefault(s.kind, s) for s in slots).items()]

        return self.memo(("kinds", partition), count)
