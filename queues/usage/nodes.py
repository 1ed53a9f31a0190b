"""This module stores the latest readings of whole nodes, regardless of their jobs."""

from collections.abc import Mapping
from datetime import datetime

import numpy as np
from django.utils import timezone

from queues.models import Cluster, NodeUsage
from queues.scheduler.backend import ReadResult
from queues.scheduler.records import NodeRecord
from queues.scheduler.states import NodeState
from queues.snapshot.usage import NODE_NOW, node_key


def store_loads(cluster: Cluster, reading: ReadResult[NodeRecord]) -> None:
    """Slurm goes on printing the last load of a node that has stopped answering."""
    rows = [
        (node_key(node.name), load.cpu_load, load.free_memory_mib, None)
        for node in reading.records
        if (load := reading.loads.get(node.name)) and _answers(NodeState(node.state, node.flags))
    ]
    readings = np.array(rows, NODE_NOW).tobytes()
    stored = cluster.node_usage.filter(source="nodes").values_list("readings", flat=True).first()
    if readings != bytes(stored or b""):
        _store(cluster, "nodes", timezone.now(), readings)


def _answers(state: NodeState) -> bool:
    return not state.is_down and "POWERED_DOWN" not in state.flags


def store_gpus(
    cluster: Cluster,
    percents: Mapping[str, float],
    until: datetime,
    contradicted_s: Mapping[str, float],
) -> None:
    rows = [(node_key(name), None, None, percent) for name, percent in percents.items()]
    _store(
        cluster,
        "telemetry",
        until,
        np.array(rows, NODE_NOW).tobytes(),
        contradicted_s=contradicted_s,
    )


def _store(cluster: Cluster, source: str, until: datetime, readings: bytes, **more: object) -> None:
    values = {"read_until": until, "readings": readings, **more}
    NodeUsage.objects.update_or_create(values, cluster=cluster, source=source)
