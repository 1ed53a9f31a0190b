"""This module works out what a pending job asks for, as far as squeue tells it."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from queues.backends.slurm.values import job_requests
from queues.scheduler import parsing, tres
from queues.scheduler.parsing import present
from queues.scheduler.records import ShapeRecord

COLUMNS = (
    *("MaxNodes", "cpus-per-task", "ntpernode", "cpus-per-tres", "MinMemory", "mem-per-tres"),
    *("OverSubscribe", "Exclusive", "Feature", "ReqNodes", "ExcNodes"),
)
# Before 26.05 and 24.05, squeue says that it has no such column, leaves it empty, and goes on.
HARMLESS = re.compile("squeue: error: Invalid job format specification: (Exclusive|ExcNodes)\n?")
_USED = (
    *COLUMNS,
    *("NumNodes", "NumCPUs", "NumTasks", "tres-alloc"),
    *("tres-per-job", "tres-per-node", "tres-per-task"),
)


def parse(row: Mapping[str, str]) -> ShapeRecord | None:
    return _parse(tuple(row[column] for column in _USED))


@lru_cache(maxsize=4096)
def _parse(values: tuple[str, ...]) -> ShapeRecord | None:
    """Returns None for a request that makes no sense, so that the job keeps its row."""
    row = dict(zip(_USED, values, strict=True))
    try:
        return _shape(row)
    except ValueError:
        return None


def wanted(row: Mapping[str, str]) -> job_requests.Wanted:
    return {"node": row["tres-per-node"], "job": row["tres-per-job"], "task": row["tres-per-task"]}


def _shape(row: Mapping[str, str]) -> ShapeRecord:
    nodes = parsing.whole(row["NumNodes"])
    return job_requests.shape(
        wanted(row),
        nodes=nodes,
        max_nodes=job_requests.count(row["MaxNodes"]),
        tasks=job_requests.count(row["NumTasks"]),
        tasks_per_node=job_requests.count(row["ntpernode"]),
        cpus_per_task=job_requests.count(row["cpus-per-task"]),
        cpus_per_gpu=job_requests.per_gpu(row["cpus-per-tres"]),
        exclusive=_is_exclusive(row),
        features=present(row["Feature"]),
        nodelist=row["ReqNodes"],
        exclude=row["ExcNodes"],
        **_memory(row, nodes),
    )


def _is_exclusive(row: Mapping[str, str]) -> bool:
    """Where there is a column for it, as in 26.05, OverSubscribe is NO for ordinary jobs too."""
    if row["Exclusive"]:
        return row["Exclusive"] in ("NODE", "TOPO")
    return row["OverSubscribe"] == "NO"


def _memory(row: Mapping[str, str], nodes: int) -> dict[str, Any]:
    """squeue does not say whether memory is per node or per CPU, but the job's total does."""
    if per_gpu := job_requests.per_gpu(row["mem-per-tres"]):
        return {"memory_mib": per_gpu, "memory_per": "gpu"}
    each, total = parsing.memory_mib(row["MinMemory"]), tres.parse(row["tres-alloc"]).memory_mib
    if not each:
        return {"memory_mib": 0 if total else None}
    by_cpu, by_node = (abs((total or 0) - each * count) for count in (int(row["NumCPUs"]), nodes))
    return {"memory_mib": round(each), "memory_per": "cpu" if by_cpu < by_node else "node"}
