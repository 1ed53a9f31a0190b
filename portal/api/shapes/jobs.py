"""Jobs, and the answers about them. `queues.schema` makes what is in them."""

from datetime import datetime
from typing import Literal

from portal.api.shapes.common import Cap, Number, Shape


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
    state: Literal[
        "waiting", "sent", "done", "partial", "skipped", "refused", "unconfirmed", "expired"
    ]
    answer: str | None
    asked_at: datetime


class NearMiss(Shape):
    change: str
    flags: str


class Option(Shape):
    cluster: str
    partition: str
    account: str | None
    qos: str | None
    reservation: str | None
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
    ends_by: datetime | None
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
