"""This module decides which limits apply to a job, as Slurm's acct_policy.c does.

The first that is set wins, not the smallest: the partition's QOS, then the job's (swapped by
OverPartQOS), then the association. Group limits hold at every account above the user, unless a QOS
sets the same one. The partition's own time and node limits cap the rest.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from queues import units
from queues.access.permissions import Access
from queues.access.visibility import HIDING_USE, visible_accounts
from queues.capacity.classes import Resource
from queues.limits import descriptions
from queues.limits.descriptions import Quota
from queues.models import Association, Partition, Qos
from queues.scheduler.records import UNLIMITED, LimitRecord

# Each of these QOS limits overrides an association's limit of another name.
_DISPLACES = {
    **dict.fromkeys(("MaxJobsPU", "MaxJobsPA"), "MaxJobs"),
    **dict.fromkeys(("MaxSubmitJobsPU", "MaxSubmitJobsPA"), "MaxSubmitJobs"),
}
_TOPICS = {Resource.GPU: "GPUs", Resource.CPU: "CPUs", Resource.MEMORY: "Memory"}


@dataclass(frozen=True, slots=True)
class ResolvedLimits:
    in_force: list[Quota]
    overridden: list[Quota]


@dataclass(frozen=True, slots=True)
class Topic:
    title: str
    mine: str  # what the viewer is using under this account
    quotas: list[Quota]


class Limits:
    def __init__(self, access: Access) -> None:
        self._access = access

    @cached_property
    def _qos(self) -> dict[str, Qos]:
        cluster = self._access.cluster
        return cluster.shared(Qos, lambda: {qos.name: qos for qos in cluster.qos.all()})

    @cached_property
    def _accounts(self) -> dict[str, Association]:
        access, me = self._access, self._access.identity
        return access.cluster.shared(
            (Association, me.filtered, me.filtered and (me.coordinates, bool(me.user))),
            lambda: {one.account: one for one in visible_accounts(access)},
        )

    def qos_named(self, name: str) -> Qos | None:
        return self._qos.get(name)

    def usage_factor(self, qos_name: str) -> float:
        return self._qos[qos_name].usage_factor if qos_name in self._qos else 1

    @property
    def top_priority(self) -> int:
        return max((qos.priority for qos in self._qos.values()), default=0)

    def has_hidden_parents(self, own: Association) -> bool:
        """Returns whether PrivateData hides an account above the association, and its limits."""
        return any(name not in self._accounts for name in (own.account, *own.ancestors[1:]))

    def of(
        self, own: Association, qos_name: str, partition: Partition, *, with_caps: bool = True
    ) -> ResolvedLimits:
        resolved, taken = ResolvedLimits([], []), set()
        for qos in self._in_order(qos_name, partition):
            for quota in descriptions.of_qos(qos, own.user, own.account):
                key = quota.limit.name, quota.limit.resource
                (resolved.overridden if key in taken else resolved.in_force).append(quota)
                taken.add(key)
        displaced = {(_DISPLACES.get(name, name), resource) for name, resource in taken}
        factors = (qos.limit_factor for qos in self._in_order(qos_name, partition))
        factor = next(filter(None, factors), None)
        for quota in (_scaled(one, factor) for one in self._of_associations(own)):
            is_displaced = (quota.limit.name, quota.limit.resource) in displaced
            (resolved.overridden if is_displaced else resolved.in_force).append(quota)
        for cap, lifting_flag in _caps(partition) if with_caps else ():
            _apply_cap(resolved, cap, is_lifted=self._has_flag(qos_name, lifting_flag))
        return resolved

    def enforced(self, account: str, qos_name: str, partition: Partition) -> list[Quota]:
        """Returns the limits that Slurm will enforce on a job with this account and QOS."""
        own = self._access.association(account, partition)
        caps = [cap for cap, flag in _caps(partition) if not self._has_flag(qos_name, flag)]
        if not (own and self._access.cluster.enforces_limits):
            return caps
        quotas = self.of(own, qos_name, partition, with_caps=False).in_force
        qos = self._qos.get(qos_name)
        return [*(_weighted(one, qos) if qos else one for one in quotas), *caps]

    def hidden(self, account: str, qos_name: str, partition: Partition) -> list[Quota]:
        """Returns the enforced limits whose size or usage the viewer may not see.

        Show nothing of them but whether they hold a job, which Slurm tells whoever submits it.
        """
        access = self._access
        if not access.identity.filtered & HIDING_USE:
            return []
        whole = access.for_user(replace(access.identity, sees_all=True), access.associations)
        shown = self.enforced(account, qos_name, partition)
        return [q for q in Limits(whole).enforced(account, qos_name, partition) if q not in shown]

    def denies(self, qos_name: str, partition: Partition) -> bool:
        """Says whether sbatch refuses a job that is over a limit, instead of letting it wait."""
        return any("DenyOnLimit" in qos.flags for qos in self._in_order(qos_name, partition))

    def _has_flag(self, qos_name: str, flag: str) -> bool:
        return qos_name in self._qos and flag in self._qos[qos_name].flags

    def _in_order(self, qos_name: str, partition: Partition) -> list[Qos]:
        names = [partition.qos, qos_name][:: -1 if self._has_flag(qos_name, "OverPartQOS") else 1]
        return [self._qos[name] for name in dict.fromkeys(names) if name in self._qos]

    def _of_associations(self, own: Association) -> Iterator[Quota]:
        yield from descriptions.of_association(own)
        for name in (own.account, *reversed(own.ancestors)):
            # An account's other limits are only defaults, which Slurm has copied to its users.
            if account := self._accounts.get(name):
                above = descriptions.of_association(account)
                yield from (quota for quota in above if quota.limit.name.startswith("Grp"))

    def tightest(self, resource: Resource, most: int) -> list[Quota]:
        """Returns the fullest limits on this resource that any of the user's jobs could meet."""
        access = self._access
        found = {
            quota: None
            for partition in access.open_partitions
            for own, choice in access.usable_associations(partition)
            for qos in choice.qos or ("",)
            for quota in self.of(own, qos, partition).in_force
            if topic_of(quota) == _TOPICS[resource] and quota.used is not None
        }
        return heapq.nlargest(most, found, lambda q: (q.used or 0) / max(1, q.limit.value))


