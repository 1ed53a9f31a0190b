"""This module lays out points as a table, choosing the columns, the order and the best values."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from launcher.core.names import HOSTS, LOG_FILE
from launcher.core.spec import Figure
from launcher.models import Sweep
from launcher.results import columns
from launcher.results.columns import Column
from launcher.results.rows import Row
from queues import formatting

Clock = Callable[[datetime], str]

_WHAT_IS_MEASURED = (
    *("collective", "test", "min_size", "max_size"),
    *("rw", "phases", "variant", "precision"),
)


@dataclass(frozen=True, slots=True)
class Cell:
    value: float | None
    spread: float | None
    is_best: bool


class Table:
    def __init__(
        self, sweeps: Sequence[Sweep], rows: Sequence[Row], clock: Clock = formatting.clock
    ) -> None:
        """The sweeps are of one template, oldest first. `clock` dates those of the same title."""
        self.sweeps, self.rows = sweeps, rows
        self._titles = {sweep.pk: _name(sweep, sweeps, clock) for sweep in sweeps}

    @cached_property
    def columns(self) -> list[Column]:
        spec = self.sweeps[-1].template.spec
        own = columns.distinguishing(spec, [row.values for row in self.rows], self._traits)
        own.sort(key=lambda column: column.key != LOG_FILE)
        return [Column("sweep", "Sweep"), *own] if len(self.sweeps) > 1 else own

    @cached_property
    def unlike(self) -> list[str]:
        """Returns the labels of the values that make imported logs measure different things."""
        if not any(sweep.is_import for sweep in self.sweeps):
            return []
        measured = [row.values for row in self.rows if row.valid]
        return [
            column.label
            for column in columns.named(self.sweeps[-1].template.spec, _WHAT_IS_MEASURED)
            if len({values.get(column.key) for values in measured}) > 1
        ]

    @cached_property
    def places(self) -> str:
        """Names the clusters, partitions and GPU models, like "alpha, partition gpu (H100)"."""
        found: dict[str, dict[str, None]] = defaultdict(dict)
        for row in (row for row in self.rows if not row.sweep.is_import):
            values, seen = row.values, row.shown.gpu_model
            model = (seen or values["gpu_model"]) if values["gpus_per_node"] else ""
            place = f"{values['cluster']}, partition {values['partition']}"
            found[place][formatting.model_name(model)] = None
        return "; ".join(
            f"{place} ({', '.join(filter(None, models))})".removesuffix(" ()")
            for place, models in found.items()
        )

    def can_rank(self, key: str) -> bool:
        return not self.unlike and key not in self._mixed

    @cached_property
    def _traits(self) -> set[str]:
        """Returns the keys that get a column even if other values tell the points apart."""
        found = {name for row in self.rows for name in row.traits} - {HOSTS}
        if any(sweep.is_import for sweep in self.sweeps):
            found.add(LOG_FILE)
        if len({row.hardware for row in self.rows if row.valid}) > 1:
            found.add("hardware")
        for column in columns.of_parameters(self.sweeps[-1].template.spec):
            if len({sweep.typed.get(column.key, "").strip() for sweep in self.sweeps}) > 1:
                found.add(column.key)
        return found

    @cached_property
    def _mixed(self) -> set[str]:
        """Returns the keys of the figures that the sweeps define in different ways."""
        ways = defaultdict(set)
        for sweep in self.sweeps:
            for key, figure in sweep.figures.items():
                ways[key].add((figure.unit, figure.take, figure.better))
        return {key for key, some in ways.items() if len(some) > 1}

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """Returns the figures that at least one point has."""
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
            if figure.better != "neither" and self.can_rank(key) and len(set(every)) > 1:
                found[key] = max(every) if figure.better == "higher" else min(every)
        return found

    def write(self, column: Column, value: Any) -> str:
        return self._titles[value] if column.key == "sweep" else column.write(value)

    def label(self, row: Row, among: Sequence[Column] | None = None) -> str:
        among = self.columns if among is None else among
        if row.sweep.is_import and any(one.key == LOG_FILE for one in among):
            among = [one for one in among if one.key in ("sweep", LOG_FILE)]  # which says it all
        parts = (
            self._titles[row.sweep.pk] if one.key == "sweep" else one.named(row.values.get(one.key))
            for one in among
        )
        return ", ".join(filter(None, parts))

    def number(self, row: Row) -> str:
        """Returns the point's number, with its sweep's title if there are several sweeps."""
        of = f" of “{self._titles[row.sweep.pk]}”" if len(self.sweeps) > 1 else ""
        return f"{row.shown.point}{of}"

    def cells(self, row: Row) -> list[Cell]:
        return [
            Cell(value, row.spread(key), value is not None and value == self._best.get(key))
            for key in self.figures
            for value in [row.figures.get(key)]
        ]

    def ranked(self, key: str) -> list[Row]:
        """Returns the rows that have this figure, the best first."""
        sign = 1 if self.figures[key].better == "lower" else -1
        having = (row for row in self.rows if key in row.figures)
        return sorted(having, key=lambda row: sign * row.figures[key])

    def sorted(self, order: str) -> list[Row]:
        """Sorts by a column or `figure:key`, descending after a minus. Blanks always come last."""
        key = order.removeprefix("-")

        def value(row: Row) -> Any:
            if key == "status":
                return row.shown.status
            if key.startswith("figure:"):
                return row.figures.get(key.removeprefix("figure:"))
            return row.values.get(key)

        having = [row for row in self.rows if value(row) is not None]
        having.sort(key=lambda row: in_order(value(row)), reverse=order != key)
        return [*having, *(row for row in self.rows if value(row) is None)]


def in_order(value: Any) -> tuple[bool, float, str]:
    """Returns a sort key that puts numbers first, by size, even if they are text."""
    try:
        return False, float(value), ""
    except (TypeError, ValueError):
        return True, 0, str(value or "")


def _name(sweep: Sweep, among: Sequence[Sweep], clock: Clock) -> str:
    """Returns a unique title, since plot lines with the same name would be merged."""
    times = [clock(other.created_at) for other in among if other.title == sweep.title]
    if len(times) == 1:
        return sweep.title
    time = clock(sweep.created_at)
    return f"{sweep.title}, {time if times.count(time) == 1 else f'sweep {sweep.pk}'}"
