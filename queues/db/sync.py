"""This module makes a table match a backend's records, writing only the rows that have changed."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from queues.db import bulk
from queues.db.digests import digest
from queues.models import Cluster, SyncedModel
from queues.scheduler.backend import ReadResult


def fields_of(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__slots__}


def mirror(cluster: Cluster, model: type[SyncedModel], reading: ReadResult[Any]) -> None:
    """Makes the cluster's rows match the records. A row whose record was unreadable stays."""
    rows = model._default_manager.filter(cluster=cluster)
    stored = {
        tuple(key): (pk, old) for pk, old, *key in rows.values_list("pk", "digest", *model.KEY)
    }
    getters = [attrgetter(name) for name in model.KEY]
    records = {tuple(get(record) for get in getters): record for record in reading.records}
    changed = (
        {**fields_of(record), "digest": new}
        for key, record in records.items()
        if (new := digest(record)) != stored.pop(key, (None, None))[1]
    )
    for batch in bulk.batches(changed):
        upsert(cluster, model, batch)
    gone = [pk for key, (pk, _) in stored.items() if not _is_among(key, reading.unreadable)]
    for some in bulk.in_batches(rows, gone):
        some.delete()


def upsert(
    cluster: Cluster,
    model: type[SyncedModel],
    rows: Sequence[Mapping[str, Any]],
    keeping: Collection[str] = (),
) -> None:
    """Where a row exists, the columns in `keeping` stay as they are."""
    if rows:
        bulk.insert(
            model,
            [{**row, "cluster_id": cluster.pk} for row in rows],
            ["cluster_id", *model.KEY],
            replacing=[name for name in rows[0] if name not in (*model.KEY, *keeping)],
        )


def _is_among(key: tuple[object, ...], names: Iterable[str]) -> bool:
    return str(key[0]) in names or "/".join(map(str, key)) in names
