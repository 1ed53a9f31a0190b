"""This module builds the record of what a job holds on each of its nodes."""

from collections.abc import Sequence
from dataclasses import replace

from queues.backends.slurm.values import gres
from queues.scheduler.records import PlacementRecord


def placement(
    node: str, cpus: int, memory_mib: int, used_gres: str, cpu_ids: str, oversubscribe: bool
) -> PlacementRecord:
    items = gres.parse(used_gres)
    shared: set[int] = set()
    for item in items:
        if item.name in gres.SHARED:
            shared.update(item.indices, (i for i, (held, _) in enumerate(item.shares) if held))
    return PlacementRecord(
        node=node,
        cpus=cpus,
        memory_mib=memory_mib,
        gpu_indices=gres.gpu_indices(items),
        shared_gpu_indices=tuple(sorted(shared)),
        cpu_ids=cpu_ids,
        other_gres=tuple(
            (item.name + f":{item.type}" * bool(item.type), item.count)
            for item in items
            if item.name != "gpu"
        ),
        oversubscribe=oversubscribe,
    )


def scale_to_job_cpus(held: Sequence[PlacementRecord], cpus: int) -> tuple[PlacementRecord, ...]:
    """Slurm lists every thread of each core, also where it counts cores or single threads."""
    listed = sum(one.cpus for one in held)
    if listed > cpus and all(one.cpus * cpus % listed == 0 for one in held):
        return tuple(replace(one, cpus=one.cpus * cpus // listed) for one in held)
    return tuple(held)
