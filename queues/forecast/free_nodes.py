"""This module orders a pool's nodes by what running jobs leave of them for one request."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from queues.forecast.answer import UNKNOWN
from queues.forecast.node_selection import NOTHING, NodeSelection
from queues.forecast.node_table import Capacity, NodeInfo, NodePool
from queues.forecast.node_timeline import Timeline
from queues.forecast.requirements import NodeShare
from queues.snapshot.columns import Floats, Ints, group_by

Ranking = tuple[Ints, Iterable[NodeShare]]  # rows of nodes, and the most that each could take

_MAX_RUN = 256  # every longer run holds one of these, and takes longer to find


class FreeNodes:
    """This class ignores bookings and time limits, so all the searches for a request share it.

    `opens` holds, for each node of the cluster, a time before which the request cannot have it.
    """

    def __init__(
        self,
        selection: NodeSelection,
        pool: NodePool,
        timeline: Timeline,
        opens: Floats | None = None,
    ) -> None:
        self.selection, self.pool, self.timeline = selection, pool, timeline
        self.needs = needs = selection.needs
        self._opens = None if opens is None else opens[pool.available]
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
            times = self._usable_from()
            places = np.flatnonzero(times != UNKNOWN)
            times = times[places].clip(after)
            order = np.argsort(times, kind="stable")
            self._arrivals[after] = times[order], places[order]
        return self._arrivals[after]

    def wait_for_others(self, groups: Ints, count: int) -> None:
        """Makes searches skip each node until `count` nodes of its group have room."""
        times, groups = self._usable_from(), groups[self.pool.available]
        order = np.lexsort((times, groups))
        last = np.searchsorted(groups[order], groups) + count - 1
        is_possible = last < np.searchsorted(groups[order], groups, "right")
        enough = np.where(is_possible, times[order].take(last, mode="clip"), UNKNOWN)
        self._opens = np.maximum(times, enough)

    def wait_for_neighbours(self, count: int) -> None:
        """Makes searches skip each node until it is one of `count` consecutive nodes with room."""
        count = min(count, _MAX_RUN)
        rows, times = self.pool.available, np.full(len(self.pool.table) + 2 * count, UNKNOWN)
        times[rows + count - 1] = self._usable_from()
        runs = sliding_window_view(times, count).max(axis=1)
        self._opens = sliding_window_view(runs, count).min(axis=1)[rows]

    def _usable_from(self) -> Floats:
        times = self._first_free(self.pool.available)
        return times if self._opens is None else np.maximum(times, self._opens)

    def _first_free(self, rows: Ints) -> Floats:
        return self.timeline.first_free(rows, self._least, self.needs)

    def _rank(self, start: float) -> Iterator[Ranking]:
        needs, table, least = self.needs, self.pool.table, self._least
        cpus, memory, gpus = self.timeline.capacities(self.pool, start, needs)
        has_room = (cpus >= least.cpus) & (memory >= least.memory_mib) & (gpus >= least.gpus)
        if self._opens is not None:
            has_room &= self._opens <= start
        rows, last = self.pool.available.compress(has_room), list[Any]()
        if len(rows) < needs.min_nodes:
            return

        def weights() -> Ints:
            ranks: Ints = table.weight_rank[rows] & self.selection.rank_bits
            return ranks

        if self.timeline.preempts:  # the nodes whose jobs would be the first to yield
            last.append(self._first_free(rows))
        if needs.required:
            last.append(~table.columns.name.isin(needs.required)[rows])
        if needs.is_uniform:
            if needs.is_exclusive:
                last = [table.columns.cpus[rows], table.columns.gpu_count[rows], weights(), *last]
            yield rows[np.lexsort(last)] if last else rows, itertools.repeat(needs.least)
            return
        first, groups = group_by(
            table.hardware_codes[rows], cpus[has_room], memory[has_room], gpus[has_room]
        )
        best = [self._best_offer(table[row], start) for row in rows[first].tolist()]
        amounts: Ints = np.array(best)[groups]
        if self.selection.is_covered_by(len(rows), *amounts.sum(axis=0).tolist()):
            ranks = weights()
            # The second try takes the largest offers, whatever their weights and their jobs.
            tries = [[ranks, *last]] if np.ptp(ranks) or self.timeline.preempts else []
            tries.append(last[-1:] if needs.required else [])
            for keys, (major, minor) in itertools.product(tries, self.selection.packing_orders):
                order = np.lexsort((-amounts[:, minor], -amounts[:, major], *keys))
                order = order[amounts[order].any(axis=1)]
                yield rows[order], [best[group] for group in groups[order].tolist()]

    def _best_offer(self, node: NodeInfo, at: float) -> NodeShare:
        """Nodes that are counted together may differ in their sockets and other resources."""
        free = Capacity(*self.timeline.capacity(node, at, self.needs)[:4])
        return self.needs.offer(node.hardware, free) or NOTHING
