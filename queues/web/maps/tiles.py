"""This module draws nodes as tiles: small bars, filled from the left as far as they are held."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from queues.capacity.classes import BUSY, STATUSES, Status
from queues.capacity.occupancy import Occupancy
from queues.snapshot.columns import Categorical, Ints, Mask

# A tile is 8 by 5 units, and the next begins one unit after it.
PARTS, ACROSS, DOWN = 8, 9, 6

_IS_BUSY = np.array([status in BUSY for status in STATUSES])
# Each shape is an SVG path of some width that ends where it began, at its own top left.
_FULL, _THIN = "h{0}v5h-{0}z", "m0 1.7h{0}v1.6h-{0}zm0-1.7"
_SHAPES = {
    **dict.fromkeys(("stranded", "planned", "reserved", "powered_down", "unknown"), _THIN),
    **dict.fromkeys(("unmeasured", "speed-unclear"), _THIN),
    "speed-slow": "h8l-4 5z",
    "held-idle": "m4.5 0h3.5v3.5zm-4.5 0",
    "cross": "m2.5 1l3 3m0-3l-3 3m-2.5-4",
    "slash": "m5.5 1l-3 3m-2.5-4",
    "dot": "m.5 2.5h.01m-.51-2.5",
}
_MARKS = {"down": "cross", "speed-failing": "cross", "draining": "slash"}


@dataclass(frozen=True)
class Tiles:
    """Each array has an entry for every node of a snapshot. Amounts are in eighths of a node."""

    busy: Ints
    busy_style: Categorical[str]
    idle_status: Ints  # This is the class of the rest.
    mine: Ints
    has_held_idle: Mask

    @classmethod
    def of(cls, occupancy: Occupancy, amounts: Ints) -> "Tiles":
        """Builds tiles from `occupancy.amounts`. A node that is out of service shows only that."""
        is_out, count = occupancy.is_out_of_service, amounts.shape[1]
        busy = _eighths(amounts[_IS_BUSY].sum(axis=0), amounts.sum(axis=0)) * ~is_out
        idle_status = np.where(
            is_out, occupancy.idle.status, (amounts.T * ~_IS_BUSY).argmax(axis=1)
        )
        style = Categorical.filled(Status.OTHERS.value, count)
        return cls(busy, style, idle_status, np.zeros_like(busy), np.zeros(count, np.bool_))

    def with_mine(self, own: Ints, total: Ints) -> "Tiles":
        return replace(self, mine=np.minimum(self.busy, _eighths(own, total)))

    def filled_with(self, styles: Categorical[str]) -> "Tiles":
        return replace(self, busy=np.full_like(self.busy, PARTS), busy_style=styles)

    def styles_of(self, rows: Ints) -> set[str]:
        """Returns the styles that these nodes' tiles are drawn in."""
        busy, mine = self.busy[rows], self.mine[rows]
        found = {*self.busy_style.take(rows[busy > mine]).values}
        found |= {STATUSES[code].value for code in np.unique(self.idle_status[rows[busy < PARTS]])}
        return found | ({Status.MINE.value} if mine.any() else set())

    def paths(self, rows: Ints, across: int) -> str:
        """Returns SVG that draws these nodes, with `across` of them in each line."""
        return _paths(self._codes[rows].tobytes(), tuple(self.busy_style.values), across)

    @cached_property
    def _codes(self) -> Any:
        columns = self.mine, self.busy, self.busy_style.codes, self.idle_status, self.has_held_idle
        return np.column_stack(columns).astype(np.uint8)


def _eighths(part: Ints, total: Ints) -> Ints:
    """Rounds so that neither a small part nor a small rest disappears."""
    rounded = np.rint(PARTS * part / total.clip(1)).astype(np.int64)
    eighths: Ints = np.clip(rounded, part > 0, PARTS - (part < total))
    return eighths


@lru_cache(maxsize=4096)
def _parts(codes: bytes, styles: tuple[str, ...]) -> list[tuple[str, int, str]]:
    """Returns what one tile consists of: each part's style, its left edge and its shape."""
    mine, busy, style, status, has_held_idle = codes
    spans = (
        (Status.MINE.value, 0, mine),
        (styles[style], mine, busy),
        (STATUSES[status].value, busy, PARTS),
    )
    drawn = [(name, left, right - left) for name, left, right in spans if right > left]
    marks = [_MARKS[name] for name, _, _ in drawn if name in _MARKS]
    marks += ["dot"] * bool(mine) + ["held-idle"] * has_held_idle
    drawn += [(mark, 0, PARTS) for mark in marks]
    return [(name, left, _SHAPES.get(name, _FULL).format(width)) for name, left, width in drawn]


@lru_cache(maxsize=2048)
def _paths(codes: bytes, styles: tuple[str, ...], across: int) -> str:
    """Draws one path for each style. Styles need no escaping.

    Its moves are relative, so that the text repeats itself and is quick to compress.
    """
    moves, pens = defaultdict(list), dict[str, tuple[int, int]]()
    for place in range(len(codes) // 5):
        line, column = divmod(place, across)
        for style, left, shape in _parts(codes[5 * place : 5 * place + 5], styles):
            old_x, old_y = pens.get(style, (0, 0))
            x, y = pens[style] = ACROSS * column + left, DOWN * line
            moves[style].append(f"m{x - old_x} {y - old_y}{shape}")
    in_order = sorted(moves, key=lambda style: style in ("cross", "slash", "dot", "held-idle"))
    return "".join(f'<path class="{style}" d="{"".join(moves[style])}"/>' for style in in_order)
