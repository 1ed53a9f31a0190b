"""Backends return these frozen records of clusters, limits, nodes and jobs, listed in that order.

Unknown is None, unlimited is UNLIMITED, and zero is zero. Times are aware and in UTC.
"""

import math
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Final, Literal

from queues.scheduler.settings import PolicyRecord, PreemptionRecord, SchedulingRecord

UNLIMITED: Final = math.inf
# PrivateData can hide these kinds of record.
PRIVATE_KINDS: Final = frozenset(
    {"accounts", "events", "jobs", "nodes", "partitions", "reservations", "usage", "users"}
)
ANY_TASKS_PER_CORE: Final = 0xFFFF  # what --hint=multithread asks for
PRIORITY_FACTORS: Final = (
    *("fairshare", "age", "qos", "partition", "jobsize", "assoc", "site", "nice", "tres"),
)
UNKNOWN_UID: Final = -1  # stands for a user who exists, but whose uid the backend cannot learn


class Unreported(StrEnum):
    """A backend may be unable to report these subjects. Their fields then hold typical values."""

    ACCOUNTING = "accounting"  # there may be some, though `has_accounting` is false
    DEFAULT_MEMORY = "default_memory"
    GPU_DEFAULTS = "gpu_defaults"  # a partition's DefCpuPerGPU and DefMemPerGPU
    GROUPS = "groups"  # Unix users' groups, numbers and homes
    PRIVACY = "privacy"  # PrivateData
    SETTINGS = "settings"  # what is enforced, and how jobs are scheduled and use decays
    TOPOLOGY = "topology"
    USE = "use"  # what counts against a limit at the moment


@dataclass(frozen=True, slots=True, kw_only=True)
class IdentityRecord:
    """This record says which cluster a controller belongs to. slurmrestd fills only some fields."""

    name: str = ""  # ClusterName, in lower case as in accounting
    hosts: tuple[str, ...] = ()  # each SlurmctldHost, without its domain
    port: str = ""  # SlurmctldPort, which may be a range
    booted_at: str = ""  # when the controller was started, as it prints that
    next_job_id: int | None = field(default=None, compare=False)

    def __str__(self) -> str:
        controller = ":".join(filter(None, (*self.hosts[:1], self.port)))
        named = f"ClusterName={self.name}" if self.name else "a cluster"
        return f"{named} with its controller at {controller}" if controller else named


@dataclass(frozen=True, slots=True, kw_only=True)
class ClusterRecord:
    """This holds the cluster's settings, and the Unix user that it is read as."""

    version: str
    login_user: str
    login_groups: tuple[str, ...]
    login_home: str
    has_accounting: bool
    enforces: tuple[str, ...] = ()  # AccountingStorageEnforce: associations, limits, qos, safe
    private_data: tuple[str, ...] = ()  # PrivateData: jobs, usage, ...
    usage_half_life_s: int | None = None  # 0: usage never decays
    counts_usage: bool = True  # without multifactor priority, no budget is ever spent
    usage_reset: str = ""  # when usage starts again from zero: daily, monthly, ...
    access_is_inherited: bool = True  # a partition's list of accounts covers those below them
    accounts_for_gpus: bool = True  # whether accounting records them
    scheduling: SchedulingRecord = field(default_factory=SchedulingRecord)
    utc_offset_s: int | None = None  # of its own time zone, at present
    time_zone: str = ""  # like Europe/Oslo, or blank if it has no known name
    untold: tuple[str, ...] = ()  # values of Unreported


@dataclass(frozen=True, slots=True, kw_only=True)
class LicenseRecord:
    name: str
    total: int
    free: int


@dataclass(frozen=True, slots=True, kw_only=True)
class UnixUserRecord:
    name: str
    uid: int
    groups: tuple[str, ...]
    home: str


@dataclass(frozen=True, slots=True, kw_only=True)
class TokenRecord:
    """This record holds the claims of the token that a backend logs in with, without its secret."""

    user: str
    expires_at: datetime | None


@dataclass(frozen=True, slots=True, kw_only=True)
class DiagnosticsRecord:
    """This holds the controller's statistics, as `sdiag` reports them."""

    figures: tuple[tuple[str, str], ...] = ()  # the main ones, each with its label
    # The same as numbers: threads, for_nodes, for_accounting, cycle_s and backfill_cycle_s.
    amounts: tuple[tuple[str, float], ...] = ()
    text: str = ""  # all of it


