"""This module puts Slurm's reason codes into plain words."""

import re
from dataclasses import dataclass
from functools import lru_cache, partial

from queues.forecast.answer import Obstacle, ObstacleType
from queues.limits.descriptions import Quota


@dataclass(frozen=True, slots=True)
class Reason:
    kind: ObstacleType
    text: str
    is_fatal: bool = False  # whatever else ends, it stays
    resource: str = ""
    label: str = ""  # in a few words, where the text is too long for a list
    limit: str = ""  # the name of a LimitRecord, for the limits of associations and QOS

    def names(self, obstacle: Obstacle) -> bool:
        """Says whether an obstacle that we found is what Slurm means by this reason."""
        if self.limit:
            return obstacle.quota is not None and self.names_quota(obstacle.quota)
        if self.is_fatal and self.kind == ObstacleType.LIMIT:
            is_partitions = obstacle.quota is None or obstacle.quota.holder is None
            return is_partitions and obstacle.kind in _RULES_OF_PARTITIONS
        return obstacle.kind == self.kind

    def names_quota(self, quota: Quota) -> bool:
        return quota.limit.name == self.limit and quota.limit.resource.startswith(self.resource)


_RULES_OF_PARTITIONS = (
    *(ObstacleType.LIMIT, ObstacleType.SHAPE),
    *(ObstacleType.ACCESS, ObstacleType.PARTITION),
)
_LABELS = {
    "None": "not looked at yet",
    "SchedDefer": "not looked at yet",
    "Priority": "jobs ahead of it",
    "Resources": "its nodes are busy",
    "Constraints": "no node meets its --extra",
    "topology": "no room in one part of the network",
    "Nodes required for job": "its nodes are not available",
    "ReqNodeNotAvail": "its nodes are not available",
    "JobHeldUser": "held by its owner",
    "JobHeldAdmin": "held by an admin",
    "JobHoldMaxRequeue": "held after too many requeues",
    "job requeued in held state": "requeued and held",
    "launch failed requeued held": "held after a failed start",
    "BeginTime": "told to start later",
    "Dependency": "needs another job first",
    "JobArrayTaskLimit": "its array's limit on running tasks",
    "Licenses": "its licences are in use",
    "Reservation": "a reservation",
    "ReqNodeNotAvail, Reserved for maintenance": "would run into maintenance",
    "PartitionTimeLimit": "too long for its partition",
    "PartitionNodeLimit": "its partition's limit on nodes",
    "PartitionConfig": "breaks a rule of its partition",
    "MaxMemPerLimit": "more memory than is allowed",
}
_TEMPORARY = {
    ObstacleType.QUEUE: {
        "None": "Slurm has not looked at it yet.",
        "SchedDefer": "Slurm has put off looking at it until its next pass.",
        "Priority": "Jobs of higher priority are ahead of it.",
    },
    ObstacleType.RESOURCES: {
        "Resources": "It waits for running jobs to free its nodes.",
        "Constraints": "No node meets its --extra constraints at the moment.",
        "topology": "The free nodes do not lie in the network as it needs them to.",
        "Nodes required for job": "Its nodes are out of service, or kept for a higher partition.",
        "ReqNodeNotAvail": "A node that it needs is out of service, reserved or spoken for.",
    },
    ObstacleType.HOLD: {
        "JobHeldUser": "It is held, and waits until its owner releases it.",
        "JobHeldAdmin": "An administrator holds it, and only one can release it.",
        "JobHoldMaxRequeue": "It was requeued too often, and is held until it is released.",
        "job requeued in held state": "It was requeued, and is held until it is released.",
        "job requeued in special exit state": "Its exit code has it held until it is released.",
        "launch failed requeued held": "Its launch or prolog failed, so it is held until released.",
        "BurstBufferOperation": "An operation on its burst buffer failed, so it is held.",
        "invalid licenses": "It is held, since the licences that it asks for no longer exist.",
        "user env retrieval failed requeued held": "It is held, since its login shell failed.",
    },
    ObstacleType.BEGIN: {"BeginTime": "It was told not to start before a later time."},
    ObstacleType.DEPENDENCY: {"Dependency": "It waits for another job."},
    ObstacleType.THROTTLE: {"JobArrayTaskLimit": "As many of its array's tasks run as it allows."},
    ObstacleType.LICENSE: {"Licenses": "The licences that it needs are in use."},
    ObstacleType.RESERVATION: {
        "Reservation": "Its reservation has not begun, or others reserve its nodes.",
        "ReqNodeNotAvail, Reserved for maintenance": "Its time limit runs into maintenance.",
    },
    ObstacleType.LIMIT: {
        "AccountingPolicy": "A limit of its account or QOS holds it back.",
        "AssociationJobLimit": "Its account runs as many jobs as it may.",
        "AssociationResourceLimit": "Its account holds as many resources as it may.",
        "AssociationTimeLimit": "Its account has used up its time.",
        "QOSJobLimit": "Its QOS runs as many jobs as it may.",
        "QOSResourceLimit": "Its QOS holds as many resources as it may.",
        "QOSTimeLimit": "Its QOS has used up its time.",
        "QOSUsageThreshold": "Its account's fair share is below what its QOS requires.",
    },
    ObstacleType.OTHER: {
        "Prolog": "Its nodes are being prepared.",
        "Cleaning": "Its earlier run is still being cleared away.",
        "FrontEndDown": "No front-end node is available to start it.",
        "NodeDown": "A node that it had went down.",
        "SystemFailure": "Slurm, a file system or the network failed as it started.",
        "JobLaunchFailure": "It could not be launched.",
        "NonZeroExitCode": "It exited with an error.",
        "RaisedSignal": "It was ended by a signal.",
        "TimeLimit": "It reached its time limit.",
        "InactiveLimit": "It was inactive for too long.",
        "OutOfMemory": "It ran out of memory.",
        "DeadLine": "It can no longer end before its deadline.",
        "BurstBufferResources": "It waits for room in the burst buffer.",
        "BurstBufferStageIn": "Its files are being copied to the burst buffer.",
        "FedJobLock": "Another cluster of the federation is trying to start it.",
        "MaxPoweredUpNodes": "As many nodes are powered up as the cluster allows.",
        "MpiPortsBusy": "The ports that it needs for MPI are in use.",
        "NvidiaImexChannels": "The IMEX channels that it needs are in use.",
        "PowerNotAvail": "The cluster's power budget has no room for it.",
        "PowerReserved": "The power that it needs is reserved.",
        "BlockFreeAction": "Its block of nodes is being freed.",
        "BlockMaxError": "Its block of nodes has too many errors.",
    },
}
_FATAL = {
    ObstacleType.LIMIT: {
        "PartitionTimeLimit": "Its time limit is longer than its partition allows.",
        "PartitionNodeLimit": "It asks for more or fewer nodes than its partition can give.",
        "PartitionConfig": "It breaks a rule of its partition, such as on time, size or account.",
        "MaxMemPerLimit": "It asks for more memory per CPU or per node than is allowed.",
    },
    ObstacleType.DEPENDENCY: {
        "DependencyNeverSatisfied": "What it waits for can no longer happen."
    },
    ObstacleType.PARTITION: {
        "PartitionDown": "Its partition is down, so it starts no job.",
        "PartitionInactive": "Its partition is inactive, so it starts no job.",
    },
    ObstacleType.ACCESS: {
        "InvalidAccount": "Its account no longer exists, or its owner has left it.",
        "InvalidQOS": "Its QOS no longer exists, or its owner may no longer use it.",
        "AccountNotAllowed": "Its partition does not take its account.",
        "not in group": "Its partition is only for a group that its owner is not in.",
        "QOSNotAllowed": "Its partition does not take its QOS.",
    },
    ObstacleType.SHAPE: {
        "BadConstraints": "No nodes can give what it asks for, so Slurm holds it."
    },
    ObstacleType.RESERVATION: {
        "ReservationDeleted": "Its reservation was deleted.",
        "ReservationInvalid": "Its reservation is no longer valid for it.",
    },
}
_PLAIN = {
    code: Reason(kind, text, table is _FATAL, label=_LABELS.get(code, ""))
    for table in (_TEMPORARY, _FATAL)
    for kind, texts in table.items()
    for code, text in texts.items()
}
# Slurm prints these sentences in place of a code.
_SENTENCES = {
    r"ReqNodeNotAvail, Reserved for maint": "ReqNodeNotAvail, Reserved for maintenance",
    r"ReqNodeNotAvail": "ReqNodeNotAvail",
    r"Nodes required for job": "Nodes required for job",
    r"RaisedSignal": "RaisedSignal",
    r"Required nodes lack available resources": "Resources",
    r"(Req|No |Insufficient|Weight-based|Exceeded).* topology": "topology",
    r"burst buffer/.*: |Burst buffer .*error": "BurstBufferOperation",
    r"launch failure limit exceeded": "JobHoldMaxRequeue",
    r"License request .* is no longer valid": "invalid licenses",
    r"Job's account not (permitted|known)": "AccountNotAllowed",
    r"uid \d+ not in group": "not in group",
    r"Job's QOS not (permitted|known)": "QOSNotAllowed",
    r"Reservation .+ was deleted": "ReservationDeleted",
    r"Reservation .+ (is invalid|has ended)": "ReservationInvalid",
}
_DEVICES = "GPUs or other devices"
_RESOURCES = {
    "cpu": ("CPUs", "cpu"),
    "mem": ("memory", "mem"),
    "memory": ("memory", "mem"),
    "node": ("nodes", "node"),
    "gres": (_DEVICES, "gres"),
    "billing": ("billing units", "billing"),
    "license": ("licences", "license"),
    "energy": ("energy", "energy"),
    "bb": ("burst buffer", "bb"),
    "unknown": ("a resource", ""),
    **dict.fromkeys(("job", "jobs"), ("running jobs", "")),
    **dict.fromkeys(("submitjob", "submitjobs"), ("jobs in the queue", "")),
    **dict.fromkeys(("wall", "wallduration"), ("run time", "")),
}
_RESOURCE = "|".join(sorted(_RESOURCES, key=len, reverse=True))
# The two hundred codes for limits are all made in this way.
_LIMIT = re.compile(
    rf"(?P<owner>qos|assoc|)(?P<kind>grp|max|min)(?P<thing>{_RESOURCE})"
    r"(?P<time>runminutes|runmins|minutes|)(?:per(?P<per>job|node|user|account))?"
    r"(?:limit|notsatisfied)?"
)


