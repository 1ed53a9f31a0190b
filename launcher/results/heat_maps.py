"""This module builds a heat map of one figure over two swept values."""

from dataclasses import dataclass
from typing import Any

from launcher.results.columns import Column
from launcher.results.rows import Row
from launcher.results.table import Table, in_order
from queues.units import with_unit

MAX_ACROSS = 32
SHADES = 5


@dataclass(frozen=True, slots=True)
class Tile:
    row: Row
    value: float | None
    shade: int  # from 1, the worst
    text: str


@dataclass(frozen=True, slots=True)
class HeatMap:
    headings: list[str]
    lines: list[tuple[str, list[Tile | None]]]
    is_best_only: bool


def heat_map(table: Table, key: str, across: Column, down: Column) -> HeatMap | None:
    """Where no point has the figure, the tile says why: out of memory is a result too."""
    ranked = table.ranked(key)
    chosen: dict[tuple[Any, Any], Row] = {}
    for row in (*ranked, *table.rows):
        chosen.setdefault((row.values.get(across.key), row.values.get(down.key)), row)
    xs, ys = (sorted({place[n] for place in chosen}, key=in_order) for n in (0, 1))
    if len(chosen) <= max(len(xs), len(ys)) or max(len(xs), len(ys)) > MAX_ACROSS:
        return None
    figure = table.figures[key]
    shown = [row.figures[key] for row in chosen.values() if key in row.figures]
    worst, best = sorted((min(shown), max(shown)), reverse=figure.better == "lower")

    def tile(row: Row) -> Tile:
        value = row.figures.get(key)
        if value is None:
            return Tile(row, None, 0, f"{table.label(row)}: {row.shown.status}")
        share = (value - worst) / (best - worst) if best != worst else 0.5
        text = f"{table.label(row)}: {with_unit(value, figure.unit)}"
        return Tile(row, value, min(SHADES, 1 + int(share * SHADES)), text)

    lines = [
        (table.write(down, y), [tile(chosen[x, y]) if (x, y) in chosen else None for x in xs])
        for y in ys
    ]
    headings = [table.write(across, x) for x in xs]
    return HeatMap(headings, lines, len(chosen) < len(table.rows))
