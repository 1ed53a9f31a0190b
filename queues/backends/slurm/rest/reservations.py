"""This module parses one item of `/slurm/reservations`."""

from queues.backends.slurm.rest import fields
from queues.backends.slurm.rest.fields import Json
from queues.backends.slurm.values import numbers
from queues.scheduler import hostlist
from queues.scheduler.records import ReservationRecord

_LISTS = ("users", "groups", "accounts", "qos", "allowed_partitions")
# Slurm insists on one list, and slurmrestd drops the last two. With none, it would be everyone's.
_NOBODY_KNOWN = ("(not told)",)


def parse(one: Json) -> ReservationRecord:
    starts_at, ends_at = fields.moment(one, "start_time"), fields.moment(one, "end_time")
    if starts_at is None or ends_at is None:
        raise ValueError("it has no start or no end")
    is_told = any(fields.words(one, key) for key in _LISTS)
    return ReservationRecord(
        name=fields.name(one, "name"),
        starts_at=starts_at,
        ends_at=ends_at,
        nodelist=hostlist.checked(fields.text(one, "node_list")),
        cores=_cores(one),
        partition=fields.text(one, "partition"),
        flags=tuple(flag for flag in fields.words(one, "flags") if flag != "REOCCURRING"),
        users=fields.words(one, "users"),
        groups=fields.words(one, "groups"),
        accounts=fields.words(one, "accounts"),
        qos=fields.words(one, "qos") if is_told else _NOBODY_KNOWN,
        allowed_partitions=fields.words(one, "allowed_partitions"),
        licenses=fields.text(one, "licenses"),
    )


def _cores(one: Json) -> tuple[tuple[str, int], ...]:
    """v0.0.38 has only the sum of cores. That does for one node; several count as held whole."""
    if fields.count(one, "core_spec_cnt") == fields.count(one, "node_count") == 1:
        return ((fields.name(one, "node_list"), fields.required_count(one, "core_count")),)
    return tuple(
        (fields.name(part, "node"), len(numbers.indices(fields.text(part, "core"))))
        for part in fields.each(one, "core_specializations")
    )
