from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.views.decorators.http import require_safe

from launcher import visibility
from launcher.models import Run, Sweep
from launcher.results import columns, export, heat_maps, matching, plots, rows
from launcher.results.columns import Column
from launcher.results.table import Table
from launcher.verdicts.verdict import Verdicts
from queues.filter_forms import Choice, FilterForm
from queues.web.views.pages import page, person, render_page

MAX_COMPARED = 100
PER_PAGE = 100


class Picker(FilterForm):
    def pick(self, name: str, label: str, labels: dict[str, str]) -> str:
        """Adds a field for choosing among `labels`, and returns the choice or else the first."""
        first = next(iter(labels), "")
        if len(labels) > 1:
            self.fields[name] = Choice(labels[first], {**labels, first: ""}, label=label)
        typed: str = self.data.get(name, "")
        return typed if typed in labels else first


class Axes(Picker):
    def __init__(self, request: HttpRequest, table: Table) -> None:
        super().__init__(request.GET)
        labels = {key: figure.label for key, figure in table.figures.items()}
        self.figure = self.pick("figure", "Metric", labels)
        offered = table.columns if table.can_rank(self.figure) else []
        by_key = {column.key: column for column in sorted(offered, key=_as_an_axis)}
        self.across = by_key.get(self.pick("x", "Across", {k: c.label for k, c in by_key.items()}))
        others = [column for column in by_key.values() if column != self.across]
        if across := self.across:  # one that follows from it would give a diagonal
            points = [row.values for row in table.rows]
            along = columns.distinct(points, [across])
            others.sort(key=lambda column: columns.distinct(points, [across, column]) == along)
        self.down = by_key.get(self.pick("y", "Down", {c.key: c.label for c in others}))


def _as_an_axis(column: Column) -> tuple[bool, bool, bool]:
    is_scale = bool(column.parameter and column.parameter.scales)
    return column.key != "sweep", not is_scale, not column.is_numeric


def context_of(request: HttpRequest, sweeps: list[Sweep], runs: QuerySet[Run]) -> dict[str, Any]:
    with_texts = _may_read_texts(request, sweeps)
    table = Table(sweeps, rows.of(sweeps, runs, with_texts=with_texts))
    axes, verdicts = Axes(request, table), Verdicts(person(request), table)
    comparison = verdicts.comparison
    listed, status = table.sorted(request.GET.get("sort", "")), request.GET.get("status")
    if status:
        listed = [row for row in listed if any(run.status == status for run in row.runs)]
    if label := request.GET.get("verdict"):
        judged = verdicts.by_row
        listed = [row for row in listed if row in judged and judged[row].worst.label == label]
    shown = Paginator(listed, PER_PAGE).get_page(request.GET.get("page"))
    first, last = _around_the_metrics(table)
    lines: list[dict[str, Any]] = [
        {
            "row": row,
            "texts": [(c, table.write(c, row.values.get(c.key))) for c in first],
            "last_texts": [(c, table.write(c, row.values.get(c.key))) for c in last],
            "shape": columns.shape(row.values),
            "cells": table.cells(row),
            "verdict": verdicts.by_row.get(row),
            "change": comparison.changes.get(row),
            "is_baseline": comparison.is_baseline(row),
            "why_not": comparison.why_not(row) if comparison.has_baselines else "",
        }
        for row in shown
    ]
    reasons = defaultdict(list)
    for line in (line for line in lines if line["why_not"]):
        reasons[line["why_not"]].append(table.number(line["row"]))
    unmatched = comparison.unmatched if comparison.has_baselines else 0
    return {
        "table": table,
        "places": table.places,
        "headings": _headings(table, request.GET.get("sort", "")),
        "axes": axes,
        "page": shown,
        "lines": lines,
        "has_shapes": any(line["shape"] for line in lines),
        "has_changes": bool(comparison.changes or unmatched),
        "verdicts": verdicts,
        "regressions": comparison.regressions,
        "unmatched": unmatched,
        "reasons": list(reasons.items()),
        "are_points_named": len(reasons) > 1 or unmatched < len(table.rows),
        "differing_texts": matching.differing_texts(sweeps),
        "may_read_texts": with_texts,
        **(charts(table, axes) if axes.figure else {}),
    }


def _may_read_texts(request: HttpRequest, sweeps: Sequence[Sweep]) -> bool:
    return all(visibility.may_read_texts(person(request), sweep) for sweep in sweeps)


