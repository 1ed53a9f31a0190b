"""This module works out where a job runs, from its record in `/slurm/jobs`."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace

from queues.backends.slurm.rest import fields
from queues.backends.slurm.rest.fields import Json
from queues.backends.slurm.values import node_allocations, numbers
from queues.scheduler import hostlist, parsing
from queues.scheduler.records import JobRecord, NodeRecord, PlacementRecord

Placements = tuple[PlacementRecord, ...]
Nodes = Callable[[], Mapping[str, NodeRecord]]  # returns the nodes, which it may have to read


def parse(item: Json, job: JobRecord, described: Nodes) -> Placements:
    """Returns the job's placements, or none if they disagree with the rest of its record."""
    counted = fields.each(item, "job_resources.nodes.allocation")
    nodes = counted or fields.each(item, "job_resources.allocated_nodes")
    listed = [one if isinstance(one, str) else "" for one in fields.each(item, "gres_detail")]
    devices = listed or [""] * len(nodes)
    oversubscribe = bool(
        {"oversubscribe", "shared", "YES"}
        & {*fields.words(item, "shared"), *fields.words(item, "oversubscribe")}
    )
    try:
        held = [
            _on(node, used, described, oversubscribe)
            for node, used in zip(nodes, devices, strict=True)
        ]
        if sorted(one.node for one in held) != sorted(hostlist.expand(job.nodelist)):
            return ()
        if not counted:
            held = _from_cores(held, job.cpus, described)
    except (KeyError, ValueError):
        return ()
    return node_allocations.scale_to_job_cpus(held, job.cpus)


def _on(node: Json, used_gres: str, described: Nodes, oversubscribe: bool) -> PlacementRecord:
    memory = fields.required_count(
        node, "memory.allocated", "memory_allocated", most=parsing.MAX_WHOLE
    )
    name, cores = fields.name(node, "name", "nodename"), _cores(node)
    if not (cpus := fields.small(node, "cpus.count") or len(cores)):
        raise KeyError("cores")
    ids = _cpu_ids(cores, described().get(name))
    return node_allocations.placement(name, cpus, memory, used_gres, ids, oversubscribe)


def _cores(node: Json) -> list[tuple[int, int]]:
    """Lists the socket and index of each allocated core. Before v0.0.41 there is no CPU count."""
    return sorted(
        (socket, index)
        for socket, one in _numbered(fields.at(node, "sockets"))
        for index, core in _numbered(fields.at(one, "cores"))
        if any(
            use.lower().startswith("allocated")
            for use in fields.words({"core": core}, "core.status", "core")
        )
    )


def _numbered(items: object) -> list[tuple[int, object]]:
    """Pairs sockets or cores with their indices. Before v0.0.41 they come as a map by index."""
    if isinstance(items, dict):
        return [(numbers.small(index), one) for index, one in items.items()]
    listed = items if isinstance(items, list) else ()
    return [(fields.required_count(one, "index"), one) for one in listed]


def _cpu_ids(cores: list[tuple[int, int]], node: NodeRecord | None) -> str:
    """Writes the cores as scontrol does, which numbers all their threads."""
    if not (layout := node and node.layout):
        return ""
    places = [socket * layout.cores_per_socket + index for socket, index in cores]
    spans = []
    for _, group in itertools.groupby(enumerate(places), lambda pair: pair[1] - pair[0]):
        run = [place * layout.threads_per_core for _, place in group]
        first, last = run[0], run[-1] + layout.threads_per_core - 1
        spans.append(f"{first}-{last}" if first < last else str(first))
    return ",".join(spans)


def _from_cores(held: list[PlacementRecord], cpus: int, described: Nodes) -> list[PlacementRecord]:
    cores = sum(one.cpus for one in held)
    if len(held) == 1:
        return [replace(held[0], cpus=cpus)]
    if cores and cpus % cores == 0:
        return [replace(one, cpus=one.cpus * cpus // cores) for one in held]
    return [replace(one, cpus=one.cpus * described()[one.node].threads_per_core) for one in held]
