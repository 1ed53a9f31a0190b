"""Nodes that are out of service, what that has cost, and which ones keep failing."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter

from django.db.models import Q
from django.utils import timezone

from queues.limits import charges
from queues.models import Cluster, Node, NodeEvent, Placement

LOOK_BACK = timedelta(days=90)

_OUT = (NodeEvent.Service.DOWN, NodeEvent.Service.DRAINING)

Spell = tuple[datetime, datetime | None]


@dataclass(frozen=True, slots=True)
class Record:
    """One node's outages."""

    node: Node
    count: int
    since: datetime | None  # of the present one
    lost_now: float  # GPU-hours, in the present one
    lost: float  # and in all


@dataclass(frozen=True, slots=True)
class Cause:
    reason: str
    records: list[Record]

    @property
    def lost(self) -> float:
        return sum(record.lost_now for record in self.records)


def records(cluster: Cluster) -> Iterator[Record]:
    now = timezone.now()
    events = cluster.node_events.order_by("node", "pk")
    nodes = {node.name: node for node in cluster.nodes.filter(name__in=events.values("node"))}
    for name, own in itertools.groupby(events, attrgetter("node")):
        spells = [one for one in _spells(own) if (one[1] or now) > now - LOOK_BACK]
        if spells and name in nodes:
            lost = _lost(nodes[name], spells, now)
            since = spells[-1][0] if spells[-1][1] is None else None
            yield Record(nodes[name], len(spells), since, lost[-1] if since else 0, sum(lost))


def _spells(events: Iterable[NodeEvent]) -> Iterator[Spell]:
    start = None
    for event in events:
        if event.service in _OUT:
            start = start or event.at
        elif start:
            # An end that was dated by a clock that ran ahead says nothing about the length.
            yield start, event.at if event.at <= timezone.now() else start
            start = None
    if start:
        yield start, None


def _lost(node: Node, spells: list[Spell], now: datetime) -> list[float]:
    """Jobs run on while a node drains, and what they hold is not lost."""
    if not node.gpus:
        return [0] * len(spells)
    placements = Placement.objects.filter(
        Q(job__ended_at=None) | Q(job__ended_at__gt=spells[0][0]),
        node=node.name,
        job__cluster=node.cluster,
    ).select_related("job")
    lost = []
    for start, end in ((start, end or now) for start, end in spells):
        held = sum(
            len(one.gpu_indices) * charges.hours_run(one.job, start, end, now) for one in placements
        )
        lost.append(max(0, len(node.gpus) * (end - start).total_seconds() / 3600 - held))
    return lost


def by_reason(found: Iterable[Record]) -> list[Cause]:
    """Reasons that a repeat offender has come first, then the costliest."""
    alike = defaultdict(list)
    for record in sorted(found, key=lambda record: (-record.count, -record.lost_now)):
        if record.since:
            alike[record.node.reason or str(record.node.condition)].append(record)
    causes = [Cause(reason, members) for reason, members in alike.items()]
    return sorted(causes, key=lambda cause: (-cause.records[0].count, -cause.lost, cause.reason))
