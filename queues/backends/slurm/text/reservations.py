"""This module parses `scontrol show reservations`."""

import re

from queues.backends.slurm.text import formats
from queues.backends.slurm.values import numbers
from queues.scheduler import hostlist
from queues.scheduler.backend import ReadResult, read_each
from queues.scheduler.parsing import names, present
from queues.scheduler.records import ReservationRecord

COMMAND = ("scontrol", "show", "reservations")

_CORES = re.compile(r"^ +NodeName=(\S+) CoreIDs=([0-9][0-9,-]*)", re.MULTILINE)


def parse(text: str) -> ReadResult[ReservationRecord]:
    return read_each(formats.blocks(text, "ReservationName"), _reservation, _name)


def _name(block: str) -> str:
    """A reservation's name, unlike others, may hold spaces."""
    return re.split(r" StartTime=|\n", block, maxsplit=1)[0].partition("=")[2]


def _reservation(block: str) -> ReservationRecord:
    fields = formats.pairs(block)
    starts_at = numbers.timestamp(fields["StartTime"])
    ends_at = numbers.timestamp(fields["EndTime"])
    if starts_at is None or ends_at is None:
        raise ValueError("it has no start or no end")
    return ReservationRecord(
        name=_name(block),
        starts_at=starts_at,
        ends_at=ends_at,
        nodelist=hostlist.checked(fields["Nodes"]),
        cores=tuple((node, len(numbers.indices(ids))) for node, ids in _CORES.findall(block)),
        partition=present(fields["PartitionName"]),
        flags=names(fields["Flags"]),
        users=names(fields["Users"]),
        groups=names(fields.get("Groups", "")),
        accounts=names(fields["Accounts"]),
        qos=names(fields.get("QOS", "")),
        allowed_partitions=names(fields.get("AllowedPartitions", "")),
        licenses=present(fields.get("Licenses", "")),
    )
