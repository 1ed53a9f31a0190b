"""When, and on which nodes, a need can first be met."""

import bisect
import heapq
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from queues.cache import Memo
from queues.forecast.answer import UNKNOWN
from queues.forecast.node_pools import Pool
from queues.forecast.node_timeline import Booking, Capacity, NodeTimeline
from queues.forecast.requirements import NodeShare, Requirements

Blocks = Callable[[NodeTimeline], Sequence[Booking]]

_NOTHING = NodeShare(0, 0)


@dataclass(frozen=True, slots=True)
class Start:
    at: float = UNKNOWN
    given: dict[NodeTimeline, NodeShare] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Search:
    needs: Requirements
    pool: Pool
    now: float
    duration_s: float
    most_cpus: Callable[[NodeTimeline, float], float]  # that it may have of a node at a time
    blocks: Blocks = lambda _: ()
    closures: Sequence[Booking] = ()  # those blocks that keep all of the pool
    memo: Memo = field(default_factory=Memo)  # searches that differ in duration alone may share it

    def at(self, start: float) -> dict[NodeTimeline, NodeShare] | None:
        return self.memo(("at", start, self.duration_s), lambda: self._at(start))

    def earliest(self, after: float) -> Start:
        return self.memo(("earliest", after, self.duration_s), lambda: self._earliest(after))

    def _at(self, start: float) -> dict[NodeTimeline, NodeShare] | None:
        if any(block.meets(start, self.duration_s) for block in self.closures):
            return None
        offers, needs = {}, self.needs
        for slot in self._candidates(start):
            if offer := self._offer(slot, start):
                offers[slot] = offer
                if needs.takes_the_first and len(offers) == needs.min_nodes:
                    break
        return needs.pack(offers)

    def _candidates(self, start: float) -> Iterable[NodeTimeline]:
        """The preferred first. No other has room."""
        if start <= self.now:
            slots = self.pool.with_room_now(self._least)
        else:
            ready = self.pool.ready(self._least, self.needs.model)
            by_then = ready[: bisect.bisect_right(ready, start, key=itemgetter(0))]
            slots = [slot for _, _, slot in sorted(by_then, key=itemgetter(1))]
        return sorted(slots, key=self.needs.preference) if self.needs.is_exclusive else slots

    @property
    def _least(self) -> Capacity:
        needs = self.needs
        taken = [needs.takes(slot.node, needs.least) for slot in self.pool.sizes]
        return Capacity(*(min((room[at] for room in taken), default=0) for at in range(3)))  # type: ignore[arg-type]

    def _earliest(self, after: float) -> Start:
        while after != UNKNOWN:
            if closed := [one.end for one in self.closures if one.meets(after, self.duration_s)]:
                after = max(closed)
            elif given := self.at(after):
                return Start(after, given)
            else:
                coming = (one for one in self.closures if one.end > after)
                closure = min(coming, key=lambda one: one.start, default=Booking(UNKNOWN, UNKNOWN))
                if found := self._sweep(after, closure.start - self.duration_s):
                    return found
                after = closure.end
        return Start()

    def _sweep(self, after: float, until: float) -> Start | None:
        """Goes through time, and looks at a node only when what it offers may have changed."""
        needs, offers = self.needs, dict[NodeTimeline, NodeShare]()
        # At one moment, a node that is lost comes before one that is gained.
        events = [
            (max(at, after), True, n, s) for at, n, s in self.pool.ready(self._least, needs.model)
        ]
        heapq.heapify(events)
        tasks = gpus = 0
        while events and events[0][0] <= until:
            when, is_gain, rank, slot = heapq.heappop(events)
            offer = self._offer(slot, when)
            old, new = offers.pop(slot, _NOTHING), offer or _NOTHING
            tasks, gpus = tasks + new.tasks - old.tasks, gpus + new.gpus - old.gpus
            offers.update({slot: offer} if offer else {})
            if (following := self._next_change(slot, when))[0] != UNKNOWN:
                heapq.heappush(events, (*following, rank, slot))
            is_settled = not events or events[0][0] > when or (is_gain and needs.takes_the_first)
            if (
                is_settled
                and needs.could_do(len(offers), tasks, gpus)
                and (given := needs.pack(offers))
            ):
                return Start(when, given)
        return None

    def _offer(self, slot: NodeTimeline, start: float) -> NodeShare | None:
        room = slot.room(start, self.needs.model)
        if not room.cpus:
            return None
        if not self.needs.is_exclusive and (most := self.most_cpus(slot, start)) < room.cpus:
            room = room._replace(cpus=int(most))
        for block in self.blocks(slot):
            if block.meets(start, self.duration_s):
                if block.part is None:
                    return None
                room = room.less(block.part)
        return self.needs.offer(slot.node, room)

    def _next_change(self, slot: NodeTimeline, when: float) -> tuple[float, bool]:
        """And whether it is a gain."""
        changes = [(next((at for at in slot.changes if at > when), UNKNOWN), True)]
        for block in self.blocks(slot):
            if block.meets(when, self.duration_s):
                if block.part is None:
                    return block.end, True
                changes.append((block.end, True))
            elif block.end > when:
                changes.append((block.start - self.duration_s + 1, False))
        return min(changes)
