"""Builds the chart of how much each point's repeats differ from each other."""

from dataclasses import dataclass

from launcher.core.spec import Figure
from launcher.results.plots import Mark
from launcher.results.rows import Row
from launcher.results.table import Table
from queues.units import with_unit
from queues.web.charts import axes
from queues.web.charts.axes import Tick

MAX_SPREADS = 12


@dataclass(frozen=True, slots=True)
class Spread:
    figure: Figure
    summary: str
    ticks: list[Tick]
    lanes: list[tuple[str, float, list[Mark]]]  # each with the place of its median


def spread(table: Table, key: str) -> Spread | None:
    """Plots repeats relative to their median, so that points of any speed can share an axis."""
    repeated = [row for row in table.rows if row.spread(key) is not None]
    if not repeated:
        return None
    widest = sorted(repeated, key=lambda row: -(row.spread(key) or 0))[:MAX_SPREADS]
    figure = table.figures[key]

    def off(row: Row, value: float) -> float:
        return 100 * (value - row.figures[key]) / abs(row.figures[key])

    reach = max(1, *(abs(off(row, value)) for row in widest for value in row.samples(key)))
    scale = axes.linear([-reach, reach], margin=4)
    lanes = [
        (
            table.label(row) or "All repeats",
            scale.place(0),
            [
                Mark(scale.place(off(row, value)), 50, with_unit(value, figure.unit))
                for value in sorted(row.samples(key))[:: 1 + len(row.valid) // 100]
            ],
        )
        for row in sorted(widest, key=repeated.index)
    ]
    summary = f", the widest {len(widest)} of {len(repeated):,}" if repeated[MAX_SPREADS:] else ""
    ticks = [Tick(tick.at, f"{tick.label}%".replace("-", "−")) for tick in scale.ticks]
    return Spread(figure, f"around each median{summary}", ticks, lanes)
