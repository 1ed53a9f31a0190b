"""This module stores a run's log and the result that was parsed from it."""

from dataclasses import asdict
from typing import Any

from launcher.logs.log import Log
from launcher.logs.log_result import LogResult, Status
from launcher.models import Run, RunOutput

MAX_KEPT_CHARACTERS = 1 << 20
GAP = "\n\n[The middle of this log is left out.]\n\n"

_STATES = {
    Status.OK: Run.State.SUCCEEDED,
    Status.INVALID: Run.State.INVALID,
    Status.INCOMPLETE: Run.State.INVALID,
    Status.WRONG_RESULT: Run.State.INVALID,
    Status.CANCELLED: Run.State.CANCELLED,
}


def run_fields(result: LogResult) -> dict[str, Any]:
    return {
        "state": _STATES.get(result.status, Run.State.FAILED),
        "cause": "" if result.status == Status.OK else result.status,
        "message": _storable(result.message),
        "figures": dict(result.figures),
    }


def save_output(run: Run, log: str | Log, result: LogResult) -> None:
    kept = {
        "log": shortened(Log.of(log)),
        "curves": [asdict(curve) for curve in result.curves],
        "notes": result.notes,
        "lines": result.lines,
        "details": dict(result.details),
    }
    RunOutput.objects.update_or_create(run=run, defaults=_storable(kept))


def shortened(log: Log) -> str:
    """Returns as much of a log as is kept."""
    if len(log) <= MAX_KEPT_CHARACTERS:
        return log.read()
    quarter = MAX_KEPT_CHARACTERS // 4
    return log.read(0, quarter) + GAP + log.read(len(log) - 3 * quarter)


def _storable(value: Any) -> Any:
    """PostgreSQL takes neither a null character nor half of a surrogate pair."""
    if isinstance(value, str):
        return value.replace("\0", "\N{REPLACEMENT CHARACTER}").encode(errors="replace").decode()
    if isinstance(value, dict):
        return {_storable(key): _storable(one) for key, one in value.items()}
    return [_storable(one) for one in value] if isinstance(value, list | tuple) else value