def explain(code: str) -> Reason | None:
    """Returns None for a code that we do not know."""
    code = code.replace("_", " ") or "None"
    codes = (key for pattern, key in _SENTENCES.items() if re.match(pattern, code))
    if found := _PLAIN.get(code) or _PLAIN.get(next(codes, "")):
        return found
    return _limit(parts) if (parts := _LIMIT.fullmatch(code.lower())) else None


@lru_cache(maxsize=1024)
def briefly(code: str, *, has_gpus: bool) -> str:
    """Returns a phrase in lower case for a list. A code that we do not know stays as it is."""
    if (reason := explain(code)) is None:
        return code
    phrase = reason.label or reason.text[0].lower() + reason.text[1:-1]
    return phrase.replace(_DEVICES, "GPUs" if has_gpus else "devices")


def is_limit(code: str) -> bool:
    """Says whether the reason is a limit of an association, a QOS or an array."""
    return code == "JobArrayTaskLimit" or bool(_LIMIT.fullmatch(code.lower()))


def _limit(parts: re.Match[str]) -> Reason:
    (things, resource), kind, per = _RESOURCES[parts["thing"]], parts["kind"], parts["per"]
    owner = "account" if parts["owner"] == "assoc" else "QOS"
    reason = partial(Reason, ObstacleType.LIMIT, resource=resource, limit=_limit_name(parts))
    if parts["time"]:
        things = f"time of {things}" + (" booked by running jobs" if "run" in parts["time"] else "")
    label = f"its {owner}'s limit on {things}" + (f" per {per}" if per else "")
    if kind == "min":
        text = f"It asks for less than its QOS requires of {things}."
        return reason(text, is_fatal=True, label=f"under its QOS's minimum of {things}")
    if per in ("job", "node"):
        text = f"It is over the limit that its {owner} sets per {per} on {things}."
        return reason(text, is_fatal=True, label=f"over {label}")
    if kind == "grp" and (parts["time"] == "minutes" or parts["thing"] == "wall"):
        text = f"Its {owner}'s budget of {things} has too little left for it."
        return reason(text, label=f"its {owner}'s budget of {things}")
    whose = f" for each {per}" if per else " for each user" if kind == "max" else ""
    text = f"The limit that its {owner} sets{whose} on {things} has no room for it."
    return reason(text, label=label)


def _limit_name(parts: re.Match[str]) -> str:
    thing, kind = parts["thing"], parts["kind"]
    what = "SubmitJobs" if "submit" in thing else "Jobs" if "job" in thing else "TRES"
    time = "RunMins" if "run" in parts["time"] else "Mins" if parts["time"] else ""
    per = f"P{parts['per'][0].upper()}" if parts["per"] else "PJ" if kind == "min" else ""
    return f"{kind.title()}{'Wall' if 'wall' in thing else what}{time}{per}"
