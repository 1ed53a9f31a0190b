"""This module plots a figure over sizes or steps, over a swept value, and over repeats."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from launcher.core.names import LOG_FILE
from launcher.models import RunOutput
from launcher.results import columns
from launcher.results.columns import Column
from launcher.results.rows import Row
from launcher.results.table import Table, in_order
from queues import units
from queues.units import with_unit
from queues.web.charts import axes
from queues.web.charts.axes import Scale, Tick

MAX_SERIES = 6
MAX_SPREADS = 12
MAX_MARKS = 60  # A series with more shows them only on hover.

Points = Sequence[tuple[Any, float, str]]  # x, y, and the tooltip


@dataclass(frozen=True, slots=True)
class Mark:
    x: float
    y: float
    text: str


class Series:
    def __init__(
        self, label: str, points: Points, across: Scale, up: Scale, *, is_joined: bool = True
    ) -> None:
        self.label, self.is_dense = label, len(points) > MAX_MARKS
        self.path = _path(points, across, up) if is_joined else ""
        self.marks = [
            Mark(across.place(x), up.place(y), f"{label}. {text}".lstrip(". "))
            for x, y, text in points[:: 1 + len(points) // 500]
        ]


@dataclass(frozen=True, slots=True)
class Plot:
    title: str
    summary: str
    across: Scale
    up: Scale
    series: list[Series]
    ideal: str = ""  # a path


@dataclass(frozen=True, slots=True)
class Spread:
    summary: str
    ticks: list[Tick]
    lanes: list[tuple[str, list[Mark]]]  # The median is in the middle of each.


def of_curves(labelled: Sequence[tuple[str, RunOutput]], summary: str = "") -> Iterator[Plot]:
    """Yields one plot for each quantity that was measured over sizes or steps."""
    kinds: dict[tuple[str, str, str, str], dict[str, Any]] = defaultdict(dict)
    for label, output in labelled:
        for curve in output.curves:
            kind = curve["x_label"], curve["x_unit"], curve["y_label"], curve["y_unit"]
            is_named = sum(one["y_label"] == curve["y_label"] for one in output.curves) > 1
            name = ", ".join(filter(None, (label, curve["name"] if is_named else "")))
            if points := [(x, y) for x, y in curve["points"] if x > 0]:
                kinds[kind][name] = points
    for (x_label, x_unit, y_label, y_unit), curves in kinds.items():
        write = units.short_bytes if x_unit == "B" else axes.short
        series = {
            name: [(x, y, f"{x_label} {write(x)}: {with_unit(y, y_unit)}") for x, y in points]
            for name, points in list(curves.items())[:MAX_SERIES]
        }
        xs = [x for some in series.values() for x, _, _ in some]
        ys = [y for some in series.values() for _, y, _ in some]
        if len(set(xs)) > 1:
            across = axes.at_values(xs, write) if x_unit == "B" else axes.linear(xs)
            is_wide = y_unit in ("us", "µs") and 0 < 100 * min(ys) < max(ys)
            up = (axes.logarithmic if is_wide else axes.linear)(ys).vertical()
            about = ", ".join(filter(None, (y_unit, summary)))
            drawn = [Series(name, points, across, up) for name, points in series.items()]
            yield Plot(f"{y_label} by {x_label.lower()}", about, across, up, drawn)


def of_best_curves(table: Table, key: str) -> Iterator[Plot]:
    ranked, which = table.ranked(key), "best"
    if not table.can_rank(key):
        ranked, which = [row for row in table.rows if key in row.figures], "first"
    shown = ranked[:MAX_SERIES]
    outputs = RunOutput.objects.only("curves").in_bulk([row.typical(key).pk for row in shown])
    # A log with several tests has a curve for each in one plot, which leaves room for fewer points.
    each = (Counter(curve["y_label"] for curve in one.curves) for one in outputs.values())
    most = max((count for counts in each for count in counts.values()), default=1)
    shown = sorted(shown[: max(1, MAX_SERIES // most)], key=table.rows.index)
    summary = (
        f"the {which} {len(shown)} of {len(ranked):,} configurations"
        if ranked[len(shown) :]
        else ""
    )
    labelled = ((table.label(row), outputs.get(row.typical(key).pk)) for row in shown)
    return of_curves([(label, one) for label, one in labelled if one], summary)


def against(table: Table, key: str, column: Column) -> Plot | None:
    """Plots a figure over one swept value, with ideal scaling if that value is the job's size."""
    figure = table.figures[key]
    rows = [row for row in table.ranked(key) if row.values.get(column.key) is not None]
    xs = sorted({row.values[column.key] for row in rows}, key=in_order)
    if len(xs) < 2 or column.key == LOG_FILE:
        return None
    apart = _differences_of_logs(table, rows, column)
    lines, is_best_only = _lines(table, rows, column, apart)
    is_mixed = (bool(apart) and len(lines) == 1) or _mixes_node_sizes(lines, column)
    write = functools.partial(table.write, column)
    # A log with several jobs may have a list of sizes where another has one.
    is_numeric = column.is_numeric and not any(isinstance(x, str) for x in xs)
    is_size = is_numeric and column.parameter and column.parameter.scales
    has_ideal = is_size and figure.scaling != "none" and not is_mixed
    series: dict[str, list[tuple[Any, float, str]]] = defaultdict(list)
    ideals: dict[str, list[tuple[Any, float]]] = defaultdict(list)
    for name, by_x in lines.items():
        x0 = min(by_x, key=in_order)
        for x in sorted(by_x, key=in_order):
            y = by_x[x].figures[key]
            text = f"{table.label(by_x[x], None if is_best_only else [column])}: "
            text += with_unit(y, figure.unit)
            if has_ideal:
                y0 = by_x[x0].figures[key]
                ideal = y0 * x / x0 if figure.scaling == "linear" and x0 else y0
                ideals[name].append((x, ideal))
                text += f", {y / ideal:.0%} of ideal" if x != x0 and ideal else ""
            series[name].append((x, y, text))
    across = axes.at_values(xs, write) if is_numeric else axes.categories(xs, write)
    measured = [y for some in series.values() for _, y, _ in some]
    up = axes.linear([*measured, *(y for some in ideals.values() for _, y in some)]).vertical()
    about = (figure.unit, "the best configuration at each" if is_best_only else "")
    is_joined = not is_mixed and not any(in_order(x)[0] or isinstance(x, bool) for x in xs)
    return Plot(
        f"{figure.label} by {_in_a_sentence(column.label)}",
        ", ".join(filter(None, about)),
        across,
        up,
        [Series(name, some, across, up, is_joined=is_joined) for name, some in series.items()],
        " ".join(_path(some, across, up) for some in ideals.values() if len(some) > 1),
    )


