"""This module finds the requests whose share of a node the forecast cannot work out."""

from collections.abc import Iterator

from queues.forecast.generic_resources import PARTS
from queues.forecast.node_table import Hardware, NodePool
from queues.forecast.requirements import Requirements
from queues.models import Cluster
from queues.scheduler.records import ShapeRecord, Unreported


def of(needs: Requirements, pool: NodePool, cluster: Cluster) -> Iterator[str]:
    """Names each part of a request whose effect on a node cannot be worked out.

    Slurm refuses some such requests, or never starts them.
    """
    shape, asked, version = needs.shape, needs.asked, cluster.version
    if shape.exclusive_to == "mcs" and Unreported.SETTINGS in cluster.untold:
        yield "a job's MCS label, which slurmrestd does not tell"
    models = [one for one in shape.gres if one.name == "gpu"]
    if shape.max_nodes != 1 and any(g.per == "job" and g.count > needs.min_nodes for g in models):
        yield "--gpus of several models without --nodes=1"
    if models and needs.cores.binds:
        yield "--gres-flags=enforce-binding with several models of GPU"
    elif needs.cores.binds and shape.cpus_per_gpu and _has_one_cpu_for_gpus(asked):
        yield "--gres-flags=enforce-binding with --gpus and only the default CPUs"
    elif needs.cores.binds and (unbound := _ruled_out_by_sockets(needs, pool)):
        if any(one.guesses_sockets for one in unbound):
            yield "--gres-flags=enforce-binding, since Slurm does not tell each GPU's socket"
        elif version < "23.02":
            yield "--gres-flags=enforce-binding, which this Slurm does not always keep to"
    lacks_cpus = 0 < needs.least.gpus * (shape.cpus_per_gpu or 0) < needs.least.tasks
    if lacks_cpus and (needs.is_exclusive or needs.cores.has_one_task_per_core):
        yield "--cpus-per-gpu with more tasks than CPUs"
    if 0 < needs.least.gpus * (asked.cpus_per_gpu or 0) < (asked.min_cpus_per_node or 0):
        yield "--cpus-per-gpu that gives fewer CPUs than --mincpus"
    is_respread = shape.min_cpus_per_node != asked.min_cpus_per_node and not asked.max_nodes
    if is_respread and asked.gpus_per == "task" and shape.cpus_per_task != asked.cpus_per_task:
        yield "--gpus-per-task without --nodes, where MaxMemPerCPU changes the CPUs of its tasks"
    known = cluster.scheduling.admission.gres_types
    if asked.cpus_per_gpu and not asked.gpus and (known is None or "gpu" in known):
        yield "--cpus-per-gpu without a GPU"
    has_fewer_tasks = 0 < (asked.tasks or 0) < (asked.tasks_per_node or 0)
    if has_fewer_tasks and version >= "26.05":
        yield "--ntasks-per-node that is more than --ntasks"
    if needs.cores.binds and asked.tasks_per_gpu and needs.gpus:
        yield "--gres-flags=enforce-binding with --gpus and --ntasks-per-gpu"
    if needs.is_exclusive and (parts := [one.name for one in shape.gres if one.name in PARTS]):
        yield f"{parts[0]} for a job that takes whole nodes"
    if _may_split_a_core(needs, pool, version):
        yield "--cpus-per-task that is no multiple of a core's threads, together with a GRES"
    if needs.cores.whole_sockets and shape.tasks_per_socket and shape.memory_per == "cpu":
        yield "--ntasks-per-socket with memory per CPU, where Slurm gives out whole sockets"
    has_threads = (shape.cpus_per_task or 1) > 1 and (shape.tasks or shape.tasks_per_node or 1) > 1
    if shape.overcommit and (has_threads or asked.tasks_per_gpu):
        yield "--overcommit with --cpus-per-task or --ntasks-per-gpu"


def _has_one_cpu_for_gpus(asked: ShapeRecord) -> bool:
    """Says whether the job asks for several GPUs in total, but for no tasks or CPUs per GPU.

    Slurm keeps such a job to one socket of each node, and may do so in spite of DefCpuPerGPU.
    """
    counts = asked.tasks, asked.tasks_per_node, asked.tasks_per_gpu, asked.cpus_per_gpu
    return asked.gpus_per == "job" and asked.gpus > 1 and not any(counts)


def _may_split_a_core(needs: Requirements, pool: NodePool, version: str) -> bool:
    """Says whether the job's CPUs may not fill whole cores, in a way that Slurm may refuse.

    Before 23.02 Slurm refuses some such jobs that have several tasks. Later releases refuse some
    whose GPUs are bound to cores.
    """
    shape = needs.shape
    if version < "23.02":
        is_at_risk = bool(shape.gpus or shape.gres) and needs.least.tasks > 1
    else:
        is_at_risk = needs.cores.binds and not (shape.tasks or shape.tasks_per_node)
    cpus = shape.cpus_per_task or 1
    threads = (needs.cores.threads(node.hardware) for node in pool.types)
    return is_at_risk and cpus > 1 and any(cpus % count for count in threads)


def _ruled_out_by_sockets(needs: Requirements, pool: NodePool) -> list[Hardware]:
    """Returns the nodes that would do but for their sockets, if no node will do as it is."""
    wholes = {node.hardware: needs.whole(node.hardware) for node in pool.types}.items()
    if any(needs.offer(one, whole) for one, whole in wholes):
        return []
    return [one for one, whole in wholes if needs.offer(one, whole._replace(sockets=()))]
