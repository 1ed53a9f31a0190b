"""Points side by side: which columns, in what order, and which is best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from launcher.core.spec import Figure
from launcher.models import Sweep
from launcher.results import columns
from launcher.results.columns import Column
from launcher.results.rows import Row
from queues.notation import wording


@dataclass(frozen=True, slots=True)
class Cell:
    value: float | None
    spread: float | None
    is_best: bool


class Table:
    def __init__(self, sweeps: Sequence[Sweep], rows: Sequence[Row]) -> None:
        """The sweeps are of one template, oldest first."""
        self.sweeps, self.rows = sweeps, rows
        self._titles = {sweep.pk: _name(sweep, sweeps) for sweep in sweeps}

    @cached_property
    def columns(self) -> list[Column]:
        spec = self.sweeps[-1].template.spec
        own = columns.telling(spec, [row.values for row in self.rows])
        return [Column("sweep", "Sweep"), *own] if len(self.sweeps) > 1 else own

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """Those that some point has."""
        measured = {key for row in self.rows for key in row.figures}
        found: dict[str, Figure] = {}
        for sweep in reversed(self.sweeps):
            for key, figure in sweep.figures.items():
                if key in measured and found.setdefault(key, figure).unit != figure.unit:
                    found[key] = replace(found[key], unit="units differ", better="neither")
        return found

    @cached_property
    def _best(self) -> dict[str, float]:
        found = {}
        for key, figure in self.figures.items():
            every = [row.figures[key] for row in self.rows if key in row.figures]
            if figure.better != "neither" and len(set(every)) > 1:
                found[key] = max(every) if figure.better == "higher" else min(every)
        return found

    def write(self, column: Column, value: Any) -> str:
        return self._titles[value] if column.key == "sweep" else column.write(value)

    def label(self, row: Row, among: Sequence[Column] | None = None) -> str:
        parts = (
            self._titles[row.sweep.pk] if one.key == "sweep" else one.named(row.values.get(one.key))
            for one in (self.columns if among is None else among)
        )
        return ", ".join(filter(None, parts))

    def cells(self, row: Row) -> list[Cell]:
        return [
            Cell(value, row.spread(key), value is not None and value == self._best.get(key))
            for key in self.figures
            for value in [row.figures.get(key)]
        ]

    def ranked(self, key: str) -> list[Row]:
        """Those that have this figure, the best first."""
        sign = 1 if self.figures[key].better == "lower" else -1
        having = (row for row in self.rows if key in row.figures)
        return sorted(having, key=lambda row: sign * row.figures[key])

    def sorted(self, order: str) -> list[Row]:
        """By a column or `figure:key`, downwards after a minus. Blanks come last either way."""
        key = order.removeprefix("-")

        def value(row: Row) -> Any:
            if key == "status":
                return row.shown.status
            is_figure = key.startswith("figure:")
            return (
                row.figures.get(key.removeprefix("figure:")) if is_figure else row.values.get(key)
            )

        having = [row for row in self.rows if value(row) is not None]
        having.sort(key=lambda row: in_order(value(row)), reverse=order != key)
        return [*having, *(row for row in self.rows if value(row) is None)]


def in_order(value: Any) -> tuple[bool, float, str]:
    """Numbers by size, also where they are text, and then the rest."""
    try:
        return False, float(value), ""
    except (TypeError, ValueError):
        return True, 0, str(value or "")


def _name(sweep: Sweep, among: Sequence[Sweep]) -> str:
    is_unique = sum(other.title == sweep.title for other in among) == 1
    return sweep.title if is_unique else f"{sweep.title}, {wording.clock(sweep.created_at)}"