@dataclass(frozen=True, slots=True, kw_only=True)
class CallRecord:
    at: datetime
    command: str
    took_s: float
    failed: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class LimitRecord:
    """This is one limit that is set on an association or a QOS.

    `name` is one of GrpTRES, GrpTRESMins, GrpTRESRunMins, GrpJobs, GrpSubmitJobs, GrpWall,
    MaxJobs, MaxSubmitJobs, MaxWallPJ, MaxTRESPJ, MaxTRESPN, MaxTRESMinsPJ and, on a QOS, MinTRESPJ
    and MaxTRES, MaxTRESRunMins, MaxJobs and MaxSubmitJobs with PU (per user) or PA (per account)
    appended. Memory is in MiB and time in minutes.
    """

    name: str
    resource: str = ""  # for TRES limits: cpu, mem, node, billing, gres/gpu, gres/gpu:h100
    value: int
    used: float | None = None  # None for limits per job, per user and per account
    committed: float | None = None  # of GrpTRESMins: what running jobs may still use
    used_by: tuple[tuple[str, int], ...] = ()  # for those per user or account: (name, use)
    is_percent: bool = False  # of a Relative QOS, where Slurm does not tell what that comes to


@dataclass(frozen=True, slots=True, kw_only=True)
class AssociationRecord:
    """This is an account (no user) or a user's membership of one, perhaps in one partition only."""

    account: str
    user: str = ""
    partition: str = ""
    ancestors: tuple[str, ...] = ()  # the accounts above this account, root first
    is_default: bool = False
    shares: int | None = None  # None: it uses its parent's
    level_shares: int | None = None  # its own and its siblings'
    raw_usage: float | None = None  # in billing-seconds
    fair_share: float | None = None  # 0 to 1; users only
    priority: int = 0
    coordinators: tuple[str, ...] = ()  # accounts only
    qos: tuple[str, ...] = ()
    default_qos: str = ""
    running_jobs: int | None = None
    cpus_in_use: int | None = None
    gpus_in_use: int | None = None
    memory_in_use_mib: int | None = None
    queued_jobs: int | None = None  # running or waiting
    minutes_used: tuple[tuple[str, int], ...] = ()  # by resource, as budgets count them
    limits: tuple[LimitRecord, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class QosRecord:
    name: str
    priority: int = 0
    usage_factor: float = 1.0
    preemption: PreemptionRecord = field(default_factory=PreemptionRecord)
    limit_factor: float | None = None  # multiplies the associations' GrpTRES and MaxTRESPJ
    flags: tuple[str, ...] = ()
    limits: tuple[LimitRecord, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class GpuRecord:
    """This is one GPU, or one MIG slice."""

    index: int
    type: str | None
    use: Literal["idle", "allocated", "shared"] = "idle"  # shared: lent to shard or MPS jobs
    shares: int | None = None  # the shards or MPS units that it is split into
    shares_used: int | None = None
    is_guessed: bool = False  # the node tells how many are allocated, but not that this is one
    sockets: tuple[int, ...] = ()  # Slurm tells only those of all the node's GPUs of this type


@dataclass(frozen=True, slots=True, kw_only=True)
class GresRecord:
    """A node has this much of a generic resource other than GPUs."""

    name: str
    type: str = ""
    count: int
    used: int = 0
    no_consume: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class LayoutRecord:
    """A layout is a node's sockets, cores and threads, including cores reserved for the system."""

    sockets: int
    cores_per_socket: int
    threads_per_core: int = 1  # whether or not Slurm counts them as CPUs
    cores_per_gpu: int = 0  # RestrictedCoresPerGPU
    tmp_disk_mib: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeRecord:
    name: str
    state: str  # the base state: IDLE, MIXED, ALLOCATED, DOWN, ...
    flags: tuple[str, ...] = ()  # sorted: DRAIN, RESERVED, POWERED_DOWN, ...
    reason: str = ""
    reason_user: str = ""
    reason_at: datetime | None = None
    resumes_at: datetime | None = None  # ResumeAfter: when Slurm puts it back in service
    cpus: int  # CPUs and memory leave out what is set aside for the system
    cpus_allocated: int
    memory_mib: int
    memory_allocated_mib: int
    threads_per_core: int = 1  # those that Slurm counts as CPUs
    gpus: tuple[GpuRecord, ...] = ()
    gres: str = ""
    features: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()
    inactive_features: tuple[str, ...] = ()  # those of its features that need a reboot
    other_gres: tuple[GresRecord, ...] = ()
    layout: LayoutRecord | None = None
    weight: int = 1
    topology: str = ""  # from 25.05: where it says that it is, as topology:switch or block
    owner: str = ""  # the only user whose jobs it takes at present
    mcs_label: str = ""  # likewise
    host_names: tuple[str, ...] = ()  # its NodeHostName and NodeAddr, where they are not its name


@dataclass(frozen=True, slots=True, kw_only=True)
class SwitchRecord:
    """This is a leaf switch, or whatever else the topology groups nodes by."""

    name: str
    nodelist: str
    topology: str = ""  # blank for the cluster's default
    kind: str = "switch"  # or block, ring or torus
    top_switches: tuple[str, ...] = ()  # those at the top of the trees that it is in
    block_index: int = 0
    block_sizes: tuple[int, ...] = ()  # BlockSizes, which older releases do not tell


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
    licenses: str = ""


# This marks a field that accounting lacks or knows less well, so that history keeps the queue's.
QUEUE_ONLY = {"queue_only": True}


@dataclass(frozen=True, slots=True, kw_only=True)
class GresRequest:
    """A job asks for this much of a generic resource, such as shards."""

    name: str
    type: str = ""
    count: int = 1
    per: Literal["node", "job", "task", "socket"] = "node"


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
    gpus_per: Literal["node", "job", "task", "socket"] = "node"
    gpu_model: str = ""
    memory_mib: int | None = None  # 0: all that a node has
    memory_per: Literal["node", "cpu", "gpu"] = "node"
    exclusive: bool = False
    features: str = ""
    nodelist: str = ""
    exclude: str = ""
    gres: tuple[GresRequest, ...] = ()  # all others, GPUs of further models among them
    gres_flags: tuple[str, ...] = ()  # enforce-binding, disable-binding, ...
    tasks_per_gpu: int | None = None
    tasks_per_core: int | None = None
    tasks_per_socket: int | None = None
    threads_per_core: int | None = None  # --hint=nomultithread sets it too
    sockets_per_node: int | None = None
    cores_per_socket: int | None = None
    min_cpus_per_node: int | None = None
    tmp_disk_mib: int | None = None
    overcommit: bool = False
    oversubscribe: bool = False
    exclusive_to: Literal["", "user", "mcs", "topo"] = ""
    prefer: str = ""
    contiguous: bool = False
    switches: int | None = None
    switch_wait_s: int | None = None
    segment: int | None = None
    spread_job: bool = False
    use_min_nodes: bool = False
    # Slurm does not tell whether a waiting job's max_nodes was asked for or is its own guess.
    may_spread: bool = False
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
    min_time_s: float | None = field(default=None, metadata=QUEUE_ONLY)  # --time-min
    deadline_at: datetime | None = field(default=None, metadata=QUEUE_ONLY)  # --deadline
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
    # Before 25.11, sacct takes 128 off a code of 128 or more, so the true one may be higher.
    is_exit_code_in_doubt: bool = field(default=False, compare=False)
    exit_signal: int | None = None
    directory: str = ""
    # The next two may be relative, and may hold patterns such as %j.
    output_path: str = field(default="", metadata=QUEUE_ONLY)
    error_path: str = field(default="", metadata=QUEUE_ONLY)
    licenses: str = ""
    shape: ShapeRecord | None = None  # this and the next are set only while it waits
    planned_nodes: str = ""  # where the scheduler means to start it


@dataclass(frozen=True, slots=True)
class PriorityRecord:
    """This is a waiting job's priority in one of its partitions, as `sprio` prints it."""

    job_id: int
    partition: str
    total: int
    factors: tuple[int, ...]  # the points for each of PRIORITY_FACTORS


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
    task_memory_mib: float | None = None  # the highest of those
    gpu_percent: float | None = None  # this and the next are sums of its tasks' peaks too
    gpu_memory_mib: float | None = None
    exit_code: int | None = None
    exit_signal: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class JobDetailsRecord:
    """This record holds the details of a job that only accounting has."""

    requested_tres: str
    steps: tuple[StepRecord, ...] = ()
    output_path: str = ""
    error_path: str = ""


@dataclass(frozen=True, slots=True)
class AllocationRecord:
    """An allocation is what squeue says a running job holds. Its placement must agree with it."""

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
    cpu_ids: str = ""  # such as 0-3,32-35, with every thread of each core
    other_gres: tuple[tuple[str, int], ...] = ()  # by name or name:type
    oversubscribe: bool = False  # whether other jobs may share its cores
