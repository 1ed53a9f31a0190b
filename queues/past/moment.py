"""This module finds a cluster as it was at a past moment."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
from django.db.models import Q

from queues.cache import Cache
from queues.db.digests import digest
from queues.db.sync import fields_of
from queues.models import Cluster, Partition, Phase, Recording, Reservation
from queues.past import coverage, encoding, rebuilding, recording
from queues.scheduler import hostlist, states
from queues.scheduler.events import EventType
from queues.scheduler.records import PartitionRecord, ReservationRecord
from queues.snapshot import build
from queues.snapshot.columns import Categorical
from queues.snapshot.tables import Snapshot, Unknown

# A snapshot of a large cluster takes some 30 MiB.
_latest = Cache(2)


@dataclass(frozen=True, eq=False)
class Past:
    """This is a cluster at a past moment. Pages get its snapshot through `visibility`."""

    at: datetime
    snapshot: Snapshot
    partitions: list[Partition]
    reservations: list[Reservation]
    read_at: datetime | None = None  # of the recording; None if it was rebuilt
    # These three say what a moment that was rebuilt lacks.
    has_all_jobs: bool = True
    has_events: bool = True
    nodes_gone: int = 0  # which Slurm no longer has, so that their hardware is not known

    @property
    def is_rebuilt(self) -> bool:
        return self.read_at is None


def at(cluster: Cluster, moment: datetime) -> Past:
    period = coverage.of_all_jobs(cluster)
    has_all_jobs = bool(period and period[0] <= moment <= period[1])
    earlier = cluster.recordings.filter(at__lte=moment).defer("changes")
    last = earlier.order_by("-at", "-pk").first()
    # Where accounting cannot stand in, an older reading is better than nothing.
    lasts = recording.READING_LASTS if has_all_jobs else coverage.LONGEST_SILENCE
    if last and moment - last.until <= lasts:
        found = _latest((cluster.pk, last.chain, last.pk), lambda: _replayed(cluster, last))
        return replace(found, at=moment, read_at=min(moment, last.until))
    key = cluster.pk, cluster.revision, moment
    return _latest(key, lambda: _rebuilt(cluster, moment, has_all_jobs=has_all_jobs))


def _replayed(cluster: Cluster, last: Recording) -> Past:
    tables = encoding.Replay(recording.changes_up_to(last)).tables

    def rows(table: str, model: Any, kind: Any) -> list[Any]:
        records = (msgspec.msgpack.decode(one, type=kind) for one in tables[table]["record"].values)
        return [
            model(cluster=cluster, pk=-number, digest=digest(one), **fields_of(one))
            for number, one in enumerate(records, start=1)
        ]

    partitions = rows("partitions", Partition, PartitionRecord)
    reservations = rows("reservations", Reservation, ReservationRecord)
    return Past(
        last.at,
        _snapshot(tables),
        sorted(partitions, key=lambda one: (not one.is_default, one.name)),
        sorted(reservations, key=lambda one: (one.starts_at, one.name)),
    )


def _rebuilt(cluster: Cluster, moment: datetime, *, has_all_jobs: bool) -> Past:
    has_events = coverage.has_events_at(cluster, moment)
    lasting = cluster.events.filter(Q(ended_at__gt=moment) | Q(ended_at=None))
    events = list(lasting.filter(started_at__lte=moment)) if has_events else []
    snapshot = _snapshot(rebuilding.tables(cluster, moment, events, has_all_jobs=has_all_jobs))
    sizes = (hostlist.count(one.nodelist) for one in events if one.type == EventType.CLUSTER)
    return Past(
        moment,
        snapshot,
        list(cluster.partitions.all()),
        rebuilding.reservations(cluster, events),
        has_all_jobs=has_all_jobs,
        has_events=has_events,
        nodes_gone=max(0, max(sizes, default=0) - len(snapshot.nodes)),
    )


def _snapshot(tables: encoding.Tables) -> Snapshot:
    """A past job is known by its job id, since its row may be gone."""
    nodes, jobs, placements = (tables[name] for name in ("nodes", "jobs", "placements"))
    is_waiting = jobs["state"].isin(states.WAITING)
    derived = {
        "id": jobs["job_id"],
        "phase": np.where(is_waiting, Phase.WAITING, Phase.RUNNING),
        "is_holding": jobs["state"].isin(states.HOLDING),
    }
    placed = {name: column for name, column in placements.items() if name != "job_id"}
    return build.from_columns(nodes, jobs | derived, placed | {"job_pk": placements["job_id"]})


def without_states(snapshot: Snapshot) -> Snapshot:
    """Returns a past snapshot that does not tell when nodes were out of service, or why."""
    nodes, count = snapshot.nodes, len(snapshot.nodes)
    hidden = replace(
        nodes,
        state=Categorical.filled("IDLE", count),
        flags=Categorical.filled((), count),
        reason=Categorical.filled("", count),
        reason_user=Categorical.filled("", count),
        reason_s=np.full(count, np.nan),
        unknown=nodes.unknown | Unknown.STATE,
    )
    return replace(snapshot, nodes=hidden, restriction=(snapshot.restriction, without_states))
