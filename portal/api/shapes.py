"""The shapes of the answers. `queues.schema` and `launcher.schema` make what is in them."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

Item = TypeVar("Item")
Number = int | float
Cap = Number | Literal["unlimited"] | None

_WITH_LOGS = "Only for those who may read the logs"


class Shape(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Problem(Shape):
    detail: str
    errors: dict[str, list[str]] = Field(description="By field; blank for the whole request")


class Page(Shape, Generic[Item]):
    items: list[Item]
    count: int | None = Field(description="On all pages; null for a long list of jobs")
    next: str | None = Field(description="The address of the next page")


class Cluster(Shape):
    name: str
    slurm_version: str | None
    is_simulated: bool
    read_at: datetime | None
    is_stale: bool
    user: str | None = Field(description="Your Unix user there")
    obstacle: str | None = Field(description="Why you cannot submit or cancel there")
    nodes: dict[str, int]
    gpus: dict[str, dict[str, int]] = Field(description="By model, then by class")
    cpus: dict[str, int] = Field(description="By class")
    memory_mib: dict[str, int] = Field(description="By class")
    jobs: dict[str, int] = Field(description="Running and waiting, with each task of an array")


class Gpu(Shape):
    index: int
    type: str | None
    status: str
    job_id: int | None
    shared_by: list[int]
    shares: int | None
    shares_used: int | None


class Node(Shape):
    name: str
    state: str
    schedulable: bool
    reason: str | None
    reason_user: str | None
    reason_at: datetime | None
    cpus: int
    cpus_allocated: int
    memory_mib: int
    memory_allocated_mib: int
    features: list[str]
    partitions: list[str]
    gpus: list[Gpu]


class Partition(Shape):
    name: str
    state: str | None
    is_default: bool | None
    hidden: bool | None
    nodelist: str | None
    default_time_s: Cap
    max_time_s: Cap
    min_nodes: int | None
    max_nodes: Cap
    max_cpus_per_node: Cap
    max_memory_per_node_mib: Cap
    max_memory_per_cpu_mib: Cap
    priority_tier: int | None
    qos: str | None
    allow_groups: list[str]
    allow_accounts: list[str]
    deny_accounts: list[str]
    allow_qos: list[str]
    deny_qos: list[str]
    root_only: bool | None
    needs_reservation: bool | None


class Reservation(Shape):
    name: str
    starts_at: datetime
    ends_at: datetime
    nodelist: str | None
    partition: str | None
    is_maintenance: bool
    flags: list[str]
    users: list[str]
    groups: list[str]
    accounts: list[str]


class Limit(Shape):
    name: str
    resource: str | None
    value: int
    used: Number | None
    committed: Number | None
    used_by: dict[str, int]


class Association(Shape):
    kind: Literal["association"]
    account: str
    user: str | None
    partition: str | None
    ancestors: list[str]
    is_default: bool
    shares: int | None
    fair_share: Number | None
    qos: list[str]
    default_qos: str | None
    running_jobs: int | None
    cpus_in_use: int | None
    gpus_in_use: int | None
    limits: list[Limit]


class Qos(Shape):
    kind: Literal["qos"]
    name: str
    priority: int
    usage_factor: Number
    flags: list[str]
    limits: list[Limit]


class Budget(Shape):
    key: str
    owner: str
    resource: str
    unit: str
    allocated: Number
    used: Number
    committed: Number
    remaining: Number
    runs_out_at: datetime | None


class Placement(Shape):
    node: str
    cpus: int
    memory_mib: int
    gpu_indices: list[int]
    shared_gpu_indices: list[int]


class Job(Shape):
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
    time_limit_s: Cap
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
    exit_signal: int | None
    placements: list[Placement]


class Action(Shape):
    id: int
    cluster: str
    verb: str
    target: str
    state: Literal["waiting", "sent", "done", "refused", "unconfirmed", "expired"]
    answer: str | None
    asked_at: datetime


class NearMiss(Shape):
    change: str
    flags: str


class Option(Shape):
    cluster: str
    partition: str
    account: str
    qos: str
    reservation: str
    fits_now: bool
    verdict: Literal["now", "later", "unknown", "never"]
    starts_by: datetime | None
    nodes: list[str]
    explanation: str
    notes: list[str]
    flags: str
    near_misses: list[NearMiss]


class Hindrance(Shape):
    kind: str
    text: str
    is_fatal: bool
    until: datetime | None
    job_ids: list[int]


class Waits(Shape):
    count: int
    median_s: Number | None
    low_s: Number | None
    high_s: Number | None


class Remedy(Shape):
    label: str
    setting: str
    outcome: str


class Why(Shape):
    job_id: int
    display_id: str
    state: str
    expected_start_at: datetime | None
    priority: int
    reason: str | None
    explanation: str
    will_start: bool | None
    hindrances: list[Hindrance]
    notes: list[str]
    rank: int | None
    rank_of: int | None
    priority_factors: dict[str, Number]
    recent_waits: Waits
    remedies: list[Remedy]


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
    runs: int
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
    state: Literal["going", "paused", "cancelled"]
    message: str | None = Field(description=_WITH_LOGS)
    waits_for: str | None = Field(description=_WITH_LOGS)
    created_at: datetime
    finished_at: datetime | None = Field(description="Null while any of its runs is open")
    runs: dict[str, int] = Field(description="By state, without attempts that were tried again")
    open_runs: int
    refused_points: dict[str, int] = Field(description=f"By reason. {_WITH_LOGS}")
    figures: dict[str, Figure]


class Run(Shape):
    id: int
    sweep: int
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
    label: str
    parameters: dict[str, Any]
    runs: list[int]
    statuses: dict[str, int]
    figures: dict[str, Number] = Field(description="Medians of the runs that succeeded")
    change: Change | None = Field(description="Against your baseline")
