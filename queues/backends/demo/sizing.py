"""This module works out what a request takes of each node, or refuses it as Slurm would.

The simulation gives a job the same share of every node, so an uneven total is rounded up.
"""

import math
from collections.abc import Iterator

from queues.backends.demo import site
from queues.backends.demo.nodes import NodePool, SimulatedNode, suited_to
from queues.backends.demo.world import HOUR, Job, Refusal, Shape, World
from queues.scheduler import hostlist
from queues.scheduler.records import GresRequest, ShapeRecord


def asked_by(job: Job) -> ShapeRecord:
    shape = job.shape
    return job.asked or ShapeRecord(
        min_nodes=shape.nodes,
        max_nodes=shape.nodes,
        cpus_per_task=shape.cpus,
        gpus=shape.gpus,
        gpu_model=shape.gpu_type,
        memory_mib=shape.memory_mib,
        features=shape.features,
        nodelist=shape.named_node,
        exclude=shape.exclude,
        gres=(GresRequest(name="shard", count=shape.shards),) if shape.shards else (),
    )


def shape(
    world: World,
    asked: ShapeRecord,
    partitions: str,
    reservation: str,
    account: str,
    limit_s: float,
) -> Shape:
    """Returns the first shape that meets the request and has room now, or else the first of all."""
    names = _partitions(partitions, account, limit_s)
    if other := next((one.name for one in asked.gres if one.name != "shard"), ""):
        raise Refusal(f"Invalid generic resource: {other}. Ask for GPUs of one model, or shards.")
    if unknown := {*hostlist.expand(asked.nodelist), *hostlist.expand(asked.exclude)} - {
        *site.NODES
    }:
        raise Refusal(f"Invalid node name specified: {min(unknown)}.")
    ways = dict.fromkeys(way for name in names for way in _ways(asked, name, reservation))
    if not (possible := list(filter(_is_possible, ways))):
        raise Refusal(
            f"Requested node configuration is not available in partition {' or '.join(names)}. "
            "Fit shows where such a job can run."
        )
    pool = NodePool(world)
    return next(filter(pool.place, possible), possible[0])


def _partitions(text: str, account: str, limit_s: float) -> list[str]:
    own = {
        name: partition.max_time_s or 0
        for name, partition in site.PARTITIONS.items()
        if account in (partition.allow_accounts or [account])
    }
    names = text.split(",")
    if other := [name for name in names if name not in own]:
        raise Refusal(f"Invalid partition specified: {other[0]}. Choose one of {', '.join(own)}.")
    if not (long_enough := [name for name in names if limit_s <= own[name]]):
        hours = own[names[0]] / HOUR
        raise Refusal(f"Requested time limit is invalid: {names[0]} allows at most {hours:g} h.")
    return long_enough


def _ways(asked: ShapeRecord, partition: str, reservation: str) -> Iterator[Shape]:
    """Yields the shapes with the fewest nodes first."""
    members = site.MEMBERS[partition]
    most = asked.max_nodes or asked.tasks or len(members)
    named = min(len(hostlist.expand(asked.nodelist)), most)
    wanted = math.ceil((asked.tasks or 0) / (asked.tasks_per_node or math.inf))
    least = max(min(asked.min_nodes, asked.tasks or math.inf), named, wanted, 1)
    is_spread = asked.tasks or (asked.gpus and asked.gpus_per == "job")
    for nodes in range(int(least), int(min(most if is_spread else least, len(members))) + 1):
        tasks = math.ceil((asked.tasks or 0) / nodes) or asked.tasks_per_node or 1
        times = {"node": 1, "socket": asked.sockets_per_node or 1, "task": tasks, "job": 1 / nodes}
        gpus = math.ceil(round(asked.gpus * times[asked.gpus_per], 6))
        tasks = max(tasks, gpus * (asked.tasks_per_gpu or 0))
        cpus = gpus * (asked.cpus_per_gpu or 0) or tasks * (asked.cpus_per_task or 1)
        for hardware in dict.fromkeys(site.NODES[name] for name in members):
            taken = max(cpus, asked.min_cpus_per_node or 0, hardware.cpus * asked.exclusive)
            memory = min(site.MEMORY_PER_CPU_MIB * taken, hardware.memory_mib)
            if asked.memory_mib is not None:
                per = {"node": 1, "cpu": taken, "gpu": gpus or 1}[asked.memory_per]
                memory = asked.memory_mib * per or hardware.memory_mib
            for model in dict.fromkeys(hardware.gpus) if gpus else [""]:
                if not gpus or asked.gpu_model in ("", model):
                    yield Shape(
                        partition,
                        taken,
                        memory,
                        model,
                        gpus,
                        nodes,
                        shards=sum(one.count for one in asked.gres),
                        reservation=reservation,
                        named_node=asked.nodelist,
                        exclude=asked.exclude,
                        features=asked.features,
                    )


def _is_possible(shape: Shape) -> bool:
    names = (n for n in suited_to(shape) if shape.reservation in ("", site.RESERVED.get(n)))
    return sum(bool(SimulatedNode(name).offer(shape)) for name in names) >= shape.nodes
