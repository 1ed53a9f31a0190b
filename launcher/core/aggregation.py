"""Reduces the values that a figure's pattern finds in a log to one, such as their sum."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from launcher.core import log_search
from launcher.core.number_finder import Finder, NoNumber, unit_of
from launcher.core.spec import Figure
from launcher.logs import prefixes, temp_database, text
from launcher.logs.log import Log
from launcher.logs.log_result import Status
from launcher.logs.prefixes import Output
from launcher.logs.readers.common import Problem

_Found = tuple[float | NoNumber, str, int]  # a value, a part of the log, and its place in that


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
    accumulator = _Accumulator(figure, _values(finder, output.in_order))
    if output.has_prefixes and _count(finder, output.with_prefixes) > accumulator.count:
        whole_lines = _values(finder, output.with_prefixes, skip_prefixes=bool(accumulator.count))
        accumulator = max(accumulator, _Accumulator(figure, whole_lines), key=lambda one: one.count)
    return accumulator.result()


def _count(finder: Finder, log: Log) -> int:
    return sum(len(spans) for _, spans in log_search.spans(finder.pattern, log))


def _values(finder: Finder, log: Log, *, skip_prefixes: bool = False) -> Iterator[_Found]:
    for part, spans in log_search.spans(finder.pattern, log):
        edges = [at for span in prefixes.spans(part) for at in span] if skip_prefixes else []
        for start, end in spans:
            if bisect_right(edges, start) % 2 == 0:
                value = finder.read(part, start, end)
                if value is not NoNumber.WORD:
                    yield value, part, start


class _Accumulator:
    def __init__(self, figure: Figure, values: Iterator[_Found]) -> None:
        self._figure = figure
        self.count = self._usable = self._nans = 0
        self._first: _Found | None = None
        self._last: _Found | None = None
        self._invalidating: _Found | None = None
        self._by_unit: dict[str, _Found] = {}
        self._min, self._max = math.inf, -math.inf
        self._sum = 0.0
        self._store = temp_database.database(self, "found (value)")
        batch: list[float] = []
        for found in values:
            self.count += 1
            self._last = found
            value = found[0]
            if value is NoNumber.BLANK:
                continue
            self._first = self._first or found
            if not self._invalidating and self._invalidates(value):
                self._invalidating = found
            if isinstance(value, float) and not math.isnan(value):
                batch.append(value)
                if math.isfinite(value):
                    self._by_unit[unit_of(found[1], found[2])] = found
            else:
                self._nans += 1
            if len(batch) == 10_000:
                self._add(batch)
        self._add(batch)

    def _invalidates(self, value: float | NoNumber) -> bool:
        """Tells whether one such value rules out a figure, as a nan does a sum."""
        if isinstance(value, NoNumber):
            return self._figure.take not in ("first", "last")
        if self._figure.take in ("sum", "mean"):
            return not math.isfinite(value)
        return value == {"max": math.inf, "min": -math.inf}.get(self._figure.take)

    def _add(self, batch: list[float]) -> None:
        self._usable += len(batch)
        self._min, self._max = min([self._min, *batch]), max([self._max, *batch])
        self._sum = math.fsum([self._sum, *filter(math.isfinite, batch)])
        if self._figure.take == "median":
            self._store.executemany("INSERT INTO found VALUES (?)", zip(batch))
        batch.clear()

    def result(self) -> Aggregate:
        take = self._figure.take
        if not self._first or not self._last:
            return Aggregate()
        if len(self._by_unit) > 1:
            message = f"{self._figure.label} has no figure, since its values differ in their units."
            lines = tuple(map(_line, self._by_unit.values()))[: text.MAX_LINES]
            return Aggregate(problem=Problem(Status.INVALID, message, lines))
        end = self._first if take == "first" else self._last
        if not isinstance(end[0], float):
            if take in ("first", "last") or self._invalidating:
                return Aggregate(problem=self._problem(self._invalidating or end))
        elif not math.isfinite(end[0]):
            return Aggregate(problem=self._problem(end))
        elif take in ("first", "last"):
            return Aggregate(end[0])
        if self._invalidating or not self._usable:
            return Aggregate(problem=self._problem(self._invalidating or self._first))
        value = {
            "min": self._min,
            "max": self._max,
            "sum": self._sum,
            "mean": self._sum / self._usable,
            "median": temp_database.median(self._store, "SELECT value FROM found"),
        }[take]
        if value is None or not math.isfinite(value):
            message = f"{self._figure.label} has no figure, since its {take} is not finite."
            return Aggregate(problem=Problem(Status.WRONG_RESULT, message))
        note = f"{self._figure.label} leaves out {self._nans:,} of its values for being nan."
        return Aggregate(value, note=note if self._nans else "")

    def _problem(self, found: _Found) -> Problem:
        value = found[0]
        if isinstance(value, float):
            status, what = Status.WRONG_RESULT, "nan" if math.isnan(value) else "infinite"
        else:
            status, what = Status.INVALID, "not a number that can be read with certainty"
        message = f"{self._figure.label} has no figure, since its value in this line is {what}."
        return Problem(status, message, (_line(found),))


def _line(found: _Found) -> str:
    _, part, at = found
    start = max(part.rfind("\n", 0, at) + 1, at - 200)
    return text.clip(part[start : at + 200].partition("\n")[0].strip())
