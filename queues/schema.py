"""This module defines the JSON of clusters and jobs, for the API and for `--json` of the commands.

Each TypedDict is also a schema of the OpenAPI document, under its own name. A field is read from
the attribute of that name, unless the function below the class gives its value. Fields may be
added; none is removed or changes its meaning.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import date, datetime
from typing import Annotated, Any, Literal, TypeVar, cast

from typing_extensions import TypedDict  # pydantic takes that of `typing` only from Python 3.12.

from queues import models
from queues.capacity.classes import OF_THE_PAST, Status
from queues.capacity.details import NodeDetail, Segment
from queues.forecast import fit, near_misses, suggestions, wait_times
from queues.forecast import why as forecast_why
from queues.forecast.answer import UNKNOWN, Obstacle, moment
from queues.limits import budget as limits_budget
from queues.scheduler.records import UNLIMITED, GpuRecord, LimitRecord
from queues.snapshot.tables import Unknown

Json = Mapping[str, Any]
Schema = TypeVar("Schema", bound=Json)
Number = int | float
Maximum = Number | Literal["unlimited"] | None
UsageVisible = Callable[[str, str], bool]  # It takes a limit's name, and a user or an account.

_ALLOCATED = (Status.MINE, Status.OTHERS)
_WITH_NEAR_MISSES = 10
_IF_REBUILT = "Null only for a past moment, if it is not known"


@dataclass(frozen=True)
class Description:
    """This describes a field in the OpenAPI document, without the cost of importing pydantic."""

    text: str

    def __get_pydantic_json_schema__(self, schema: Any, handler: Callable[[Any], Json]) -> Json:
        return {**handler(schema), "description": self.text}


def json_value(value: object) -> object:
    """Turns blank text into null, and a limit that is not set into "unlimited"."""
    return "unlimited" if value == UNLIMITED else None if value == "" else value


def from_attributes(schema: type[Schema], source: object, /, **given: object) -> Schema:
    """Fills each field of the schema that is not given from the source's attribute of that name."""
    values = {
        name: given[name] if name in given else json_value(getattr(source, name))
        for name in schema.__annotations__
    }
    return cast(Schema, values)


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


class NearMiss(TypedDict):
    change: str
    flags: str
    header: str | None


class Option(TypedDict):
    cluster: str
    partition: str
    account: str | None
    qos: str | None
    reservation: str | None
    fits_now: bool
    verdict: Literal["now", "later", "unknown", "never"]
    waits: Annotated[bool | None, Description("Whether it would not start now, if that is known")]
    starts_by: datetime | None
    nodes: list[str]
    explanation: str
    notes: list[str]
    flags: str
    header: str | None
    submit_plugins: Annotated[list[str], Description("The site's own rules, which are not judged")]
    is_refused: Annotated[bool, Description("Whether sbatch would refuse it as things stand")]
    near_misses: Annotated[list[NearMiss], Description("Changes with which it fits now")]
    later_misses: Annotated[list[NearMiss], Description("Changes with which it would start later")]


def options(ranked: Iterable[fit.Option]) -> list[Option]:
    return [_option(one, with_near_misses=at < _WITH_NEAR_MISSES) for at, one in enumerate(ranked)]


def _option(one: fit.Option, *, with_near_misses: bool) -> Option:
    answer = one.answer
    return from_attributes(
        Option,
        one.candidate.request,
        cluster=one.candidate.view.cluster.name,
        fits_now=answer.verdict == "now",
        verdict=answer.verdict.value,
        waits=answer.waits,
        starts_by=answer.starts_by,
        nodes=[] if answer.start == UNKNOWN else answer.nodes,
        explanation=answer.explanation,
        notes=answer.notes,
        flags=one.offer.flags,
        header=one.offer.header,
        submit_plugins=one.candidate.view.cluster.scheduling.submit_plugins,
        is_refused=answer.is_refused,
        near_misses=list(map(_near_miss, one.near_misses)) if with_near_misses else [],
        later_misses=list(map(_near_miss, one.possible)) if with_near_misses else [],
    )


def _near_miss(miss: near_misses.NearMiss) -> NearMiss:
    return NearMiss(change=miss.text, flags=miss.offer.flags, header=miss.offer.header)


class ReachedLimit(TypedDict):
    name: str
    resource: str | None
    owner: str


class Hindrance(TypedDict):
    kind: str
    text: str
    is_fatal: bool
    ends_by: datetime | None
    job_ids: Annotated[list[int], Description("The jobs that the text names")]
    holder_ids: Annotated[list[int], Description("All the jobs that have to end first")]
    nodes: list[str]
    reservation: str | None
    limit: ReachedLimit | None


def _obstacle(one: Obstacle, answer: forecast_why.Why) -> Hindrance:
    return from_attributes(
        Hindrance,
        one,
        kind=one.kind.name.lower(),
        ends_by=None if one.until == UNKNOWN else moment(one.until),
        job_ids=list(dict.fromkeys(job.job_id for job in one.jobs)),
        holder_ids=answer.holder_ids(one),
        limit=one.quota and from_attributes(ReachedLimit, one.quota.limit, owner=one.quota.owner),
    )


class Waits(TypedDict):
    count: int
    median_s: Number | None
    low_s: Number | None
    high_s: Number | None


class Remedy(TypedDict):
    label: str
    setting: str
    outcome: str


class Why(TypedDict):
    job_id: int
    display_id: str
    state: str
    expected_start_at: Annotated[datetime | None, Description("As Slurm prints it")]
    starts_by: Annotated[datetime | None, Description("The estimate that the job's page shows")]
    estimate_source: Literal["slurm", "nodeglass"] | None
    priority: int
    reason: str | None
    explanation: str
    will_start: bool | None
    hindrances: list[Hindrance]
    notes: list[str]
    rank: int | None
    rank_of: int | None
    priority_factors: Annotated[dict[str, Number], Description("As sprio printed them")]
    priority_read_at: datetime | None
    recent_waits: Waits
    remedies: list[Remedy]


def why(answer: forecast_why.Why) -> Why:
    rank, rank_of = answer.rank or (None, None)
    return from_attributes(
        Why,
        answer.job,
        reason=(answer.job.reason or "None") if answer.job.is_waiting else None,
        explanation=answer.explanation,
        will_start=answer.will_start,
        starts_by=answer.estimate and answer.estimate.at,
        estimate_source=answer.estimate and answer.estimate.source,
        hindrances=[_obstacle(one, answer) for one in answer.obstacles],
        notes=answer.notes,
        rank=rank,
        rank_of=rank_of,
        priority_factors=answer.priority.factors if answer.priority else {},
        priority_read_at=answer.priority and answer.priority.read_at,
        recent_waits=from_attributes(Waits, wait_times.of_similar(answer.job, answer.view.jobs)),
        remedies=[asdict(remedy) for remedy in suggestions.of(answer)],
    )
