"""This module parses associations and QOS.

`/slurmdb` has their limits. From v0.0.40, `/slurm/shares` adds fair share and what associations
have spent. Nothing tells what counts against a limit at the moment.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from queues.backends.slurm.rest import fields
from queues.backends.slurm.rest.fields import Json
from queues.backends.slurm.values import lineage, preemption
from queues.scheduler.backend import ReadResult, read_each
from queues.scheduler.records import AssociationRecord, LimitRecord, QosRecord
from queues.scheduler.settings import PreemptionRecord

_OF_ASSOCIATIONS = {
    "GrpTRES": "max.tres.total",
    "GrpTRESMins": "max.tres.group.minutes",
    "GrpTRESRunMins": "max.tres.group.active",
    "GrpJobs": "max.jobs.per.count",
    "GrpSubmitJobs": "max.jobs.per.submitted",
    "GrpWall": "max.per.account.wall_clock",
    "MaxJobs": "max.jobs.active",
    "MaxSubmitJobs": "max.jobs.total",
    "MaxWallPJ": "max.jobs.per.wall_clock",
    "MaxTRESPJ": "max.tres.per.job",
    "MaxTRESPN": "max.tres.per.node",
    "MaxTRESMinsPJ": "max.tres.minutes.per.job",
}
_OF_QOS = {
    "GrpTRES": "limits.max.tres.total",
    "GrpTRESMins": "limits.max.tres.minutes.total",
    "GrpTRESRunMins": "limits.max.tres.minutes.per.qos",
    "GrpJobs": "limits.max.active_jobs.count",
    "GrpSubmitJobs": "limits.max.jobs.count",
    "GrpWall": "limits.max.wall_clock.per.qos",
    "MaxWallPJ": "limits.max.wall_clock.per.job",
    "MaxTRESPJ": "limits.max.tres.per.job",
    "MaxTRESPN": "limits.max.tres.per.node",
    "MaxTRESMinsPJ": "limits.max.tres.minutes.per.job",
    "MinTRESPJ": "limits.min.tres.per.job",
    "MaxTRESPU": "limits.max.tres.per.user",
    "MaxJobsPU": "limits.max.jobs.active_jobs.per.user",
    "MaxSubmitJobsPU": "limits.max.jobs.per.user",
    "MaxTRESPA": "limits.max.tres.per.account",
    "MaxTRESRunMinsPU": "limits.max.tres.minutes.per.user",
    "MaxTRESRunMinsPA": "limits.max.tres.minutes.per.account",
    "MaxJobsPA": "limits.max.jobs.active_jobs.per.account",
    "MaxSubmitJobsPA": "limits.max.jobs.per.account",
}
_FLAGS = {
    "DELETED": "Deleted",
    "DENY_LIMIT": "DenyOnLimit",
    "ENFORCE_USAGE_THRESHOLD": "EnforceUsageThreshold",
    "NO_DECAY": "NoDecay",
    "NO_RESERVE": "NoReserve",
    "OVERRIDE_PARTITION_QOS": "OverPartQOS",
    "PARTITION_MAXIMUM_NODE": "PartitionMaxNodes",
    "PARTITION_MINIMUM_NODE": "PartitionMinNodes",
    "PARTITION_QOS": "PartQOS",
    "PARTITION_TIME_LIMIT": "PartitionTimeLimit",
    "RELATIVE": "Relative",
    "REQUIRED_RESERVATION": "RequiresReservation",
    "USAGE_FACTOR_SAFE": "UsageFactorSafe",
}
_SHARES_OF_PARENT = 0x7FFFFFFF

Key = tuple[str, str, str]  # account, user, partition


def parse_associations(
    listed: Sequence[Json], accounts: Iterable[Json], shares: Iterable[Json]
) -> ReadResult[AssociationRecord]:
    coordinators = {
        fields.text(one, "name"): tuple(
            sorted({fields.text(who, "name") for who in fields.each(one, "coordinators")} - {""})
        )
        for one in accounts
    }
    parents = {
        _key(one)[0]: fields.text(one, "parent_account") for one in listed if not _key(one)[1]
    }
    spent = {_key_of_share(one): one for one in shares}

    def read(one: Json) -> AssociationRecord:
        record = _association(one, parents, coordinators)
        return _with_use(record, share) if (share := spent.get(_key(one))) else record

    reading = read_each(listed, read, lambda one: "/".join(_key(one)))
    return ReadResult(_with_level_shares(reading.records), reading.unreadable)


def _key(one: Json) -> Key:
    return fields.text(one, "account"), fields.text(one, "user"), fields.text(one, "partition")


def _key_of_share(one: Json) -> Key:
    if "USER" in fields.words(one, "type"):
        return fields.text(one, "parent"), fields.text(one, "name"), fields.text(one, "partition")
    return fields.text(one, "name"), "", ""


def _association(
    one: Json, parents: Mapping[str, str], coordinators: Mapping[str, tuple[str, ...]]
) -> AssociationRecord:
    account, user, partition = _key(one)
    shares = fields.count(one, "shares_raw")
    return AssociationRecord(
        account=fields.name(one, "account"),
        user=user,
        partition=partition,
        ancestors=lineage.ancestors(account, fields.text(one, "lineage"), parents),
        is_default=bool(user) and fields.at(one, "is_default") in (True, 1),
        shares=None if shares == _SHARES_OF_PARENT else shares,
        priority=fields.count(one, "priority", most=2**32 - 3) or 0,
        coordinators=() if user else coordinators.get(account, ()),
        qos=tuple(sorted(fields.words(one, "qos"))),
        default_qos=fields.text(one, "default.qos"),
        limits=tuple(_limits(one, _OF_ASSOCIATIONS)),
    )


def _with_level_shares(records: Sequence[AssociationRecord]) -> list[AssociationRecord]:
    """Sums siblings' shares, but only where their parent is listed: others may be private."""
    above = [one.account if one.user else "".join(one.ancestors[-1:]) for one in records]
    levels = {one.account: 0 for one in records if not one.user}
    for one, parent in zip(records, above, strict=True):
        if parent in levels:
            levels[parent] += one.shares or 0
    return [
        replace(one, level_shares=(levels.get(parent) if parent else one.shares) or None)
        for one, parent in zip(records, above, strict=True)
    ]


