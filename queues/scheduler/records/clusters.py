"""These records describe a cluster as a whole: its settings, its users and the calls made to it."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Final

# PrivateData can hide these kinds of record.
PRIVATE_KINDS: Final = frozenset(
    {"accounts", "events", "jobs", "nodes", "partitions", "reservations", "usage", "users"}
)
UNKNOWN_UID: Final = -1  # stands for a user who exists, but whose uid the backend cannot learn


class Unreported(StrEnum):
    """A backend may have no way to learn these. The fields in question then hold usual values."""

    ACCOUNTING = "accounting"  # there may be some, though `has_accounting` is false
    DEFAULT_MEMORY = "default_memory"
    GROUPS = "groups"  # Unix users' groups, numbers and homes
    PRIVACY = "privacy"  # PrivateData
    SETTINGS = "settings"  # what is enforced, and how jobs are scheduled and use decays
    TOPOLOGY = "topology"
    USE = "use"  # what counts against a limit at the moment


Weights = tuple[tuple[str, float], ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyRecord:
    """A policy says what a job gets beyond its request. A partition's overrides its cluster's."""

    memory_per_cpu_mib: int | None = None  # the defaults
    memory_per_node_mib: int | None = None
    memory_per_gpu_mib: int | None = None
    cpus_per_gpu: int | None = None
    most_memory_per_cpu_mib: int | None = None  # only a cluster's; a partition has its own fields
    most_memory_per_node_mib: int | None = None
    whole_nodes: bool = False
    billing: Weights = ()  # by resource, with memory per MiB


@dataclass(frozen=True, slots=True, kw_only=True)
class SchedulingRecord:
    policy: PolicyRecord = PolicyRecord()
    whole_cores: bool = True
    counts_memory: bool = True
    backfills: bool = True
    preempts: bool = False
    picks_among_named: bool = True  # whether a job may name more nodes than it asks for
    priority_weights: Weights = ()  # age, fairshare, jobsize, partition, qos, and by resource
    priority_flags: tuple[str, ...] = ()
    priority_max_age_s: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class IdentityRecord:
    """A controller tells these about which cluster it is. slurmrestd tells only some of them."""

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
    scheduling: SchedulingRecord = SchedulingRecord()
    utc_offset_s: int | None = None  # of its own time zone, at present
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
    """This is what the token that a backend logs in with says about itself, without its secret."""

    user: str
    expires_at: datetime | None


@dataclass(frozen=True, slots=True, kw_only=True)
class DiagnosticsRecord:
    """This holds the controller's statistics, as `sdiag` reports them."""

    figures: tuple[tuple[str, str], ...] = ()  # the main ones, each with its label
    text: str = ""  # all of it


@dataclass(frozen=True, slots=True, kw_only=True)
class CallRecord:
    at: datetime
    command: str
    took_s: float
    failed: bool
