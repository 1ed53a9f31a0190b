"""Builds the line plots that templates/launcher/parts/plot.html draws."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from launcher.core.spec import Figure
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
MAX_MARKS = 60  # A series with more shows them only on hover.

Points = Sequence[tuple[Any, float, str]]  # x, y, and the tooltip


@dataclass(frozen=True, slots=True)
class Mark:
    x: float
    y: float
    text: str


@dataclass(frozen=True, slots=True)
class Series:
    label: str
    path: str
    marks: list[Mark]
    is_dense: bool


@dataclass(frozen=True, slots=True)
class Plot:
    title: str
    summary: str
    x_label: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    series: list[Series]
    ideal: str = ""  # a path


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
            yield _plot(f"{y_label} by {x_label.lower()}", about, x_label, across, up, series)


def of_best_curves(table: Table, key: str) -> Iterator[Plot]:
    ranked, which = table.ranked(key), "best"
    if not table.can_rank(key):
        ranked, which = [row for row in table.rows if key in row.figures], "first"
    shown = ranked[:MAX_SERIES]
    outputs = RunOutput.objects.only("curves").in_bulk([_typical(row, key) for row in shown])
    # A log with several tests has a curve for each in one plot, which leaves room for fewer points.
    each = (Counter(curve["y_label"] for curve in one.curves) for one in outputs.values())
    most = max((count for counts in each for count in counts.values()), default=1)
    shown = sorted(shown[: max(1, MAX_SERIES // most)], key=table.rows.index)
    summary = f"the {which} {len(shown)} of {len(ranked):,} points" if ranked[len(shown) :] else ""
    labelled = ((table.label(row), outputs.get(_typical(row, key))) for row in shown)
    return of_curves([(label, one) for label, one in labelled if one], summary)


def against(table: Table, key: str, column: Column) -> Plot | None:
    """Plots a figure over one swept value, with ideal scaling if that value is the job's size."""
    figure = table.figures[key]
    rows = [row for row in table.ranked(key) if row.values.get(column.key) is not None]
    xs = sorted({row.values[column.key] for row in rows}, key=in_order)
    if len(xs) < 2 or column.key == "log_file":
        return None
    lines, is_best_only = _lines(table, rows, column)

    def write(value: Any) -> str:
        return table.write(column, value)

    # A log with several jobs may have a list of sizes where another has one.
    is_numeric = column.is_numeric and not any(isinstance(x, str) for x in xs)
    ideal = _ideal(figure, column) if is_numeric else None
    series: dict[str, Points] = {}
    for name, by_x in lines.items():
        ordered = sorted(by_x.items(), key=lambda pair: in_order(pair[0]))
        first = ordered[0][0], ordered[0][1].figures[key]
        points = []
        for x, row in ordered:
            y = row.figures[key]
            text = f"{table.label(row, None if is_best_only else [column])}: "
            text += with_unit(y, figure.unit)
            if ideal and x != first[0] and (best := ideal(*first, x)):
                text += f", {y / best:.0%} of ideal"
            points.append((x, y, text))
        series[name] = points
    starts = [(points[0][0], points[0][1], points) for points in series.values()]
    ideals = [[(x, ideal(x0, y0, x)) for x, _, _ in some] for x0, y0, some in starts if ideal]
    across = axes.at_values(xs, write) if is_numeric else axes.categories(xs, write)
    measured = [y for some in series.values() for _, y, _ in some]
    up = axes.linear([*measured, *(y for some in ideals for _, y in some)]).vertical()
    about = (figure.unit, "the best point at each" if is_best_only else "")
    return _plot(
        f"{figure.label} by {_in_a_sentence(column.label)}",
        ", ".join(filter(None, about)),
        column.label,
        across,
        up,
        series,
        " ".join(_path(some, across, up) for some in ideals if len(some) > 1),
        is_joined=not any(in_order(x)[0] or isinstance(x, bool) for x in xs),
    )


def _lines(
    table: Table, ranked: list[Row], column: Column
) -> tuple[dict[str, dict[Any, Row]], bool]:
    """Makes a line for each setting of the other values, or one of the best points if too many."""
    points = [row.values for row in ranked]
    along = columns.distinct(points, [column])
    others = [one for one in table.columns if columns.distinct(points, [column, one]) > along]
    count = columns.distinct(points, others)
    is_best_only = count > MAX_SERIES or count == len(ranked) > 1
    lines: dict[str, dict[Any, Row]] = defaultdict(dict)
    having = set(ranked)
    for row in ranked if is_best_only else (one for one in table.rows if one in having):
        name = "" if is_best_only else table.label(row, others)
        lines[name].setdefault(row.values[column.key], row)
    return lines, is_best_only


def _ideal(figure: Figure, column: Column) -> Callable[[float, float, float], float] | None:
    if not (column.parameter and column.parameter.scales) or figure.scaling == "none":
        return None
    return lambda x0, y0, x: y0 * x / x0 if figure.scaling == "linear" and x0 else y0


def _typical(row: Row, key: str) -> int:
    """Returns the id of the repeat that is nearest to the median."""
    having = (run for run in row.valid if key in run.figures)
    return min(having, key=lambda run: abs(run.figures[key] - row.figures[key])).pk


def _plot(
    title: str,
    summary: str,
    x_label: str,
    across: Scale,
    up: Scale,
    series: Mapping[str, Points],
    ideal: str = "",
    *,
    is_joined: bool = True,
) -> Plot:
    drawn = [
        Series(
            name,
            _path(points, across, up) if is_joined else "",
            [
                Mark(across.place(x), up.place(y), f"{name}. {text}".lstrip(". "))
                for x, y, text in points[:: 1 + len(points) // 500]
            ],
            len(points) > MAX_MARKS,
        )
        for name, points in series.items()
    ]
    return Plot(title, summary, x_label, across.ticks, up.ticks, drawn, ideal)


def _path(points: Sequence[Sequence[Any]], across: Scale, up: Scale) -> str:
    return "M" + " ".join(f"{across.place(p[0])},{up.place(p[1]):.2f}" for p in points)


def _in_a_sentence(label: str) -> str:
    return label if label[1:2].isupper() else label[:1].lower() + label[1:]
