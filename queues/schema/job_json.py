"""This module defines the JSON of jobs, of their measured usage, and of actions on them."""

from datetime import datetime
from typing import Annotated, Literal, cast

from typing_extensions import TypedDict

from queues import models
from queues.schema.fields import Description, Json, Maximum, Number, from_attributes


class Placement(TypedDict):
    node: str
    cpus: int
    memory_mib: int
    gpu_indices: list[int]
    shared_gpu_indices: list[int]


class Usage(TypedDict):
    gpu_percent: Annotated[Number | None, Description("The mean so far, over its measured GPUs")]
    gpu_coverage: Annotated[
        Number | None, Description("The share of its GPU time that was measured")
    ]
    gpu_peak_percent: Number | None
    gpu_peak_memory_mib: Annotated[Number | None, Description("The sum of its GPUs' peaks")]
    gpu_source: str | None
    idle_gpus: Annotated[int | None, Description("Null unless its GPUs are being measured now")]
    idle_since: datetime | None
    cpu_percent: Annotated[Number | None, Description("The mean so far, of the CPUs it was given")]
    cpu_source: str | None
    peak_memory_mib: Annotated[Number | None, Description("Of all its nodes together")]
    memory_percent: Annotated[Number | None, Description("That peak, of the memory it was given")]
    memory_source: str | None
    gpu_energy_j: Annotated[Number | None, Description("For as long as the power was measured")]
    gpu_energy_coverage: Number | None
    node_energy_j: Annotated[Number | None, Description("From accounting, if it had whole nodes")]


def usage(row: models.JobUsage | None) -> Usage:
    """Gives null for each figure that was not measured, or that the viewer may not see."""
    if row is None:
        return cast(Usage, dict.fromkeys(Usage.__annotations__))
    idle = row.idle_now
    found: Json = from_attributes(
        Usage, row, idle_gpus=idle, idle_since=(idle and row.idle_since) or None
    )
    digits = {name: 3 if name.endswith("coverage") else 1 for name in found}
    rounded = {k: round(v, digits[k]) if isinstance(v, float) else v for k, v in found.items()}
    return cast(Usage, rounded)


class Job(TypedDict):
    cluster: str
    job_id: int
    display_id: str
    array_job_id: int | None
    task_count: int | None
    het_job_id: int | None
    name: str
    user: str | None
    account: str | None
    qos: str | None
    partitions: list[str]
    state: str
    reason: str | None
    priority: int
    nice: int
    submitted_at: datetime
    eligible_at: datetime | None
    expected_start_at: datetime | None
    started_at: datetime | None
    ends_by: datetime | None
    ended_at: datetime | None
    restarts: int
    time_limit_s: Maximum
    node_count: int
    cpus: int
    memory_mib: int | None
    gpus: int | None
    gpu_types: list[str]
    tres: str | None
    nodelist: str | None
    dependency: str | None
    reservation: str | None
    exit_code: int | None
    other_exit_code: Annotated[
        int | None, Description("Null unless the code may also be this, which sacct prints alike")
    ]
    exit_signal: int | None
    placements: list[Placement]
    usage: Usage


def job(row: models.Job) -> Job:
    placements = row.placements.all() if row.is_holding else ()
    return from_attributes(
        Job,
        row,
        cluster=row.cluster.name,
        name=row.name,  # A blank name stays blank.
        partitions=row.partition.split(","),
        placements=[from_attributes(Placement, one) for one in placements],
        usage=usage(row.visible_usage),
    )


class Action(TypedDict):
    id: int
    cluster: str
    verb: str
    target: str
    state: Literal[
        "waiting", "sent", "done", "partial", "skipped", "refused", "unconfirmed", "expired"
    ]
    answer: str | None
    asked_at: datetime


def action(row: models.Action) -> Action:
    return from_attributes(Action, row, cluster=row.cluster.name)
