"""This module builds a snapshot, reading only the rows that changed since an earlier one."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any, get_args, get_origin

import numpy as np
from django.db.models import QuerySet

from queues.db import bulk
from queues.models import Cluster, Job, Placement
from queues.scheduler.hostlist import natural_order
from queues.snapshot import tables, usage
from queues.snapshot.columns import Categorical, Floats, find
from queues.snapshot.reading import (
    DTYPES,
    Columns,
    columns_of,
    concatenate,
    fetch,
    sources_of,
    take,
)
from queues.snapshot.tables import Gpus, Jobs, Nodes, Placements, Snapshot, Table

# The collector writes these fields of a live job without changing its digest, so they are read
# for every job. The job_queue index holds them, which spares the database a look at each row.
_UNDIGESTED = ("priority", "stuck_on", "task_count", "gpus", "family", "array_job_id")
_ROWS_AT_ONCE = 5000
_natural_order = lru_cache(1 << 16)(natural_order)


def build(
    cluster: Cluster, revision: int, earlier: Snapshot | None = None, jobs: Jobs | None = None
) -> Snapshot:
    """Any other snapshot of the cluster will do as `earlier`. It changes only the time taken.

    If the caller knows the current `jobs`, they are not read.
    """
    nodes = _nodes(_read(Nodes, cluster.nodes.all(), earlier.nodes if earlier else None))
    if jobs is None:
        live = cluster.jobs.filter(Job.ACTIVE)
        jobs = _jobs(_read(Jobs, live, earlier.jobs if earlier else None, _UNDIGESTED))
    held = Placement.objects.filter(job__in=cluster.jobs.filter(Job.HOLDING)).order_by()
    placed = _read(Placements, held, earlier.placements if earlier else None)
    placements = _placements(placed, nodes, jobs)
    gpus, holders = tables.assign_gpus(nodes, _gpus(nodes), placements)
    readings = usage.build(cluster, nodes, jobs, holders)
    return Snapshot(revision, nodes, jobs, placements, gpus, holders, *readings)


def from_columns(of_nodes: Columns, of_jobs: Columns, placed: Columns) -> Snapshot:
    """Builds a snapshot of the past. Other columns are blank, and nothing is measured."""
    nodes, jobs = _nodes(_completed(Nodes, of_nodes)), _jobs(_completed(Jobs, of_jobs))
    placements = _placements(_completed(Placements, placed), nodes, jobs)
    gpus, holders = tables.assign_gpus(nodes, _gpus(nodes), placements)
    return Snapshot(0, nodes, jobs, placements, gpus, holders, *usage.nothing(len(nodes)))


def _completed(table: type[Table], columns: Columns) -> Columns:
    count = len(next(iter(columns.values())))

    def blank(kind: Any) -> Any:
        if kind in DTYPES:
            return np.full(count, np.nan if kind == Floats else 0, DTYPES[kind])
        (value,) = get_args(kind)
        blanks: dict[Any, Any] = {str: "", tuple: ()}
        return Categorical.filled(blanks.get(get_origin(value) or value), count)

    missing = (pair for pair in sources_of(table).items() if pair[0] not in columns)
    return {name: blank(kind) for name, (kind, _) in missing} | columns


def _nodes(columns: Columns) -> Nodes:
    counts = columns["gpus"].map(len, np.int64)
    nodes = Nodes(**{"unknown": np.zeros_like(counts), **columns}, gpu_count=counts)
    return nodes.take(np.lexsort((nodes.name.codes, nodes.name.recode(_natural_order).codes)))


def _gpus(nodes: Nodes) -> Gpus:
    node, records = nodes.gpus.explode()
    use = records.map(lambda gpu: tables.GPU_USES.index(gpu.use), np.int64)
    return Gpus(
        node=node,
        model=records.recode(lambda gpu: gpu.type or ""),
        is_guessed=records.map(lambda gpu: gpu.is_guessed),
        reported_use=use,
        use=use,
    )


def _jobs(columns: Columns) -> Jobs:
    job_id, array_id, het_id = (columns[f"{kind}job_id"] for kind in ("", "array_", "het_"))
    has_no_deadline = np.isinf(columns["time_limit_s"]) | columns["state"].isin(["SUSPENDED"])
    jobs = Jobs(
        **columns,
        deadline_s=np.where(has_no_deadline, np.nan, columns["ends_by_s"]),
        lead_id=np.select([array_id > 0, het_id > 0], [array_id, het_id], job_id).astype(np.int64),
        queue_rank=np.lexsort((columns["id"], job_id, -columns["priority"])).argsort(),
    )
    return jobs.take(np.lexsort((jobs.id, -jobs.job_id)))


def _placements(columns: Columns, nodes: Nodes, jobs: Jobs) -> Placements:
    name_codes = columns["node_name"].map(nodes.name.code, np.int64)
    node = find(name_codes, nodes.name.codes)
    placements = Placements(**columns, node=node, job=find(columns["job_pk"], jobs.id))
    order = np.lexsort((placements.id, node))
    return placements.take(order[node[order] >= 0])


def _read(
    table: type[Table], rows: QuerySet[Any], earlier: Any, undigested: Collection[str] = ()
) -> Columns:
    """Returns the table's stored columns. A row whose id and digest are the same is copied."""
    sources = dict(sources_of(table))
    current = fetch(rows, {name: sources.pop(name) for name in ("id", "digest", *undigested)})
    is_same, parts = np.zeros(len(current["id"]), np.bool_), []
    if earlier:
        was_at = find(current["id"], earlier.id)
        is_same = (was_at >= 0) & (earlier.digest[was_at] == current["digest"])
        is_same &= current["digest"] != 0
        if is_same.all() and len(is_same) == len(earlier):
            kept = {name: getattr(earlier, name) for name in sources}
            return take(current, was_at.argsort()) | kept
        parts.append({name: getattr(earlier, name).take(was_at[is_same]) for name in sources})
    changed = np.flatnonzero(~is_same)
    changed = changed[np.argsort(current["id"][changed])]
    by_id = rows.model.objects.order_by("pk")
    for ids in bulk.batches(current["id"][changed].tolist(), _ROWS_AT_ONCE):
        parts.append(fetch(by_id.filter(pk__in=ids), sources))
    parts = parts or [columns_of([], sources)]
    order = np.concatenate([np.flatnonzero(is_same), changed])
    columns = take(current, order)
    return columns | {name: concatenate([part.pop(name) for part in parts]) for name in sources}
