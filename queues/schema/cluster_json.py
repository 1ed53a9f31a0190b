"""This module defines the JSON of nodes, partitions, reservations, limits and budgets."""

from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Annotated, Literal

from typing_extensions import TypedDict

from queues import models
from queues.capacity.classes import OF_THE_PAST, Status
from queues.capacity.details import NodeDetail, Segment
from queues.limits import budget as limits_budget
from queues.scheduler.records import GpuRecord, LimitRecord
from queues.schema.fields import Description, Maximum, Number, from_attributes
from queues.snapshot.tables import Unknown

UsageVisible = Callable[[str, str], bool]  # It takes a limit's name, and a user or an account.
_ALLOCATED = (Status.MINE, Status.OTHERS)
_IF_REBUILT = "Null only for a past moment, if it is not known"


def _rounded(value: float | None, digits: int = 1) -> float | None:
    return value and round(value, digits)


class Gpu(TypedDict):
    index: Annotated[int | None, Description(_IF_REBUILT)]
    type: Annotated[str | None, Description("Its model, as Slurm names it")]
    status: Annotated[str, Description("Its class")]
    job_id: int | None
    shared_by: list[int]
    shares: int | None
    shares_used: int | None
    percent: Annotated[
        Number | None, Description("Its latest measured usage, while a job holds it")
    ]
    idle_since: Annotated[datetime | None, Description("Since when its job has left it idle")]


def _gpu(gpu: GpuRecord, cell: Segment, unknown: Unknown) -> Gpu:
    job_ids = [job.job_id for job in cell.jobs]
    reading = cell.reading if cell.reading and cell.reading.is_matched else None
    return from_attributes(
        Gpu,
        gpu,
        index=None if Unknown.GPU_INDEX in unknown else gpu.index,
        status="allocated" if cell.status in _ALLOCATED else cell.status.value,
        job_id=job_ids[0] if job_ids and cell.status != Status.SHARED else None,
        shared_by=job_ids if cell.status == Status.SHARED else [],
        percent=reading and round(reading.percent, 1),
        idle_since=reading and reading.idle_since,
    )


class Node(TypedDict):
    name: str
    state: Annotated[str | None, Description(_IF_REBUILT)]
    schedulable: Annotated[bool | None, Description(_IF_REBUILT)]
    reason: str | None
    reason_user: str | None
    reason_at: datetime | None
    cpus: int
    cpus_allocated: Annotated[int | None, Description(_IF_REBUILT)]
    memory_mib: int
    memory_allocated_mib: Annotated[int | None, Description(_IF_REBUILT)]
    features: list[str]
    partitions: list[str]
    gpus: list[Gpu]
    cpu_load: Annotated[Number | None, Description("Its load average")]
    free_memory_mib: Annotated[Number | None, Description("The file cache does not count as free")]
    gpu_percent: Annotated[Number | None, Description("The latest mean of all its GPUs")]


def node(detail: NodeDetail) -> Node:
    row, condition, unknown = detail.node, detail.node.condition, detail.unknown
    has_state = Unknown.STATE not in unknown or not row.is_in_service
    return from_attributes(
        Node,
        row,
        state=str(condition) if has_state else None,
        schedulable=condition.schedulable if has_state else None,
        cpus_allocated=None if Unknown.CPU in unknown else row.cpus_allocated,
        memory_allocated_mib=None if Unknown.MEMORY in unknown else row.memory_allocated_mib,
        partitions=detail.partitions,
        gpus=[_gpu(gpu, cell, unknown) for gpu, cell in detail.gpus],
        **{name: _rounded(one, 2) for name, one in detail.load._asdict().items()},
    )


def classes(counts: Mapping[Status, int]) -> dict[str, int]:
    found = {
        status.value: counts.get(status, 0)
        for status in Status
        if status not in (*_ALLOCATED, *OF_THE_PAST)
    }
    return {"allocated": sum(counts.get(status, 0) for status in _ALLOCATED), **found}


class Partition(TypedDict):
    name: str
    state: str | None
    is_default: bool | None
    is_hidden: bool | None
    nodelist: str | None
    default_time_s: Maximum
    max_time_s: Maximum
    min_nodes: int | None
    max_nodes: Maximum
    max_cpus_per_node: Maximum
    max_memory_per_node_mib: Maximum
    max_memory_per_cpu_mib: Maximum
    priority_tier: int | None
    qos: str | None
    allow_groups: list[str]
    allow_accounts: list[str]
    deny_accounts: list[str]
    allow_qos: list[str]
    deny_qos: list[str]
    is_root_only: bool | None
    needs_reservation: bool | None


def partition(row: models.Partition) -> Partition:
    return from_attributes(Partition, row, is_hidden=row.hidden, is_root_only=row.root_only)


class Reservation(TypedDict):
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


def reservation(row: models.Reservation) -> Reservation:
    return from_attributes(Reservation, row)


class Limit(TypedDict):
    name: str
    resource: str | None
    value: int
    used: Number | None
    committed: Number | None
    used_by: dict[str, int]


def _limit(limit: LimitRecord, is_visible: UsageVisible = lambda *_: True) -> Limit:
    used_by = {who: used for who, used in limit.used_by if is_visible(limit.name, who)}
    return from_attributes(Limit, limit, used_by=used_by)


class Association(TypedDict):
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


def association(row: models.Association) -> Association:
    limits = [_limit(one) for one in row.limits]
    return from_attributes(Association, row, kind="association", limits=limits)


class Qos(TypedDict):
    kind: Literal["qos"]
    name: str
    priority: int
    usage_factor: Number
    flags: list[str]
    limits: list[Limit]


def qos(row: models.Qos, is_visible: UsageVisible = lambda *_: True) -> Qos:
    limits = [_limit(one, is_visible) for one in row.limits]
    return from_attributes(Qos, row, kind="qos", limits=limits)


class Grant(TypedDict):
    title: str | None
    first_day: date
    last_day: date
    is_current: bool


class Budget(TypedDict):
    key: str
    owner: str
    resource: str
    unit: str
    allocated: Number
    used: Annotated[Number | None, Description("Null for a grant whose usage is private")]
    committed: Number | None
    remaining: Number | None
    runs_out_at: datetime | None
    grant: Grant | None


def budget(one: limits_budget.Budget) -> Budget:
    hidden = ("used", "committed", "remaining", "runs_out_at") if one.is_private else ()
    grant = one.grant and from_attributes(Grant, one.grant)
    return from_attributes(Budget, one, grant=grant, **dict.fromkeys(hidden))
