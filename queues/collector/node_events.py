"""This module records when nodes go out of service and come back."""

from collections.abc import Sequence

from django.utils import timezone

from queues.models import Cluster, NodeEvent
from queues.scheduler.records import NodeRecord
from queues.scheduler.states import NodeState

Service = NodeEvent.Service


def service_of(condition: NodeState) -> Service:
    if condition.is_down:
        return Service.DOWN
    if condition.is_withdrawn:
        return Service.DRAINING
    return Service.MAINTENANCE if "MAINTENANCE" in condition.flags else Service.IN_SERVICE


def record(cluster: Cluster, nodes: Sequence[NodeRecord]) -> None:
    """Compares the records with the stored nodes, so call it before they are stored."""
    now = timezone.now()
    stored = cluster.nodes.values_list("name", "state", "flags", "reason", "reason_at")
    before = {
        name: (service_of(NodeState(state, flags)), reason, reason_at)
        for name, state, flags, reason, reason_at in stored
    }
    events = []
    for node in nodes:
        condition = NodeState(node.state, node.flags)
        service = service_of(condition)
        was, reason, reason_at = before.get(node.name, (Service.IN_SERVICE, "", None))
        if service != was or (service != Service.IN_SERVICE and node.reason != reason):
            # Slurm dates a new reason; anything else is dated by when we saw it.
            at = node.reason_at if node.reason_at != reason_at else None
            events.append(
                NodeEvent(
                    cluster=cluster,
                    node=node.name,
                    at=at or now,
                    service=service,
                    state=str(condition),
                    reason=node.reason,
                    reason_user=node.reason_user,
                )
            )
    NodeEvent.objects.bulk_create(events, batch_size=500)
