"""This module works out what a job asks for, from the figures that the controller keeps of it."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from queues.backends.slurm.values import gres
from queues.scheduler import hostlist, parsing, tres
from queues.scheduler.parsing import present
from queues.scheduler.records import ShapeRecord
from queues.scheduler.sbatch import shapes
from queues.scheduler.sbatch.counts import Amounts, Per

Wanted = Mapping[Per, str]  # its tres-per-node, tres-per-job and so on

_EXCLUSIVE_TO: dict[str, Literal["user", "mcs", "topo"]]
_EXCLUSIVE_TO = {"user": "user", "mcs": "mcs", "topo": "topo"}


def gpus(totals: tres.Tres, wanted: Wanted, nodes: int, tasks: int) -> tuple[int, tuple[str, ...]]:
    """Returns the GPUs' count and models, from the request where the job's TRES lack them."""
    if totals.gpus is not None and totals.gpu_types:
        return totals.gpus, tuple(totals.gpu_types)
    count = 0
    types: dict[str, None] = {}
    for text, times in ((wanted["job"], 1), (wanted["node"], nodes), (wanted["task"], tasks)):
        if "gpu" in text:
            items = [item for item in gres.parse(text) if item.name == "gpu"]
            count = max(count, gres.gpu_count(items) * times)
            types |= {item.type: None for item in items if item.type}
    return parsing.whole(count) if totals.gpus is None else totals.gpus, tuple(types)


def shape(
    wanted: Wanted,
    totals: tres.Tres,
    *,
    nodes: int,
    max_nodes: int | None,
    cpus: int,
    tasks: int | None,
    tasks_per_node: int | None,
    cpus_per_task: int | None,
    min_cpus_per_node: int | None,
    sharing: str,
    nodelist: str,
    exclude: str,
    **others: Any,
) -> ShapeRecord:
    """`nodes` is Slurm's guess at the job's size, and only its TRES hold the least that it takes.

    `others` are passed on as fields of the record.
    """
    least, devices = min(nodes, totals.nodes or nodes), _devices(wanted, totals)
    for names in (nodelist, exclude):
        hostlist.checked(names)  # or whoever reads the shape would fail on it
    cpus_each = cpus_per_task or 1
    overcommit = cpus < (tasks or 0)
    # Where the job leaves these open, Slurm gives what they would come to on its least nodes.
    if tasks == least * (tasks_per_node or 1):
        tasks = None
    if cpus_per_task == 1 and not re.search("cpu[:=]", wanted["task"]):
        cpus_per_task = None
    if (min_cpus_per_node or 0) <= cpus_each * (tasks_per_node or 1):
        min_cpus_per_node = None
    is_divisible = bool(tasks) or devices.get("gpus_per") == "job"
    return ShapeRecord(
        min_nodes=least,
        max_nodes=max(least, max_nodes or nodes) if max_nodes or not is_divisible else None,
        may_spread=is_divisible and max_nodes == nodes,
        tasks=tasks,
        tasks_per_node=tasks_per_node,
        cpus_per_task=cpus_per_task,
        min_cpus_per_node=min_cpus_per_node,
        overcommit=overcommit,
        exclusive=sharing in ("node", "topo"),
        exclusive_to=_EXCLUSIVE_TO.get(sharing, ""),
        oversubscribe=sharing == "oversubscribe",
        nodelist=present(nodelist),
        exclude=present(exclude),
        **devices,
        **others,
    )


def count(text: str) -> int | None:
    return parsing.whole(text) or None if text.isdecimal() else None


def per_gpu(text: str) -> int | None:
    """Reads `gres/gpu:4`, as in cpus-per-tres and mem-per-tres."""
    return count(text.rpartition(":")[2])


def _devices(wanted: Wanted, totals: tres.Tres) -> dict[str, Any]:
    amounts: dict[tuple[str, str], Amounts] = {}
    for per, text in wanted.items():
        for item in gres.parse(text.replace("=", ":")):
            if item.count and item.name != "cpu" and not item.name.startswith("license"):
                amounts.setdefault((item.name, item.type or ""), {})[per] = item.count
    if totals.gpus and not amounts:  # as with --ntasks and --ntasks-per-gpu
        amounts["gpu", ""] = {"job": totals.gpus}
    return shapes.gres_fields(amounts)
