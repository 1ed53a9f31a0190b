"""The JSON of benchmarks. Fields may be added; none is removed or changes its meaning."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict

from django.db.models import Count

from launcher.core import inputs
from launcher.core.spec import Figure
from launcher.core.template import Template
from launcher.logs.log_result import LogResult
from launcher.models import Run, Sweep
from launcher.planning import outlook
from launcher.planning.plan import Plan
from launcher.results.comparison import Change, Comparison
from launcher.results.rows import Row
from queues.schema import Json, pick


def _figures(figures: Mapping[str, Figure]) -> Json:
    return {key: pick(one, "label unit better") for key, one in figures.items()}


def template(one: Template) -> Json:
    parameters = {
        name: pick(parameter, "label type help unit choices")
        | {"default": inputs.as_typed(parameter) or None}
        for name, parameter in one.spec.parameters.items()
    }
    about = {"name": one.name, **pick(one.spec, "title summary version")}
    return about | {"parameters": parameters, "figures": _figures(one.spec.figures)}


def plan(one: Plan) -> Json:
    points = (entry.point for entry in (*one.valid, *one.refused))
    return {
        "run_count": one.run_count,
        "gpu_hours": outlook.hours(one, "gres/gpu"),
        "cpu_hours": outlook.hours(one, "cpu"),
        "points": [{"parameters": p.values, **pick(p, "refusal warnings")} for p in points],
        "script": one.render(one.valid[0]).script,
    }


def sweep(row: Sweep, *, with_texts: bool) -> Json:
    latest = row.runs.filter(is_latest=True).order_by()
    counts = dict(latest.values_list("state").annotate(Count("pk")))
    return {
        **pick(row, "id title created_at finished_at"),
        "state": row.stage,
        "message": (row.message or None) if with_texts else None,
        "waits_for": (row.waits_for or None) if with_texts else None,
        "template": row.template_name,
        "owner": str(row.owner),
        "runs": counts,
        "open_run_count": sum(counts.get(state, 0) for state in Run.OPEN),
        "refused_points": row.refused if with_texts else {},
        "figures": _figures(row.figures),
    }


def run(row: Run, *, with_texts: bool) -> Json:
    return {
        **pick(row, "id point repeat attempt is_latest state cause job_id nodelist hardware"),
        **pick(row, "sweep_id started_at ended_at figures"),
        "cluster": row.cluster and row.cluster.name,
        "message": (row.message or row.trouble or None) if with_texts else None,
        "parameters": row.parameters,
    }


def result(row: Row, label: str, comparison: Comparison) -> Json:
    change = comparison.changes.get(row)
    return {
        "point": row.runs[0].point,
        "label": label or None,
        "parameters": row.runs[0].parameters,
        "hardware": row.hardware or None,
        "run_ids": [one.pk for one in row.runs],
        "outcomes": Counter(one.cause or one.state for one in row.runs),
        "figures": row.figures,
        "change": change and _change(change, row.sweep),
        "why_no_baseline": comparison.why_not(row) or None,
    }


def _change(change: Change, sweep: Sweep) -> Json:
    key = next(key for key, figure in sweep.figures.items() if figure is change.figure)
    return {"figure": key, **pick(change, "reference share tolerance is_regression")}


def findings(read_as: Template, found: LogResult) -> Json:
    return {
        "template": read_as.name,
        **pick(found, "status message lines failed_node figures notes details"),
        "curves": [asdict(curve) for curve in found.curves],
    }
