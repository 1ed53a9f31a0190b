"""The nodes that a request may use, and quick ways to rule most of them out."""

from collections.abc import Collection
from functools import cached_property
from operator import itemgetter

from queues.answers.answer import UNKNOWN
from queues.answers.floor import Room, Slot
from queues.memos import Memo


class Pool:
    def __init__(self, members: list[Slot], lost: Collection[Slot]) -> None:
        self.members = members  # the preferred first
        self.slots = [slot for slot in members if slot not in lost]  # those in service
        self.memo = Memo(64)

    @cached_property
    def sizes(self) -> list[Slot]:
        """One node of each size."""
        return list({slot.size: slot for slot in self.slots}.values())

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(slot.node.name for slot in self.slots)

    @cached_property
    def partitions(self) -> frozenset[str]:
        return frozenset().union(*{slot.node.partitions for slot in self.members})

    @cached_property
    def _with_idle_gpus(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.free.gpus]

    def with_room_now(self, least: Room) -> list[Slot]:
        """For GPUs of any model."""
        cpus, memory, gpus, _ = least
        return [
            slot
            for slot in (self._with_idle_gpus if gpus else self.slots)
            if (free := slot.free)[2] >= gpus and free[0] >= cpus and free[1] >= memory
        ]

    def ready(self, least: Room, model: str) -> list[tuple[float, int, Slot]]:
        """When each has this much room, and its rank: the earliest first, if it ever has."""

        def find() -> list[tuple[float, int, Slot]]:
            every = ((slot.ready_at(least, model), n, slot) for n, slot in enumerate(self.slots))
            return sorted((one for one in every if one[0] != UNKNOWN), key=itemgetter(0))

        return self.memo((least, model), find)
