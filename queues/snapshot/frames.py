"""Rows as columns of whole numbers. NumPy goes through 100,000 in a millisecond or two."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from django.db.models import Aggregate, F, QuerySet, TextField
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
Mask = NDArray[np.bool_]

NULL, _LAST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


@dataclass(frozen=True)
class Frame:
    """Nothing in it may be changed. A column of text holds each value's place in `texts`."""

    columns: Mapping[str, Numbers]
    texts: Mapping[str, Sequence[str]]  # distinct; where we make them, also sorted
    rows: Numbers | None = None  # those of the columns that it has; None is all

    @classmethod
    def of(cls, names: Sequence[str], rows: Sequence[Sequence[Any]]) -> "Frame":
        columns, texts = {}, {}
        for at, name in enumerate(names):
            values = [row[at] for row in rows]
            if values and isinstance(values[0], str):
                texts[name] = sorted(set(values))
                columns[name] = _places(values, texts[name])
            else:
                columns[name] = np.array([NULL if v is None else v for v in values], np.int64)
        return cls(columns, texts)

    @classmethod
    def joined(cls, frames: Sequence["Frame"]) -> "Frame":
        """One after the other, with the first one's columns."""
        full, columns, texts = [one for one in frames if len(one)] or frames[:1], {}, {}
        for name in frames[0].columns:
            parts = [one[name] for one in full]
            if name in full[0].texts:
                used = [one._used(name) for one in full]
                texts[name] = sorted(dict.fromkeys(t for some in used for t in some.values()))
                parts = [_moved(*pair, texts[name]) for pair in zip(parts, used, strict=True)]
            columns[name] = np.concatenate(parts)
        return cls(columns, texts)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())) if self.rows is None else self.rows)

    def __getitem__(self, name: str) -> Numbers:
        return self.columns[name] if self.rows is None else self.columns[name][self.rows]

    def _used(self, name: str) -> dict[int, str]:
        return {at: self.texts[name][at] for at in np.flatnonzero(np.bincount(self[name])).tolist()}

    def values(self, name: str) -> list[Any]:
        found: list[Any] = self[name].tolist()
        return [self.texts[name][at] for at in found] if name in self.texts else found

    def amounts(self, name: str, unknown: int | Numbers) -> Numbers:
        return np.where((found := self[name]) == NULL, unknown, found)

    def take(self, which: Numbers | Mask) -> "Frame":
        rows = np.flatnonzero(which) if which.dtype == np.bool_ else which.astype(np.int64)
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def only(self, *names: str) -> "Frame":
        return replace(self, columns={name: self.columns[name] for name in names})

    def having(self, **more: Numbers | Mask) -> "Frame":
        """Each has a value for each of its rows."""
        columns, length = dict(self.columns), len(next(iter(self.columns.values())))
        for name, values in more.items():
            columns[name] = np.empty(length, np.int64)
            columns[name][slice(None) if self.rows is None else self.rows] = values
        return replace(self, columns=columns)

    def first(self, most: int, by: str, *, descending: bool = False) -> "Frame":
        """What is unknown comes last. Equal rows stay in their order."""
        column = self[by]
        key = np.where(column == NULL, _LAST, -column if descending else column.clip(max=_LAST - 1))
        if most >= len(key):
            return self.take(np.argsort(key, kind="stable"))
        edge = np.partition(key, most)[most]
        before = np.flatnonzero(key < edge)
        tied = np.flatnonzero(key == edge)[: most - len(before)]
        return self.take(np.concatenate([before[np.argsort(key[before], kind="stable")], tied]))

    def groups(self, *by: str) -> tuple[list[tuple[Any, ...]], Numbers]:
        """The distinct values of these columns, and for each row which of them it has."""
        which, count = np.zeros(len(self), np.int64), 1
        for name in by:
            places, more = _ranked(self[name])
            which, count = _ranked(which * more + places)
        samples = np.empty(count, np.int64)
        samples[which] = np.arange(len(which))
        return list(zip(*(self.take(samples).values(name) for name in by), strict=True)), which

    def by(self, *names: str) -> Iterator[tuple[tuple[Any, ...], "Frame"]]:
        keys, which = self.groups(*names)
        each = np.split(np.argsort(which, kind="stable"), np.bincount(which).cumsum())
        return zip(keys, map(self.take, each), strict=False)

    def sums(self, by: Sequence[str], *amounts: Any) -> Iterator[tuple[Any, Sequence[float]]]:
        """By group. Each amount has a number for each row, or is None and counts them."""
        keys, which = self.groups(*by)
        each = (np.bincount(which, amount, len(keys)).tolist() for amount in amounts)
        return zip(keys, zip(*each, strict=True), strict=True)

    def least(self, by: Sequence[str], name: str) -> Iterator[tuple[Any, int]]:
        keys, which = self.groups(*by)
        np.minimum.at(found := np.full(len(keys), _LAST), which, self[name])
        return zip(keys, found.tolist(), strict=True)


def _ranked(values: Numbers) -> tuple[Numbers, int]:
    """Each one's place among the distinct values, and how many those are."""
    if len(values) and values.min() >= 0 and values.max() < 1 << 20:  # then no sort is needed
        up_to = np.cumsum(np.bincount(values) > 0, dtype=np.int64)
        return up_to[values] - 1, int(up_to[-1])
    distinct, places = np.unique(values, return_inverse=True)
    return places, len(distinct)


def _places(values: Sequence[str], among: Sequence[str]) -> Numbers:
    places = dict(zip(among, itertools.count()))
    return np.fromiter(map(places.__getitem__, values), np.int64, len(values))


def _moved(places: Numbers, used: Mapping[int, str], among: Sequence[str]) -> Numbers:
    new = np.zeros(max(used, default=0) + 1, np.int64)
    new[list(used)] = _places(list(used.values()), among)
    return new[places]


class _Listed(Aggregate):
    template = "string_agg(%(expressions)s, ',')"
    arg_joiner = " || ',' || "
    output_field = TextField()

    def as_sqlite(self, *context: Any, **more: Any) -> Any:
        return self.as_sql(*context, template="group_concat(%(expressions)s)", **more)


def numbers(rows: QuerySet[Any], first: str, *more: Any) -> Numbers:
    """Two or more whole numbers of each row. As one text, they come in half the time."""
    listed = rows.aggregate(listed=_Listed(F(first), *more))["listed"] or ""
    return np.fromstring(listed, np.int64, sep=",").reshape(-1, 1 + len(more))
