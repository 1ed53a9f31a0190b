"""This module works out what a job asks for, from the figures that the controller keeps of it."""

from collections.abc import Mapping
from typing import Any, Literal

from queues.backends.slurm.values import gres
from queues.scheduler import hostlist, parsing, tres
from queues.scheduler.parsing import present
from queues.scheduler.records import ShapeRecord

Per = Literal["node", "job", "task"]
Wanted = Mapping[Per, str]  # its tres-per-node, tres-per-job and tres-per-task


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
    *,
    nodes: int,
    max_nodes: int | None,
    tasks: int | None,
    tasks_per_node: int | None,
    nodelist: str,
    exclude: str,
    **others: Any,
) -> ShapeRecord:
    """`others` are passed on as fields of the record."""
    devices = _devices(wanted)
    for names in (nodelist, exclude):
        hostlist.checked(names)  # or whoever reads the shape would fail on it
    # Slurm gives its own estimate as the least and the most nodes, where none were asked for.
    may_spread = devices.get("gpus_per") == "job" or ((tasks or 0) > nodes and not tasks_per_node)
    return ShapeRecord(
        min_nodes=nodes,
        max_nodes=None if may_spread else max(nodes, max_nodes or 0),
        tasks=None if tasks == nodes and may_spread else tasks,
        tasks_per_node=tasks_per_node,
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


def _devices(wanted: Wanted) -> dict[str, Any]:
    found: dict[str, Any] = {}
    unread = []
    order: tuple[Per, ...] = ("node", "task", "job")
    for per in order:
        for item in gres.parse(wanted[per].replace("=", ":")):
            if item.name == "gpu" and not found:
                found = {"gpus": item.count, "gpus_per": per, "gpu_model": item.type or ""}
            elif item.name != "cpu" and not item.name.startswith("license"):
                unread.append(":".join(filter(None, (item.name, item.type, str(item.count)))))
    return {**found, "unread": tuple(unread)}
