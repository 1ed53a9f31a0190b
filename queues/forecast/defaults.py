"""This module applies a partition's default and maximum memory, and its defaults for GPUs."""

import math
from dataclasses import replace
from typing import NamedTuple

from queues import units
from queues.models import Cluster, Partition
from queues.scheduler.hostlist import natural_order
from queues.scheduler.records import UNLIMITED, ShapeRecord
from queues.scheduler.settings import PolicyRecord, SchedulingRecord


class PartitionNodes(NamedTuple):
    """Slurm takes these as a node's size when it checks memory limits before choosing nodes."""

    first_memory_mib: int
    most_cpus: int


def applied(
    asked: ShapeRecord, partition: Partition, cluster: Cluster, nodes: PartitionNodes
) -> tuple[ShapeRecord, str]:
    """Returns the shape as Slurm schedules it, and why the memory rules it out if it does."""
    scheduling = cluster.scheduling
    policies = partition.policy, scheduling.policy
    shape = _with_gpus_by_node(asked)
    per_gpu = asked.memory_mib if asked.memory_per == "gpu" else None
    if asked.gpus and not (asked.cpus_per_task or asked.cpus_per_gpu or asked.tasks_per_gpu):
        shape = replace(shape, cpus_per_gpu=policies[0].cpus_per_gpu or policies[1].cpus_per_gpu)
    if asked.gpus and asked.memory_mib is None:
        per_gpu = memory_per_gpu(partition, scheduling)
    # The limits are checked against the default also where the memory is then given per GPU.
    if asked.memory_mib is None or per_gpu:
        shape = _with_default_memory(shape, policies, _counts_memory(partition, scheduling))
    per_cpu, per_node = memory_limits(partition, scheduling)
    memory = nodes.first_memory_mib if shape.memory_mib == 0 else shape.memory_mib or 0
    if per_cpu != UNLIMITED:
        shape = _with_more_cpus(shape, math.ceil(memory / per_cpu), cluster.version)
    if shape.memory_per == "cpu":
        is_whole = shape.exclusive or policies[0].whole_nodes
        memory *= nodes.most_cpus if is_whole else _cpus_per_node(shape)
    excess = ""
    if memory > per_node:
        counted = f"asks for {units.size(memory)}"
        if asked.memory_mib is None or per_gpu:
            counted = f"counts as {units.size(memory)} for want of --mem"
        limit = units.size(per_node)
        excess = f"Partition {partition} allows {limit} of memory per node, and this {counted}."
    return replace(shape, memory_mib=per_gpu, memory_per="gpu") if per_gpu else shape, excess


def memory_per_gpu(partition: Partition, scheduling: SchedulingRecord) -> int | None:
    return partition.policy.memory_per_gpu_mib or scheduling.policy.memory_per_gpu_mib


def memory_limits(partition: Partition, scheduling: SchedulingRecord) -> tuple[float, float]:
    """Returns MaxMemPerCPU and MaxMemPerNode. If a partition sets either, the cluster's are off."""
    per_cpu, per_node = partition.max_memory_per_cpu_mib, partition.max_memory_per_node_mib
    if {per_cpu, per_node} <= {None, UNLIMITED}:
        usual = scheduling.policy
        per_cpu, per_node = usual.most_memory_per_cpu_mib, usual.most_memory_per_node_mib
    return per_cpu or UNLIMITED, per_node or UNLIMITED


def _counts_memory(partition: Partition, scheduling: SchedulingRecord) -> bool:
    own = partition.policy.select_options
    return "memory" in own[0] if own else scheduling.counts_memory


def _with_gpus_by_node(shape: ShapeRecord) -> ShapeRecord:
    """Turns GPUs per socket into GPUs per node, and keeps --ntasks-per-gpu tasks with each GPU."""
    if shape.gpus_per == "socket":
        shape = replace(shape, gpus=shape.gpus * (shape.sockets_per_node or 1), gpus_per="node")
    if not (shape.tasks_per_gpu and shape.gpus) or shape.max_nodes == 1:
        return shape
    if shape.gpus_per == "node":
        return replace(shape, tasks_per_node=shape.gpus * shape.tasks_per_gpu)
    cpus = shape.cpus_per_gpu or shape.tasks_per_gpu * (shape.cpus_per_task or 1)
    return replace(shape, tasks=None, cpus_per_gpu=cpus)


def _with_default_memory(
    shape: ShapeRecord, policies: tuple[PolicyRecord, ...], is_counted: bool
) -> ShapeRecord:
    for policy in policies:
        if policy.memory_per_cpu_mib:
            return replace(shape, memory_mib=policy.memory_per_cpu_mib, memory_per="cpu")
        if policy.memory_per_node_mib:
            return replace(shape, memory_mib=policy.memory_per_node_mib, memory_per="node")
    # With no default, a job that names no memory is given all of a node's.
    return replace(shape, memory_mib=0 if is_counted else None, memory_per="node")


def _with_more_cpus(shape: ShapeRecord, cpus: int, version: str) -> ShapeRecord:
    """Adds CPUs for MaxMemPerCPU. It takes `cpus` to hold the memory of one CPU, or of one node."""
    each = shape.cpus_per_task or 1
    if cpus > 1 and shape.memory_mib and shape.memory_per == "cpu":
        memory = math.ceil(shape.memory_mib / cpus)
        return replace(shape, cpus_per_task=each * cpus, memory_mib=memory)
    if shape.memory_per == "cpu" or cpus <= max(
        each * (shape.tasks_per_node or 1), shape.min_cpus_per_node or 0
    ):
        return shape
    shape = replace(shape, min_cpus_per_node=cpus)
    if shape.tasks_per_node:
        return replace(shape, cpus_per_task=math.ceil(cpus / shape.tasks_per_node))
    if shape.tasks and natural_order(version) >= natural_order("24.11.4"):
        # This can also lower the CPUs of a task, and it keeps the tasks on the fewest nodes.
        each = math.ceil(cpus * shape.min_nodes / shape.tasks)
        cpus = each * shape.tasks // shape.min_nodes
        return replace(shape, cpus_per_task=each, min_cpus_per_node=cpus)
    return shape


def _cpus_per_node(shape: ShapeRecord) -> int:
    """Counts the CPUs that MaxMemPerNode is checked for, before any node is chosen."""
    tasks = math.ceil((shape.tasks or 0) / (shape.max_nodes or UNLIMITED))
    cpus = max(tasks, shape.tasks_per_node or 1) * (shape.cpus_per_task or 1)
    return max(cpus, shape.min_cpus_per_node or 0)
