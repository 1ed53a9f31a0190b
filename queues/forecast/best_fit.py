"""This module chooses among free nodes as cons_tres does, to foresee where a waiting job goes."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from queues.forecast import topology
from queues.forecast.candidates import Candidate
from queues.snapshot.columns import Ints, distinct

_ASLEEP = 1 << 33  # a node that has to boot goes after any weight
_MOST_CPUS = 1 << 16  # of a node
_SIZE = operator.attrgetter("size")


class Free(NamedTuple):
    """This class lists the nodes that have room for part of the job, in the order of their rows."""

    rows: Ints
    units: Ints
    cpus: Ints
    memory_mib: Ints

    def take(self, places: Ints) -> "Free":
        return Free(*(column[places] for column in self))


class _Run(NamedTuple):
    first: int
    end: int
    size: int
    units: int


class BestFit:
    """This class picks nodes until a job has enough units.

    A unit is a GPU or a task if Slurm may spread those over nodes, and otherwise a node.
    """

    def __init__(self, candidate: Candidate) -> None:
        view, selection = candidate.view, candidate.selection
        self.needs = needs = candidate.needs
        self.wanted = needs.gpus or needs.tasks or needs.min_nodes
        self._nodes = nodes = view.snapshot.nodes
        # With a range of nodes, Slurm takes as many as are free.
        is_range = needs.shape.min_nodes > 1 and not needs.shape.use_min_nodes
        self._wanted_nodes = max(needs.min_nodes, is_range * (needs.shape.max_nodes or 0))
        self._most_nodes = max(needs.max_nodes, self._wanted_nodes)
        self._prefers_busy = view.cluster.scheduling.backfill.busy_nodes
        self._spreads = topology.spreads(needs, candidate.partition)
        self._weights = view.shared(
            BestFit, lambda: nodes.weight + _ASLEEP * nodes.flags.map(lambda f: "POWERED_DOWN" in f)
        )
        self._leaves = self._groups = None
        layout = topology.of(view, candidate.partition)
        is_optional = "topooptional" in view.cluster.scheduling.topology_options
        if layout.kind == "block" or (layout.leaves and not is_optional):
            self._leaves = view.shared(
                (layout, "leaves"), lambda: nodes.name.map(lambda n: layout.leaves.get(n, -1), int)
            )
        if (rule := selection.topology) and not rule.segment:
            self._groups = view.cached(
                (BestFit, layout, rule.text),
                lambda: nodes.name.recode(lambda name: rule.groups.get(name, ())[:1]).codes,
            )

    def choose(self, free: Free, *, is_now: bool) -> tuple[Ints, Ints] | None:
        """Returns the rows of the nodes, and the units that each is given."""
        for some in self._subsets(free):
            sizes, weights = self._sizes(some), self._weights_of(some, is_now=is_now)
            if chosen := self._fit(some, sizes, weights):
                # Each node gets one unit, and the rest fill them up in turn.
                more = np.cumsum(some.units[chosen] - 1).clip(max=max(0, self.wanted - len(chosen)))
                return some.rows[chosen], 1 + np.diff(more, prepend=0)
        return None

    def _subsets(self, free: Free) -> Iterator[Free]:
        """Yields each block, the tightest first, and then again without its smallest nodes."""
        if not self._is_enough(free):
            return
        blocks = [free]
        if self._groups is not None:
            groups = self._groups[free.rows]
            totals = np.bincount(groups, free.units)
            enough = sorted(np.flatnonzero(totals >= self.wanted), key=totals.item)
            blocks = [free.take(np.flatnonzero(groups == one)) for one in enough]
        for block in filter(self._is_enough, blocks):
            yield block
            smaller = (np.flatnonzero(block.units >= least) for least in distinct(block.units)[1:])
            yield from itertools.takewhile(self._is_enough, map(block.take, smaller))

    def _is_enough(self, free: Free) -> bool:
        needs, most = self.needs, int(min(self._most_nodes, len(free.rows)))
        if most < needs.min_nodes or np.sort(free.units)[-most:].sum() < self.wanted:
            return False
        named = needs.required
        return not named or self._nodes.name.isin(named)[free.rows].sum() == len(named)

    def _sizes(self, free: Free) -> Ints:
        """Returns each node's size for Slurm: the tasks that fit, or 1 with a topology."""
        shape, cpus = self.needs.shape, free.cpus
        if self._leaves is not None:
            return np.ones_like(cpus)
        if shape.memory_per == "cpu" and shape.memory_mib:
            cpus = np.minimum(cpus, free.memory_mib // shape.memory_mib)
        return (cpus // (shape.cpus_per_task or 1)).clip(1, shape.tasks_per_node)

    def _weights_of(self, free: Free, *, is_now: bool) -> Ints:
        weights: Ints = self._weights[free.rows]
        if self._prefers_busy and not is_now:
            weights = 2 * weights + (free.cpus == self._nodes.cpus[free.rows])
        if self._spreads:
            weights = weights * _MOST_CPUS - free.cpus
        if named := self.needs.required:
            weights = np.where(self._nodes.name.isin(named)[free.rows], weights.min() - 1, weights)
        return weights

    def _fit(self, free: Free, sizes: Ints, weights: Ints) -> list[int]:
        """Returns places among the free nodes, or none if it would take too many.

        A run is of neighbours, or of the nodes of a leaf switch. Of those with the lowest weight,
        it takes the smallest that will do, or else the largest and looks again. For a last node
        it takes the tightest fit.
        """
        rows, offered = free.rows, free.units.tolist()
        keys = rows - np.arange(len(rows)) if self._leaves is None else self._leaves[rows]
        breaks = np.flatnonzero((keys[1:] != keys[:-1]) | (weights[1:] != weights[:-1])) + 1
        firsts = [0, *breaks.tolist()]
        totals = (np.add.reduceat(one, firsts).tolist() for one in (sizes, free.units))
        ends = [*firsts[1:], len(rows)]
        runs = sorted(zip(weights[firsts].tolist(), firsts, ends, *totals, strict=True))
        least, most = min(self._wanted_nodes, len(rows)), self._most_nodes
        wanted, chosen = self.wanted, list[int]()
        for _, equals in itertools.groupby(runs, key=lambda run: run[0]):
            left = [_Run(*run[1:]) for run in equals]
            while left and len(chosen) < most:
                nodes = least - len(chosen)
                enough = [
                    one for one in left if one.end - one.first >= nodes and one.units >= wanted
                ]
                left.remove(run := min(enough, key=_SIZE) if enough else max(left, key=_SIZE))
                places: Sequence[int] = range(run.first, run.end)
                if nodes <= 1 and (single := [one for one in places if offered[one] >= wanted]):
                    places = [min(single, key=sizes.item)]
                for place in places:
                    if offered[place] >= wanted or len(chosen) + 1 < most:
                        chosen.append(place)
                        if (wanted := wanted - offered[place]) <= 0 and len(chosen) >= least:
                            return chosen
        return []
