"""This module finds the earliest time at which a request fits, and the nodes that it then gets."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from queues.forecast.answer import UNKNOWN
from queues.forecast.node_selection import NodeSelection
from queues.forecast.node_table import Capacity, NodeInfo, NodePool
from queues.forecast.node_timeline import Booking, Timeline
from queues.forecast.requirements import Allocation, NodeShare
from queues.snapshot.columns import Floats, Ints, group_by

Ranking = tuple[Ints, Iterable[NodeShare]]  # rows of nodes, and the most that each could take

_NOTHING = NodeShare(0, 0)


@dataclass(frozen=True, slots=True)
class Start:
    at: float = UNKNOWN
    allocation: Allocation = field(default_factory=dict)


class FreeNodes:
    """This class orders a pool's nodes by what running jobs leave of them for one request.

    It ignores bookings and time limits, so all the searches for that request share it.
    """

    def __init__(self, selection: NodeSelection, pool: NodePool, timeline: Timeline) -> None:
        self.selection, self.pool, self.timeline = selection, pool, timeline
        self.needs = needs = selection.needs
        self._rankings: dict[float, list[Ranking]] = {}
        self._arrivals: dict[float, tuple[Floats, Ints]] = {}
        taken = [needs.takes(node.hardware, needs.least)[:3] for node in pool.available_types]
        # No node of the pool can take a part of the job with less than this.
        self._least = Capacity(*map(min, zip(*taken, strict=True))) if taken else Capacity(0, 0, 0)

    def rankings(self, start: float) -> list[Ranking]:
        """Returns the nodes with room and their best offers, in each order that `pack` tries."""
        if start not in self._rankings:
            self._rankings[start] = list(self._rank(start))
        return self._rankings[start]

    def arrivals(self, after: float) -> tuple[Floats, Ints]:
        """Returns when nodes first have room, in order, and their places among the available."""
        if after not in self._arrivals:
            times = self.timeline.first_free(self.pool.available, self._least, self.needs)
            places = np.flatnonzero(times != UNKNOWN)
            times = times[places].clip(after)
            order = np.argsort(times, kind="stable")
            self._arrivals[after] = times[order], places[order]
        return self._arrivals[after]

    def _rank(self, start: float) -> Iterator[Ranking]:
        needs, table, least = self.needs, self.pool.table, self._least
        cpus, memory, gpus = self.timeline.capacities(self.pool, start, needs)
        has_room = (cpus >= least.cpus) & (memory >= least.memory_mib) & (gpus >= least.gpus)
        rows, keys = self.pool.available.compress(has_room), list[Any]()
        if len(rows) < needs.min_nodes:
            return
        if needs.is_exclusive:
            keys += table.columns.cpus[rows], table.columns.gpu_count[rows]
        required = [~table.columns.name.isin(needs.required)[rows]] if needs.required else []
        if needs.is_uniform:
            ranked = rows[np.lexsort((*keys, *required))] if keys or required else rows
            yield ranked, itertools.repeat(needs.least)
            return
        first, groups = group_by(
            table.hardware_codes[rows], cpus[has_room], memory[has_room], gpus[has_room]
        )
        best = [self._best_offer(table[row], start) for row in rows[first].tolist()]
        amounts: Ints = np.array(best)[groups]
        if self.selection.is_covered_by(len(rows), *amounts.sum(axis=0).tolist()):
            for major, minor in self.selection.packing_orders:
                order = np.lexsort((*keys, -amounts[:, minor], -amounts[:, major], *required))
                order = order[amounts[order].any(axis=1)]
                yield rows[order], [best[group] for group in groups[order].tolist()]

    def _best_offer(self, node: NodeInfo, at: float) -> NodeShare:
        """Nodes that are counted together may differ in their sockets and other resources."""
        free = Capacity(*self.timeline.capacity(node, at, self.needs)[:4])
        return self.needs.offer(node.hardware, free) or _NOTHING


@dataclass(frozen=True, slots=True)
class Search:
    nodes: FreeNodes
    duration_s: float
    cpu_limit: Callable[[NodeInfo, float], float]  # what the job may have of a node at a time
    bookings: Callable[[NodeInfo], Sequence[Booking]]
    closures: Sequence[Booking]  # the bookings that cover the whole pool
    # Searches that differ only in their duration may share this.
    results: dict[object, Any] = field(default_factory=dict)

    def at(self, start: float) -> Allocation | None:
        if (key := ("at", start, self.duration_s)) not in self.results:
            is_closed = any(one.overlaps(start, self.duration_s) for one in self.closures)
            self.results[key] = None if is_closed else self._allocate(start)
        allocation: Allocation | None = self.results[key]
        return allocation

    def earliest(self, after: float) -> Start:
        if (key := ("earliest", after, self.duration_s)) not in self.results:
            self.results[key] = self._earliest(after)
        start: Start = self.results[key]
        return start

    def _allocate(self, start: float) -> Allocation | None:
        """Looks at nodes in the order that `pack` takes them, until no other could be chosen.

        That is so once the nodes that offer all they have free are enough by themselves.
        """
        selection, offers = self.nodes.selection, {}
        for rows, best_offers in self.nodes.rankings(start):
            count = tasks = gpus = 0
            for row, best in zip(rows.data, best_offers, strict=False):
                node = self.nodes.pool.table[row]
                if offer := self._offer(node, start):
                    offers[node] = offer
                if offer == best:
                    count, tasks, gpus = count + 1, tasks + best.tasks, gpus + best.gpus
                    if selection.is_covered_by(count, tasks, gpus):
                        break
        return selection.pack({node: offers[node] for node in sorted(offers, key=lambda n: n.row)})

    def _earliest(self, after: float) -> Start:
        while after != UNKNOWN:
            if ends := [one.end for one in self.closures if one.overlaps(after, self.duration_s)]:
                after = max(ends)
            elif allocation := self.at(after):
                return Start(after, allocation)
            else:
                coming = (one for one in self.closures if one.end > after)
                closure = min(coming, key=lambda one: one.start, default=Booking(UNKNOWN, UNKNOWN))
                if found := self._sweep(after, closure.start - self.duration_s):
                    return found
                after = closure.end
        return Start()

    def _sweep(self, after: float, until: float) -> Start | None:
        """Goes through time, and looks at a node only when what it offers may have changed."""
        needs, selection, pool = self.nodes.needs, self.nodes.selection, self.nodes.pool
        offers, seen = dict[NodeInfo, NodeShare](), set[int]()
        times, ranks = self.nodes.arrivals(after)
        if len(ranks) < needs.min_nodes:
            return None
        # An event is a time, whether it is a gain, and the node's rank. Losses thus come first.
        arrivals = ((times.item(at), True, rank) for at, rank in enumerate(ranks.data))
        events = [next(arrivals)]
        takes_the_first = needs.is_uniform and not needs.required
        tasks = gpus = 0
        while events and events[0][0] <= until:
            when, is_gain, rank = heapq.heappop(events)
            if rank not in seen and (arrival := next(arrivals, None)):
                heapq.heappush(events, arrival)
            seen.add(rank)
            node = pool.table[pool.available.item(rank)]
            offer = self._offer(node, when)
            old, new = offers.pop(node, _NOTHING), offer or _NOTHING
            tasks, gpus = tasks + new.tasks - old.tasks, gpus + new.gpus - old.gpus
            offers.update({node: offer} if offer else {})
            if (following := self._next_change(node, when))[0] != UNKNOWN:
                heapq.heappush(events, (*following, rank))
            is_settled = not events or events[0][0] > when or (is_gain and takes_the_first)
            if (
                is_settled
                and selection.is_covered_by(len(offers), tasks, gpus)
                and (allocation := selection.pack(offers))
            ):
                return Start(when, allocation)
        return None

    def _offer(self, node: NodeInfo, start: float) -> NodeShare | None:
        needs = self.nodes.needs
        free = self.nodes.timeline.capacity(node, start, needs)
        if not free.cpus:
            return None
        if not needs.is_exclusive and (limit := self.cpu_limit(node, start)) < free.cpus:
            free = free._replace(cpus=int(limit))
        for booking in self.bookings(node):
            if booking.overlaps(start, self.duration_s):
                if booking.part is None:
                    return None
                free = free.less(booking.part)
        return needs.offer(node.hardware, free)

    def _next_change(self, node: NodeInfo, when: float) -> tuple[float, bool]:
        """Returns when the node's offer can next change, and whether that is a gain."""
        changes = [(self.nodes.timeline.next_end(node, when), True)]
        for booking in self.bookings(node):
            if booking.overlaps(when, self.duration_s):
                if booking.part is None:
                    return booking.end, True
                changes.append((booking.end, True))
            elif booking.end > when:
                changes.append((booking.start - self.duration_s + 1, False))
        return min(changes)
