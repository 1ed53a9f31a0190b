"""This module parses associations and QOS.

`scontrol show assoc_mgr` has each limit with its use, as the scheduler sees it. It lacks who may
use which QOS, a QOS's flags, and its limits per user and account until somebody uses them; those
come from sacctmgr.
"""

import re
from collections.abc import Iterator, Mapping

from queues.backends.slurm.text import formats
from queues.backends.slurm.values import lineage, numbers, preemption
from queues.scheduler import parsing, tres
from queues.scheduler.backend import BackendError, ReadResult, read_each
from queues.scheduler.parsing import names
from queues.scheduler.records import UNLIMITED, AssociationRecord, LimitRecord, QosRecord

USAGE_COMMAND = ("scontrol", "show", "assoc_mgr", "flags=assoc,qos")
ASSOCIATION_COLUMNS = ("ID", "QOS", "DefaultQOS")
QOS_COLUMNS = (
    *("Name", "Flags", "UsageFactor", "LimitFactor"),
    *("MaxTRESPU", "MaxJobsPU", "MaxSubmitJobsPU", "MaxTRESPA", "MaxJobsPA", "MaxSubmitJobsPA"),
    *("Preempt", "PreemptMode", "GraceTime", "PreemptExemptTime"),
)

_LIMITS = (
    *("GrpTRES", "GrpTRESMins", "GrpTRESRunMins", "GrpJobs", "GrpSubmitJobs", "GrpWall"),
    *("MaxJobs", "MaxSubmitJobs", "MaxWallPJ", "MaxTRESPJ", "MaxTRESPN", "MaxTRESMinsPJ"),
    "MinTRESPJ",
)
# [resource=]limit[(used)], where the limit N means none.
_ENTRY = re.compile(r"(?:([^=,]+)=)?(N|[0-9]+)(?:\(([0-9.]+)\))?(?:,|$)")
_HOLDER = re.compile(r"^ {6}([^\s(]+).*((?:\n {8}.*)*)", re.MULTILINE)
_SHARES_OF_PARENT = 0x7FFFFFFF


def sacctmgr_command(entity: str, columns: tuple[str, ...], *conditions: str) -> list[str]:
    """No column is free text, so sacctmgr's fixed delimiter will do."""
    fields = f"format={','.join(columns)}"
    return ["sacctmgr", "--noheader", "--parsable", "show", entity, *conditions, fields]


COORDINATORS_COMMAND = sacctmgr_command("accounts", ("Account", "Coordinators"), "withcoord")


def qos_columns(usage: str) -> tuple[str, ...]:
    """Returns the columns to ask for.

    sacctmgr refuses the last two before 24.05, when scontrol does not print them either.
    """
    newer = ("MaxTRESRunMinsPU", "MaxTRESRunMinsPA") if "MaxTRESRunMinsP" in usage else ()
    return (*QOS_COLUMNS, *newer)


def cluster_name(usage: str) -> str | None:
    """Returns the cluster's name, which is needed to select its associations in accounting.

    One database may serve several clusters, and their associations' ids overlap.
    """
    match = re.search(r"^ClusterName=(\S+)", usage, re.MULTILINE)
    return match[1] if match else None


def parse_associations(usage: str, listed: str, accounts: str) -> ReadResult[AssociationRecord]:
    if not usage.strip():
        raise BackendError("scontrol listed no associations, and did not say that there are none.")
    coordinators = {
        row["Account"]: names(row["Names"])
        for row in formats.rows(accounts, "|", ("Account", "Names"))
    }
    rows = {row["ID"]: row for row in formats.rows(listed, "|", ASSOCIATION_COLUMNS)}
    blocks = formats.blocks(usage.partition("\nQOS Records")[0], "ClusterName")
    parents = dict(
        re.findall(r" Account=(\S+) UserName= .*\n.*\n.*\n +ParentAccount=([^\s(]+)", usage)
    )
    return read_each(
        blocks, lambda block: _association(block, rows, parents, coordinators), _association_name
    )


def parse_qos(usage: str, listed: str) -> ReadResult[QosRecord]:
    rows = {row["Name"]: row for row in formats.rows(listed, "|", qos_columns(usage))}
    associations, _, text = usage.rpartition("\nQOS Records")
    # Older releases list a QOS's users by id alone.
    users = {uid: name for name, uid in re.findall(r" UserName=(\S+)\(([0-9]+)\)", associations)}
    text = re.sub(r"(?m)^ {6}([0-9]+)$", lambda uid: f"      {users.get(uid[1], uid[1])}", text)
    blocks = formats.blocks(text, "QOS")
    return read_each(blocks, lambda block: _qos(block, rows), _qos_name)


def _without_id(text: str) -> str:
    return text.partition("(")[0]


def _association_name(block: str) -> str:
    fields = formats.pairs(block)
    return "/".join(_without_id(fields.get(k, "")) for k in ("Account", "UserName", "Partition"))


def _qos_name(block: str) -> str:
    return _without_id(formats.block_name(block))


