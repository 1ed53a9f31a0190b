"""The JSON that programs read. Fields may be added; none is removed or changes its meaning."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from queues.answers import remedies, waits
from queues.answers.answer import UNKNOWN, Hindrance, moment
from queues.answers.fit import Option
from queues.answers.why import Why
from queues.capacity import Use
from queues.models import Association, Job, Partition, Qos, Reservation
from queues.occupancy import Cell, NodeView
from queues.slurm.records import UNLIMITED, LimitRecord

Json = dict[str, Any]

_ALLOCATED = (Use.MINE, Use.OTHERS)


def _pick(row: object, fields: str) -> Json:
    """Unknown and absent are null; a limit that is not set is "unlimited"."""
    values = {field: getattr(row, field) for field in fields.split()}
    return {k: "unlimited" if v == UNLIMITED else None if v == "" else v for k, v in values.items()}


def node(view: NodeView) -> Json:
    condition = view.node.condition
    return {
        "name": view.node.name,
        "state": str(condition),
        "schedulable": condition.schedulable,
        **_pick(view.node, "reason reason_user reason_at cpus cpus_allocated"),
        **_pick(view.node, "memory_mib memory_allocated_mib features"),
        "partitions": view.partitions,
        "gpus": [_gpu(cell) for cell in view.cells],
    }


def _gpu(cell: Cell) -> Json:
    job_ids = [job.job_id for job in cell.jobs]
    return {
        **_pick(cell.gpu, "index type"),
        "status": "allocated" if cell.use in _ALLOCATED else cell.use.value,
        "job_id": job_ids[0] if job_ids and cell.use != Use.SHARED else None,
        "shared_by": job_ids if cell.use == Use.SHARED else [],
        **_pick(cell.gpu, "shares shares_used"),
    }


def job(row: Job) -> Json:
    return {
        **_pick(row, "job_id display_id array_job_id task_count het_job_id"),
        "name": row.name,
        **_pick(row, "user account qos"),
        "partitions": row.partition.split(","),
        **_pick(row, "state reason priority nice submitted_at eligible_at expected_start_at"),
        **_pick(row, "started_at ends_by ended_at restarts time_limit_s"),
        **_pick(row, "node_count cpus memory_mib gpus gpu_types"),
        **_pick(row, "tres nodelist dependency reservation exit_code exit_signal"),
        "placements": [
            _pick(placement, "node cpus memory_mib gpu_indices shared_gpu_indices")
            for placement in row.placements.all()
            if row.is_holding
        ],
    }


def partition(row: Partition) -> Json:
    return {
        **_pick(row, "name state is_default hidden nodelist default_time_s max_time_s"),
        **_pick(row, "min_nodes max_nodes max_cpus_per_node max_memory_per_node_mib"),
        **_pick(row, "max_memory_per_cpu_mib priority_tier qos allow_groups allow_accounts"),
        **_pick(row, "deny_accounts allow_qos deny_qos root_only needs_reservation"),
    }


def reservation(row: Reservation) -> Json:
    return _pick(
        row, "name starts_at ends_at nodelist partition is_maintenance flags users groups accounts"
    )


def association(row: Association) -> Json:
    return {
        "kind": "association",
        **_pick(row, "account user partition ancestors is_default shares fair_share qos"),
        **_pick(row, "default_qos running_jobs cpus_in_use gpus_in_use"),
        "limits": _limits(row.limits),
    }


def qos(row: Qos) -> Json:
    own = _pick(row, "name priority usage_factor flags")
    return {"kind": "qos", **own, "limits": _limits(row.limits)}


def _limits(limits: Iterable[LimitRecord]) -> list[Json]:
    return [
        {**_pick(limit, "name resource value used committed"), "used_by": dict(limit.used_by)}
        for limit in limits
    ]


def option(one: Option, *, with_near_misses: bool) -> Json:
    request, answer = one.case.request, one.answer
    misses = one.near_misses if with_near_misses else []
    return {
        "cluster": one.case.scene.cluster.name,
        **{name: getattr(request, name) for name in ("partition", "account", "qos", "reservation")},
        "fits_now": answer.verdict == "now",
        "verdict": answer.verdict.value,
        "starts_by": answer.starts_by,
        "nodes": [] if answer.start == UNKNOWN else answer.nodes,
        "explanation": answer.explanation,
        "notes": answer.notes,
        "flags": one.flags,
        "near_misses": [{"change": miss.text, "flags": miss.flags} for miss in misses],
    }


def why(answer: Why) -> Json:
    place, among = answer.rank or (None, None)
    return {
        **_pick(answer.job, "job_id display_id state expected_start_at priority"),
        "reason": (answer.job.reason or "None") if answer.job.is_waiting else None,
        "explanation": answer.explanation,
        "will_start": answer.will_start,
        "hindrances": [_hindrance(one) for one in answer.hindrances],
        "notes": answer.notes,
        "rank": place,
        "rank_of": among,
        "priority_factors": dict(answer.factors),
        "recent_waits": asdict(waits.like(answer.job, answer.scene.jobs)),
        "remedies": [asdict(remedy) for remedy in remedies.of(answer)],
    }


def _hindrance(one: Hindrance) -> Json:
    return {
        "kind": one.kind.name.lower(),
        "text": one.text,
        "is_fatal": one.is_fatal,
        "until": None if one.until == UNKNOWN else moment(one.until),
        "job_ids": list(dict.fromkeys(job.job_id for job in one.jobs)),
    }