def _with_use(record: AssociationRecord, share: Json) -> AssociationRecord:
    used, booked = _minutes(share, "tres.usage"), _minutes(share, "tres.run_seconds")

    def counted(limit: LimitRecord) -> LimitRecord:
        if limit.name == "GrpTRESMins":
            return replace(
                limit, used=used.get(limit.resource), committed=booked.get(limit.resource)
            )
        if limit.name == "GrpTRESRunMins":
            return replace(limit, used=booked.get(limit.resource))
        return limit

    factor = fields.finite(share, "fairshare.factor")
    return replace(
        record,
        raw_usage=fields.finite(share, "usage"),
        fair_share=factor if record.user and factor is not None and factor <= 1 else None,
        minutes_used=tuple(pair for pair in used.items() if pair[1]),
        limits=tuple(map(counted, record.limits)),
    )


def _minutes(share: Json, path: str) -> dict[str, int]:
    found = (
        (fields.text(one, "name"), fields.count(one, "value")) for one in fields.each(share, path)
    )
    return {resource: seconds // 60 for resource, seconds in found if seconds is not None}


def parse_qos(one: Json) -> QosRecord:
    usage_factor = fields.finite(one, "usage_factor")
    flags = (flag for flag in fields.words(one, "flags") if flag != "NOT_SET")
    is_relative = "RELATIVE" in fields.words(one, "flags")
    return QosRecord(
        name=fields.name(one, "name"),
        priority=fields.count_or_zero(one, "priority", most=2**32),
        usage_factor=1.0 if usage_factor is None else float(usage_factor),
        preemption=_preemption(one),
        limit_factor=fields.finite(one, "limits.factor") or None,
        flags=tuple(_FLAGS.get(flag, flag) for flag in flags),
        limits=tuple(
            replace(limit, is_percent=is_relative and bool(limit.resource))
            for limit in _limits(one, _OF_QOS)
        ),
    )


def _preemption(qos: Json) -> PreemptionRecord:
    """slurmrestd leaves out the modes WITHIN and PRIORITY, and calls the cluster's DISABLED."""
    modes = (mode for mode in fields.words(qos, "preempt.mode") if mode != "DISABLED")
    return preemption.parse(
        {
            "Preempt": ",".join(fields.words(qos, "preempt.list")),
            "PreemptMode": ",".join(modes),
            "GraceTime": str(fields.count(qos, "limits.grace_time")),
            "PreemptExemptTime": str(fields.count(qos, "preempt.exempt_time")),
        }
    )


def _limits(one: Json, paths: Mapping[str, str]) -> Iterator[LimitRecord]:
    for name, path in paths.items():
        values = fields.resources(one, path) if "TRES" in name else {"": fields.count(one, path)}
        for resource, value in values.items():
            if value is not None:
                yield LimitRecord(name=name, resource=resource, value=value)