def charts(table: Table, axes: Axes) -> dict[str, Any]:
    key, across, down, ranked = axes.figure, axes.across, axes.down, table.ranked(axes.figure)
    figure = table.figures[key]
    along = plots.against(table, key, across) if across else None
    has_winner = len(ranked) > 1 and figure.better != "neither" and table.can_rank(key)
    return {
        "figure": figure,
        "axes": axes,
        "best": (ranked[0], table.label(ranked[0]), ranked[0].figures[key]) if has_winner else None,
        "plots": [*plots.of_best_curves(table, key), *filter(None, [along])],
        "heat": heat_maps.heat_map(table, key, across, down) if across and down else None,
        "spread": plots.spread(table, key),
    }


def _around_the_metrics(table: Table) -> tuple[list[Column], list[Column]]:
    """Imported logs can differ in so much that their metrics would be pushed off the screen."""
    is_wide = len(table.columns) > 6 and all(sweep.is_import for sweep in table.sweeps)
    return (table.columns[:2], table.columns[2:]) if is_wide else (table.columns, [])


def _headings(table: Table, order: str) -> dict[str, list[dict[str, Any]]]:
    def heading(key: str, label: str, first: str, **more: Any) -> dict[str, Any]:
        state = {key: "ascending", f"-{key}": "descending"}.get(order, "")
        then = {"ascending": f"-{key}", "descending": key}.get(state, first)
        return {"label": label, "state": state, "sort": then, **more}

    figures = []
    for name, one in table.figures.items():
        key = f"figure:{name}"
        best_first = key if one.better == "lower" else f"-{key}"
        figures.append(heading(key, one.label, best_first, unit=one.unit, is_number=True))
    first, last = _around_the_metrics(table)
    return {
        "columns": [heading(c.key, c.label, c.key, is_number=c.is_numeric) for c in first],
        "last_columns": [heading(c.key, c.label, c.key, is_number=c.is_numeric) for c in last],
        "status": [heading("status", "Status", "status")],
        "figures": figures,
    }


def selected(request: HttpRequest) -> tuple[list[Sweep], QuerySet[Run]]:
    """Returns sweeps, oldest first, and runs. `sweep=7` is a sweep, and `point=7.2` a point."""
    whole = _numbers(request.GET.getlist("sweep"))
    points = [_numbers(one.split(".")) for one in request.GET.getlist("point")[: 5 * PER_PAGE]]
    wanted = Q(sweep__in=whole)
    for sweep_id in {point[0] for point in points if len(point) == 2}:
        wanted |= Q(sweep=sweep_id, point__in=[p[-1] for p in points if p[:-1] == [sweep_id]])
    runs = visibility.visible_runs(person(request)).filter(wanted)
    found = visibility.visible_sweeps(person(request)).filter(pk__in=runs.values("sweep"))
    sweeps = list(found[:MAX_COMPARED])[::-1]
    return sweeps, runs.filter(sweep__in=sweeps)


def _numbers(texts: Sequence[str]) -> list[int]:
    return [int(text) for text in texts if text.isdecimal() and len(text) < 10]


@page
def compare(request: HttpRequest) -> HttpResponse:
    sweeps, runs = selected(request)
    kinds = sorted({sweep.template_name for sweep in sweeps})
    picked = request.GET.copy()
    for name in set(picked) - {"sweep", "point"}:
        del picked[name]
    context = {
        "sweeps": sweeps,
        "kinds": kinds,
        "picked": picked,
        "selection": picked.urlencode(),
        **(context_of(request, sweeps, runs) if len(kinds) == 1 else {}),
    }
    return render_page(request, "launcher/compare.html", context)


@require_safe
def download(request: HttpRequest, kind: str) -> HttpResponseBase:
    sweeps, runs = selected(request)
    response: HttpResponseBase
    if not sweeps:
        raise Http404
    if kind == "csv":
        response = HttpResponse(export.as_csv(sweeps, runs), "text/csv; charset=utf-8")
    elif kind == "json":
        response = JsonResponse(export.records(sweeps, runs), safe=False)
    elif _may_read_texts(request, sweeps):
        response = StreamingHttpResponse(
            export.as_zip(sweeps, runs), content_type="application/zip"
        )
    else:
        raise Http404
    response["Content-Disposition"] = f'attachment; filename="{file_name(sweeps)}.{kind}"'
    return response


def file_name(sweeps: Sequence[Sweep]) -> str:
    return f"{sweeps[0].template_name}-{sweeps[0].pk}" if len(sweeps) == 1 else "comparison"
