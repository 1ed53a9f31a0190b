"""This module works out where a job runs, from its record in `/slurm/jobs`."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from queues.backends.slurm.rest import fields
from queues.backends.slurm.rest.fields import Json
from queues.backends.slurm.values import node_allocations
from queues.scheduler import hostlist, parsing
from queues.scheduler.records import JobRecord, PlacementRecord

Placements = tuple[PlacementRecord, ...]
Threads = Callable[[], Mapping[str, int]]  # reads each node's threads per core


def parse(item: Json, job: JobRecord, threads: Threads) -> Placements:
    """Returns nothing if the placements disagree with the rest of the record."""
    counted = fields.each(item, "job_resources.nodes.allocation")
    nodes = counted or fields.each(item, "job_resources.allocated_nodes")
    listed = [one if isinstance(one, str) else "" for one in fields.each(item, "gres_detail")]
    devices = listed or [""] * len(nodes)
    try:
        held = [_on(node, used) for node, used in zip(nodes, devices, strict=True)]
        if sorted(one.node for one in held) != sorted(hostlist.expand(job.nodelist)):
            return ()
    except (KeyError, ValueError):
        return ()
    if not counted:
        held = _from_cores(held, job.cpus, threads)
    return node_allocations.scale_to_job_cpus(held, job.cpus)


def _on(node: Json, used_gres: str) -> PlacementRecord:
    memory = fields.required_count(
        node, "memory.allocated", "memory_allocated", most=parsing.MAX_WHOLE
    )
    cpus = fields.small(node, "cpus.count") or _cores(node)
    return node_allocations.placement(
        fields.name(node, "name", "nodename"), cpus, memory, used_gres
    )


def _cores(node: Json) -> int:
    """Counts allocated cores. Before v0.0.41 that is all there is: `cpus_used` counts steps."""
    sockets = fields.at(node, "sockets")
    listed = (
        (fields.at(one, "cores") for one in sockets.values()) if isinstance(sockets, dict) else ()
    )
    uses = [use for cores in listed if isinstance(cores, dict) for use in cores.values()]
    if not (count := sum(str(use).startswith("allocated") for use in uses)):
        raise KeyError("cores")
    return count


def _from_cores(held: list[PlacementRecord], cpus: int, threads: Threads) -> list[PlacementRecord]:
    cores = sum(one.cpus for one in held)
    if len(held) == 1:
        return [replace(held[0], cpus=cpus)]
    if cores and cpus % cores == 0:
        return [replace(one, cpus=one.cpus * cpus // cores) for one in held]
    return [replace(one, cpus=one.cpus * threads().get(one.node, 1)) for one in held]
