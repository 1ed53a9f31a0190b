"""Snapshots are kept in files, which the processes of one machine map into memory and share.

A file is in NumPy's .npy format. It holds a single record: a checksum, and a field for each column.
"""

import contextlib
import fcntl
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args, get_type_hints

import msgspec
import numpy as np
from django.conf import settings
from numpy.lib.format import write_array_header_1_0

from queues.scheduler.transports.sockets import make_private_directory
from queues.snapshot.columns import Categorical
from queues.snapshot.tables import Snapshot, Table

_TABLES: dict[str, Any] = {
    one.name: one.type for one in fields(Snapshot) if one.type in Table.__subclasses__()
}
# Raise the number when a column keeps its declaration but changes its meaning.
_FORMAT = repr((1, [(one.name, one.type) for table in _TABLES.values() for one in fields(table)]))
_FILES_KEPT = 3  # for requests that began before the latest collection


def _folder() -> Path:
    folder: Path = settings.SNAPSHOT_DIR
    make_private_directory(folder)
    return folder


def _checksum(path: Path, parts: Iterable[Any]) -> int:
    """It covers the file's name and format too, so that no file can pass for another."""
    checksum = zlib.crc32(f"{path.name} {_FORMAT}".encode())
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum


def arrays(snapshot: Snapshot) -> dict[str, Any]:
    """Returns all of a snapshot's content as arrays of numbers."""
    found: dict[str, Any] = {}
    for name, table in _TABLES.items():
        for one in fields(table):
            key, column = f"{name}.{one.name}", getattr(getattr(snapshot, name), one.name)
            if isinstance(column, Categorical):
                values = np.frombuffer(msgspec.msgpack.encode(column.values), np.uint8)
                found |= {key: column.codes, f"{key}.values": values}
            else:
                found[key] = column
    return found


def write(cluster_id: int, snapshot: Snapshot) -> None:
    """The file appears whole. It is not synced, because one that a crash tears is built again."""
    path = _folder() / f"{cluster_id}-{snapshot.revision}.npy"
    # With the widest numbers first, every column is aligned.
    columns = dict(sorted(arrays(snapshot).items(), key=lambda pair: -pair[1].itemsize))
    columns = {"checksum": np.array([_checksum(path, columns.values())], np.int64), **columns}
    layout = [(key, column.dtype.str, column.shape) for key, column in columns.items()]
    remove(cluster_id, keep=_FILES_KEPT - 1)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f"{cluster_id}-") as draft:
        write_array_header_1_0(draft, {"descr": layout, "fortran_order": False, "shape": (1,)})
        draft.writelines(columns.values())
        draft.flush()
        path.unlink(missing_ok=True)
        path.hardlink_to(draft.name)


def read(cluster_id: int, revision: int) -> Snapshot | None:
    """Returns None if the file is missing, damaged or of another format."""
    try:
        path = _folder() / f"{cluster_id}-{revision}.npy"
        record = np.asarray(np.load(path, mmap_mode="r"))
        checksum, *columns = (record[key][0] for key in record.dtype.names or ())
        if checksum != _checksum(path, columns):
            return None
        return Snapshot(revision, **{name: _table(name, record) for name in _TABLES})
    except Exception:  # NumPy raises errors of many kinds for a damaged header
        return None


def _table(name: str, record: Any) -> Any:
    columns = {}
    for column, kind in get_type_hints(_TABLES[name]).items():
        columns[column] = record[f"{name}.{column}"][0]
        if kind.__origin__ is Categorical:
            encoded, (value,) = record[f"{name}.{column}.values"][0], get_args(kind)
            values = msgspec.msgpack.decode(encoded.data, type=list[value])  # type: ignore[valid-type]
            columns[column] = Categorical(columns[column], values)
    return _TABLES[name](**columns)


def remove(cluster_id: int, keep: int = 0) -> None:
    """Removes all but the last written of a cluster's files. Whoever has one mapped keeps it."""
    paths = sorted(_folder().glob(f"{cluster_id}-*"), key=lambda path: -path.stat().st_mtime_ns)
    for path in paths[keep:]:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def lock(cluster_id: int) -> Iterator[None]:
    with (_folder() / f"{cluster_id}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
