"""A report is one HTML file that needs no server, and names none, so that it can be handed on."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from django.contrib.staticfiles import finders
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.safestring import SafeString
from django.views.decorators.http import require_safe

from launcher import visibility
from launcher.core.catalog import BUILT_IN
from launcher.core.redaction import HIDDEN, redact
from launcher.models import Run, RunOutput, Sweep
from launcher.results import columns, rows, system
from launcher.results.rows import Row
from launcher.results.table import Table
from launcher.verdicts.verdict import Verdicts
from launcher.views import node_checks, results
from queues.scheduler import hostlist
from queues.web.views.pages import person

MAX_SCRIPTS = 200  # of each section, as are its failures
_STYLES = (
    *("tokens", "layout", "controls", "data", "map", "charts"),
    *("benchmarks", "node_checks", "print", "report"),
)


@require_safe
def results_report(request: HttpRequest) -> HttpResponse:
    sweeps, runs = results.selected(request)
    if len({sweep.template_name for sweep in sweeps}) != 1:
        raise Http404
    title = sweeps[0].title if len(sweeps) == 1 else f"Comparison of {len(sweeps)} sweeps"
    context = {"title": title, "sections": [section(request, sweeps, runs)]}
    return download(results.file_name(sweeps), context)


def download(name: str, context: Mapping[str, Any]) -> HttpResponse:
    whole = {**context, "styles": _styles(), "made_at": _date(timezone.now())}
    response = HttpResponse(render_to_string("launcher/report.html", whole))
    response["Content-Disposition"] = f'attachment; filename="{name}.html"'
    return response


def section(request: HttpRequest, sweeps: list[Sweep], runs: QuerySet[Run]) -> dict[str, Any]:
    """Returns the context of the part of a report that is about sweeps of one template."""
    me = person(request)
    points = rows.of(sweeps, runs)
    verdicts = Verdicts(me, Table(sweeps, points))
    by_row = verdicts.by_row  # Baselines and targets are matched by the real values.
    _hide_secrets(points)
    table = Table(sweeps, points, clock=_date)
    axes = results.Axes(request, table)
    node_check = node_checks.context_of(request, sweeps[0]) if len(sweeps) == 1 else {}
    readable = [row for row in table.rows if visibility.may_read_texts(me, row.sweep)]
    failed = runs.filter(is_latest=True, sweep__in={row.sweep for row in readable})
    failed = failed.exclude(state__in=(Run.State.SUCCEEDED, *Run.OPEN)).exclude(message="")
    return {
        "sweeps": [
            (one, _date(one.created_at), [redact(t.line) for t in one.targets]) for one in sweeps
        ],
        "spec": sweeps[-1].template.spec,
        "table": table,
        "verdicts": verdicts,
        "lines": [
            {
                "row": row,
                "texts": [table.write(one, row.values.get(one.key)) for one in table.columns],
                "shape": columns.shape(row.values),
                "cells": table.cells(row),
                "verdict": by_row.get(row),
            }
            for row in table.rows
        ],
        "nodes": node_check.get("report"),
        "systems": _systems(table.rows),
        "settings": list(_common_settings(table)),
        "failures": [(run, redact(run.message)) for run in failed[:MAX_SCRIPTS]],
        "scripts": list(_scripts(table, readable)),
        "scripts_left_out": len(readable[MAX_SCRIPTS:]),
        "has_private_texts": len(readable) < len(table.rows),
        "files": {
            name: text if _is_ours(row.sweep.template_name, name, text) else redact(text)
            for row in readable[-1:]
            for name, text in row.sweep.template.copied_files.items()
        },
        **(results.charts(table, axes) if axes.figure and not node_check else {}),
    }


def _hide_secrets(points: Sequence[Row]) -> None:
    """Replaces each swept value that looks like a secret with a number that tells it apart."""
    numbers: dict[str, int] = {}
    for row in points:
        for name, value in row.values.items():
            if isinstance(value, str) and redact(line := f"{name}={value}") != line:
                row.values[name] = f"{HIDDEN} {numbers.setdefault(line, len(numbers) + 1)}"


def _systems(points: Sequence[Row]) -> list[dict[str, Any]]:
    """Groups the nodes by their hardware, links and versions."""
    nodes = defaultdict(set)
    for run in (run for row in points for run in row.runs if run.hardware or run.system):
        links = tuple(sorted(run.system.get("links", {}).items()))
        kind = run.hardware, run.gpu_model, links, tuple(system.versions(run).items())
        nodes[kind].update(hostlist.expand(run.nodelist))
    return [
        {
            "nodes": hostlist.compress(sorted(names, key=hostlist.natural_order)),
            "hardware": hardware,
            "gpu_model": gpu_model,
            "links": dict(links),
            "versions": versions,
        }
        for (hardware, gpu_model, links, versions), names in nodes.items()
    ]


def _common_settings(table: Table) -> Iterator[tuple[str, str]]:
    for column in columns.of_parameters(table.sweeps[-1].template.spec):
        texts = {column.write(row.values.get(column.key)) for row in table.rows}
        if len(texts) == 1 and (text := texts.pop()):
            yield column.label, redact(text)


def _scripts(table: Table, points: Sequence[Row]) -> Iterator[tuple[str, dict[str, str]]]:
    shown = {row.shown.pk: row for row in points[:MAX_SCRIPTS]}
    outputs = RunOutput.objects.only("script", "files").in_bulk(list(shown))
    for pk, row in shown.items():
        if pk in outputs and outputs[pk].script:
            texts = {"job.sh": outputs[pk].script, **outputs[pk].files}
            name = ": ".join(filter(None, (f"Configuration {row.shown.point}", table.label(row))))
            yield name, {file: redact(text) for file, text in texts.items()}


def _is_ours(template_name: str, name: str, text: str) -> bool:
    file = BUILT_IN / template_name / name
    return file.is_file() and file.read_text(encoding="utf-8") == text


def _date(moment: datetime) -> str:
    return f"{timezone.localtime(moment):%Y-%m-%d %H:%M %Z}"


@functools.cache
def _styles() -> SafeString:
    files = (Path(str(finders.find(f"css/{name}.css"))) for name in _STYLES)
    return SafeString("\n".join(file.read_text(encoding="utf-8") for file in files))
