"""This module says how much a job counts against a limit, and which other jobs count too."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import reduce
from operator import and_, or_

from django.db.models import Q

from queues.access.identities import accounts_under
from queues.limits.descriptions import Quota
from queues.models import Association, Qos
from queues.scheduler.records import UNLIMITED
from queues.snapshot.columns import Mask
from queues.snapshot.tables import Jobs

BUDGETS = ("GrpTRESMins", "GrpWall")
A_YEAR_S = 365 * 86400  # what Slurm reckons with for a job without a time limit


@dataclass(frozen=True, slots=True, kw_only=True)
class Demand:
    """A demand holds what a job asks for, summed over all its nodes."""

    nodes: int
    cpus: int
    memory_mib: int
    gpus: int
    gpu_model: str
    time_s: float
    others: Mapping[str, float] = field(default_factory=dict)  # billing, license/NAME

    def of(self, resource: str) -> float | None:
        """Returns the amount of one TRES, or None for one that Nodeglass cannot count."""
        if resource.startswith("gres/gpu:"):
            return self.gpus if resource == f"gres/gpu:{self.gpu_model}" else 0
        known = {
            "node": self.nodes,
            "cpu": self.cpus,
            "mem": self.memory_mib,
            "gres/gpu": self.gpus,
        }
        return known.get(resource, self.others.get(resource))

    def charged_to(self, quota: Quota) -> float | None:
        """Returns how much the job counts against the limit, in the limit's own unit."""
        name, minutes = quota.limit.name, -(-min(self.time_s, A_YEAR_S) // 60)
        if "Jobs" in name:
            return 1
        if "Wall" in name:
            return minutes
        amount = self.of(quota.limit.resource)
        if amount is None:
            return None
        return amount * minutes if "Mins" in name else amount / (self.nodes if "PN" in name else 1)

    def why_never_allowed(self, quota: Quota) -> str:
        """Returns why the limit would block the job even on an empty cluster, or ""."""
        amount, limit = self.charged_to(quota), quota.limit
        # Without `safe`, a job may start on the last minute of a budget.
        is_safe = quota.holder and "safe" in quota.holder.cluster.enforces
        if amount is None or (limit.name in BUDGETS and not is_safe):
            return ""
        if amount >= limit.value if limit.name == "MinTRESPJ" else amount <= limit.value:
            return ""
        is_endless = self.time_s == UNLIMITED and ("Wall" in limit.name or "Mins" in limit.name)
        asked = "no time limit" if is_endless else quota.amount(amount)
        return f"{quota.allowance}, and this asks for {asked}."


@dataclass(frozen=True, slots=True)
class LimitScope:
    """A scope selects jobs by their text fields. Each mapping gives fields and their values."""

    any_of: Mapping[str, Collection[str]]
    all_of: Mapping[str, Collection[str]] = field(default_factory=dict)
    other_than_partitions: Collection[str] = ()

    def q(self) -> Q:
        def lookups(fields: Mapping[str, Collection[str]]) -> list[tuple[str, Collection[str]]]:
            return [(f"{name}__in", values) for name, values in fields.items()]

        selected = Q(*lookups(self.any_of), _connector=Q.OR) & Q(*lookups(self.all_of))
        return selected & ~Q(partition__in=self.other_than_partitions)

    def mask(self, jobs: Jobs) -> Mask:
        def masks(fields: Mapping[str, Collection[str]]) -> list[Mask]:
            return [getattr(jobs, name).isin(values) for name, values in fields.items()]

        selected = reduce(and_, masks(self.all_of), reduce(or_, masks(self.any_of)))
        return selected & ~jobs.partition.isin(self.other_than_partitions)


def jobs_counted(quota: Quota, user: str, account: str) -> LimitScope:
    """Selects the jobs that count against the same limit as this user's jobs in this account."""
    holder = quota.holder
    if isinstance(holder, Qos):
        partitions = holder.cluster.partitions
        names = holder.cluster.shared(
            holder, lambda: [*map(str, partitions.filter(qos=holder.name))]
        )
        own = {"PU": {"user": [user]}, "PA": {"account": [account]}}.get(quota.limit.name[-2:], {})
        return LimitScope({"qos": [holder.name], "partition": names}, own)
    if isinstance(holder, Association) and holder.user:
        theirs = {"user": [holder.user], "account": [holder.account]}
        if holder.partition:
            return LimitScope({"partition": [holder.partition]}, theirs)
        apart = holder.cluster.associations.filter(user=holder.user, account=holder.account)
        return LimitScope({"user": [holder.user]}, theirs, [one.partition for one in apart])
    return LimitScope({"account": accounts_under(holder.cluster, holder.account) if holder else ()})
