"""The columns of a snapshot are NumPy arrays. Text and tuples are stored as codes."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]  # NaN is unknown, and infinity is unlimited
Mask = NDArray[np.bool_]

Value = TypeVar("Value")
Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Categorical(Generic[Value]):
    """A column in which each row holds the position of its value in a list of distinct values.

    The list has only values that occur, and text is sorted, so codes sort as their texts do.
    """

    codes: NDArray[np.int32]
    values: list[Value]

    @staticmethod
    def of(rows: Sequence[Item]) -> "Categorical[Item]":
        values = sorted(dict.fromkeys(rows), key=str)
        code_of = dict(zip(values, itertools.count()))
        return Categorical(np.fromiter(map(code_of.__getitem__, rows), np.int32, len(rows)), values)

    @staticmethod
    def filled(value: Item, count: int) -> "Categorical[Item]":
        return Categorical(np.zeros(count, np.int32), [value] if count else [])

    @staticmethod
    def concatenate(parts: "Sequence[Categorical[Item]]") -> "Categorical[Item]":
        merged = Categorical.of([value for part in parts for value in part.values])
        new_codes = np.split(merged.codes, np.cumsum([len(part.values) for part in parts]))
        codes = [new[part.codes] for part, new in zip(parts, new_codes, strict=False)]
        return Categorical(np.concatenate(codes), merged.values)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int | np.integer[Any]) -> Value:
        return self.values[int(self.codes[row])]

    def at(self, rows: Ints | Mask | slice) -> list[Value]:
        return list(map(self.values.__getitem__, self.codes[rows].tolist()))

    def take(self, rows: Ints) -> "Categorical[Value]":
        codes = self.codes[rows]
        occurs = np.bincount(codes) > 0
        values = list(itertools.compress(self.values, occurs.tolist()))
        return Categorical((np.cumsum(occurs, dtype=np.int32) - 1)[codes], values)

    def code(self, value: Value) -> int:
        """Returns -1, which no row has, for a value that does not occur."""
        return self._code_of.get(value, -1)

    @cached_property
    def _code_of(self) -> dict[Value, int]:
        return dict(zip(self.values, itertools.count()))

    def isin(self, values: Iterable[Value]) -> Mask:
        codes = np.fromiter(map(self._code_of.get, values, itertools.repeat(-1)), np.int32)
        if len(codes) <= 1:  # comparing is ten times as fast as looking up
            return np.equal(self.codes, int(codes.max(initial=-1)))
        is_wanted = np.zeros(len(self.values) + 1, np.bool_)  # the spare entry takes code -1
        is_wanted[codes] = True
        return is_wanted.take(self.codes)

    def map(self, function: Callable[[Value], Any], dtype: DTypeLike = bool) -> NDArray[Any]:
        """Returns the function's result for each row, calling it once for each distinct value."""
        return np.array(list(map(function, self.values)), dtype).take(self.codes, axis=0)

    def recode(self, function: Callable[[Value], Item]) -> "Categorical[Item]":
        """Works like `map`, for results that are not numbers."""
        results = Categorical.of(list(map(function, self.values)))
        return Categorical(results.codes[self.codes], results.values)

    def explode(self: "Categorical[tuple[Item, ...]]") -> "tuple[Ints, Categorical[Item]]":
        """Returns two columns with an entry for each item of each row: the row, and the item."""
        items = Categorical.of([item for value in self.values for item in value])
        lengths = np.array(list(map(len, self.values)), np.int64)
        counts = lengths[self.codes]
        codes = items.codes[ranges(starts(lengths)[self.codes], counts)]
        return np.repeat(np.arange(len(self)), counts), Categorical(codes, items.values)


def starts(lengths: Ints) -> Ints:
    """Returns where each of some consecutive runs with these lengths begins."""
    return np.cumsum(lengths) - lengths


def distinct(numbers: Ints) -> Ints:
    """Works like `np.unique`, which hashes and is ten times slower."""
    ordered = np.sort(numbers)
    found: Ints = ordered[np.diff(ordered, prepend=ordered[:1] - 1) > 0]
    return found


def find(wanted: Ints, among: Any) -> Ints:
    """Returns the row of each wanted number in a column of distinct numbers, or else -1."""
    order = np.argsort(among)
    rows = np.append(order, -1)[np.searchsorted(among[order], wanted)]
    return np.where(np.append(among, 0)[rows] == wanted, rows, -1)


def ranges(firsts: Ints, lengths: Ints) -> Ints:
    """Returns the numbers of all these ranges, one range after the other."""
    return np.repeat(firsts - starts(lengths), lengths) + np.arange(lengths.sum())


def rows_with(ascending: Ints, wanted: Ints) -> Ints:
    """Returns the rows of a sorted column that have one of these numbers, without scanning it."""
    firsts = np.searchsorted(ascending, wanted)
    return ranges(firsts, np.searchsorted(ascending, wanted, side="right") - firsts)


def group_by(*columns: NDArray[Any]) -> tuple[Ints, Ints]:
    """Returns the first row of each group of equal rows, and the group of each row.

    The columns hold codes, booleans or other small numbers that are not negative.
    """
    keys = np.ravel_multi_index(columns, [int(column.max(initial=0)) + 1 for column in columns])
    _, first_rows, groups = np.unique(keys, return_index=True, return_inverse=True)
    return first_rows, groups
