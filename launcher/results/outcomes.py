"""Storing what a log says."""

from dataclasses import asdict
from typing import Any

from launcher.logs.findings import Findings, Status
from launcher.logs.log import Log
from launcher.models import Run, Transcript

MAX_KEPT_CHARACTERS = 1 << 20
GAP = "\n\n[The middle of this log is left out.]\n\n"

_STATES = {
    Status.OK: Run.State.SUCCEEDED,
    Status.INVALID: Run.State.INVALID,
    Status.INCOMPLETE: Run.State.INVALID,
    Status.WRONG_RESULT: Run.State.INVALID,
    Status.CANCELLED: Run.State.CANCELLED,
}


def of(findings: Findings) -> dict[str, Any]:
    """The fields of its run."""
    return {
        "state": _STATES.get(findings.status, Run.State.FAILED),
        "cause": "" if findings.status == Status.OK else findings.status,
        "message": _storable(findings.message),
        "figures": dict(findings.figures),
    }


def keep(run: Run, log: str | Log, findings: Findings) -> None:
    kept = {
        "log": ends(Log.of(log)),
        "curves": [asdict(curve) for curve in findings.curves],
        "notes": findings.notes,
        "lines": findings.lines,
        "details": dict(findings.details),
    }
    Transcript.objects.update_or_create(run=run, defaults=_storable(kept))


def ends(log: Log) -> str:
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
