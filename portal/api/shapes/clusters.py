"""A cluster, and what it has. `queues.schema` makes what is in them."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field

from portal.api.shapes.common import Cap, Number, Shape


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
    type: str | None = Field(description="Its model, as Slurm names it")
    status: str = Field(description="Its class")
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
    is_hidden: bool | None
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
    is_root_only: bool | None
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


class Grant(Shape):
    title: str | None
    first_day: date
    last_day: date
    is_current: bool


class Budget(Shape):
    key: str
    owner: str
    resource: str
    unit: str
    allocated: Number
    used: Number | None = Field(description="Null for a grant whose use is private")
    committed: Number | None
    remaining: Number | None
    runs_out_at: datetime | None
    grant: Grant | None
