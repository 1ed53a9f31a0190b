"""Templates, sweeps, runs and results. `launcher.schema` makes what is in them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from portal.api.shapes.common import Number, Shape

_WITH_LOGS = "Only for those who may read the logs"


class Parameter(Shape):
    label: str
    type: str
    help: str | None
    unit: str | None
    default: str | None
    choices: list[str]


class Figure(Shape):
    label: str
    unit: str | None
    better: Literal["higher", "lower", "neither"]


class Template(Shape):
    name: str
    title: str
    summary: str
    version: int
    parameters: dict[str, Parameter]
    figures: dict[str, Figure]


class Point(Shape):
    parameters: dict[str, Any]
    refusal: str | None
    warnings: list[str]


class Plan(Shape):
    run_count: int
    gpu_hours: Number = Field(description="If every run takes its whole time limit")
    cpu_hours: Number
    points: list[Point]
    script: str = Field(description="Of the first point")
    obstacle: str | None = Field(description="Why you could not submit it")


class Upload(Shape):
    id: int
    summary: str


class Sweep(Shape):
    id: int
    title: str
    template: str
    owner: str
    url: str = Field(description="Of its page")
    state: Literal["going", "paused", "cancelling", "cancelled", "finished"]
    message: str | None = Field(description=_WITH_LOGS)
    waits_for: str | None = Field(description=_WITH_LOGS)
    created_at: datetime
    finished_at: datetime | None = Field(description="Null while any of its runs is open")
    runs: dict[str, int] = Field(description="By state, without attempts that were tried again")
    open_run_count: int
    refused_points: dict[str, int] = Field(description=f"By reason. {_WITH_LOGS}")
    figures: dict[str, Figure]


class Run(Shape):
    id: int
    sweep_id: int
    point: int
    repeat: int
    attempt: int
    is_latest: bool
    state: str
    cause: str | None
    message: str | None = Field(description=_WITH_LOGS)
    cluster: str | None
    job_id: int | None
    nodelist: str | None
    hardware: str | None
    started_at: datetime | None
    ended_at: datetime | None
    parameters: dict[str, Any]
    figures: dict[str, Number]


class Log(Shape):
    text: str


class Change(Shape):
    figure: str
    reference: Number
    share: Number = Field(description="Above 0 if the figure has risen")
    tolerance: Number
    is_regression: bool


class Result(Shape):
    point: int
    label: str | None
    parameters: dict[str, Any]
    hardware: str | None
    run_ids: list[int]
    outcomes: dict[str, int] = Field(description="Its runs by cause, or else by state")
    figures: dict[str, Number] = Field(description="Medians of the runs that succeeded")
    change: Change | None = Field(description="Against your baseline")
    why_no_baseline: str | None = Field(description="If it has figures but no `change`")
