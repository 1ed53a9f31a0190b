"""This module defines the demo's accounts, users and limits, and counts what they are using."""

from collections import Counter
from collections.abc import Iterator

from queues.backends.demo.world import MINUTE, Job, World
from queues.scheduler.records import AssociationRecord, LimitRecord, QosRecord

VIEWER = "you"
GPU = "gres/gpu"

PARENTS = {
    "root": "",
    **dict.fromkeys(("ai", "science"), "root"),
    **dict.fromkeys(("nlp", "vision", "robotics"), "ai"),
    **dict.fromkeys(("bio", "climate", "physics"), "science"),
}
# Each user's account and fair share.
USERS = {
    VIEWER: ("nlp", 0.86),
    "ines": ("nlp", 0.07),
    "kofi": ("nlp", 0.43),
    "mei": ("nlp", 0.36),
    "arjun": ("vision", 0.14),
    "sofia": ("vision", 0.29),
    "lars": ("vision", 0.5),
    "yuki": ("robotics", 0.21),
    "omar": ("bio", 0.57),
    "freya": ("bio", 0.71),
    "tomas": ("climate", 0.64),
    "nadia": ("climate", 0.79),
    "wei": ("physics", 0.61),
    "elena": ("physics", 0.75),
}
# Each QOS's priority and GPUs per user.
QOS = {"normal": (1000, 20), "low": (0, 24), "large": (2000, 96)}

_CAPS = {("vision", GPU): 60, ("nlp", GPU): 192, ("physics", "cpu"): 1536}
# Minutes granted, and the part that was spent before the demo began.
_BUDGETS = {
    ("nlp", GPU): (12_000_000, 0.62),
    ("vision", GPU): (6_000_000, 0.41),
    ("robotics", GPU): (600_000, 0.994),
    ("climate", "cpu"): (240_000_000, 0.55),
}
_CAP_REASONS = {GPU: "AssocGrpGRES", "cpu": "AssocGrpCpuLimit"}
_BUDGET_REASONS = {GPU: "AssocGrpGRESMinutes", "cpu": "AssocGrpCPUMinutesLimit"}


def priority(job: Job, now: int) -> int:
    return job.fixed_priority or max(1, sum(priority_factors(job, now).values()))


