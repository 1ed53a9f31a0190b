"""`sacct`, for a job that the controller has forgotten."""

from datetime import UTC, datetime, timedelta

from queues.slurm.backend import BackendError
from queues.slurm.records import Sighting
from queues.slurm.text import layouts
from queues.slurm.values import numbers, present, states

COLUMNS = ("JobIDRaw", "State", "NodeList", "Start", "End", "ExitCode")

_CLOCK_SKEW = timedelta(days=1)


def command(name: str, since: datetime, delimiter: str) -> list[str]:
    start = (since - _CLOCK_SKEW).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S")
    return [
        *("sacct", "--allocations", "--noheader", "--parsable", f"--delimiter={delimiter}"),
        *(f"--name={name}", f"--starttime={start}", f"--format={','.join(COLUMNS)}"),
    ]


def latest(text: str, delimiter: str) -> Sighting | None:
    rows = list(layouts.rows(text, delimiter, COLUMNS))
    if not rows:
        return None
    row = rows[-1]
    state, nodelist = row["State"].partition(" ")[0], present(row["NodeList"])  # CANCELLED by 12
    try:
        return Sighting(
            job_id=int(row["JobIDRaw"]),
            state=state,
            nodelist=nodelist,
            started_at=numbers.timestamp(row["Start"]) if nodelist else None,
            ended_at=numbers.timestamp(row["End"]),
            exit_code=int(row["ExitCode"].partition(":")[0]) if state in states.ENDED else None,
        )
    except ValueError as error:
        raise BackendError(f"sacct's answer made no sense: {error}") from error
