"""This module finds the nodes that a request would get if the cluster were empty."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from queues.forecast import shortages
from queues.forecast.answer import UNKNOWN, Obstacle, ObstacleType, fatal
from queues.forecast.candidates import Candidate
from queues.forecast.node_table import NodeInfo
from queues.forecast.requirements import Allocation
from queues.limits.demand import Demand
from queues.scheduler import hostlist


def obstacles(candidate: Candidate) -> Iterator[Obstacle]:
    """Yields why the partition has no nodes for the request, if it has none."""
    view = candidate.view
    yield from _named_nodes(candidate)
    if candidate.needs.too_much_memory:
        yield fatal(ObstacleType.LIMIT, candidate.needs.too_much_memory, "mem")
    if not nodes_when_empty(candidate) and not view.hides_nodes_of(candidate.partition.name):
        explain = _outage if nodes_when_empty(candidate, available_only=False) else _shape
        key = "no nodes", candidate.needs, candidate.request.reservation
        yield view.cached(key, partial(explain, candidate))


def nodes_when_empty(candidate: Candidate, *, available_only: bool = True) -> Counter[NodeInfo]:
    """Counts the nodes of each type that the request would get. It is empty if none would do."""

    def choose() -> Counter[NodeInfo]:
        types = _node_types(candidate, available_only)
        return candidate.selection.choose(offers_when_empty(candidate, types), types)

    key = "empty", candidate.needs, candidate.request.reservation, available_only
    return candidate.view.cached(key, choose)


def allocation_when_empty(candidate: Candidate) -> Allocation:
    """Divides the request among the nodes it would get. Nodes of one type all have one name."""
    copies = map(replace, nodes_when_empty(candidate).elements())
    return candidate.selection.pack(offers_when_empty(candidate, copies)) or {}


def offers_when_empty(candidate: Candidate, nodes: Iterable[NodeInfo]) -> Allocation:
    needs, offers = candidate.needs, {}
    for node in nodes:
        whole = needs.whole(node.hardware)
        limit = whole.cpus if needs.is_exclusive else candidate.cpu_limit(node, UNKNOWN)
        if offer := needs.offer(node.hardware, whole._replace(cpus=int(min(whole.cpus, limit)))):
            offers[node] = offer
    return offers


def least_demand(candidate: Candidate) -> Demand:
    """Returns what the request counts for at the least, however Slurm spreads it over nodes."""
    needs, shape = candidate.needs, candidate.needs.shape
    chosen = nodes_when_empty(candidate)
    if not chosen and not candidate.view.hides_nodes_of(candidate.partition.name):
        chosen = nodes_when_empty(candidate, available_only=False)
    if chosen and needs.is_uniform:
        shares = Counter({(node, needs.least): count for node, count in chosen.items()})
        return needs.demand(shares, candidate.time_s, candidate.licenses)
    nodes = chosen.total() or needs.min_nodes
    tasks = needs.tasks or nodes * needs.least.tasks
    gpus = needs.gpus or shape.gpus * (tasks if shape.gpus_per == "task" else nodes)
    cpus = max(tasks * (shape.cpus_per_task or 1), gpus * (shape.cpus_per_gpu or 0))
    memory = (shape.memory_mib or 0) * {"node": nodes, "cpu": cpus, "gpu": gpus}[shape.memory_per]
    return replace(candidate.demand({}), nodes=nodes, cpus=cpus, memory_mib=memory, gpus=gpus)


def _node_types(candidate: Candidate, available_only: bool) -> Counter[NodeInfo]:
    """Counts equal nodes together, except those that the request or its reservation singles out."""
    view, pool, reservation = candidate.view, candidate.pool, candidate.reservation
    singled_out = candidate.needs.required.union(reservation.cores_on if reservation else ())
    if not singled_out:
        return pool.available_types if available_only else pool.types
    rows = pool.available if available_only else pool.rows
    return view.nodes.count_alike(rows, np.where(view.named(singled_out)[rows], rows + 1, 0))


def _named_nodes(candidate: Candidate) -> Iterator[Obstacle]:
    most, named = candidate.request.shape.max_nodes, len(candidate.needs.named)
    if most and named > most and not candidate.view.cluster.scheduling.picks_among_named:
        text = f"It names {named} nodes and asks for {most}; this Slurm cannot choose among them."
        yield fatal(ObstacleType.SHAPE, text)


def _shape(candidate: Candidate) -> Obstacle:
    view, needs, partition = candidate.view, candidate.needs, candidate.partition.name
    features = candidate.request.shape.features
    if strays := sorted(needs.named - view.pool(partition, within=(needs.named,)).names):
        text = f"Partition {partition} has no node {hostlist.compress(strays)}."
    elif features and not view.pool(partition, features).types:
        text = f"No node of partition {partition} has the features {features}."
    else:
        shortage = shortages.of_idle_nodes(needs, view.nodes, candidate.pool.rows)
        text = f"Partition {partition} has no nodes for it. {shortage}"
    return fatal(ObstacleType.SHAPE, text)


def _outage(candidate: Candidate) -> Obstacle:
    view, needs, rows = candidate.view, candidate.needs, candidate.pool.rows
    suitable = view.nodes.by_hardware(lambda hw: bool(needs.offer(hw, needs.whole(hw))))
    rows = rows[(view.unavailable & suitable)[rows]]
    if len(rows) == 1:
        node, reason = view.nodes[rows.item()], view.snapshot.nodes.reason[rows.item()]
        state, why = "down" if node.state.is_down else "drained", reason and f" ({reason})"
        return fatal(ObstacleType.OUTAGE, f"It needs {node}, which is {state}{why}.")
    names = hostlist.compress(view.snapshot.nodes.name.at(rows))
    names = names if len(names) < 80 else f"{len(rows):,} nodes"
    text = f"It cannot do without some of {names}, which are out of service."
    return fatal(ObstacleType.OUTAGE, text)
