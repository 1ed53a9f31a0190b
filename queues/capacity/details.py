"""This module makes objects of the few nodes and jobs that a page shows one by one."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from queues.access import visibility
from queues.capacity.classes import OUT_OF_SERVICE, USES, Resource, Use
from queues.capacity.occupancy import Occupancy
from queues.capacity.segments import Segments
from queues.capacity.totals import Totals
from queues.models import Node
from queues.scheduler.records import GpuRecord
from queues.snapshot.columns import Ints
from queues.snapshot.tables import Jobs


class RunningJob(NamedTuple):
    """This is what a map says of a job. It is much cheaper to make than a model row."""

    row: int  # This is its row in the snapshot.
    job_id: int
    lead_id: int
    display_id: str
    name: str
    user: str
    account: str
    state: str
    deadline: datetime | None


class Segment(NamedTuple):
    """A segment is one GPU, or some of a node's CPUs or memory, and is in one class."""

    use: Use
    amount: int = 1
    jobs: tuple[RunningJob, ...] = ()  # It has none if it is idle, or if its job is hidden.


@dataclass(frozen=True, slots=True)
class NodeDetail:
    node: Node  # This is made from the snapshot, and not read from the database.
    partitions: tuple[str, ...]  # These are the ones that the viewer may see.
    is_available: bool
    idle_use: Use  # This is the class of whatever is idle here.
    idle_reason: str
    segments: dict[Resource, list[Segment]]

    @property
    def is_out_of_service(self) -> bool:
        return self.idle_use in OUT_OF_SERVICE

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
        counts = Counter[Use]()
        for segment in self.segments[resource]:
            counts[segment.use] += segment.amount
        return Totals(counts)


def node_details(occupancy: Occupancy) -> list[NodeDetail]:
    """Returns the selected nodes in natural order."""
    idle = occupancy.idle
    segments = {resource: _segments_by_node(occupancy, resource) for resource in Resource}
    reservations = visibility.visible_reservations(occupancy.access)
    return [
        NodeDetail(
            node := _node(occupancy, row),
            occupancy.partitions[row],
            bool(occupancy.is_available[row]),
            USES[idle.use[row]],
            idle.explain(row, node, reservations),
            {resource: by_node[row] for resource, by_node in segments.items()},
        )
        for row in occupancy.rows.tolist()
    ]


def running_jobs(jobs: Jobs, rows: Ints) -> list[RunningJob]:
    numbers = (column.tolist() for column in (rows, jobs.job_id[rows], jobs.lead_id[rows]))
    texts = (column.at(rows) for column in (jobs.name, jobs.user, jobs.account, jobs.state))
    deadlines = map(_moment, jobs.deadline_s[rows].tolist())
    return list(map(RunningJob, *numbers, map(jobs.display_id, rows), *texts, deadlines))


def segment_objects(jobs: Jobs, segments: Segments, which: Ints) -> list[Segment]:
    held = segments.holder_segment
    starts, ends = np.searchsorted(held, which), np.searchsorted(held, which, side="right")
    rows = np.unique(segments.holder_job[np.isin(held, which)])
    by_row = {job.row: job for job in running_jobs(jobs, rows)}
    holders = [
        tuple(map(by_row.__getitem__, segments.holder_job[start:end].tolist()))
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
    ]
    uses = map(USES.__getitem__, segments.use[which].tolist())
    return list(map(Segment, uses, segments.amount[which].tolist(), holders))


def _segments_by_node(occupancy: Occupancy, resource: Resource) -> dict[int, list[Segment]]:
    segments = occupancy.segments(resource)
    made = segment_objects(occupancy.snapshot.jobs, segments, np.arange(len(segments.node)))
    by_node = defaultdict(list)
    for node, segment in zip(segments.node.tolist(), made, strict=True):
        by_node[node].append(segment)
    return by_node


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
