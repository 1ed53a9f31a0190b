"""These records describe associations and QOS, with their limits."""

import math
from dataclasses import dataclass
from typing import Final

UNLIMITED: Final = math.inf


@dataclass(frozen=True, slots=True, kw_only=True)
class LimitRecord:
    """This is one limit that is set on an association or a QOS.

    `name` is one of GrpTRES, GrpTRESMins, GrpTRESRunMins, GrpJobs, GrpSubmitJobs, GrpWall,
    MaxJobs, MaxSubmitJobs, MaxWallPJ, MaxTRESPJ, MaxTRESPN, MaxTRESMinsPJ and, on a QOS, MinTRESPJ
    and MaxTRES, MaxJobs and MaxSubmitJobs with PU (per user) or PA (per account) appended.
    Memory is in MiB and time in minutes.
    """

    name: str
    resource: str = ""  # for TRES limits: cpu, mem, node, billing, gres/gpu, gres/gpu:h100
    value: int
    used: float | None = None  # None for limits per job, per user and per account
    committed: float | None = None  # of GrpTRESMins: what running jobs may still use
    used_by: tuple[tuple[str, int], ...] = ()  # for those per user or account: (name, use)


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
    limit_factor: float | None = None  # multiplies the associations' GrpTRES and MaxTRESPJ
    flags: tuple[str, ...] = ()
    limits: tuple[LimitRecord, ...] = ()
