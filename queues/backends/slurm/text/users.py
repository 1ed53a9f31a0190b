"""This module looks up Unix users in the name service of the machine that runs Slurm's commands."""

from collections.abc import Sequence

from queues.backends.slurm.values.numbers import is_count
from queues.scheduler.records import UnixUserRecord

_SCRIPT = """for name; do
entry=$(getent passwd "$name") || continue
printf '%s:%s\\n' "$entry" "$(id -Gnz -- "$name" | tr '\\0' ,)"
done"""


def command(names: Sequence[str]) -> list[str]:
    return ["sh", "-c", _SCRIPT, "sh", *names]


def parse(text: str, names: Sequence[str]) -> list[UnixUserRecord]:
    """A directory may answer for another spelling of a name. That is not the user asked for."""
    entries, wanted = (line.split(":") for line in text.splitlines()), set(names)
    return [
        UnixUserRecord(
            name=fields[0],
            uid=int(fields[2]),
            home=fields[-3],
            groups=tuple(filter(None, fields[-1].split(","))),
        )
        for fields in entries
        if len(fields) >= 8 and fields[0] in wanted and is_count(fields[2])
    ]


def groups_command(groups: Sequence[str]) -> list[str]:
    return ["sh", "-c", 'getent group -- "$@" || true', "sh", *groups]


def parse_groups(text: str) -> dict[str, list[str]]:
    entries = (line.split(":") for line in text.splitlines())
    return {one[0]: list(filter(None, one[3].split(","))) for one in entries if len(one) == 4}
