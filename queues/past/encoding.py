"""This module writes what has changed between two readings as bytes, and replays a chain of those.

A recording is compressed MessagePack. For each table that has changed, it holds the rows that are
new, and the serial numbers of those that are gone. A row's serial number is its position among all
the rows of its chain, and a row that changes is both gone and new. Rows are a matrix of 32-bit
numbers with a line for each column. A number is stored plus one, so that 0 is unknown. Any other
value is stored as its position in a list.

A chain's first recording names the columns, so later releases can add and drop some. A column
that changes its type or its meaning needs a new name.
"""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

import msgspec
import numpy as np

from queues.snapshot import reading
from queues.snapshot.columns import Categorical, Floats, Ints, distinct, find, starts
from queues.snapshot.reading import Columns
from queues.snapshot.tables import Jobs, Nodes, Placements, Table


def _types(table: type[Table], *names: str) -> dict[str, Any]:
    return {name: reading.sources_of(table)[name][0] for name in names}


# These are the recorded columns, with their types. Priorities and Slurm's estimates change at every
# reading, so they are left out.
COLUMNS: Mapping[str, Mapping[str, Any]] = {
    "nodes": _types(
        Nodes,
        *("name", "state", "flags", "reason", "reason_user", "reason_s", "cpus", "cpus_allocated"),
        *("memory_mib", "memory_allocated_mib", "threads_per_core", "gres", "features"),
        *("partitions", "gpus"),
    ),
    "jobs": _types(
        Jobs,
        *("job_id", "array_job_id", "het_job_id", "task_count", "compound_id", "name", "user"),
        *("account", "reservation", "state", "reason", "stuck_on", "cpus", "gpus", "gpu_types"),
        *("time_limit_s", "submitted_s", "ends_by_s"),
    ),
    "placements": {
        "job_id": Ints,
        **_types(
            Placements, "node_name", "cpus", "memory_mib", "gpu_indices", "shared_gpu_indices"
        ),
    },
    "partitions": {"record": Categorical[bytes]},
    "reservations": {"record": Categorical[bytes]},
}
_NUMBER = np.dtype("<u4")
_UNLIMITED = 2**32 - 1
_MIXER = np.uint64(0x9E3779B97F4A7C15)

Tables = Mapping[str, Columns]


class _Changes(msgspec.Struct, array_like=True):
    columns: list[str]  # only in a chain's first recording
    gone: bytes
    new: bytes
    values: list[Any]  # text, or MessagePack


_decode = msgspec.msgpack.Decoder(dict[str, _Changes]).decode


@dataclass(frozen=True)
class Rows:
    """This class holds the state of one table that is needed to append a recording to a chain."""

    fingerprints: Ints  # of the present rows; they mean nothing to another process
    serials: Ints
    written: int = 0  # how many rows the chain has, gone ones included


def encode(tables: Tables, before: Mapping[str, Rows]) -> tuple[bytes, dict[str, Rows]]:
    """Returns the changes, which are empty if there are none. Without `before`, a chain begins."""
    changes, after, nothing = {}, {}, np.empty(0, np.int64)
    for table, columns in tables.items():
        old, prints = before.get(table, Rows(nothing, nothing)), _fingerprints(columns)
        was_at = find(prints, old.fingerprints)
        new, serials = np.flatnonzero(was_at < 0), np.append(old.serials, 0)[was_at]
        serials[new] = old.written + np.arange(len(new))
        after[table] = Rows(prints, serials, old.written + len(new))
        gone = np.sort(np.delete(old.serials, was_at[was_at >= 0]))
        if len(new) or len(gone) or not before:
            matrix, values = _matrix(reading.take(columns, new))
            names = [] if before else list(columns)
            changes[table] = _Changes(names, gone.astype(_NUMBER).tobytes(), matrix, values)
    return zlib.compress(msgspec.msgpack.encode(changes), 3) if changes else b"", after


def _stored(numbers: Floats) -> Any:
    return np.nan_to_num(numbers + 1.0, posinf=_UNLIMITED).clip(0, _UNLIMITED).astype(_NUMBER)


def _matrix(columns: Columns) -> tuple[bytes, list[Any]]:
    lines, values = list[Any](), list[Any]()
    for column in columns.values():
        if isinstance(column, Categorical):
            lines.append((column.codes + len(values)).astype(_NUMBER))
            values += (v if type(v) is str else msgspec.msgpack.encode(v) for v in column.values)
        else:
            lines.append(_stored(column))
    return b"".join(lines), values


def _fingerprints(columns: Columns) -> Ints:
    mixed = np.zeros(len(next(iter(columns.values()))), np.uint64)
    for column in columns.values():
        own = column.map(hash, np.int64) if isinstance(column, Categorical) else _stored(column)
        mixed = (mixed ^ own.astype(np.uint64)) * _MIXER
        mixed ^= mixed >> np.uint64(32)
    return mixed.view(np.int64)


class Replay:
    """A replay holds the tables as they were after the given recordings of one chain."""

    def __init__(self, recordings: Iterable[bytes]) -> None:
        decoded = [_decode(zlib.decompress(one)) for one in recordings if one]
        self.tables: dict[str, Columns] = {}
        self._serials: dict[str, tuple[Ints, int]] = {}
        for table in COLUMNS.keys() & decoded[0].keys():
            self._add(table, [one[table] for one in decoded if table in one])
        named = {table: changes.columns for table, changes in decoded[0].items()}
        self.has_todays_columns = named == {table: list(COLUMNS[table]) for table in COLUMNS}

    def rows(self) -> dict[str, Rows]:
        return {
            table: Rows(_fingerprints(columns), *self._serials[table])
            for table, columns in self.tables.items()
        }

    def _add(self, table: str, changes: list[_Changes]) -> None:
        names = changes[0].columns
        matrices = [np.frombuffer(one.new, _NUMBER).reshape(len(names), -1) for one in changes]
        counts = [matrix.shape[1] for matrix in matrices]
        gone = np.frombuffer(b"".join(one.gone for one in changes), _NUMBER)
        serials = np.delete(np.arange(sum(counts)), gone)
        values = [value for one in changes for value in one.values]
        firsts = np.repeat(starts(np.array([len(one.values) for one in changes])), counts)[serials]
        lines = dict(zip(names, np.concatenate(matrices, axis=1), strict=True))
        self._serials[table] = serials, sum(counts)
        self.tables[table] = {
            name: _numbers(lines[name][serials], kind)
            if kind in reading.DTYPES
            else _categorical(lines[name][serials] + firsts, values, *get_args(kind))
            for name, kind in COLUMNS[table].items()
            if name in lines
        }


def _numbers(stored: Any, kind: Any) -> Any:
    if kind != Floats:
        return stored.astype(np.int64) - 1
    return np.select([stored == 0, stored == _UNLIMITED], [np.nan, np.inf], stored - 1.0)


def _categorical(positions: Ints, values: list[Any], kind: Any) -> Categorical[Any]:
    used, codes = distinct(positions), np.zeros(len(values), np.int32)
    column = Categorical.of([values[at] for at in used.tolist()])
    codes[used] = column.codes
    if kind is str:
        return Categorical(codes[positions], column.values)
    decode = msgspec.msgpack.Decoder(kind).decode
    return Categorical(codes[positions], list(map(decode, column.values)))
