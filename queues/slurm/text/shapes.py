"""What a waiting job asks for, as far as squeue tells it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from queues.slurm.records import ShapeRecord
from queues.slurm.values import gres, hostlist, numbers, present, tres

COLUMNS = (
    *("MaxNodes", "cpus-per-task", "ntpernode", "cpus-per-tres", "MinMemory", "mem-per-tres"),
    *("OverSubscribe", "Exclusive", "Feature", "ReqNodes", "ExcNodes"),
)
# A squeue without that column says so, leaves it empty, and goes on.
HARMLESS = "squeue: error: Invalid job format specification: Exclusive"
_USED = (
    *COLUMNS,
    *("NumNodes", "NumCPUs", "NumTasks", "tres-alloc"),
    *("tres-per-job", "tres-per-node", "tres-per-task"),
)


def parse(row: Mapping[str, str]) -> ShapeRecord | None:
    return _parse(tuple(row[column] for column in _USED))


@lru_cache(maxsize=4096)
def _parse(values: tuple[str, ...]) -> ShapeRecord | None:
    """A shape that makes no sense must not cost the job its row."""
    row = dict(zip(_USED, values, strict=True))
    try:
        return _shape(row)
    except ValueError:
        return None


def _shape(row: Mapping[str, str]) -> ShapeRecord:
    nodes = numbers.whole(row["NumNodes"])
    tasks, per_node = _count(row["NumTasks"]), _count(row["ntpernode"])
    gpus = _gpus(row)
    for column in ("ReqNodes", "ExcNodes"):
        hostlist.checked(row[column])  # or whoever reads the shape would fail on it
    # Slurm prints its own estimate as the least and the most nodes, where none were asked for.
    may_spread = gpus.get("gpus_per") == "job" or ((tasks or 0) > nodes and not per_node)
    return ShapeRecord(
        min_nodes=nodes,
        max_nodes=None if may_spread else max(nodes, _count(row["MaxNodes"]) or 0),
        tasks=None if tasks == nodes and may_spread else tasks,
        tasks_per_node=per_node,
        cpus_per_task=_count(row["cpus-per-task"]),
        cpus_per_gpu=_count(row["cpus-per-tres"].rpartition(":")[2]),
        exclusive=_is_exclusive(row),
        features=present(row["Feature"]),
        nodelist=present(row["ReqNodes"]),
        exclude=present(row["ExcNodes"]),
        **gpus,
        **_memory(row, nodes),
    )


def _is_exclusive(row: Mapping[str, str]) -> bool:
    """Where there is a column for it, as in 26.05, OverSubscribe is NO for ordinary jobs too."""
    if row["Exclusive"]:
        return row["Exclusive"] in ("NODE", "TOPO")
    return row["OverSubscribe"] == "NO"


def _count(text: str) -> int | None:
    return numbers.whole(text) or None if text.isdecimal() else None


def _gpus(row: Mapping[str, str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    unread = []
    for per in ("node", "task", "job"):
        for item in gres.parse(row[f"tres-per-{per}"].replace("=", ":")):
            if item.name == "gpu" and not found:
                found = {"gpus": item.count, "gpus_per": per, "gpu_model": item.type or ""}
            elif item.name != "cpu" and not item.name.startswith("license"):
                unread.append(":".join(filter(None, (item.name, item.type, str(item.count)))))
    return {**found, "unread": tuple(unread)}


def _memory(row: Mapping[str, str], nodes: int) -> dict[str, Any]:
    """squeue does not say whether it is per node or per CPU, but the total does."""
    if per_gpu := _count(row["mem-per-tres"].rpartition(":")[2]):
        return {"memory_mib": per_gpu, "memory_per": "gpu"}
    each, total = numbers.memory_mib(row["MinMemory"]), tres.parse(row["tres-alloc"]).memory_mib
    if not each:
        return {"memory_mib": 0 if total else None}
    by_cpu, by_node = (abs((total or 0) - each * count) for count in (int(row["NumCPUs"]), nodes))
    return {"memory_mib": round(each), "memory_per": "cpu" if by_cpu < by_node else "node"}
