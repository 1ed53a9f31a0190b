"""This module finds when and where Slurm's backfill scheduler would start a waiting job.

Which nodes it plans decides whether a later job may have the free ones, so this follows its
search closely. It counts only CPUs, memory and GPUs, for all nodes at once.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from queues.forecast.answer import UNKNOWN
from queues.forecast.best_fit import BestFit, Free
from queues.forecast.node_steps import Steps
from queues.forecast.node_table import Capacity, Hardware, NodeTable
from queues.forecast.requirements import NodeShare, Requirements
from queues.limits.demand import A_YEAR_S
from queues.scheduler.settings import BackfillRecord
from queues.snapshot.columns import Floats, Ints, Mask, ranges

Period = tuple[Ints, float, float]  # rows of nodes, and from when until when they are taken

_FIRST_BATCH_S = 30
_MAX_TRIES = 50


class Plan(NamedTuple):
    at: float
    rows: Ints
    units: Ints  # for each node; see BestFit

    def shares(self, needs: Requirements) -> list[NodeShare]:
        return [_share(needs, units) for units in self.units.tolist()]


class Gaps:
    """Gaps are the periods in which nodes are neither reserved nor planned for a job."""

    def __init__(self, rows: Ints, node_count: int, taken: Sequence[Period]) -> None:
        self._node_count, self.node = node_count, rows
        self.since, self.until = np.zeros(len(rows)), np.full(len(rows), UNKNOWN)
        for period in taken:
            self.take(*period)

    def take(self, rows: Ints, start: float, end: float) -> None:
        node, since, until = self.node, self.since, self.until
        is_hit = self._marked(rows)[node] & (since < end) & (until > start)
        before, after = ~is_hit | (since < start), is_hit & (until > end)
        self.node = np.append(node[before], node[after])
        self.since = np.append(since[before], np.full(np.count_nonzero(after), end))
        self.until = np.append(np.where(is_hit, start, until)[before], until[after])

    def free(self, start: float, duration_s: float) -> Mask:
        return self._marked(self.node[(self.since <= start) & (self.until > start + duration_s)])

    def _marked(self, rows: Ints) -> Mask:
        found = np.zeros(self._node_count, np.bool_)
        found[rows] = True
        return found


@dataclass(frozen=True, slots=True)
class Units:
    """Units say how much of a job each step of a node has room for."""

    choice: BestFit
    at_step: Ints


class BackfillMap:
    """The map holds what running jobs leave free, and it changes as jobs are started on it."""

    def __init__(
        self, table: NodeTable, steps: Steps, models: list[str], now: float, rules: BackfillRecord
    ) -> None:
        self._table, self._models, self._now, self._rules = table, ["", *models], now, rules
        self._node, self._first = steps.node, steps.first
        self._since = np.where(steps.since > 0, steps.since.clip(now + 1), 0)
        self._until = steps.until.clip(now + 1)
        self._ends = np.append(np.sort(self._since[self._since > 0]), UNKNOWN)
        self._free = np.stack([steps.cpus, steps.memory, *map(steps.gpus, self._models)])
        self._gaps: dict[Hashable, Gaps] = {}
        self._booked: list[Period] = []

    def gaps(self, key: Hashable, reserved: Callable[[], list[Period]]) -> Gaps:
        """Jobs that the same reservations keep out share their gaps."""
        if key not in self._gaps:
            count = len(self._table)
            self._gaps[key] = Gaps(np.arange(count), count, [*reserved(), *self._booked])
        return self._gaps[key]

    def book(self, rows: Ints, start: float, duration_s: float) -> tuple[float, float]:
        """Keeps whole nodes for a job, and returns the period as Slurm rounds it."""
        step = self._rules.resolution_s
        rounded = math.ceil if self._rules.searches_from_start else math.floor
        start, end = start // step * step, rounded((start + duration_s) / step) * step
        self.keep(rows, start, end)
        return start, end

    def keep(self, rows: Ints, start: float, end: float) -> None:
        self._booked.append((rows, start, end))
        for gaps in self._gaps.values():
            gaps.take(rows, start, end)

    def start(self, needs: Requirements, plan: Plan, duration_s: float) -> list[Capacity]:
        """Books a job's share of its nodes from now until its end, and returns those shares."""
        end, shares = plan.at + duration_s, plan.shares(needs)
        parts = list(map(needs.takes, map(self._table.hardware, plan.rows.tolist()), shares))
        taken = np.zeros((len(self._free), len(self._table)), np.int64)
        taken[:3, plan.rows] = np.array([part[:3] for part in parts]).T
        for place, model in enumerate(self._models[1:], 3):
            taken[place] = taken[2] * (needs.model in ("", model))
        # The step in which the job ends is split in two.
        is_split = taken[0].astype(bool)[self._node] & (self._since < end) & (end < self._until)
        steps = np.repeat(np.arange(len(is_split)), 1 + is_split)
        second = np.flatnonzero(is_split) + np.arange(1, np.count_nonzero(is_split) + 1)
        self._node, self._since, self._until = (
            column[steps] for column in (self._node, self._since, self._until)
        )
        self._since[second] = self._until[second - 1] = end
        self._first = np.searchsorted(self._node, np.arange(len(self._table) + 1))
        self._free = self._free[:, steps]
        self._ends = np.insert(self._ends, self._ends.searchsorted(end), end)
        own = ranges(self._first[plan.rows], np.diff(self._first)[plan.rows])
        own = own[self._since[own] < end]
        self._free[:, own] -= taken[:, self._node[own]]
        return parts

    def units(self, choice: BestFit, pool: Ints, ready: Floats | None) -> Units:
        """`ready` is when each node has whatever else the job needs, if it needs more."""
        needs = choice.needs

        def amounts(hardware: Hardware) -> list[int]:
            most = needs.offer(hardware, needs.whole(hardware))
            least = needs.takes(hardware, needs.least)[:3]
            if most is None:
                return [0, *least, *least]
            count = most.gpus if needs.gpus else most.tasks if needs.tasks else 1
            return [count, *least, *needs.takes(hardware, _share(needs, count))[:3]]

        by_node = self._table.by_hardware(amounts, int)[pool].T
        counts = np.diff(self._first)[pool]
        steps, each = ranges(self._first[pool], counts), np.repeat(by_node, counts, axis=1)
        count, least, most = each[0], each[1:4], each[4:]
        gpus = 2 + self._models.index(needs.model if needs.model in self._models else "")
        free = self._free[[0, 1, gpus]][:, steps]
        if not needs.is_uniform:
            count = np.where(most > least, free * count // most.clip(1), count).min(axis=0)
            count = np.minimum(count.clip(1), each[0])
        if ready is not None:
            count = count * (self._until[steps] > np.repeat(ready, counts))
        units = np.zeros(len(self._node), np.int64)
        units[steps] = count * (free >= least).all(axis=0)
        return Units(choice, units)

    def plan(self, room: Units, gaps: Gaps, duration_s: float, latest: float) -> Plan | None:
        """Tries the present, and then each time at which planned nodes are given back."""
        usable = np.zeros(len(self._table), np.bool_)
        usable[self._node[room.at_step > 0]] = True
        if (soonest := self._soonest(room, gaps, duration_s)) > latest:
            return None
        returns = np.append(gaps.since[usable[gaps.node]], UNKNOWN)
        at = max(self._now, returns[returns <= soonest].max(initial=0))
        for _ in range(_MAX_TRIES):
            later, nodes = returns[returns > at].min(), gaps.free(at, duration_s) & usable
            moments = self._moments(nodes, at, later)
            tries = (self._select(room, nodes, one) for one in moments if max(one, at) >= soonest)
            found = next((one for one in tries if one), None)
            start = max(at, found.at) if found else UNKNOWN
            if found and start <= later and gaps.free(start, duration_s)[found.rows].all():
                return found._replace(at=start) if start <= latest else None
            if (at := min(start, later)) > latest:
                break
        return None

    def first_fit(self, room: Units, gaps: Gaps, duration_s: float) -> Plan | None:
        """Finds the start that the main scheduler gives, which looks whenever a job has ended."""
        at = self._soonest(room, gaps, duration_s)
        for _ in range(_MAX_TRIES):
            if at == UNKNOWN:
                break
            if found := self._select(room, gaps.free(at, duration_s), at):
                return found
            at = self._ends.item(self._ends.searchsorted(at, "right"))
        return None

    def _soonest(self, room: Units, gaps: Gaps, duration_s: float) -> float:
        """Returns the first time at which enough units are free. No earlier try could succeed."""
        gains = np.diff(room.at_step, prepend=0)
        gains[self._first[:-1]] = room.at_step[self._first[:-1]]
        steps = np.flatnonzero(gains > 0)
        first = np.searchsorted(self._node[steps], np.arange(len(self._table) + 1))
        long = np.flatnonzero(gaps.until > gaps.since + duration_s)
        counts = np.diff(first)[gaps.node[long]]
        steps, long = steps[ranges(first[gaps.node[long]], counts)], np.repeat(long, counts)
        opens = np.maximum(gaps.since[long], self._since[steps]).clip(self._now)
        closes = gaps.until[long] - duration_s
        is_open = opens < closes
        times, gains = np.append(closes[is_open], opens[is_open]), gains[steps[is_open]]
        order = np.argsort(times, kind="stable")
        is_enough = np.cumsum(np.append(-gains, gains)[order]) >= room.choice.wanted
        return float(times[order[is_enough]].min(initial=UNKNOWN))

    def _moments(self, nodes: Mask, at: float, later: float) -> Iterator[float]:
        """Yields the times at which Slurm looks: it lets jobs end in batches that grow longer.

        A batch goes on for as long as the next job to end, on whatever node, is within its window.
        """
        rules = self._rules
        begin = at if rules.searches_from_start else self._now
        yield begin
        ends = np.sort(self._since[nodes[self._node]])
        ends = ends[(ends > begin) & (ends != UNKNOWN)]
        if rules.searches_from_start:
            ends = ends[ends <= later]
        following = self._ends[np.searchsorted(self._ends, ends, "right")]
        done, window_s = 0, _FIRST_BATCH_S
        while done < len(ends):
            origin = (ends.item(0) // _FIRST_BATCH_S + 1) * _FIRST_BATCH_S
            last = min(max(done, following.searchsorted(origin + window_s, "right")), len(ends) - 1)
            if ends.item(last) > later:
                return
            yield ends.item(last)
            done = int(ends.searchsorted(ends[last], "right"))
            wanted_s = max(window_s + 1, min(following.item(last) - origin, A_YEAR_S))
            if linear_s := rules.window_linear_s:
                window_s += linear_s * math.ceil((wanted_s - window_s) / linear_s)
            else:
                window_s *= 2 ** math.ceil(math.log2(wanted_s / window_s))

    def _select(self, room: Units, nodes: Mask, at: float) -> Plan | None:
        is_live = (self._since <= at) & (at < self._until) & nodes[self._node]
        steps = np.flatnonzero(is_live & (room.at_step > 0))
        free = Free(self._node[steps], room.at_step[steps], *self._free[:2, steps])
        chosen = room.choice.choose(free, is_now=at <= self._now)
        return chosen and Plan(at, *chosen)


def _share(needs: Requirements, units: int) -> NodeShare:
    if needs.gpus:
        return needs.share(max(1, (needs.tasks or 0) * units // needs.gpus), units)
    return needs.share(units, 0) if needs.tasks else needs.least
