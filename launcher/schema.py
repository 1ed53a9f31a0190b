"""This module defines the JSON of benchmarks, in the way that `queues.schema` describes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any, Literal

from django.db.models import Count
from typing_extensions import TypedDict

from launcher import models
from launcher.core import inputs, spec
from launcher.core import template as core_template
from launcher.logs.log_result import LogResult
from launcher.planning import estimates
from launcher.planning import plan as planning
from launcher.results import system
from launcher.results.rows import Row
from launcher.verdicts.findings import Basis
from launcher.verdicts.verdict import Verdicts
from queues.models import JobUsage
from queues.schema.fields import Description, Json, Number, from_attributes
from queues.schema.job_json import Usage, usage

_WITH_LOGS = "Only for those who may read the logs"


class Figure(TypedDict):
    label: str
    unit: str | None
    better: Literal["higher", "lower", "neither"]


def _figures(figures: Mapping[str, spec.Figure]) -> dict[str, Figure]:
    return {key: from_attributes(Figure, one) for key, one in figures.items()}


class Parameter(TypedDict):
    label: str
    type: str
    help: str | None
    unit: str | None
    default: str | None
    choices: list[str]


class Template(TypedDict):
    name: str
    title: str
    summary: str
    version: int
    parameters: dict[str, Parameter]
    figures: dict[str, Figure]


def template(one: core_template.Template) -> Template:
    parameters = {
        name: from_attributes(Parameter, parameter, default=inputs.as_typed(parameter) or None)
        for name, parameter in one.spec.parameters.items()
    }
    figures = _figures(one.spec.figures)
    return from_attributes(
        Template, one.spec, name=one.name, parameters=parameters, figures=figures
    )


class Point(TypedDict):
    parameters: dict[str, Any]
    refusal: str | None
    warnings: list[str]


class Plan(TypedDict):
    run_count: int
    gpu_hours: Annotated[Number, Description("If every run takes its whole time limit")]
    cpu_hours: Number
    points: list[Point]
    script: Annotated[str, Description("Of the first configuration")]
    obstacle: Annotated[str | None, Description("Why you could not submit it")]


def plan(one: planning.Plan, obstacle: str) -> Plan:
    points = (entry.point for entry in (*one.valid, *one.refused))
    return Plan(
        run_count=one.run_count,
        gpu_hours=estimates.hours(one, "gres/gpu"),
        cpu_hours=estimates.hours(one, "cpu"),
        points=[from_attributes(Point, point, parameters=point.values) for point in points],
        script=one.render(one.valid[0]).script,
        obstacle=obstacle or None,
    )


class Sweep(TypedDict):
    id: int
    title: str
    template: str
    owner: str
    url: Annotated[str, Description("Of its page")]
    state: Literal["going", "paused", "cancelling", "cancelled", "finished"]
    message: Annotated[str | None, Description(_WITH_LOGS)]
    waits_for: Annotated[str | None, Description(_WITH_LOGS)]
    created_at: datetime
    finished_at: Annotated[datetime | None, Description("Null while any of its runs is open")]
    runs: Annotated[dict[str, int], Description("By state, without attempts that were tried again")]
    open_run_count: int
    refused_points: Annotated[dict[str, int], Description(f"By reason. {_WITH_LOGS}")]
    figures: dict[str, Figure]


def sweep(row: models.Sweep, url: str, *, with_texts: bool) -> Sweep:
    latest = row.runs.filter(is_latest=True).order_by()
    counts = dict(latest.values_list("state").annotate(Count("pk")))
    return from_attributes(
        Sweep,
        row,
        template=row.template_name,
        owner=str(row.owner),
        url=url,
        state=row.stage,
        message=(row.message or None) if with_texts else None,
        waits_for=(row.waits_for or None) if with_texts else None,
        runs=counts,
        open_run_count=sum(counts.get(state, 0) for state in models.Run.OPEN),
        refused_points=row.refused if with_texts else {},
        figures=_figures(row.figures),
    )


class Run(TypedDict):
    id: int
    sweep_id: int
    point: int
    repeat: int
    attempt: int
    is_latest: bool
    state: str
    cause: str | None
    message: Annotated[str | None, Description(_WITH_LOGS)]
    cluster: str | None
    job_id: int | None
    nodelist: str | None
    hardware: str | None
    started_at: datetime | None
    ended_at: datetime | None
    parameters: dict[str, Any]
    figures: dict[str, Number]
    versions: Annotated[dict[str, str], Description("Of the software that it ran with")]
    usage: Annotated[Usage, Description("What was measured of its job")]


def run(row: models.Run, used: JobUsage | None, *, with_texts: bool) -> Run:
    message = (row.message or row.trouble or None) if with_texts else None
    cluster = row.cluster and row.cluster.name
    return from_attributes(
        Run, row, message=message, cluster=cluster, versions=system.versions(row), usage=usage(used)
    )


class Change(TypedDict):
    figure: str
    reference: Number
    share: Annotated[Number, Description("Above 0 if the metric has risen")]
    tolerance: Number
    is_regression: bool


class Finding(TypedDict):
    basis: Basis
    grade: Literal["bad", "doubtful", "good", "unknown"]
    text: str


class Result(TypedDict):
    point: int
    label: str | None
    parameters: dict[str, Any]
    hardware: str | None
    run_ids: list[int]
    outcomes: Annotated[dict[str, int], Description("Its runs by cause, or else by state")]
    figures: Annotated[dict[str, Number], Description("Medians of the runs that succeeded")]
    change: Annotated[Change | None, Description("Against your baseline")]
    why_no_baseline: Annotated[str | None, Description("If it has metrics but no `change`")]
    findings: Annotated[list[Finding], Description("Whether it is good. The worst comes first")]
    meets_targets: Annotated[
        bool | None, Description("Null without metrics or targets. False if one cannot be checked")
    ]


def result(row: Row, label: str, verdicts: Verdicts) -> Result:
    change, comparison, verdict = None, verdicts.comparison, verdicts.by_row.get(row)
    if found := comparison.changes.get(row):
        figure = next(key for key, one in row.sweep.figures.items() if one is found.figure)
        change = from_attributes(Change, found, figure=figure)
    return from_attributes(
        Result,
        row,
        point=row.runs[0].point,
        label=label or None,
        parameters=row.runs[0].parameters,
        run_ids=[one.pk for one in row.runs],
        outcomes=Counter(one.cause or one.state for one in row.runs),
        change=change,
        why_no_baseline=comparison.why_not(row) or None,
        findings=[from_attributes(Finding, one) for one in (verdict.findings if verdict else ())],
        meets_targets=verdict.meets_targets if verdict else None,
    )


class Findings(TypedDict):
    template: str
    status: str
    message: str | None
    lines: list[str]
    failed_node: str | None
    figures: dict[str, Number]
    notes: list[str]
    details: Json
    curves: list[Json]


def findings(read_as: core_template.Template, found: LogResult) -> Findings:
    curves = [asdict(curve) for curve in found.curves]
    return from_attributes(Findings, found, template=read_as.name, curves=curves)
