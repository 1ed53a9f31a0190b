"""Writing only what has changed."""

import dataclasses
import hashlib
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
from django.db.models import QuerySet

from queues.models import Cluster, Collected
from queues.slurm.backend import Reading

Row = TypeVar("Row", bound=Collected)

_BATCH = 500


def digest(value: object) -> int:
    hashed = hashlib.blake2b(msgspec.msgpack.encode(value), digest_size=8)
    return int.from_bytes(hashed.digest(), signed=True)


def fields_of(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def mirror(cluster: Cluster, model: type[Collected], reading: Reading[Any]) -> None:
    """Makes the cluster's rows of this model match the reading."""
    rows = model._default_manager.filter(cluster=cluster)
    for gone in in_batches(rows, write_changes(cluster, rows, reading)):
        gone.delete()


def write_changes(
    cluster: Cluster,
    rows: QuerySet[Row],
    reading: Reading[Any],
    columns_of: Callable[[Any], dict[str, Any]] = fields_of,
) -> list[int]:
    """Stores new and changed records, and returns the ids of the rows that no record matches.

    A row whose record was there but unreadable is left as it is.
    """
    model = rows.model
    stored = {
        tuple(key): (pk, old) for pk, old, *key in rows.values_list("pk", "digest", *model.KEY)
    }
    getters = [attrgetter(name) for name in model.KEY]
    records = {tuple(get(record) for get in getters): record for record in reading.records}
    changed = (
        {**columns_of(record), "digest": new}
        for key, record in records.items()
        if (new := digest(record)) != stored.pop(key, (None, None))[1]
    )
    upsert(cluster, model, changed)
    return [pk for key, (pk, _) in stored.items() if not _is_among(key, reading.unreadable)]


def upsert(
    cluster: Cluster,
    model: type[Collected],
    rows: Iterator[dict[str, Any]],
    keeping: Collection[str] = (),
) -> None:
    """Where a row exists, the columns in `keeping` stay as they are."""
    while batch := list(itertools.islice(rows, _BATCH)):
        model._default_manager.bulk_create(
            [model(cluster=cluster, **columns) for columns in batch],
            update_conflicts=True,
            unique_fields=["cluster", *model.KEY],
            update_fields=[name for name in batch[0] if name not in (*model.KEY, *keeping)],
        )


def _is_among(key: tuple[object, ...], names: Iterable[str]) -> bool:
    return str(key[0]) in names or "/".join(map(str, key)) in names


def in_batches(
    rows: QuerySet[Any], ids: Sequence[int], field: str = "pk"
) -> Iterator[QuerySet[Any]]:
    for start in range(0, len(ids), _BATCH):
        yield rows.filter(**{f"{field}__in": ids[start : start + _BATCH]})
