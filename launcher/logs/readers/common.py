"""What all readers do with what they have read."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from launcher.logs import text
from launcher.logs.findings import Curve, Findings, Status

MAX_LISTED = 32  # of a log's tests, jobs or results, in `details` and as curves
MAX_POINTS = 300
_MILDEST_FIRST = (Status.INCOMPLETE, Status.INVALID)


@dataclass(frozen=True, slots=True)
class Problem:
    status: Status
    message: str
    lines: tuple[str, ...] = ()


def conclude(
    problems: Iterable[Problem | None],
    *,
    figures: Mapping[str, float | None] | None = None,
    notes: Iterable[str] = (),
    curves: Iterable[Curve] = (),
    details: Mapping[str, Any] | None = None,
) -> Findings:
    """The worst problem decides; of equally bad ones, the first that has lines to show."""
    worst = max(filter(None, problems), key=_severity, default=Problem(Status.OK, ""))
    return Findings(
        status=worst.status,
        message=text.clip(worst.message),
        lines=tuple(text.clip(line) for line in worst.lines[: text.MAX_LINES]),
        figures={
            name: value
            for name, value in (figures or {}).items()
            if value is not None and math.isfinite(value)
        },
        notes=tuple(text.clip(note) for note in list(dict.fromkeys(notes))[:MAX_LISTED]),
        curves=tuple(curve for curve in curves if curve.points),
        details=details or {},
    )


def _severity(problem: Problem) -> int:
    if problem.status in _MILDEST_FIRST:
        return _MILDEST_FIRST.index(problem.status)
    return len(_MILDEST_FIRST) + bool(problem.lines)


def nothing_from(program: str) -> Findings:
    return Findings(status=Status.INVALID, message=f"The log holds no output of {program}.")


def differs(what: str, logged: object, asked: object) -> Problem | None:
    """No problem where either is unknown."""
    if logged is None or asked is None or logged == asked:
        return None
    return Problem(Status.INVALID, f"{what} was {logged}, but {asked} was asked for.")


def known(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def thinned(points: list[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
    """Evenly, keeping the first and the last."""
    if len(points) <= MAX_POINTS:
        return tuple(points)
    last = len(points) - 1
    return tuple(points[n * last // (MAX_POINTS - 1)] for n in range(MAX_POINTS))


def size_curve(name: str, label: str, unit: str, points: Iterable[tuple[float, float]]) -> Curve:
    """With the first value of each size, and without size 0, which a log scale cannot show."""
    by_size: dict[float, float] = {}
    for size, value in points:
        if size > 0:
            by_size.setdefault(size, value)
    return Curve(
        name=name,
        x_label="Message size",
        x_unit="B",
        y_label=label,
        y_unit=unit,
        points=thinned(sorted(by_size.items())),
    )