def _association(
    block: str,
    rows: Mapping[str, Mapping[str, str]],
    parents: Mapping[str, str],
    coordinators: Mapping[str, tuple[str, ...]],
) -> AssociationRecord:
    fields = formats.pairs(block)
    row = rows.get(fields["ID"], {})
    user = _without_id(fields["UserName"])
    shares, _, level, factor = fields["SharesRaw/Norm/Level/Factor"].split("/")
    in_use = _use(fields["GrpTRES"])
    return AssociationRecord(
        account=fields["Account"],
        user=user,
        partition=fields["Partition"],
        ancestors=lineage.ancestors(fields["Account"], fields.get("Lineage", ""), parents),
        is_default=bool(user) and fields["DefAssoc"] == "Yes",  # of an account, it is arbitrary
        shares=numbers.counter(shares, _SHARES_OF_PARENT - 1),
        level_shares=int(level) if 0 < int(level) < _SHARES_OF_PARENT else None,
        raw_usage=parsing.plausible(float(fields["UsageRaw/Norm/Efctv"].partition("/")[0])),
        priority=numbers.counter(fields["Priority"], 2**32 - 3) or 0,
        coordinators=() if user else coordinators.get(fields["Account"], ()),
        fair_share=float(factor) if user and 0 <= float(factor) <= 1 else None,
        qos=names(row.get("QOS", "")),
        default_qos=row.get("DefaultQOS", ""),
        running_jobs=_use(fields["GrpJobs"], numbers.MAX_SMALL).get(""),
        cpus_in_use=in_use.get("cpu"),
        gpus_in_use=in_use.get("gres/gpu"),
        memory_in_use_mib=in_use.get("mem"),
        queued_jobs=_use(fields["GrpSubmitJobs"], numbers.MAX_SMALL).get(""),
        minutes_used=tuple(pair for pair in _use(fields["GrpTRESMins"]).items() if pair[1]),
        limits=tuple(_limits(fields)),
    )


def _qos(block: str, rows: Mapping[str, Mapping[str, str]]) -> QosRecord:
    own, _, holders = block.partition("Account Limits")
    accounts, _, users = holders.partition("User Limits")
    fields, name = formats.pairs(own), _qos_name(block)
    row = rows.get(name, {})
    return QosRecord(
        name=name,
        priority=parsing.whole(fields["Priority"]),
        usage_factor=_factor(row.get("UsageFactor") or "1"),
        preemption=preemption.parse(row),
        limit_factor=factor if (factor := _factor(row.get("LimitFactor") or "0")) > 0 else None,
        flags=names(row.get("Flags", "")),
        limits=(*_limits(fields), *_each(row, "PU", users), *_each(row, "PA", accounts)),
    )


def _factor(text: str) -> float:
    if (factor := parsing.plausible(float(text))) is None:
        raise ValueError(f"{text[:40]} is not a factor")
    return factor


def _use(text: str, most: int = parsing.MAX_WHOLE) -> dict[str, int]:
    """Returns the use by resource, leaving out counters that have wrapped around below zero."""
    found = ((resource, float(used)) for resource, _, used in _ENTRY.findall(text) if used)
    return {resource: int(used) for resource, used in found if used <= most}


def _limits(fields: Mapping[str, str]) -> Iterator[LimitRecord]:
    for name in _LIMITS:
        booked = _use(fields.get("GrpTRESRunMins", "")) if name == "GrpTRESMins" else {}
        for resource, value, used in _ENTRY.findall(fields.get(name, "")):
            if value != "N" and numbers.limit(value) != UNLIMITED:
                yield LimitRecord(
                    name=name,
                    resource=resource,
                    value=int(value),
                    used=parsing.plausible(float(used)) if used else None,
                    committed=booked.get(resource),
                )


def _each(row: Mapping[str, str], suffix: str, text: str) -> Iterator[LimitRecord]:
    """Yields the limits per user (PU) or per account (PA), with what each is using."""
    holders = {holder: formats.pairs(lines) for holder, lines in _HOLDER.findall(text)}
    for name in (
        kind + suffix for kind in ("MaxTRES", "MaxJobs", "MaxSubmitJobs", "MaxTRESRunMins")
    ):
        if not (setting := row.get(name)):
            continue
        uses = {holder: _use(fields.get(name, "")) for holder, fields in sorted(holders.items())}
        values = tres.amounts(setting) if "TRES" in name else {"": parsing.whole(setting)}
        is_percent = "TRES" in name and "Relative" in names(row.get("Flags", ""))
        if is_percent and holders:  # beside its use, scontrol prints what a percentage comes to
            entries = _ENTRY.findall(next(iter(holders.values())).get(name, ""))
            values, is_percent = {one: int(n) for one, n, _ in entries if n != "N"}, False
        for resource, value in values.items():
            used_by = tuple((who, use[resource]) for who, use in uses.items() if use.get(resource))
            yield LimitRecord(
                name=name, resource=resource, value=value, used_by=used_by, is_percent=is_percent
            )
