"""These records describe nodes, and the partitions, switches and reservations that group them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from queues.scheduler.records.clusters import PolicyRecord
from queues.scheduler.records.limits import UNLIMITED


@dataclass(frozen=True, slots=True, kw_only=True)
class GpuRecord:
    """This is one GPU, or one MIG slice."""

    index: int
    type: str | None
    use: Literal["idle", "allocated", "shared"] = "idle"  # shared: lent to shard or MPS jobs
    shares: int | None = None  # the shards or MPS units that it is split into
    shares_used: int | None = None
    is_guessed: bool = False  # the node tells how many are allocated, but not that this is one


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeRecord:
    name: str
    state: str  # the base state: IDLE, MIXED, ALLOCATED, DOWN, ...
    flags: tuple[str, ...] = ()  # sorted: DRAIN, RESERVED, POWERED_DOWN, ...
    reason: str = ""
    reason_user: str = ""
    reason_at: datetime | None = None
    cpus: int  # CPUs and memory leave out what is set aside for the system
    cpus_allocated: int
    memory_mib: int
    memory_allocated_mib: int
    threads_per_core: int = 1  # those that Slurm counts as CPUs
    gpus: tuple[GpuRecord, ...] = ()
    gres: str = ""
    features: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class SwitchRecord:
    """This is a leaf switch, or whatever else the topology groups nodes by."""

    name: str
    nodelist: str


@dataclass(frozen=True, slots=True, kw_only=True)
class PartitionRecord:
    """An empty Allow list allows all."""

    name: str
    state: str  # UP, DOWN, DRAIN, INACTIVE or UNKNOWN
    is_default: bool | None = False
    hidden: bool | None = False
    nodelist: str
    default_time_s: float | None = None
    max_time_s: float | None = UNLIMITED
    min_nodes: int = 0
    max_nodes: float | None = UNLIMITED
    max_cpus_per_node: float | None = UNLIMITED
    max_memory_per_node_mib: float | None = UNLIMITED
    max_memory_per_cpu_mib: float | None = UNLIMITED
    priority_tier: int = 1
    qos: str = ""
    allow_groups: tuple[str, ...] = ()
    allow_accounts: tuple[str, ...] = ()
    deny_accounts: tuple[str, ...] = ()
    allow_qos: tuple[str, ...] = ()
    deny_qos: tuple[str, ...] = ()
    root_only: bool | None = False
    needs_reservation: bool | None = False
    priority_factor: int = 1
    policy: PolicyRecord = field(default_factory=PolicyRecord)


@dataclass(frozen=True, slots=True, kw_only=True)
class ReservationRecord:
    """In users and accounts, a leading "-" means everyone but."""

    name: str
    starts_at: datetime
    ends_at: datetime
    nodelist: str
    cores: tuple[tuple[str, int], ...] = ()  # how many, on the nodes that it holds only in part
    partition: str = ""
    flags: tuple[str, ...] = ()  # MAINT, IGNORE_JOBS, ...
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    qos: tuple[str, ...] = ()
    allowed_partitions: tuple[str, ...] = ()
