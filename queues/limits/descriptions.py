"""This module describes Slurm's limits in plain words and familiar units."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from queues import formatting, units
from queues.models import Association, Cluster, Qos
from queues.scheduler.records import UNLIMITED, LimitRecord, Unreported

_RESOURCES = {
    "cpu": "CPU",
    "node": "node",
    "gres/gpu": "GPU",
    "billing": "billing unit",
    "mem": "GiB",
}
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
    "MaxTRESRunMinsPU": "{thing}-hours booked by running jobs per user",
    "MaxJobsPU": "running jobs per user",
    "MaxSubmitJobsPU": "queued jobs per user",
    "MaxTRESPA": "{things} per account",
    "MaxTRESRunMinsPA": "{thing}-hours booked by running jobs per account",
    "MaxJobsPA": "running jobs per account",
    "MaxSubmitJobsPA": "queued jobs per account",
}


@dataclass(frozen=True, slots=True)
class Quota:
    """A quota pairs a limit with the use that counts against it for one person, if known."""

    limit: LimitRecord
    owner: str  # "account ml", "QOS high"
    used: float | None
    holder: Association | Qos | None = field(default=None, compare=False)  # None: a partition
    time_factor: float = 1  # a job's time counts this many times, under UsageFactorSafe

    @property
    def label(self) -> str:
        thing = unit_of(self.limit.resource)
        things = "memory" if self.limit.resource == "mem" else f"{thing}s"
        text = _WORDING.get(self.limit.name, self.limit.name).format(thing=thing, things=things)
        return text[0].upper() + text[1:]

    @property
    def allowance(self) -> str:
        """Returns a sentence such as "QOS short allows 8 CPUs per job"."""
        name, label, owner = self.limit.name, self.label, self.owner
        if isinstance(self.holder, Association) and self.holder.user:
            owner = f"the membership of {owner}"
        words = label[0].lower() + label[1:] if label[1].islower() else label
        words = (
            words.removeprefix("time ")
            .removeprefix("fewest ")
            .replace("memory", "of memory")
            .replace("-hour budget", "-hours in all")
        )
        if self.cap_text == "1":
            words = re.sub(r"\b(GPU|CPU|node|job|unit|licence)s\b", r"\1", words)
        verb = "needs at least" if name == "MinTRESPJ" else "allows"
        return f"{owner[0].upper()}{owner[1:]} {verb} {self.cap_text} {words}"

    @property
    def cap_text(self) -> str:
        return (
            f"{self.limit.value}% of all"
            if self.limit.is_percent
            else self.amount(self.limit.value)
        )

    @property
    def used_text(self) -> str:
        return "" if self.used is None else self.amount(self.used)

    @property
    def is_reached(self) -> bool:
        return self.used is not None and self.used >= self.limit.value

    def amount(self, value: float) -> str:
        name, is_memory = self.limit.name, self.limit.resource == "mem"
        if "Mins" in name:
            return units.hours(value / 60 / (1024 if is_memory else 1))
        if "Wall" in name:
            return units.duration(value * 60)
        return units.size(value) if is_memory else f"{value:,.0f}"


def longest_time_s(quotas: Iterable[Quota]) -> float:
    """Returns the longest time limit that all these quotas allow."""
    walls = (one for one in quotas if one.limit.name == "MaxWallPJ" and one.time_factor)
    return min((60 * (one.limit.value // one.time_factor) for one in walls), default=UNLIMITED)


def unit_of(resource: str) -> str:
    if resource in _RESOURCES:
        return _RESOURCES[resource]
    if resource.startswith("gres/gpu:"):
        return f"{formatting.model_name(resource.removeprefix('gres/gpu:'))} GPU"
    if resource.startswith("license/"):
        return f"{resource.removeprefix('license/')} licence"
    return resource.removeprefix("gres/")


def _known_use(used: float | None, limit: LimitRecord, cluster: Cluster) -> float | None:
    """Returns None where Slurm enforces no limits, since it then prints 0 without counting."""
    if Unreported.USE in cluster.untold:
        return limit.used
    return used if cluster.enforces_limits or limit.name in ("GrpTRESMins", "GrpWall") else None


def owner_of(association: Association) -> str:
    who = f"{association.user} in" if association.user else "account"
    return f"{who} {association.account}"


def of_association(association: Association) -> list[Quota]:
    cluster, owner = association.cluster, owner_of(association)
    is_root = not (association.user or association.ancestors)  # Slurm ignores a budget there
    limits = (one for one in association.limits if not (is_root and one.name == "GrpTRESMins"))
    return [Quota(one, owner, _known_use(one.used, one, cluster), association) for one in limits]


def of_qos(qos: Qos, user: str = "", account: str = "") -> Iterator[Quota]:
    for limit in qos.limits:
        holder = {"PU": user, "PA": account}.get(limit.name[-2:])
        used = dict(limit.used_by).get(holder, 0) if holder else limit.used
        yield Quota(limit, f"QOS {qos.name}", _known_use(used, limit, qos.cluster), qos)
