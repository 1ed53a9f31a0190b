"""This module makes objects of the few nodes and jobs that a page shows one by one."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from queues.access import visibility
from queues.capacity.classes import OUT_OF_SERVICE, STATUSES, Resource, Status
from queues.capacity.occupancy import Occupancy
from queues.capacity.segments import Segments
from queues.capacity.totals import Totals
from queues.models import Node
from queues.scheduler.records import GpuRecord
from queues.snapshot.columns import Ints
from queues.snapshot.tables import Jobs, Unknown


class RunningJob(NamedTuple):
    """A running job has the fields that a map shows. It is much cheaper than a model instance."""

    row: int  # This is its row in the snapshot.
    job_id: int
    lead_id: int
    display_id: str
    name: str
    user: str
    account: str
    state: str
    deadline: datetime | None
    submitted_s: float


class GpuReading(NamedTuple):
    percent: float
    idle_since: datetime | None
    is_matched: bool  # If not, it is of some one of its job's GPUs, or is the mean of them all.


class NodeLoad(NamedTuple):
    cpu_load: float | None
    free_memory_mib: float | None
    gpu_percent: float | None


class Segment(NamedTuple):
    """A segment is one GPU, or some of a node's CPUs or memory, and is in one class."""

    status: Status
    amount: int = 1
    jobs: tuple[RunningJob, ...] = ()  # It has none if it is idle, or if its job is hidden.
    reading: GpuReading | None = None


@dataclass(frozen=True, slots=True)
class NodeDetail:
    node: Node  # This is made from the snapshot, and not read from the database.
    partitions: tuple[str, ...]  # These are the ones that the viewer may see.
    is_available: bool
    idle_status: Status  # This is the class of whatever is idle here.
    idle_reason: str
    segments: dict[Resource, list[Segment]]
    load: NodeLoad
    unknown: Unknown

    @property
    def held_idle(self) -> int:
        """Returns how many of its GPUs a job holds and leaves idle."""
        gpus = self.segments[Resource.GPU]
        return sum(bool(one.reading and one.reading.idle_since) for one in gpus)

    @property
    def is_out_of_service(self) -> bool:
        return self.idle_status in OUT_OF_SERVICE

    @property
    def gpus(self) -> list[tuple[GpuRecord, Segment]]:
        return list(zip(self.node.gpus, self.segments[Resource.GPU], strict=True))

    @property
    def cpus(self) -> Totals:
        return self.totals(Resource.CPU)

    @property
    def memory(self) -> Totals:
        return self.totals(Resource.MEMORY)

    def totals(self, resource: Resource) -> Totals:
        counts = Counter[Status]()
        for segment in self.segments[resource]:
            counts[segment.status] += segment.amount
        return Totals(counts)


def node_details(occupancy: Occupancy) -> list[NodeDetail]:
    """Returns the selected nodes in natural order."""
    idle = occupancy.idle
    segments = {resource: _segments_by_node(occupancy, resource) for resource in Resource}
    _add_readings(occupancy, segments[Resource.GPU])
    usage = occupancy.usage
    loads = usage.node_cpu_load, usage.node_free_memory_mib, usage.node_gpu_percent
    reservations = visibility.visible_reservations(occupancy.access)
    return [
        NodeDetail(
            node := _node(occupancy, row),
            occupancy.partitions[row],
            bool(occupancy.is_available[row]),
            STATUSES[idle.status[row]],
            idle.explain(row, node, reservations),
            {resource: by_node[row] for resource, by_node in segments.items()},
            NodeLoad(*(None if math.isnan(one[row]) else float(one[row]) for one in loads)),
            Unknown(int(occupancy.snapshot.nodes.unknown[row])),
        )
        for row in occupancy.rows.tolist()
    ]


def running_jobs(jobs: Jobs, rows: Ints) -> list[RunningJob]:
    numbers = (column.tolist() for column in (rows, jobs.job_id[rows], jobs.lead_id[rows]))
    texts = (column.at(rows) for column in (jobs.name, jobs.user, jobs.account, jobs.state))
    deadlines = map(_moment, jobs.deadline_s[rows].tolist())
    times = deadlines, jobs.submitted_s[rows].tolist()
    return list(map(RunningJob, *numbers, map(jobs.display_id, rows), *texts, *times))


def segment_objects(jobs: Jobs, segments: Segments, which: Ints) -> list[Segment]:
    held = segments.holder_segment
    starts, ends = np.searchsorted(held, which), np.searchsorted(held, which, side="right")
    rows = np.unique(segments.holder_job[np.isin(held, which)])
    by_row = {job.row: job for job in running_jobs(jobs, rows)}
    holders = [
        tuple(map(by_row.__getitem__, segments.holder_job[start:end].tolist()))
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
    ]
    statuses = map(STATUSES.__getitem__, segments.status[which].tolist())
    return list(map(Segment, statuses, segments.amount[which].tolist(), holders))


def _segments_by_node(occupancy: Occupancy, resource: Resource) -> dict[int, list[Segment]]:
    segments = occupancy.segments(resource)
    made = segment_objects(occupancy.snapshot.jobs, segments, np.arange(len(segments.node)))
    by_node = defaultdict(list)
    for node, segment in zip(segments.node.tolist(), made, strict=True):
        by_node[node].append(segment)
    return by_node


def _add_readings(occupancy: Occupancy, by_node: dict[int, list[Segment]]) -> None:
    snapshot, usage = occupancy.snapshot, occupancy.usage
    rows = np.flatnonzero(occupancy.is_selected[snapshot.gpus.node] & ~np.isnan(usage.gpu_percent))
    nodes = snapshot.gpus.node[rows]
    columns = usage.gpu_percent, usage.gpu_idle_since_s, usage.gpu_is_matched
    for node, index, percent, since_s, is_matched in zip(
        nodes.tolist(),
        (rows - snapshot.nodes.first_gpu[nodes]).tolist(),
        *(column[rows].tolist() for column in columns),
        strict=True,
    ):
        status, amount, jobs, _ = by_node[node][index]
        if jobs:
            reading = GpuReading(percent, _moment(since_s), is_matched)
            by_node[node][index] = Segment(status, amount, jobs, reading)


def _node(occupancy: Occupancy, row: int) -> Node:
    nodes = occupancy.snapshot.nodes
    numbers = "cpus", "cpus_allocated", "memory_mib", "memory_allocated_mib", "threads_per_core"
    texts = "name", "state", "flags", "reason", "reason_user", "gres", "features", "partitions"
    return Node(
        cluster=occupancy.access.cluster,
        reason_at=_moment(nodes.reason_s[row]),
        gpus=nodes.gpus[row],
        **{name: int(getattr(nodes, name)[row]) for name in numbers},
        **{name: getattr(nodes, name)[row] for name in texts},
    )


def _moment(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if math.isfinite(seconds) else None
