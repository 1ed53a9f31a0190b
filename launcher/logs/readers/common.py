"""All readers use these helpers to check what they parsed and to build their result."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from launcher.logs import text
from launcher.logs.causes import CHOOSE_MPI_PLUGIN
from launcher.logs.diagnosis import RAN_ALONE
from launcher.logs.log import Log
from launcher.logs.log_result import Curve, LogResult, Status
from queues.failures.lines import clip

MAX_LISTED = 32  # of a log's tests, jobs or results, in `details` and as curves
MAX_POINTS = 300
MAX_RESULTS = 100_000  # rows, tests or jobs that a reader holds in memory
_MILDEST_FIRST = (Status.INCOMPLETE, Status.INVALID)


@dataclass(frozen=True, slots=True)
class Problem:
    status: Status
    message: str
    lines: tuple[str, ...] = ()


class TooManyResults(Exception):
    """The reader gives no figure, since one from only some of the results would be wrong."""


class ResultCounter:
    """This class counts what a reader keeps of a log. All other lines cost it no memory."""

    def __init__(self) -> None:
        self._count = 0

    def add(self, count: int = 1) -> None:
        self._count += count
        if self._count > MAX_RESULTS:
            raise TooManyResults(
                f"The log holds more than {MAX_RESULTS:,} results. Give each test a log of its own."
            )


def quote(lines: list[str], line: str) -> None:
    """Keeps the line, unless there are enough to show."""
    if len(lines) < text.MAX_LINES:
        lines.append(line)


def first_match(log: Log, needle: str, pattern: str) -> str | None:
    """Returns the pattern's group in the first line that also holds `needle`."""
    matches = (re.search(pattern, line) for _, line in text.lines_with(log, needle))
    return next((match[1] for match in matches if match), None)


def unreadable(lines: list[str]) -> Problem | None:
    message = "A row of results holds something other than finite numbers."
    return Problem(Status.INVALID, message, tuple(lines)) if lines else None


def build_result(
    problems: Iterable[Problem | None],
    *,
    figures: Mapping[str, float | None] | None = None,
    notes: Iterable[str] = (),
    curves: Iterable[Curve] = (),
    details: Mapping[str, Any] | None = None,
    traits: Mapping[str, int | str | None] | None = None,
    versions: Mapping[str, str | None] | None = None,
) -> LogResult:
    """Takes the status from the worst problem, preferring the first that has lines to show."""
    worst = max(filter(None, problems), key=_severity, default=Problem(Status.OK, ""))
    return LogResult(
        status=worst.status,
        message=clip(worst.message),
        lines=tuple(clip(line) for line in worst.lines[: text.MAX_LINES]),
        figures={
            name: value
            for name, value in (figures or {}).items()
            if value is not None and math.isfinite(value)
        },
        notes=tuple(clip(note) for note in list(dict.fromkeys(notes))[:MAX_LISTED]),
        curves=tuple(curve for curve in curves if curve.points),
        details=known(details or {}) | _versions(versions or {}),
        traits={name: value for name, value in known(traits or {}).items() if value != ""},
    )


def _versions(versions: Mapping[str, str | None]) -> dict[str, dict[str, str]]:
    named = {name: clip(version, 40) for name, version in versions.items() if version}
    return {"versions": named} if named else {}


def _severity(problem: Problem) -> int:
    if problem.status in _MILDEST_FIRST:
        return _MILDEST_FIRST.index(problem.status)
    return len(_MILDEST_FIRST) + bool(problem.lines)


def no_output_of(program: str) -> LogResult:
    return LogResult(status=Status.INVALID, message=f"The log holds no output of {program}.")


def ran_alone(
    program: str, tasks: int, lines: Iterable[str], versions: Mapping[str, str | None]
) -> LogResult:
    """Returns the result of tasks that MPI did not join into one job. It has no figures."""
    message = (
        f"Each of the {tasks} ranks ran alone: srun had no MPI plugin that suits {program}, "
        f"or that was built without MPI. {CHOOSE_MPI_PLUGIN}"
    )
    problem = Problem(Status.CONFIG_ERROR, message, tuple(lines))
    return build_result([problem], details={RAN_ALONE: True}, versions=versions)


def no_scratch_folder(log: Log) -> Problem | None:
    """Returns a problem if the job could not make its folder under "Test under"."""
    lines = text.first_lines(log, "/nodeglass-", "^(?:mkdir|mktemp): ")
    message = "The run could not make its folder. “Test under” must exist and be writable there."
    return Problem(Status.CONFIG_ERROR, message, lines) if lines else None


def differs(what: str, logged: object, requested: object, hint: str = "") -> Problem | None:
    """Returns a problem if the logged and the requested value are both known, and differ."""
    if logged is None or requested is None or logged == requested:
        return None
    return Problem(Status.INVALID, f"{what} was {logged}, but {requested} was asked for.{hint}")


def known(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def joined(values: Iterable[int | str | None]) -> int | str | None:
    """Returns the value that they all have, or else a list of the different ones, as text."""
    found = sorted({value for value in values if value not in (None, "")}, key=str)
    return ", ".join(map(str, found)) if len(found) > 1 else next(iter(found), None)


def size_traits(sizes: Iterable[float]) -> dict[str, int | None]:
    measured = {int(size) for size in sizes if size > 0}
    return {
        "min_size": min(measured, default=None),
        "max_size": max(measured, default=None),
        "size_count": len(measured) or None,
    }


def host_traits(hosts: Iterable[str]) -> dict[str, int | str | None]:
    names = sorted({clip(host, 100) for host in hosts})
    return {"nodes": len(names) or None, "hosts": ",".join(names)}


def thinned(points: Iterable[tuple[float, float]], count: int) -> tuple[tuple[float, float], ...]:
    """Picks evenly among the `count` points, keeping the first and the last."""
    kept = {n * (count - 1) // (MAX_POINTS - 1) for n in range(MAX_POINTS)}
    return tuple(point for n, point in enumerate(points) if n in kept)


def numbered(names: Sequence[str], default: str = "") -> list[str]:
    """Adds its position to each name that occurs more than once."""
    return [
        name if names.count(name) == 1 else f"{name or default} {n}"
        for n, name in enumerate(names, 1)
    ]


def size_curve(name: str, label: str, unit: str, points: Iterable[tuple[float, float]]) -> Curve:
    """Builds a curve from each size's first value. Size 0 is left out for the log scale."""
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
        points=thinned(sorted(by_size.items()), len(by_size)),
    )
