"""When, and on which nodes, a need can first be met."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from queues.answers.answer import UNKNOWN
from queues.answers.floor import Block, Slot
from queues.answers.needs import Need, Share

Blocks = Callable[[Slot], Sequence[Block]]


@dataclass(frozen=True, slots=True)
class Start:
    at: float = UNKNOWN
    given: dict[Slot, Share] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Search:
    need: Need
    slots: Sequence[Slot]
    duration_s: float
    most_cpus: Callable[[Slot, float], float]  # that it may have of a node at a time
    blocks: Blocks = lambda _: ()

    def at(self, start: float) -> dict[Slot, Share] | None:
        offers = ((slot, self._offer(slot, start)) for slot in self.slots)
        return self.need.pack({slot: offer for slot, offer in offers if offer})

    def earliest(self, after: float) -> Start:
        if after == UNKNOWN:
            return Start()
        if given := self.at(after):
            return Start(after, given)
        events = sorted(
            (event for slot in self.slots for event in self._changes(slot, after)),
            key=lambda event: event[0],
        )
        offers: dict[Slot, Share] = {}
        tasks = gpus = 0
        for when, changes in itertools.groupby(events, key=lambda event: event[0]):
            for _, slot, offer in changes:
                old, new = offers.pop(slot, Share(0, 0)), offer or Share(0, 0)
                tasks, gpus = tasks + new.tasks - old.tasks, gpus + new.gpus - old.gpus
                offers.update({slot: offer} if offer else {})
            if self.need.could_do(len(offers), tasks, gpus) and (given := self.need.pack(offers)):
                return Start(when, given)
        return Start()

    def _offer(self, slot: Slot, start: float) -> Share | None:
        room = slot.room(start, self.need.model)
        if not room.cpus:
            return None
        if not self.need.is_exclusive:
            room = room._replace(cpus=int(min(room.cpus, self.most_cpus(slot, start))))
        for block in self.blocks(slot):
            if block.meets(start, self.duration_s):
                if block.part is None:
                    return None
                room = room.less(block.part)
        return self.need.offer(slot.node, room)

    def _changes(self, slot: Slot, after: float) -> Iterator[tuple[float, Slot, Share | None]]:
        edges = (t for b in self.blocks(slot) for t in (b.start - self.duration_s + 1, b.end))
        last = None
        for when in sorted({after, *(t for t in (*slot.changes, *edges) if after < t < UNKNOWN)}):
            if (offer := self._offer(slot, when)) != last:
                yield when, slot, (last := offer)
