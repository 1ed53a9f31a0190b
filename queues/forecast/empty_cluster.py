"""This module finds the nodes that a request would get if the cluster were empty."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from queues.forecast import shortages
from queues.forecast.answer import UNKNOWN, Obstacle, ObstacleType, fatal
from queues.forecast.candidates import Candidate
from queues.forecast.node_selection import NodeSelection, Offers
from queues.forecast.node_table import NodeInfo
from queues.forecast.requirements import Allocation
from queues.limits.demand import Demand
from queues.scheduler import hostlist
from queues.units import counted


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
    elif (preferred := candidate.request.shape.prefer) and not candidate.job:
        # sbatch tests a new job with the features that it prefers.
        for one in obstacles(candidate.reshaped(features=preferred, prefer="")):
            if one.kind == ObstacleType.SHAPE:
                yield replace(one, text=f"Slurm needs nodes that match --prefer. {one.text}")


def seems_to_fit(candidate: Candidate) -> bool:
    """Says whether a job that no node will take passes the looser test at its submission.

    That gives an exclusive job memory only for the CPUs that it asks for, and from 23.02 it adds
    up the shards of a node's GPUs. From 24.05 it may add up --gpus over more nodes than it has.
    """
    needs, shape = candidate.needs, candidate.needs.shape
    if needs.is_exclusive and shape.memory_mib and shape.memory_per == "cpu":
        memory = shape.memory_mib * needs.cores.asked(*needs.least)
        looser = candidate.reshaped(memory_mib=memory, memory_per="node")
        return bool(nodes_when_empty(looser, available_only=False))
    version, is_one = candidate.view.cluster.version, (shape.max_nodes or shape.tasks) == 1
    overcounts = is_one if version >= "26.05" else version >= "24.05" and not shape.max_nodes
    if shape.gpus and shape.gpus_per == "job" and overcounts:
        anywhere = candidate.reshaped(tasks=None, max_nodes=None)
        if nodes_when_empty(anywhere):
            return True
    if not needs.gres or version < "23.02":
        return False
    types = candidate.pool.types.items()
    wholes = ((node.hardware, needs.whole(node.hardware, spans_gpus=True), n) for node, n in types)
    suitable = sum(n for one, whole, n in wholes if needs.offer(one, whole))
    return suitable >= needs.min_nodes and not any(
        offers_when_empty(candidate, candidate.pool.types)
    )


def nodes_when_empty(candidate: Candidate, *, available_only: bool = True) -> Counter[NodeInfo]:
    """Counts the nodes of each type that the request would get. It is empty if none would do."""

    def choose() -> Counter[NodeInfo]:
        found = (_fewest(choice, available_only) for choice in candidate.choices())
        return next(filter(None, found), Counter())

    key = "empty", candidate.needs, candidate.request.reservation, available_only
    return candidate.view.cached(key, choose)


def _fewest(candidate: Candidate, available_only: bool) -> Counter[NodeInfo]:
    selection, pool, types = (
        candidate.selection,
        candidate.pool,
        _node_types(candidate, available_only),
    )
    offers = offers_when_empty(candidate, types)
    chosen = NodeSelection(candidate.needs).fewest(offers, types)
    if selection.is_plain or not chosen or (selection.topology and not selection.topology.groups):
        return chosen if selection.is_plain else Counter()
    rows, found = pool.available if available_only else pool.rows, Offers(selection)
    suitable = {node.hardware for node in offers}
    rows = rows[pool.table.by_hardware(suitable.__contains__)[rows]]
    for node in map(pool.table.__getitem__, rows.data):
        found.set(node, offers_when_empty(candidate, [node]).get(node))
        if allocation := found.pack(is_last=False, fewest=True):
            return Counter(allocation.keys())
    return Counter((found.pack(fewest=True) or {}).keys())


def allocation_when_empty(candidate: Candidate) -> Allocation:
    """Divides the request among the nodes it would get. Nodes of one type all have one name."""
    copies = map(replace, nodes_when_empty(candidate).elements())
    return candidate.selection.divide(offers_when_empty(candidate, copies))


def demand(candidate: Candidate) -> Demand:
    """Returns how much the request counts against limits, on the nodes it would get if any."""
    needs, nodes = candidate.needs, nodes_when_empty(candidate)
    if nodes and needs.is_uniform:
        return candidate.demand(Counter({(node, needs.least): n for node, n in nodes.items()}))
    return candidate.demand(allocation_when_empty(candidate)) if nodes else candidate.asked


def offers_when_empty(candidate: Candidate, nodes: Iterable[NodeInfo]) -> Allocation:
    needs, offers = candidate.needs, {}
    for node in nodes:
        whole = needs.whole(node.hardware)
        limit = whole.cpus if needs.is_exclusive else candidate.cpu_limit(node, UNKNOWN)
        if offer := needs.offer(node.hardware, whole._replace(cpus=int(min(whole.cpus, limit)))):
            offers[node] = offer
    return offers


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
    elif (own := candidate.reservation) and nodes_when_empty(candidate.changed(reservation="")):
        cores = sum(own.cores_on.values())
        size = f", which has {counted(cores, 'core')}" if cores else ""
        text = f"Partition {partition} has no room for it within reservation {own}{size}."
        if not cores:
            text += f" {shortages.of_idle_nodes(needs, view.nodes, candidate.pool.rows)}"
    else:
        shortage = shortages.of_idle_nodes(needs, view.nodes, candidate.pool.rows)
        last = candidate.choices()[-1]
        types = _node_types(candidate, available_only=False)
        if NodeSelection(needs).fewest(offers_when_empty(candidate, types), types):
            shortage = last.selection.explanation or f"Too few match any one choice of {features}."
        among = f" among those with the features {features}" if features else ""
        among = " among those that it names" if needs.named and not among else among
        text = f"Partition {partition} has no nodes for it{among}. {shortage}"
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
    text = f"Too few of the nodes that suit it are in service. Out of service: {names}."
    return fatal(ObstacleType.OUTAGE, text)
