"""This module says how much a job counts against a limit, and which other jobs count too."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import reduce
from operator import and_, or_

from django.db.models import Q

from queues.access.identities import accounts_under
from queues.limits.descriptions import Quota
from queues.models import Association, Cluster, Partition, Qos
from queues.scheduler.records import UNLIMITED
from queues.scheduler.settings import Weights
from queues.snapshot.columns import Mask
from queues.snapshot.tables import Jobs

BUDGETS = ("GrpTRESMins", "GrpWall")
A_YEAR_S = 365 * 86400  # what Slurm reckons with for a job without a time limit
_ENDLESS_S = 60 * 2**32  # and what it holds against limits for such a job
_BILLED_BY_MAXIMUM = {
    "MAX_TRES_GRES": ("cpu", "mem", "node"),
    "MAX_TRES": ("cpu", "mem", "node", "gres/"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Demand:
    """A demand holds what a job asks for, summed over all its nodes."""

    nodes: int
    cpus: int
    memory_mib: int
    gpus: int
    gpu_model: str
    time_s: float
    time_limit_s: float | None = None  # the longer one, where --time-min lets it run for `time_s`
    lacks_time_limit: bool = False  # it has only its partition's MaxTime
    others: Mapping[str, float] = field(default_factory=dict)  # gres/NAME, license/NAME
    billing_weights: Weights = ()
    priority_flags: Collection[str] = ()

    def of(self, resource: str) -> float | None:
        """Returns the amount of one TRES, or None for one that Nodeglass cannot count."""
        if resource in self.others:
            return self.others[resource]
        if resource == "billing":
            return self._billing()
        if resource in ("gres/gpu", f"gres/gpu:{self.gpu_model}"):
            return self.gpus
        if resource.startswith(("gres/", "license/")):
            return 0
        return {"node": self.nodes, "cpu": self.cpus, "mem": self.memory_mib}.get(resource)

    def _billing(self) -> int:
        """Under either flag only the dearest of some resources counts, and the rest are added."""
        if not self.billing_weights:
            return self.cpus
        costs = {r: w * (self.of(r) or 0) for r, w in self.billing_weights if r != "billing"}
        kinds = next(
            (some for flag, some in _BILLED_BY_MAXIMUM.items() if flag in self.priority_flags), ()
        )
        compared = [costs.pop(name) for name in list(costs) if name.startswith(kinds)]
        return int(max(compared, default=0) + sum(costs.values()))

    def charged_to(self, quota: Quota) -> float | None:
        """Returns how much the job counts against the limit, in the limit's own unit."""
        name = quota.limit.name
        if "Jobs" in name:
            return 1
        minutes = int(-(-min(self._seconds_for(quota), _ENDLESS_S) // 60) * quota.time_factor)
        if "Wall" in name:
            return minutes
        amount = self.of(quota.limit.resource)
        if amount is None or quota.limit.is_percent:
            return None
        if "Mins" in name:
            return amount * minutes
        return amount // max(1, self.nodes) if "PN" in name else amount

    def _seconds_for(self, quota: Quota) -> float:
        """Accounting's limits on run time take no notice of --time-min, and the others do."""
        if "Wall" in quota.limit.name and quota.holder:
            return self.time_limit_s or self.time_s
        return UNLIMITED if self.lacks_time_limit and "Mins" in quota.limit.name else self.time_s

    def breaks(self, quota: Quota) -> bool:
        """Says whether the job alone is over the limit, or under it if that is a minimum."""
        amount, limit = self.charged_to(quota), quota.limit
        if amount is None:
            return False
        return amount < limit.value if limit.name == "MinTRESPJ" else amount > limit.value

    def compared_with(self, quota: Quota) -> str:
        """Returns a sentence that sets what the job asks for against what the limit allows."""
        name, asked = quota.limit.name, quota.amount(self.charged_to(quota) or 0)
        if "Wall" in name or "Mins" in name:
            asked += f" (× {quota.time_factor:g} by its QOS)" if quota.time_factor != 1 else ""
            if self._seconds_for(quota) == UNLIMITED:
                return f"{quota.allowance}, and this has no time limit. Give it a --time."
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
            return LimitScope({"partition": _spelled(holder.cluster, {holder.partition})}, theirs)
        apart = holder.cluster.associations.filter(user=holder.user, account=holder.account)
        names = _spelled(holder.cluster, {one.partition for one in apart})
        return LimitScope({"user": [holder.user]}, theirs, names)
    return LimitScope({"account": accounts_under(holder.cluster, holder.account) if holder else ()})


def _spelled(cluster: Cluster, partitions: Collection[str]) -> list[str]:
    """Returns partitions' names as jobs have them. Accounting keeps them in lower case."""
    every = cluster.shared(Partition, lambda: list(cluster.partitions.all()))
    return [one.name for one in every if one.name in partitions or one.name.lower() in partitions]
