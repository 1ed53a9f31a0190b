"""This module says why GPUs are idle. Each has one cause, which is the same for every viewer."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from django.db import models
from django.utils import timezone

from queues.capacity.classes import STATUSES, Status
from queues.capacity.idle import classify
from queues.forecast import reasons
from queues.forecast.answer import ObstacleType
from queues.models import Cluster
from queues.snapshot.columns import Ints, Mask, group_by
from queues.snapshot.tables import IDLE, Snapshot
from queues.snapshot.usage import MeasuredUsage


class Cause(models.TextChoices):
    HELD_IDLE = "held_idle", "Held by a job, but idle"  # the others are of GPUs that no job holds
    STRANDED = "stranded", "Stranded"
    PLANNED = "planned", "Planned for a pending job"
    LIMITED = "limited", "Wanted, but limits hold the jobs back"
    MISFIT = "misfit", "Wanted, but the jobs do not fit"
    UNWANTED = "unwanted", "No job is ready for them"
    RESERVED = "reserved", "Reserved"
    POWERED_DOWN = "powered_down", "Powered down"
    DRAINING = "draining", "Draining"
    DOWN = "down", "Down"


_CAUSES = {
    ObstacleType.LIMIT: Cause.LIMITED,
    ObstacleType.RESOURCES: Cause.MISFIT,
    ObstacleType.QUEUE: Cause.MISFIT,
    ObstacleType.RESERVATION: Cause.MISFIT,
}


class _Demand(NamedTuple):
    """Waiting jobs that are held back for the same cause make one demand on the same GPUs."""

    cause: Cause
    partitions: frozenset[str]
    models: tuple[str, ...]


def by_cause(cluster: Cluster, usage: MeasuredUsage) -> dict[Cause, Ints]:
    """Returns the rows of the idle GPUs, as for one who may use any partition and no reservation.

    No more GPUs count as wanted than the waiting jobs ask for.
    """
    snapshot = usage.snapshot
    nodes, gpus, now = snapshot.nodes, snapshot.gpus, timezone.now()
    up = set(cluster.partitions.filter(state="UP").values_list("name", flat=True))
    in_part = {n for one in cluster.reservations.all() if one.is_active(now) for n in one.cores_on}
    is_offered = nodes.partitions.map(lambda names: not up.isdisjoint(names))
    is_reserved = nodes.condition.map(lambda state: state.is_set_aside) & ~nodes.name.isin(in_part)
    idle = np.flatnonzero(gpus.reported_use == IDLE)
    statuses = classify(nodes, is_offered, is_reserved)[gpus.node[idle]]
    found = dict.fromkeys(Cause, idle[:0])
    found |= {
        Cause(status): idle[statuses == status.code]
        for status in STATUSES
        if status in Cause.values
    }
    left = idle[statuses == Status.USABLE.code]
    for demand, count in _demands(snapshot):
        wanted = np.flatnonzero(_suits(demand, snapshot, left))[:count]
        found[demand.cause] = np.union1d(found[demand.cause], left[wanted])
        left = np.delete(left, wanted)
    held = np.flatnonzero(usage.gpu_is_idle & (gpus.reported_use != IDLE))
    return found | {Cause.UNWANTED: left, Cause.HELD_IDLE: held}


def waiting_for(snapshot: Snapshot, gpus: Ints) -> Ints:
    """Returns the rows of the jobs that wait for room, and that some of these GPUs would suit."""
    found = [np.empty(0, np.int64)]
    for demand, rows in _waiting(snapshot):
        if demand.cause == Cause.MISFIT and _suits(demand, snapshot, gpus).any():
            found.append(rows)
    return np.concatenate(found)


def _demands(snapshot: Snapshot) -> Iterator[tuple[_Demand, int]]:
    """Yields each demand with its number of GPUs, in the order in which they are served."""
    demands, wanted = Counter[_Demand](), snapshot.jobs.gpus * snapshot.jobs.tasks
    for demand, rows in _waiting(snapshot):
        demands[demand] += int(wanted[rows].sum())
    for demand in sorted(demands, key=lambda one: (one.cause != Cause.LIMITED, not one.models)):
        yield demand, demands[demand]


def _waiting(snapshot: Snapshot) -> Iterator[tuple[_Demand, Ints]]:
    """Yields the rows of like jobs that wait for GPUs. A demand can come more than once."""
    jobs = snapshot.jobs
    rows = np.flatnonzero(jobs.state.isin(["PENDING"]) & (jobs.gpus > 0) & jobs.stuck_on.isin([""]))
    columns = jobs.reason, jobs.partition, jobs.gpu_types
    firsts, groups = group_by(*(column.codes[rows] for column in columns))
    alike = np.split(rows[np.argsort(groups, kind="stable")], np.bincount(groups).cumsum())
    for row, some in zip(rows[firsts], alike, strict=False):
        if (reason := reasons.explain(jobs.reason[row])) and (cause := _CAUSES.get(reason.kind)):
            partitions = frozenset(jobs.partition[row].split(","))
            yield _Demand(cause, partitions, jobs.gpu_types[row]), some


def _suits(demand: _Demand, snapshot: Snapshot, rows: Ints) -> Mask:
    gpus = snapshot.gpus
    is_inside = snapshot.nodes.partitions.map(lambda names: not demand.partitions.isdisjoint(names))
    is_suited: Mask = is_inside[gpus.node[rows]]
    return is_suited & gpus.model.isin(demand.models)[rows] if demand.models else is_suited
