"""Slurm's limits in plain words and familiar units."""

from collections.abc import Iterator
from dataclasses import dataclass

from queues import quantities
from queues.access import Access
from queues.models import Association, Qos
from queues.slurm.records import LimitRecord

_RESOURCES = {"cpu": "CPU", "node": "node", "gres/gpu": "GPU", "billing": "billing unit"}
_WORDING = {
    "GrpTRES": "{things} at once",
    "GrpTRESMins": "{thing}-hour budget",
    "GrpTRESRunMins": "{thing}-hours booked by running jobs",
    "GrpJobs": "running jobs",
    "GrpSubmitJobs": "jobs in the queue",
    "GrpWall": "total run time",
    "MaxJobs": "running jobs",
    "MaxSubmitJobs": "jobs in the queue",
    "MaxWallPJ": "time per job",
    "MaxTRESPJ": "{things} per job",
    "MaxTRESPN": "{things} per node",
    "MaxTRESMinsPJ": "{thing}-hours per job",
    "MinTRESPJ": "fewest {things} per job",
    "MaxTRESPU": "{things} per user",
    "MaxJobsPU": "running jobs per user",
    "MaxSubmitJobsPU": "queued jobs per user",
    "MaxTRESPA": "{things} per account",
    "MaxJobsPA": "running jobs per account",
    "MaxSubmitJobsPA": "queued jobs per account",
}


@dataclass(frozen=True, slots=True)
class Quota:
    """A limit, with the use that counts against it for one person where that is known."""

    limit: LimitRecord
    owner: str  # "account ml", "QOS high"
    used: float | None

    @property
    def label(self) -> str:
        resource = self.limit.resource
        if resource == "mem":
            thing, things = "GiB", "memory"
        else:
            thing = _RESOURCES.get(resource) or _name(resource)
            things = f"{thing}s"
        text = _WORDING.get(self.limit.name, self.limit.name).format(thing=thing, things=things)
        return text[0].upper() + text[1:]

    @property
    def cap_text(self) -> str:
        return self._amount(self.limit.value)

    @property
    def used_text(self) -> str:
        return "" if self.used is None else self._amount(self.used)

    @property
    def is_reached(self) -> bool:
        return self.used is not None and self.used >= self.limit.value

    def _amount(self, value: float) -> str:
        name, is_memory = self.limit.name, self.limit.resource == "mem"
        if "Mins" in name:
            hours = value / 60 / (1024 if is_memory else 1)
            return f"{hours:,.0f}" if hours >= 10 else f"{round(hours, 1):g}"
        if "Wall" in name:
            return quantities.duration(value * 60)
        return quantities.size(value) if is_memory else f"{value:,.0f}"


def _name(resource: str) -> str:
    if resource.startswith("gres/gpu:"):
        return f"{resource.removeprefix('gres/gpu:')} GPU"
    if resource.startswith("license/"):
        return f"{resource.removeprefix('license/')} licence"
    return resource.removeprefix("gres/")


def of_association(association: Association) -> list[Quota]:
    owner = (
        f"you in {association.account}" if association.user else f"account {association.account}"
    )
    return [Quota(limit, owner, limit.used) for limit in association.limits]


def of_qos(qos: Qos, user: str = "", account: str = "") -> Iterator[Quota]:
    for limit in qos.limits:
        holder = {"PU": user, "PA": account}.get(limit.name[-2:])
        used = dict(limit.used_by).get(holder, 0) if holder else limit.used
        yield Quota(limit, f"QOS {qos.name}", used)


def tightest(access: Access, most: int) -> list[Quota]:
    """The user's limits that are in use, the nearest to being reached first."""
    in_use = {quota: None for _, quotas in mine(access) for quota in quotas if quota.used}
    return sorted(in_use, key=lambda quota: -(quota.used or 0) / max(1, quota.limit.value))[:most]


def mine(access: Access) -> list[tuple[Association, list[Quota]]]:
    """For each of the user's associations: its limits, the group limits above it, its QOS's."""
    if not access.associations:
        return []
    accounts = {one.account: one for one in access.cluster.associations.filter(user="")}
    all_qos = {qos.name: qos for qos in access.cluster.qos.all()}
    found = []
    for own in access.associations:
        quotas = of_association(own)
        for name in (own.account, *reversed(own.ancestors)):
            # An account's other limits are only defaults, which Slurm has copied to its users.
            above = of_association(accounts[name]) if name in accounts else []
            quotas += [quota for quota in above if quota.limit.name.startswith("Grp")]
        for name in own.qos:
            if name in all_qos:
                quotas += of_qos(all_qos[name], own.user, own.account)
        found.append((own, quotas))
    return found
