"""The nodes that a request may use, and quick ways to rule most of them out."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from queues.cache import Memo
from queues.forecast.node_timeline import Capacity, NodeTimeline


class Pool:
    def __init__(self, members: list[NodeTimeline], lost: Collection[NodeTimeline]) -> None:
        self.members = members  # the preferred first
        self.slots = [slot for slot in members if slot not in lost]  # those in service
        self.memo = Memo(64)

    @cached_property
    def sizes(self) -> list[NodeTimeline]:
        """One node of each size."""
        return list({slot.size: slot for slot in self.slots}.values())

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(slot.node.name for slot in self.slots)

    @cached_property
    def partitions(self) -> frozenset[str]:
        return frozenset().union(*{slot.node.partitions for slot in self.members})

    @cached_property
    def _with_idle_gpus(self) -> list[NodeTimeline]:
        return [slot for slot in self.slots if slot.free.gpus]

    def with_room_now(self, least: Capacity) -> list[NodeTimeline]:
        """For GPUs of any model."""
        cpus, memory, gpus, _ = least
        return [
            slot
            for slot in (self._with_idle_gpus if gpus else self.slots)
            if (free := slot.free)[2] >= gpus and free[0] >= cpus and free[1] >= memory
        ]

    def ready(self, least: Capacity, model: str) -> list[tuple[float, int, NodeTimeline]]:
        """When each has this much room, and its rank: the earliest first, if it ever has."""

        def find() -> list[tuple[float, int, NodeTimeline]]:
            ranks, rooms = self.memo(("rooms", model), lambda: self._rooms(model))
            enough = np.flatnonzero((rooms[:, 1:] >= least[:3]).all(axis=1))
            firsts = enough[np.unique(ranks[enough], return_index=True)[1]]
            firsts = firsts[np.argsort(rooms[firsts, 0], kind="stable")]
            found = ranks[firsts].tolist()
            slots = map(self.slots.__getitem__, found)
            return list(zip(rooms[firsts, 0].tolist(), found, slots, strict=True))

        return self.memo((least, model), find)

    def _rooms(self, model: str) -> tuple[Any, Any]:
        """A row for each change of each node, and the rank of that node."""
        each = [slot.packed(model) for slot in self.slots]
        ranks = np.repeat(np.arange(len(each)), np.array([*map(len, each)], np.int64) // 32)
        return ranks, np.frombuffer(b"".join(each)).reshape(-1, 4)
