"""This module parses `sacctmgr show event` and `sacctmgr show reservation`."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from queues.backends.slurm.text.formats import Row
from queues.backends.slurm.values import numbers
from queues.scheduler import hostlist, parsing, tres
from queues.scheduler.backend import ReadResult, read_each
from queues.scheduler.events import EventRecord, EventType

# sacctmgr has no choice of delimiter, so the one column of free text comes last.
_COLUMNS = {
    "event": ("Start", "End", "NodeName", "StateRaw", "User", "TRES", "ClusterNodes", "Reason"),
    "reservation": ("Start", "End", "NodeName", "Flags", "TRES", "Name"),
}
_ROW = re.compile(r"^(?=[0-9]{9,11}\|(?:[0-9]{9,11}|Unknown)\|)", re.MULTILINE)
# sacctmgr's word for a state hides all but one flag, so the number is read. These are slurm.h's.
_BASES = ("UNKNOWN", "DOWN", "IDLE", "ALLOCATED", "ERROR", "MIXED", "FUTURE")
_FLAG_BITS = {
    "CLOUD": 7,
    "DRAIN": 9,
    "FAIL": 13,
    "INVALID_REG": 22,
    "MAINTENANCE": 15,
    "NOT_RESPONDING": 11,
    "POWERED_DOWN": 12,
    "REBOOT_ISSUED": 20,
}


def command(kind: str, cluster: str, start: datetime, end: datetime) -> list[str]:
    """Writes the times in UTC, since sacctmgr runs with TZ=UTC like every command."""
    return [
        *("sacctmgr", "--noheader", "--parsable2", "show", kind, f"clusters={cluster}"),
        f"start={start.astimezone(UTC):%Y-%m-%dT%H:%M:%S}",
        f"end={end.astimezone(UTC):%Y-%m-%dT%H:%M:%S}",
        f"format={','.join(_COLUMNS[kind])}",
    ]


def parse(events: str, reservations: str) -> ReadResult[EventRecord]:
    rows = [*_rows(events, _COLUMNS["event"]), *_rows(reservations, _COLUMNS["reservation"])]
    return read_each(rows, _event, lambda row: f"the event at {row['Start']}")


def _rows(text: str, columns: Sequence[str]) -> Iterator[Row]:
    for row in _ROW.split(text)[1:]:
        yield dict(zip(columns, row.removesuffix("\n").split("|", len(columns) - 1), strict=False))


def _event(row: Row) -> EventRecord:
    started_at, ended_at = numbers.timestamp(row["Start"]), numbers.timestamp(row["End"])
    if started_at is None:
        raise ValueError("it has no start")
    tres.amounts(row["TRES"])  # which raises now if reading it later would
    if "Name" in row:
        return EventRecord(
            type=EventType.RESERVATION.value,
            started_at=started_at,
            ended_at=ended_at,
            nodelist=hostlist.checked(row["NodeName"]),
            flags=parsing.names(row["Flags"]),
            reason=row["Name"],
            tres=row["TRES"],
        )
    if not row["NodeName"]:
        return EventRecord(
            type=EventType.CLUSTER.value,
            started_at=started_at,
            ended_at=ended_at,
            nodelist=hostlist.checked(row["ClusterNodes"]),
            tres=row["TRES"],
        )
    state = parsing.whole(row["StateRaw"])
    return EventRecord(
        type=EventType.NODE.value,
        started_at=started_at,
        ended_at=ended_at,
        nodelist=hostlist.checked(row["NodeName"]),
        state=_BASES[base if (base := state & 0xF) < len(_BASES) else 0],
        flags=tuple(flag for flag, bit in _FLAG_BITS.items() if state >> bit & 1),
        reason=row["Reason"],
        reason_user=row["User"].partition("(")[0],
    )