def priority_factors(job: Job, now: int) -> dict[str, int]:
    # Slurm recalculates age every five minutes.
    waited = max(0, (job.started_at or job.ended_at or now) // 300 * 300 - job.submitted_at)
    return {
        "fairshare": round(10_000 * USERS[job.user][1]),
        "age": min(waited // 60, 1000),
        "qos": QOS[job.qos][0],
        "jobsize": 50 * job.shape.nodes,
        "nice": -job.nice,
    }


def charge(world: World, job: Job, seconds: int) -> None:
    used = world.minutes_used.setdefault(job.account, {})
    for resource, amount in job.amounts.items():
        used[resource] = used.get(resource, 0) + amount * seconds / MINUTE


class Usage:
    """This counts what the running jobs use of each limit."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._held: Counter[tuple[str, str]] = Counter()  # by account or user, and resource
        self._committed: Counter[tuple[str, str]] = Counter()  # seconds, by account and resource
        self._qos_gpus: Counter[tuple[str, str]] = Counter()  # by QOS and user
        for job in world.in_state("RUNNING"):
            self.add(job)

    def add(self, job: Job) -> None:
        amounts = job.amounts
        self._qos_gpus[job.qos, job.user] += amounts[GPU]
        memory = job.shape.memory_mib * job.shape.nodes
        for resource, amount in (*amounts.items(), ("jobs", 1), ("mem", memory)):
            self._held[job.user, resource] += amount
            self._held[job.account, resource] += amount
            self._committed[job.account, resource] += amount * (job.ends_by - self._world.now)

    def pending_reason(self, job: Job) -> str:
        """Returns Slurm's name for the limit that starting this job would break, if any."""
        if self._qos_gpus[job.qos, job.user] + job.amounts[GPU] > QOS[job.qos][1]:
            return "QOSMaxGRESPerUser"
        for resource, amount in job.amounts.items():
            key = job.account, resource
            if key in _CAPS and self._held[key] + amount > _CAPS[key]:
                return _CAP_REASONS[resource]
            if amount and key in _BUDGETS:
                needed = (self._committed[key] + amount * job.limit_s) / MINUTE
                if self._spent(*key) + needed > _BUDGETS[key][0]:
                    return _BUDGET_REASONS[resource]
        return ""

    def associations(self) -> Iterator[AssociationRecord]:
        for account in PARENTS:
            yield AssociationRecord(
                account=account,
                ancestors=_ancestors(account),
                shares=100,
                level_shares=100 * list(PARENTS.values()).count(PARENTS[account]),
                raw_usage=self._billed_s(account),
                qos=tuple(QOS),
                default_qos="normal",
                running_jobs=self._total(account, "jobs"),
                cpus_in_use=self._total(account, "cpu"),
                gpus_in_use=self._total(account, GPU),
                limits=tuple(self._limits(account)),
            )
        for user, (account, fair_share) in USERS.items():
            yield AssociationRecord(
                account=account,
                user=user,
                ancestors=_ancestors(account),
                is_default=True,
                shares=1,
                level_shares=len(_members(account)),
                raw_usage=self._billed_s(account) * _part(user),
                fair_share=fair_share,
                qos=qos_of(user),
                default_qos="normal",
                running_jobs=self._held[user, "jobs"],
                cpus_in_use=self._held[user, "cpu"],
                gpus_in_use=self._held[user, GPU],
                memory_in_use_mib=self._held[user, "mem"],
                queued_jobs=sum(
                    len(job.task_ids)
                    for job in self._world.jobs
                    if job.user == user and not job.ended_at
                ),
                minutes_used=tuple(
                    (resource, int(self._spent(account, resource) * _part(user)))
                    for resource in ("cpu", GPU)
                ),
            )

    def qos(self) -> Iterator[QosRecord]:
        for name, (rank, gpus) in QOS.items():
            held = ((user, self._qos_gpus[name, user]) for user in sorted(USERS))
            used_by = tuple((user, count) for user, count in held if count)
            limit = LimitRecord(name="MaxTRESPU", resource=GPU, value=gpus, used_by=used_by)
            yield QosRecord(name=name, priority=rank, limits=(limit,))

    def _total(self, account: str, resource: str) -> int:
        children = (child for child, parent in PARENTS.items() if parent == account)
        return self._held[account, resource] + sum(self._total(c, resource) for c in children)

    def _spent(self, account: str, resource: str) -> float:
        granted, part = _BUDGETS.get((account, resource), (0, 0))
        return granted * part + self._world.minutes_used.get(account, {}).get(resource, 0)

    def _billed_s(self, account: str) -> float:
        """Invents an account's usage: the lower its members' fair shares, the more it has used."""
        children = (child for child, parent in PARENTS.items() if parent == account)
        own = sum(1 - USERS[member][1] for member in _members(account))
        return 1e9 * own + sum(map(self._billed_s, children))

    def _limits(self, account: str) -> Iterator[LimitRecord]:
        for resource in ("cpu", GPU):
            key = account, resource
            if key in _CAPS:
                used = self._held[key]
                yield LimitRecord(name="GrpTRES", resource=resource, value=_CAPS[key], used=used)
            if key in _BUDGETS:
                granted, used = _BUDGETS[key][0], int(self._spent(*key))
                yield LimitRecord(
                    name="GrpTRESMins",
                    resource=resource,
                    value=granted,
                    used=used,
                    committed=self._committed[key] // MINUTE,
                )


def _members(account: str) -> list[str]:
    return [user for user, (own, _) in USERS.items() if own == account]


def _part(user: str) -> float:
    """Returns the user's part of their account's usage: the lower the fair share, the more."""
    account, fair_share = USERS[user]
    return (1 - fair_share) / sum(1 - USERS[member][1] for member in _members(account))


def qos_of(user: str) -> tuple[str, ...]:
    return ("normal", "low") if user == VIEWER else tuple(QOS)


def _ancestors(account: str) -> tuple[str, ...]:
    parent = PARENTS[account]
    return (*_ancestors(parent), parent) if parent else ()
