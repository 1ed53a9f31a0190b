"""This module reads accounts' limits from sacctmgr, where PrivateData has scontrol hide them."""

from collections.abc import Iterator
from dataclasses import replace

from queues.backends.slurm.text import associations, formats
from queues.backends.slurm.values import lineage, numbers
from queues.scheduler import parsing, tres
from queues.scheduler.backend import ReadResult, read_each
from queues.scheduler.records import AssociationRecord, LimitRecord

_LIMITS = ("GrpTRES", "GrpTRESMins", "GrpTRESRunMins", "GrpJobs", "GrpSubmitJobs", "GrpWall")
_COLUMNS = ("User", "Account", "ParentName", "Share", *_LIMITS)


def command(cluster: str) -> list[str]:
    return associations.sacctmgr_command("associations", _COLUMNS, f"cluster={cluster}")


def are_missing(found: ReadResult[AssociationRecord]) -> bool:
    return not found.unreadable and all(one.user or one.account != "root" for one in found.records)


def added(found: ReadResult[AssociationRecord], text: str) -> ReadResult[AssociationRecord]:
    """Adds the accounts above the associations that were found, without their use."""
    rows = {row["Account"]: row for row in formats.rows(text, "|", _COLUMNS) if not row["User"]}
    parents = {name: row["ParentName"] for name, row in rows.items()}
    records = [
        replace(one, ancestors=lineage.ancestors(one.account, "", parents) or one.ancestors)
        for one in found.records
    ]
    wanted = {name for one in records for name in (one.account, *one.ancestors)}
    wanted -= {one.account for one in records if not one.user}

    def read(name: str) -> AssociationRecord:
        shares = rows[name]["Share"]
        return AssociationRecord(
            account=name,
            ancestors=lineage.ancestors(name, "", parents),
            shares=numbers.small(shares) if numbers.is_count(shares) else None,
            limits=tuple(_limits(rows[name])),
        )

    above = read_each(sorted(wanted & rows.keys()), read, lambda name: f"{name}//")
    return ReadResult([*above.records, *records], above.unreadable)


def _limits(row: formats.Row) -> Iterator[LimitRecord]:
    for name in filter(row.get, _LIMITS):
        if "TRES" in name:
            amounts = tres.amounts(row[name]).items()
            yield from (LimitRecord(name=name, resource=one, value=n) for one, n in amounts)
        elif name == "GrpWall":
            yield LimitRecord(name=name, value=int((parsing.duration_s(row[name]) or 0) // 60))
        else:
            yield LimitRecord(name=name, value=parsing.whole(row[name]))
