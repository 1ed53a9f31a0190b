"""This module works out what a pending job asks for, as far as squeue tells it."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from queues.backends.slurm.values import job_requests
from queues.scheduler import parsing, tres
from queues.scheduler.parsing import present
from queues.scheduler.records import ShapeRecord

# These are numbers, so they share a column, which spares a long delimiter after each.
_NUMBERS = (
    *("MaxNodes", "cpus-per-task", "MinCPUs", "ntpernode", "ntpersocket", "ntpercore", "SCT"),
    *("MinMemory", "MinTmpDisk", "OverSubscribe", "Exclusive", "Contiguous", "ReqSwitch"),
    "SegmentSize",
)
_OF_NUMBERS = ":|,".join(_NUMBERS)
COLUMNS = (
    *(_OF_NUMBERS, "cpus-per-tres", "mem-per-tres", "tres-per-socket"),
    *("Feature", "Prefer", "ReqNodes", "ExcNodes"),
)
# A release that has no such column says so, leaves it empty, and goes on.
HARMLESS = re.compile(
    "squeue: error: Invalid job format specification: (Exclusive|ExcNodes|SegmentSize)\n?"
)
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
        return _shape(row | dict(zip(_NUMBERS, row[_OF_NUMBERS].split("|"), strict=True)))
    except ValueError:
        return None


def wanted(row: Mapping[str, str]) -> job_requests.Wanted:
    return {per: row[f"tres-per-{per}"] for per in ("node", "task", "job", "socket")}


def _shape(row: Mapping[str, str]) -> ShapeRecord:
    count, totals = job_requests.count, tres.parse(row["tres-alloc"])
    nodes = parsing.whole(row["NumNodes"])
    sockets, cores, threads = map(count, row["SCT"].split(":"))
    return job_requests.shape(
        wanted(row),
        totals,
        nodes=nodes,
        max_nodes=count(row["MaxNodes"]),
        cpus=parsing.whole(row["NumCPUs"]),
        tasks=count(row["NumTasks"]),
        tasks_per_node=count(row["ntpernode"]),
        tasks_per_socket=count(row["ntpersocket"]),
        tasks_per_core=count(row["ntpercore"]),
        cpus_per_task=count(row["cpus-per-task"]),
        cpus_per_gpu=job_requests.per_gpu(row["cpus-per-tres"]),
        min_cpus_per_node=count(row["MinCPUs"]),
        sockets_per_node=sockets,
        cores_per_socket=cores,
        threads_per_core=threads,
        tmp_disk_mib=round(parsing.memory_mib(row["MinTmpDisk"]) or 0) or None,
        sharing=_sharing(row),
        contiguous=row["Contiguous"] == "1",
        switches=count(row["ReqSwitch"]),
        segment=count(row["SegmentSize"]),
        features=present(row["Feature"]),
        prefer=present(row["Prefer"]),
        nodelist=row["ReqNodes"],
        exclude=row["ExcNodes"],
        **_memory(row, totals.memory_mib, totals.nodes or nodes),
    )


def _sharing(row: Mapping[str, str]) -> str:
    """Returns how the job shares its nodes.

    In releases that have a column Exclusive, OverSubscribe is NO for ordinary jobs too.
    """
    if row["OverSubscribe"] == "YES":
        return "oversubscribe"
    return (row["Exclusive"] or row["OverSubscribe"].replace("NO", "NODE")).lower()


def _memory(row: Mapping[str, str], total: float | None, nodes: int) -> dict[str, Any]:
    """squeue does not say whether memory is per node or per CPU, but the job's total does."""
    if per_gpu := job_requests.per_gpu(row["mem-per-tres"]):
        return {"memory_mib": per_gpu, "memory_per": "gpu"}
    each = parsing.memory_mib(row["MinMemory"])
    if not each:
        return {"memory_mib": 0 if total else None}
    by_cpu, by_node = (abs((total or 0) - each * count) for count in (int(row["NumCPUs"]), nodes))
    return {"memory_mib": round(each), "memory_per": "cpu" if by_cpu < by_node else "node"}
