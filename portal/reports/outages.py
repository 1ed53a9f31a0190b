"""This report finds the nodes that are out of service or keep failing, and what that has cost."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from queues.db import bulk
from queues.limits import charges
from queues.models import Cluster, Node, NodeEvent, Placement
from queues.past import node_history

LOOK_BACK = timedelta(days=90)

_OUT_OF_SERVICE = (NodeEvent.Service.DOWN, NodeEvent.Service.DRAINING)

Interval = tuple[datetime, datetime | None]


@dataclass(frozen=True, slots=True)
class NodeOutages:
    node: Node
    count: int
    since: datetime | None  # when the current outage began
    lost_now: float  # GPU-hours lost in the current outage
    lost: float  # GPU-hours lost in all outages


@dataclass(frozen=True, slots=True)
class ReasonGroup:
    reason: str
    records: list[NodeOutages]

    @property
    def lost(self) -> float:
        return sum(record.lost_now for record in self.records)


def records(cluster: Cluster) -> Iterator[NodeOutages]:
    now = timezone.now()
    accounted = cluster.events.filter(ended_at__gt=now - LOOK_BACK)
    events = node_history.by_node(cluster.node_events.all(), accounted)
    found = bulk.in_batches(cluster.nodes.all(), events, "name")
    nodes = {node.name: node for batch in found for node in batch}
    for name, own in sorted(events.items()):
        outages = [one for one in _outage_intervals(own) if (one[1] or now) > now - LOOK_BACK]
        if outages and name in nodes:
            lost = _lost_gpu_hours(nodes[name], outages, now)
            since = outages[-1][0] if outages[-1][1] is None else None
            yield NodeOutages(nodes[name], len(outages), since, lost[-1] if since else 0, sum(lost))


def _outage_intervals(events: Iterable[NodeEvent]) -> Iterator[Interval]:
    start = None
    for event in events:
        if event.service in _OUT_OF_SERVICE:
            start = start or event.at
        elif start:
            # An end that was dated by a clock that ran ahead says nothing about the length.
            yield start, event.at if event.at <= timezone.now() else start
            start = None
    if start:
        yield start, None


def _lost_gpu_hours(node: Node, outages: list[Interval], now: datetime) -> list[float]:
    """Returns the GPU-hours lost in each outage, less those that jobs held during a drain."""
    if not node.gpus:
        return [0] * len(outages)
    placements = Placement.objects.filter(
        Q(job__ended_at=None) | Q(job__ended_at__gt=outages[0][0]),
        node=node.name,
        job__cluster=node.cluster,
    ).select_related("job")
    lost = []
    for start, end in ((start, end or now) for start, end in outages):
        held = sum(
            len(one.gpu_indices) * charges.hours_run(one.job, start, end, now) for one in placements
        )
        lost.append(max(0, len(node.gpus) * (end - start).total_seconds() / 3600 - held))
    return lost


def by_reason(found: Iterable[NodeOutages]) -> list[ReasonGroup]:
    """Groups current outages by reason, starting with the nodes that fail most often."""
    by_text = defaultdict(list)
    for record in sorted(found, key=lambda record: (-record.count, -record.lost_now)):
        if record.since:
            by_text[record.node.reason or str(record.node.condition)].append(record)
    groups = [ReasonGroup(reason, members) for reason, members in by_text.items()]
    return sorted(groups, key=lambda group: (-group.records[0].count, -group.lost, group.reason))
