"""This module draws the first run of each pair of nodes as a square in a matrix."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from launcher.core.spec import Figure
from launcher.models import Run
from launcher.node_checks.analysis import Group
from launcher.verdicts.outliers import NodeTest, Purpose
from queues.units import with_unit

# A larger matrix is unreadable, so a larger group shows only the nodes that matter most.
MAX_NODES = 32

_STEP, _FONT, _LONGEST_LABEL = 10, 6, 24
_OUTLINES = {
    "normal": "m.5 .5h9v9h-9z",
    "slow": "m.5 .5h9l-4.5 9z",
    "failing": "m1.5 1.5l7 7m0-7l-7 7",
    "unclear": "m4 4h2v2h-2z",
}


@dataclass(frozen=True, slots=True)
class Square:
    x: int
    y: int
    state: str
    url: str
    text: str

    @property
    def path(self) -> str:
        return f"M{self.x} {self.y}{_OUTLINES[self.state]}"


class Matrix:
    def __init__(self, group: Group, figure: Figure, blamed: Collection[str]) -> None:
        self._comparison, self._figure = group.comparison, figure
        pairs = [(test, run) for test, run in group.tests if test.purpose == Purpose.FIRST]
        chosen = self._nodes_to_show([test for test, _ in pairs], blamed)
        nodes = [node for node in group.nodes if node in chosen]
        at = {node: _STEP * number for number, node in enumerate(nodes)}
        states = Counter(self._state(test) for test, _ in pairs)
        self.counts = {state: states[state] for state in _OUTLINES if states[state]}
        self.squares = [
            Square(at[x], at[y], self._state(test), run.get_absolute_url(), self._text(test, run))
            for test, run in pairs
            if chosen.issuperset(test.nodes)
            for x, y in (test.nodes, test.nodes[::-1])
        ]
        self.squares.sort(key=lambda square: (square.y, square.x))
        self.labels = [(_shortened(node), at[node] + _STEP // 2, node in blamed) for node in nodes]
        self.is_whole = len(nodes) == len(group.nodes)
        self.side = _STEP * len(nodes)
        margin = math.ceil(_FONT * (0.66 * max(len(text) for text, *_ in self.labels) + 1))
        whole = margin + self.side + 1
        self.box, self.pixels = f"{-margin} {-margin} {whole} {whole}", round(1.8 * whole)

    def _nodes_to_show(self, pairs: list[NodeTest], blamed: Collection[str]) -> set[str]:
        """Picks the blamed nodes, then those with the most bad pairs, then their partners."""
        bad = Counter(node for t in pairs if self._comparison.is_bad(t) for node in t.nodes)
        near = sorted(pairs, key=lambda test: -max(bad[node] for node in test.nodes))
        worst = sorted(bad, key=lambda node: (node not in blamed, -bad[node]))
        ranked = dict.fromkeys([*worst, *(node for test in near for node in test.nodes)])
        return set(list(ranked)[:MAX_NODES])

    def _state(self, test: NodeTest) -> str:
        if self._comparison.is_bad(test):
            return "failing" if test.has_failed else "slow"
        return "unclear" if self._comparison.speed(test.figure) is None else "normal"

    def _text(self, test: NodeTest, run: Run) -> str:
        said = run.status
        if test.figure is not None:
            said = with_unit(test.figure, self._figure.unit)
        if (speed := self._comparison.speed(test.figure)) is not None:
            said += f", {speed:.0%} of the usual speed"
        return f"{' and '.join(test.nodes)}\n{said}"


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_LABEL else f"…{name[1 - _LONGEST_LABEL :]}"
