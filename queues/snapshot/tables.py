"""This module defines the tables of a snapshot, and where their columns come from.

A column is read from the model field of the same name, unless it is annotated with a Django
expression, or with DERIVED if it is worked out from other columns. Times are seconds since 1970.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, fields, replace
from enum import IntFlag
from functools import cached_property
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from django.db.models import Case, F, Q, TextField, Value, When
from django.db.models.functions import Cast

from queues.cache import Cache
from queues.db.functions import EpochSeconds
from queues.models import Job, Phase
from queues.scheduler.records import GpuRecord, GresRecord, LayoutRecord
from queues.scheduler.states import NodeState
from queues.snapshot.columns import Categorical, Floats, Ints, Mask, group_by, starts

Result = TypeVar("Result")
Text = Categorical[str]
Names = Categorical[tuple[str, ...]]
Indices = Categorical[tuple[int, ...]]

DERIVED = "derived"
GPU_USES = ("idle", "allocated", "shared")
IDLE, ALLOCATED, SHARED = range(len(GPU_USES))

# The display id is left blank where it equals the job id, which spares a text for every job.
_IS_PLAIN = Q(display_id=Cast("job_id", TextField()))
_COMPOUND_ID = Case(When(_IS_PLAIN, then=Value("")), default="display_id", output_field=TextField())


class Unknown(IntFlag):
    """This is what may not be known of a node at a past moment."""

    GPU = 1  # With this and the next two, jobs may have held more than the node says.
    CPU = 2
    MEMORY = 4
    GPU_INDEX = 8  # which of its GPUs were the busy ones
    STATE = 16  # whether it took jobs, unless it is marked as out of service


@dataclass(frozen=True, eq=False)
class Table:
    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def take(self, rows: Ints) -> Self:
        return type(self)(*(getattr(self, one.name).take(rows) for one in fields(self)))


@dataclass(frozen=True, eq=False)
class Nodes(Table):
    """This table lists the nodes in the natural order of their names."""

    id: Ints
    digest: Ints
    name: Text
    state: Text
    flags: Names
    reason: Text
    reason_user: Text
    reason_s: Annotated[Floats, EpochSeconds("reason_at")]
    resumes_s: Annotated[Floats, EpochSeconds("resumes_at")]
    cpus: Ints
    cpus_allocated: Ints
    memory_mib: Ints
    memory_allocated_mib: Ints
    threads_per_core: Ints
    gres: Text
    features: Names
    partitions: Names
    gpus: Categorical[tuple[GpuRecord, ...]]
    inactive_features: Names
    other_gres: Categorical[tuple[GresRecord, ...]]
    layout: Categorical[LayoutRecord | None]
    weight: Ints
    topology: Text
    owner: Text
    mcs_label: Text
    gpu_count: Annotated[Ints, DERIVED]
    unknown: Annotated[Ints, DERIVED]  # flags of Unknown

    def rows_by_name(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.name.at(slice(None)))}

    @cached_property
    def first_gpu(self) -> Ints:
        return starts(self.gpu_count)

    @cached_property
    def cpus_free(self) -> Ints:
        return (self.cpus - self.cpus_allocated).clip(0)

    @cached_property
    def memory_free_mib(self) -> Ints:
        return (self.memory_mib - self.memory_allocated_mib).clip(0)

    @cached_property
    def condition(self) -> Categorical[NodeState]:
        rows, codes = group_by(self.state.codes, self.flags.codes)
        states = map(NodeState, self.state.at(rows), self.flags.at(rows))
        return Categorical(codes.astype(np.int32), list(states))

    def lack(self, what: Unknown) -> Mask:
        is_lacking: Mask = self.unknown & what.value > 0
        return is_lacking

    def rows(self, names: Iterable[str]) -> Ints:
        """Returns the rows of those of these nodes that exist, in ascending order."""
        return np.flatnonzero(self.name.isin(names))


@dataclass(frozen=True, eq=False)
class Gpus(Table):
    """This table lists all GPUs. A GPU's row is its node's `first_gpu` plus its index."""

    node: Ints
    model: Text  # blank where Slurm names none
    is_guessed: Mask
    reported_use: Ints
    use: Ints  # differs from the reported use where a job names a GPU that its node only counts


@dataclass(frozen=True, eq=False)
class Jobs(Table):
    """This table lists the running and waiting jobs, the highest job id first."""

    id: Ints
    digest: Ints
    job_id: Ints
    array_job_id: Floats
    het_job_id: Floats
    task_count: Floats
    family: Ints
    compound_id: Annotated[Text, _COMPOUND_ID]
    name: Text
    user: Text
    account: Text
    partition: Text
    qos: Text
    reservation: Text
    phase: Ints
    state: Text
    is_holding: Annotated[Mask, Case(When(Job.HOLDING, then=True), default=False)]
    reason: Text
    stuck_on: Text
    priority: Ints
    dependency: Text
    node_count: Ints
    cpus: Ints
    memory_mib: Floats
    gpus: Floats
    gpu_types: Names
    tres: Text
    licenses: Text
    has_shape: Annotated[Mask, Case(When(Q(shape__isnull=False), then=True), default=False)]
    nodelist: Text
    planned_nodes: Text
    time_limit_s: Floats
    ran_s: Floats
    exit_code: Floats
    submitted_s: Annotated[Floats, EpochSeconds("submitted_at")]
    eligible_s: Annotated[Floats, EpochSeconds("eligible_at")]
    expected_start_s: Annotated[Floats, EpochSeconds("expected_start_at")]
    started_s: Annotated[Floats, EpochSeconds("started_at")]
    ends_by_s: Annotated[Floats, EpochSeconds("ends_by")]
    ended_s: Annotated[Floats, EpochSeconds("ended_at")]
    deadline_s: Annotated[Floats, DERIVED]  # as Job.deadline
    lead_id: Annotated[Ints, DERIVED]  # as Job.lead_id
    queue_rank: Annotated[Ints, DERIVED]  # ascends as priority falls, and then with the job id

    @cached_property
    def tasks(self) -> Ints:
        """Returns how many jobs each row stands for: several if it is a range of array tasks."""
        return np.nan_to_num(self.task_count, nan=1).astype(np.int64)

    @cached_property
    def running_tasks(self) -> Ints:
        return self.tasks * self.is_holding

    @cached_property
    def waiting_tasks(self) -> Ints:
        waiting: Ints = self.tasks * (self.phase == Phase.WAITING)
        return waiting

    def display_id(self, row: int | np.integer[Any]) -> str:
        return self.compound_id[row] or str(self.job_id[row])


@dataclass(frozen=True, eq=False)
class Placements(Table):
    """A row says what a running job holds of one node. Rows are in the order of the nodes."""

    id: Ints
    digest: Annotated[Ints, F("job__placed")]
    job_pk: Annotated[Ints, F("job_id")]
    node_name: Annotated[Text, F("node")]
    cpus: Ints
    memory_mib: Ints
    gpu_indices: Indices
    shared_gpu_indices: Indices
    cpu_ids: Text
    other_gres: Categorical[tuple[tuple[str, int], ...]]
    oversubscribe: Mask
    node: Annotated[Ints, DERIVED]  # a row of the nodes
    job: Annotated[Ints, DERIVED]  # a row of the jobs


@dataclass(frozen=True, eq=False)
class Holders(Table):
    """This table lists the GPUs that placements name, in the order of the GPUs.

    The node decides whether a GPU is busy. These rows only say whose it is if so.
    """

    gpu: Ints
    placement: Ints
    job: Ints
    is_shared: Mask


@dataclass(frozen=True, eq=False)
class JobReadings(Table):
    """This table lists the running jobs that were measured. Its columns are those of JobUsage."""

    job_pk: Ints
    gpu_percent: Floats
    gpu_measured_s: Floats
    cpu_percent: Floats
    memory_percent: Floats
    idle_gpus: Floats
    idle_since_s: Floats
    current_until_s: Floats


@dataclass(frozen=True, eq=False)
class GpuReadings(Table):
    """This table lists the held GPUs whose latest reading is credited to their job."""

    gpu: Ints
    job_pk: Ints
    percent: Floats
    idle_since_s: Floats
    is_matched: Mask


@dataclass(frozen=True, eq=False)
class NodeReadings(Table):
    """This table has a row for each node, in the same order."""

    cpu_load: Floats
    free_memory_mib: Floats
    gpu_percent: Floats
    gpu_current_until_s: Floats


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A snapshot is one revision of a cluster's live state. Threads share it, so it is constant."""

    revision: int
    nodes: Nodes
    jobs: Jobs
    placements: Placements
    gpus: Gpus
    holders: Holders
    # Pages read these three through `queues.access.visibility.visible_usage`.
    job_readings: JobReadings
    gpu_readings: GpuReadings
    node_readings: NodeReadings
    cache: Cache = field(default_factory=lambda: Cache(128))
    restriction: Hashable = None  # keeps the cache entries of a restricted snapshot apart

    def cached(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Computes a value once. The key must hold all it depends on besides this snapshot."""
        return self.cache((self.restriction, key), compute)

    def restrict(self, jobs: Mask, *, with_nodes: bool = True) -> "Snapshot":
        """Returns a snapshot that knows nothing of the other jobs."""
        rows, nothing = np.flatnonzero(jobs), np.empty(0, np.int64)
        nodes, gpus, readings = self.nodes, self.gpus, (self.gpu_readings, self.node_readings)
        if not with_nodes:
            nodes, gpus = nodes.take(nothing), gpus.take(nothing)
            readings = self.gpu_readings.take(nothing), self.node_readings.take(nothing)
        placements = self.placements.take(np.flatnonzero(jobs[self.placements.job] & with_nodes))
        placements = replace(placements, job=np.searchsorted(rows, placements.job))
        kept = self.jobs.take(rows)
        return Snapshot(
            self.revision,
            nodes,
            replace(kept, queue_rank=kept.queue_rank.argsort().argsort()),
            placements,
            *assign_gpus(nodes, gpus, placements),
            self.job_readings,
            *readings,
            self.cache,
            (self.restriction, rows.tobytes(), with_nodes),
        )


def assign_gpus(nodes: Nodes, gpus: Gpus, placements: Placements) -> tuple[Gpus, Holders]:
    """Returns the GPUs as these placements use them, and who holds which."""
    lists = placements.gpu_indices, placements.shared_gpu_indices
    rows, indices = Categorical.concatenate(lists).explode()
    is_shared = rows >= len(placements)
    placement, index = rows - is_shared * len(placements), indices.map(int, np.int64)
    node = placements.node[placement]
    gpu = nodes.first_gpu[node] + index
    holders = Holders(gpu, placement, placements.job[placement], is_shared)
    order = np.lexsort((placement, gpu))
    holders = holders.take(order[(index < nodes.gpu_count[node])[order]])
    if gpus.is_guessed.any():
        gpus = replace(gpus, use=_use_as_placed(gpus, holders.gpu[~holders.is_shared]))
    return gpus, holders


def _use_as_placed(gpus: Gpus, named: Ints) -> Ints:
    """Where a node only counts its busy GPUs of a model, those that its jobs name come first."""
    rows = np.flatnonzero(gpus.is_guessed | (gpus.reported_use == IDLE))
    groups = gpus.node[rows] * len(gpus.model.values) + gpus.model.codes[rows]
    order = np.lexsort((~np.isin(rows, named), groups))
    rows, groups = rows[order], groups[order]
    position = np.arange(len(rows)) - np.searchsorted(groups, groups)
    use = gpus.reported_use.copy()
    busy = np.bincount(groups, gpus.is_guessed[rows])[groups]
    use[rows] = np.where(position < busy, ALLOCATED, IDLE)
    return use