def _weighted(quota: Quota, qos: Qos) -> Quota:
    """Applies a QOS's UsageFactor. A job that costs nothing is not held by what has been used."""
    if "UsageFactorSafe" in qos.flags:
        quota = replace(quota, time_factor=qos.usage_factor)
    if qos.usage_factor == 0 and quota.limit.name == "GrpTRESMins":
        quota = replace(quota, used=0, limit=replace(quota.limit, committed=0))
    return quota


def _scaled(quota: Quota, factor: float | None) -> Quota:
    if not factor or quota.limit.name not in ("GrpTRES", "MaxTRESPJ"):
        return quota
    limit = replace(quota.limit, value=int(quota.limit.value * factor))
    return replace(quota, limit=limit, owner=f"{quota.owner} (× {factor:g} by QOS)")


def _caps(partition: Partition) -> Iterator[tuple[Quota, str]]:
    """Yields each of the partition's own limits, with the QOS flag that lifts it."""
    owner = f"partition {partition}"
    if partition.max_time_s and partition.max_time_s != UNLIMITED:
        limit = LimitRecord(name="MaxWallPJ", value=int(partition.max_time_s // 60))
        yield Quota(limit, owner, None), "PartitionTimeLimit"
    if partition.max_nodes and partition.max_nodes != UNLIMITED:
        limit = LimitRecord(name="MaxTRESPJ", resource="node", value=int(partition.max_nodes))
        yield Quota(limit, owner, None), "PartitionMaxNodes"


def _apply_cap(resolved: ResolvedLimits, cap: Quota, *, is_lifted: bool) -> None:
    kind = cap.limit.name, cap.limit.resource
    other = next((q for q in resolved.in_force if (q.limit.name, q.limit.resource) == kind), None)
    if is_lifted or (other and other.limit.value <= cap.limit.value):
        resolved.overridden.append(cap)
        return
    if other:
        resolved.in_force.remove(other)
        resolved.overridden.append(other)
    resolved.in_force.append(cap)


def topic_of(quota: Quota) -> str:
    name, resource = quota.limit.name, quota.limit.resource.partition(":")[0]
    if resource:
        return {"gres/gpu": "GPUs", "cpu": "CPUs", "mem": "Memory"}.get(resource, "Other")
    return "Time" if "Wall" in name else "Jobs in the queue" if "Submit" in name else "Running jobs"


def by_topic(own: Association, quotas: Sequence[Quota]) -> list[Topic]:
    """Groups quotas for display. Common topics appear even if empty, to say "no limit"."""

    def count(value: int | None) -> str:
        return "unknown" if value is None else f"{value:,}"

    cluster, memory = own.cluster, own.memory_in_use_mib
    mine = {
        "GPUs": count(own.gpus_in_use),
        "CPUs": count(own.cpus_in_use),
        "Memory": "unknown" if memory is None else units.size(memory),
        "Running jobs": count(own.running_jobs),
        "Jobs in the queue": count(own.queued_jobs),
        "Time": "",
        "Other": "",
    }
    is_usual = {"GPUs": not cluster.lacks_gpus, "Memory": cluster.allots_memory, "Other": False}
    return [
        Topic(title, use, found)
        for title, use in mine.items()
        if (found := [q for q in quotas if topic_of(q) == title]) or is_usual.get(title, True)
    ]
