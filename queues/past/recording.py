"""This module records how each collection changed the map, and prunes old recordings."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.conf import settings

from queues.models import Cluster, Partition, Recording, Reservation
from queues.past import encoding
from queues.scheduler.records import PartitionRecord, ReservationRecord
from queues.snapshot import store
from queues.snapshot.columns import Categorical
from queues.snapshot.reading import Columns

# After this long, a reading no longer stands for the present.
READING_LASTS = timedelta(minutes=3)
# Replaying a chain takes time for each recording and for each row, so these end a chain. So that
# whole copies take no more room than the changes, a chain may always grow to twice its first rows.
MAX_RECORDINGS, MAX_ROWS = 1500, 20_000


@dataclass(frozen=True)
class _Chain:
    last: tuple[int, int]  # the `chain` and the id of its last recording
    recordings: int
    rows: dict[str, encoding.Rows]

    @property
    def is_full(self) -> bool:
        written = sum(one.written for one in self.rows.values())
        present = sum(len(one.serials) for one in self.rows.values())
        return self.recordings >= MAX_RECORDINGS or written > max(MAX_ROWS, 2 * present)


# This process remembers the chain that it last added to, which spares it a replay.
_chains: dict[int, _Chain] = {}


def record(cluster: Cluster) -> None:
    """Records the published snapshot, unless its nodes or its jobs are out of date."""
    sources = cluster.sources.filter(name__in=("jobs", "nodes"), failures=0)
    read = dict(sources.exclude(read_at=None).values_list("name", "read_at"))
    if not (settings.HISTORY.rewind_mib and read.get("jobs") and (at := read.get("nodes"))):
        return
    at = at.replace(microsecond=0)
    last = cluster.recordings.filter(is_last=True).defer("changes").order_by("pk").last()
    chain = _chain_of(cluster, last) if last and _can_grow(last, at) else None
    changes, rows = encoding.encode(_tables(cluster), chain.rows if chain else {})
    if last and chain and not changes and at - last.until <= READING_LASTS:
        cluster.recordings.filter(pk=last.pk).update(until=at)
        return
    new = Recording(cluster=cluster, at=at, until=at, changes=changes)
    new.chain, new.chain_bytes = cluster.revision, len(changes) + _BYTES_OF_A_ROW
    if last and chain:
        new.chain, new.chain_bytes = last.chain, new.chain_bytes + last.chain_bytes
        cluster.recordings.filter(pk=last.pk).update(is_last=False)
    new.save()
    _chains[cluster.pk] = _Chain((new.chain, new.pk), chain.recordings + 1 if chain else 1, rows)


_BYTES_OF_A_ROW = 200  # its other columns, and its entries in the indexes


def _can_grow(last: Recording, at: datetime) -> bool:
    """A chain is in the order of time, and is deleted as a whole, so it must stay small."""
    is_small = last.chain_bytes < (settings.HISTORY.rewind_mib << 20) / 8
    return is_small and last.until <= at


def _chain_of(cluster: Cluster, last: Recording) -> _Chain | None:
    """Returns the chain that ends with this recording, if more can be added to it."""
    chain = _chains.get(cluster.pk)
    if chain is None or chain.last != (last.chain, last.pk):
        recordings = changes_up_to(last)
        replay = encoding.Replay(recordings)
        if not replay.has_todays_columns:
            return None
        chain = _chains[cluster.pk] = _Chain((last.chain, last.pk), len(recordings), replay.rows())
    return None if chain.is_full else chain


def changes_up_to(last: Recording) -> list[bytes]:
    chain = Recording.objects.filter(cluster=last.cluster_id, chain=last.chain, pk__lte=last.pk)
    return list(map(bytes, chain.order_by("pk").values_list("changes", flat=True)))


def _tables(cluster: Cluster) -> dict[str, Columns]:
    snapshot = store.get(cluster)
    placements = {"job_id": snapshot.jobs.job_id[snapshot.placements.job]}
    whole = {
        "nodes": vars(snapshot.nodes),
        "jobs": vars(snapshot.jobs),
        "placements": vars(snapshot.placements) | placements,
        "partitions": _records(cluster.partitions.all(), PartitionRecord),
        "reservations": _records(cluster.reservations.all(), ReservationRecord),
    }
    return {
        table: {name: whole[table][name] for name in encoding.COLUMNS[table]} for table in whole
    }


def _records(rows: Iterable[Partition | Reservation], kind: Any) -> Columns:
    records = ({name: getattr(row, name) for name in kind.__slots__} for row in rows)
    return {"record": Categorical.of(list(map(msgspec.msgpack.encode, records)))}


def prune(cluster: Cluster, oldest: datetime | None) -> None:
    """Deletes the chains that ended before `oldest`, and then the oldest over the size limit."""
    room = settings.HISTORY.rewind_mib << 20
    lasts = cluster.recordings.filter(is_last=True).order_by("-pk")
    for chain, size, until in list(lasts.values_list("chain", "chain_bytes", "until")):
        if (room := room - size) < 0 or (oldest and until < oldest):
            cluster.recordings.filter(chain=chain).delete()
