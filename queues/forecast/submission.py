"""This module works out what the controller records of a job before it has any nodes."""

from collections import Counter
from collections.abc import Iterable

from queues.forecast.requirements import Requirements
from queues.limits.demand import Demand
from queues.limits.descriptions import Quota


def requested(needs: Requirements) -> Demand:
    """Returns what the job asks for, with no time. Whole cores and nodes can only add to that."""
    shape, nodes = needs.shape, needs.min_nodes
    tasks = needs.tasks or nodes * needs.least.tasks
    gpus = needs.gpus or (shape.gpus * tasks if shape.gpus_per == "task" else 0)
    gpus = gpus or nodes * needs.least.gpus
    cpus = (nodes if shape.overcommit else tasks) * (shape.cpus_per_task or 1)
    cpus = max(cpus, gpus * (shape.cpus_per_gpu or 0), nodes * (shape.min_cpus_per_node or 0))
    memory = (shape.memory_mib or 0) * {"node": nodes, "cpu": cpus, "gpu": gpus}[shape.memory_per]
    others = Counter({"gres/gpu": gpus, f"gres/gpu:{needs.model}": gpus})
    for one in shape.gres:
        count = one.count * {"job": 1, "task": tasks}.get(one.per, nodes)
        others.update(dict.fromkeys((f"gres/{one.name}", f"gres/{one.name}:{one.type}"), count))
    return Demand(
        nodes=nodes,
        cpus=cpus,
        memory_mib=memory,
        gpus=gpus,
        gpu_model=needs.model,
        time_s=0,
        others=others,
    )


def time_from_limits(quotas: Iterable[Quota], demand: Demand, *, denies: bool) -> float | None:
    """Returns the time limit that accounting gives a job that has none, if it gives one."""
    allowed = []
    for limit in (quota.limit for quota in quotas if quota.holder):
        if "Wall" in limit.name:
            allowed.append(60.0 * limit.value)
        elif denies and "Mins" in limit.name and (amount := demand.of(limit.resource)):
            allowed.append(60 * (limit.value // amount))
    return min(filter(None, allowed), default=None)