def spread(table: Table, key: str) -> Spread | None:
    """Plots repeats relative to their median, so that points of any speed can share an axis."""
    repeated = [row for row in table.rows if row.spread(key) is not None]
    if not repeated:
        return None
    widest = sorted(repeated, key=lambda row: -(row.spread(key) or 0))[:MAX_SPREADS]

    def off(row: Row, value: float) -> float:
        return 100 * (value - row.figures[key]) / abs(row.figures[key])

    reach = max(1, *(abs(off(row, value)) for row in widest for value in row.samples(key)))
    scale, unit = axes.linear([-reach, reach], margin=4), table.figures[key].unit
    lanes = []
    for row in sorted(widest, key=repeated.index):
        values = sorted(row.samples(key))[:: 1 + len(row.valid) // 100]
        marks = [Mark(scale.place(off(row, one)), 50, with_unit(one, unit)) for one in values]
        lanes.append((table.label(row) or "All repeats", marks))
    summary = f", the widest {len(widest)} of {len(repeated):,}" if repeated[MAX_SPREADS:] else ""
    ticks = [Tick(tick.at, f"{tick.label}%".replace("-", "−")) for tick in scale.ticks]
    return Spread(f"around each median{summary}", ticks, lanes)


def _differences_of_logs(table: Table, rows: list[Row], column: Column) -> list[Column]:
    """Returns the columns, such as the hardware, in which imported logs must agree to be joined.

    A number may rightly grow with the plotted one, as HPL's N does with the nodes.
    """
    points = [row.values for row in rows if row.sweep.is_import]
    return [
        one
        for one in table.columns
        if not one.is_numeric
        and one.key not in (column.key, "sweep", LOG_FILE)
        and columns.distinct(points, [one]) > 1
    ]


def _lines(
    table: Table, ranked: list[Row], column: Column, apart: list[Column]
) -> tuple[dict[str, dict[Any, Row]], bool]:
    """Makes a line for each setting of the other values, or one of the best points if too many."""
    points = [row.values for row in ranked]
    along = columns.distinct(points, [column])
    others = [
        one
        for one in table.columns
        if one.key != LOG_FILE and (one in apart or columns.distinct(points, [column, one]) > along)
    ]
    count = columns.distinct(points, others)
    if is_best_only := count > MAX_SERIES or (count == len(ranked) > 1 and not apart):
        others = apart if columns.distinct(points, apart) <= MAX_SERIES else []
    is_best_only |= columns.distinct(points, [column, *others]) < len(points)  # repeated logs
    lines: dict[str, dict[Any, Row]] = defaultdict(dict)
    having = set(ranked)
    for row in ranked if is_best_only else (one for one in table.rows if one in having):
        lines[table.label(row, others)].setdefault(row.values[column.key], row)
    return lines, is_best_only


def _mixes_node_sizes(lines: dict[str, dict[Any, Row]], column: Column) -> bool:
    """Says whether a line over the job's size would join logs with different ranks per node."""
    for by_size in lines.values() if column.key in ("nodes", "ranks") else ():
        logs = (row.values for row in by_size.values() if row.sweep.is_import)
        # A log with several jobs has a list in place of either number.
        pairs = ((log.get("nodes"), log.get("ranks")) for log in logs)
        sizes = [(n, r / n) for n, r in pairs if n and isinstance(n, int) and isinstance(r, int)]
        most = max((each for _, each in sizes), default=0)
        # A line over the ranks may fill one node before it takes more.
        if any(each < most and (nodes > 1 or column.key == "nodes") for nodes, each in sizes):
            return True
    return False


def _path(points: Sequence[Sequence[Any]], across: Scale, up: Scale) -> str:
    return "M" + " ".join(f"{across.place(p[0])},{up.place(p[1]):.2f}" for p in points)


def _in_a_sentence(label: str) -> str:
    is_a_name = len(label) == 1 or label[1:2].isupper()  # like N or GPUs
    return label if is_a_name else label[:1].lower() + label[1:]
