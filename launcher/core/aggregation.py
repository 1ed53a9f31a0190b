"""This module reduces the values that a figure's pattern finds to one, such as their sum."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from launcher.core import log_search
from launcher.core.number_finder import Finder, NoNumber, unit_of
from launcher.core.spec import Figure
from launcher.logs import prefixes, temp_database, text
from launcher.logs.log import Log
from launcher.logs.log_result import Status
from launcher.logs.prefixes import Output
from launcher.logs.readers.common import Problem
from queues.failures.lines import clip

_Found = tuple[float | NoNumber, str, int]  # a value, a part of the log, and its place in that
_REDUCERS: dict[str, Any] = {"min": min, "max": max, "sum": math.fsum, "mean": fmean}
_EXTREMES = {"min": -math.inf, "max": math.inf}


@dataclass(frozen=True, slots=True)
class Aggregate:
    value: float | None = None
    problem: Problem | None = None  # why there is no value, though the pattern matched
    note: str = ""


def aggregate(figure: Figure, output: Output) -> Aggregate:
    """Tries the pattern with and without the lines' prefixes, and uses whichever finds more.

    Only the pattern can tell srun's label `3: ` from step 3 of a program.
    """
    finder = Finder(figure.pattern)
    values = _Values(figure, _found(finder, output.in_order))
    if output.has_prefixes and _count(finder, output.with_prefixes) > values.count:
        whole_lines = _found(finder, output.with_prefixes, skip_prefixes=bool(values.count))
        values = max(values, _Values(figure, whole_lines), key=lambda one: one.count)
    return values.aggregate()


def _count(finder: Finder, log: Log) -> int:
    return sum(len(spans) for _, spans in log_search.spans(finder.pattern, log))


def _found(finder: Finder, log: Log, *, skip_prefixes: bool = False) -> Iterator[_Found]:
    for part, spans in log_search.spans(finder.pattern, log):
        edges = [at for span in prefixes.spans(part) for at in span] if skip_prefixes else []
        for start, end in spans:
            if bisect_right(edges, start) % 2 == 0:
                value = finder.read(part, start, end)
                if value is not NoNumber.WORD:
                    yield value, part, start


class _Values:
    """A figure's numbers are kept on disk, and the few matches for messages in memory."""

    def __init__(self, figure: Figure, every: Iterator[_Found]) -> None:
        self._figure, self.count, self._nans = figure, 0, 0
        self._first: _Found | None = None
        self._invalidating: _Found | None = None
        self._by_unit: dict[str, _Found] = {}
        self._store = temp_database.database(self, "found (value)")
        self._store.executemany("INSERT INTO found VALUES (?)", zip(self._numbers(every)))

    def _numbers(self, every: Iterator[_Found]) -> Iterator[float]:
        take = self._figure.take
        for found in every:
            self.count += 1
            self._last = value, part, at = found
            if value is NoNumber.BLANK:
                continue
            self._first = self._first or found
            if isinstance(value, float) and math.isfinite(value):
                self._by_unit[unit_of(part, at)] = found
            elif take in ("sum", "mean") or value in (NoNumber.UNREADABLE, _EXTREMES.get(take)):
                self._invalidating = self._invalidating or found
            if isinstance(value, NoNumber) or math.isnan(value):
                self._nans += 1
            elif take not in ("first", "last"):
                yield value

    def aggregate(self) -> Aggregate:
        label, take = self._figure.label, self._figure.take
        if not self._first:
            return Aggregate()
        if len(self._by_unit) > 1:
            message = f"{label} was not measured, since its values differ in their units."
            lines = tuple(map(_line, self._by_unit.values()))[: text.MAX_LINES]
            return Aggregate(problem=Problem(Status.INVALID, message, lines))
        end = self._first if take == "first" else self._last
        if isinstance(end[0], float) and not math.isfinite(end[0]):
            return self._refusal(end)
        if take in ("first", "last"):
            return Aggregate(end[0]) if isinstance(end[0], float) else self._refusal(end)
        if self._invalidating or not self._store.total_changes:
            return self._refusal(self._invalidating or self._first)
        query = "SELECT value FROM found"
        if take == "median":
            value = temp_database.median(self._store, query)
        else:
            value = _REDUCERS[take](number for (number,) in self._store.execute(query))
        if value is None or not math.isfinite(value):
            message = f"{label} was not measured, since its {take} is not finite."
            return Aggregate(problem=Problem(Status.WRONG_RESULT, message))
        note = f"{label} leaves out {self._nans:,} of its values for being nan."
        return Aggregate(value, note=note if self._nans else "")

    def _refusal(self, found: _Found) -> Aggregate:
        value = found[0]
        if isinstance(value, float):
            status, what = Status.WRONG_RESULT, "nan" if math.isnan(value) else "infinite"
        else:
            status, what = Status.INVALID, "not a number that can be read with certainty"
        message = f"{self._figure.label} was not measured, since its value in this line is {what}."
        return Aggregate(problem=Problem(status, message, (_line(found),)))


def _line(found: _Found) -> str:
    _, part, at = found
    start = max(part.rfind("\n", 0, at) + 1, at - 200)
    return clip(part[start : at + 200].partition("\n")[0].strip())
