"""This module finds the earliest time at which a request fits, and the nodes that it then gets."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from queues.forecast.answer import UNKNOWN
from queues.forecast.free_nodes import FreeNodes
from queues.forecast.node_selection import Offers
from queues.forecast.node_table import NodeInfo
from queues.forecast.node_timeline import Booking
from queues.forecast.requirements import Allocation, NodeShare


@dataclass(frozen=True, slots=True)
class Start:
    at: float = UNKNOWN
    allocation: Allocation = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Search:
    attempts: Callable[[], Iterable[FreeNodes]]  # the ways to place the job, in Slurm's order
    duration_s: float
    cpu_limit: Callable[[NodeInfo, float], float]  # what the job may have of a node at a time
    bookings: Callable[[NodeInfo], Sequence[Booking]]
    closures: Sequence[Booking]  # the bookings that cover the whole pool
    # Searches that differ only in their duration may share this.
    results: dict[object, Any] = field(default_factory=dict)

    def at(self, start: float) -> Allocation | None:
        if any(one.overlaps(start, self.duration_s) for one in self.closures):
            return None
        for nodes in self.attempts():
            if (key := ("at", nodes, start, self.duration_s)) not in self.results:
                self.results[key] = self._allocate(nodes, start)
            allocation: Allocation | None = self.results[key]
            if allocation:
                return allocation
        return None

    def earliest(self, after: float) -> Start:
        while after != UNKNOWN:
            if ends := [one.end for one in self.closures if one.overlaps(after, self.duration_s)]:
                after = max(ends)
            elif allocation := self.at(after):
                return Start(after, allocation)
            else:
                coming = (one for one in self.closures if one.end > after)
                closure = min(coming, key=lambda one: one.start, default=Booking(UNKNOWN, UNKNOWN))
                if (found := self._first_before(closure, after)).allocation:
                    return found
                after = closure.end
        return Start()

    def _first_before(self, closure: Booking, after: float) -> Start:
        first = Start()
        for nodes in self.attempts():
            until = min(first.at, closure.start - self.duration_s)
            if (key := ("sweep", nodes, after, until, self.duration_s)) not in self.results:
                self.results[key] = self._sweep(nodes, after, until)
            first = min(first, self.results[key], key=lambda one: one.at)
        return first

    def _allocate(self, nodes: FreeNodes, start: float) -> Allocation | None:
        """Looks at nodes in the order that `pack` takes them, until no other could be chosen.

        That is so once the nodes that offer all they have free are enough by themselves.
        """
        selection, offers = nodes.selection, Offers(nodes.selection)
        for rows, best_offers in nodes.rankings(start):
            count = tasks = gpus = 0
            for row, best in zip(rows.data, best_offers, strict=False):
                node = nodes.pool.table[row]
                if offer := self._offer(nodes, node, start):
                    offers.set(node, offer)
                if offer == best:
                    count, tasks, gpus = count + 1, tasks + best.tasks, gpus + best.gpus
                if count >= selection.wanted_nodes and selection.is_covered_by(count, tasks, gpus):
                    if allocation := offers.pack(is_last=False):
                        return allocation
                    if selection.is_plain:
                        break
        return offers.pack()

    def _sweep(self, nodes: FreeNodes, after: float, until: float) -> Start:
        """Goes through time, and looks at a node only when what it offers may have changed."""
        needs, pool, offers, seen = nodes.needs, nodes.pool, Offers(nodes.selection), set[int]()
        times, ranks = nodes.arrivals(after)
        if len(ranks) < needs.min_nodes:
            return Start()
        # An event is a time, whether it is a gain, and the node's rank. Losses thus come first.
        arrivals = ((times.item(at), True, rank) for at, rank in enumerate(ranks.data))
        events = [next(arrivals)]
        takes_the_first = needs.is_uniform and not (needs.required or nodes.selection.wanted_nodes)
        while events and events[0][0] <= until:
            when, is_gain, rank = heapq.heappop(events)
            if rank not in seen and (arrival := next(arrivals, None)):
                heapq.heappush(events, arrival)
            seen.add(rank)
            node = pool.table[pool.available.item(rank)]
            offers.set(node, self._offer(nodes, node, when))
            if (following := self._next_change(nodes, node, when))[0] != UNKNOWN:
                heapq.heappush(events, (*following, rank))
            is_last = not events or events[0][0] > until
            is_settled = is_last or events[0][0] > when or (is_gain and takes_the_first)
            if is_settled and (allocation := offers.pack(is_last=is_last)):
                return Start(when, allocation)
        return Start()

    def _offer(self, nodes: FreeNodes, node: NodeInfo, start: float) -> NodeShare | None:
        needs = nodes.needs
        free = nodes.timeline.capacity(node, start, needs)
        if not free.cpus:
            return None
        if not needs.is_exclusive and (limit := self.cpu_limit(node, start)) < free.cpus:
            free = free._replace(cpus=int(limit))
        for booking in self.bookings(node):
            if booking.overlaps(start, self.duration_s):
                if (part := booking.part_at(start)) is None:
                    return None
                free = free.less(part)
        return needs.offer(node.hardware, free)

    def _next_change(self, nodes: FreeNodes, node: NodeInfo, when: float) -> tuple[float, bool]:
        """Returns when the node's offer can next change, and whether that is a gain."""
        changes = [(nodes.timeline.next_end(node, when), True)]
        for booking in self.bookings(node):
            if booking.overlaps(when, self.duration_s):
                if booking.part is None:
                    return booking.end, True
                changes.append((booking.end, True))
            elif booking.end > when:
                changes.append((booking.start - self.duration_s + 1, False))
        return min(changes)
