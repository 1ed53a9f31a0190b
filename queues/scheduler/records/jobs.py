"""These records describe jobs: what they ask for, where they run and what they used."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

# This marks a field that accounting lacks or knows less well, so that history keeps the queue's.
QUEUE_ONLY = {"queue_only": True}


@dataclass(frozen=True, slots=True, kw_only=True)
class ShapeRecord:
    """A shape is the resources that a job asks for. None leaves the choice to Slurm."""

    min_nodes: int = 1
    max_nodes: int | None = None
    tasks: int | None = None
    tasks_per_node: int | None = None
    cpus_per_task: int | None = None
    cpus_per_gpu: int | None = None
    gpus: int = 0
    gpus_per: Literal["node", "job", "task"] = "node"
    gpu_model: str = ""
    memory_mib: int | None = None  # 0: all that a node has
    memory_per: Literal["node", "cpu", "gpu"] = "node"
    exclusive: bool = False
    features: str = ""
    nodelist: str = ""
    exclude: str = ""
    unread: tuple[str, ...] = ()  # what else it asks for, which we cannot reason about


@dataclass(frozen=True, slots=True, kw_only=True)
class JobRecord:
    """This is one row of the queue or of accounting.

    Resources are the job's totals: those that it asks for, until it is allocated some.
    """

    job_id: int
    display_id: str  # 12, 12_3, 12_[4-9%2], 12+1
    array_job_id: int | None = None
    task_count: int | None = 1  # the waiting tasks of an array share one row
    het_job_id: int | None = None
    name: str
    user: str
    account: str = ""
    partition: str  # a job may wait in several: "gpu,h100"
    qos: str = ""
    state: str  # PENDING, RUNNING, COMPLETED, ...
    reason: str = ""
    priority: int = 0
    nice: int = field(default=0, metadata=QUEUE_ONLY)
    submitted_at: datetime
    eligible_at: datetime | None = None  # when no hold, dependency or begin time was left
    expected_start_at: datetime | None = None  # Slurm's estimate, while it waits
    started_at: datetime | None = None
    ends_by: datetime | None = None  # when its time limit runs out, while it runs
    ended_at: datetime | None = None
    ran_s: int | None = None  # less any suspension; None while it grows
    restarts: int = field(default=0, metadata=QUEUE_ONLY)
    time_limit_s: float | None = None
    node_count: int = 1
    cpus: int
    memory_mib: int | None = None
    gpus: int | None = 0
    gpu_types: tuple[str, ...] = ()
    tres: str = ""
    nodelist: str = ""
    dependency: str = field(default="", metadata=QUEUE_ONLY)
    reservation: str = ""
    exit_code: int | None = None
    exit_signal: int | None = None
    directory: str = ""
    # The next two may be relative, and may hold patterns such as %j.
    output_path: str = field(default="", metadata=QUEUE_ONLY)
    error_path: str = field(default="", metadata=QUEUE_ONLY)
    licenses: str = ""
    shape: ShapeRecord | None = None  # this and the next are set only while it waits
    planned_nodes: str = ""  # where the scheduler means to start it


@dataclass(frozen=True, slots=True, kw_only=True)
class StepRecord:
    step_id: str  # batch, extern, 0, 1, ...
    name: str
    state: str
    started_at: datetime | None = None
    ran_s: int = 0
    nodelist: str = ""
    tasks: int | None = None
    cpu_time_s: float | None = None
    memory_mib: float | None = None  # the sum of its tasks' peaks
    exit_code: int | None = None
    exit_signal: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class JobDetailsRecord:
    """This holds what only accounting knows about one job."""

    requested_tres: str
    steps: tuple[StepRecord, ...] = ()
    output_path: str = ""
    error_path: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class UsageRecord:
    """This holds what an ended job used, where that was measured."""

    job_id: int
    submitted_at: datetime
    cpu_time_s: float | None
    peak_memory_mib: float | None  # of its largest step

    @classmethod
    def of(cls, job_id: int, submitted_at: datetime, steps: Sequence[StepRecord]) -> "UsageRecord":
        times = [step.cpu_time_s for step in steps if step.cpu_time_s is not None]
        peaks = [step.memory_mib for step in steps if step.memory_mib is not None]
        return cls(
            job_id=job_id,
            submitted_at=submitted_at,
            cpu_time_s=sum(times) if times else None,
            peak_memory_mib=max(peaks, default=None),
        )


@dataclass(frozen=True, slots=True)
class AllocationRecord:
    """This is what the queue says that a running job holds. Its placement must agree with it."""

    job_id: int
    display_id: str
    submitted_at: datetime
    nodelist: str
    cpus: int
    tres: str


@dataclass(frozen=True, slots=True, kw_only=True)
class PlacementRecord:
    """A placement is what one job holds on one node."""

    node: str
    cpus: int
    memory_mib: int
    gpu_indices: tuple[int, ...] = ()
    shared_gpu_indices: tuple[int, ...] = ()  # GPUs of which it holds shards or MPS units
