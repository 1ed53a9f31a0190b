"""Builds `sacct` commands, and finds by its name a job that the controller has forgotten."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from queues.backends.slurm.text import formats
from queues.backends.slurm.values import numbers
from queues.scheduler import hostlist, parsing, states
from queues.scheduler.backend import BackendError
from queues.scheduler.records import FoundJob

COLUMNS = ("JobIDRaw", "State", "NodeList", "Start", "End", "ExitCode")

CLOCK_SKEW = timedelta(days=1)


def sacct(columns: Sequence[str], delimiter: str) -> list[str]:
    layout = ("--noheader", "--noconvert", "--parsable", f"--delimiter={delimiter}")
    return ["sacct", "--local", *layout, f"--format={','.join(columns)}"]


def moment(at: datetime) -> str:
    """Writes a time for sacct, which runs with TZ=UTC like every command."""
    return at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S")


def state(text: str) -> str:
    return text.partition(" ")[0]  # CANCELLED by 12


def window(start: datetime, end: datetime | None) -> list[str]:
    return [f"--starttime={moment(start)}", *([f"--endtime={moment(end)}"] if end else [])]


def command(name: str, delimiter: str, start: datetime, end: datetime | None) -> list[str]:
    return [*sacct(COLUMNS, delimiter), "--allocations", f"--name={name}", *window(start, end)]


def latest(text: str, delimiter: str) -> FoundJob | None:
    rows = list(formats.rows(text, delimiter, COLUMNS))
    if not rows:
        return None
    row = rows[-1]
    try:
        found, nodelist = state(row["State"]), hostlist.checked(row["NodeList"])
        return FoundJob(
            job_id=parsing.whole(row["JobIDRaw"]),
            state=found,
            nodelist=nodelist,
            started_at=numbers.timestamp(row["Start"]) if nodelist else None,
            ended_at=numbers.timestamp(row["End"]),
            exit_code=numbers.exit_status(row["ExitCode"])[0] if found in states.ENDED else None,
        )
    except ValueError as error:
        raise BackendError(f"sacct's answer made no sense: {error}") from error
