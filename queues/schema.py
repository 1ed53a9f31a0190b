"""The JSON that programs read. Fields may be added; none is removed or changes its meaning."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import Any

from queues.capacity.classes import Use
from queues.capacity.occupancy import Cell, NodeView
from queues.forecast import suggestions, wait_times
from queues.forecast.answer import UNKNOWN, Obstacle, moment
from queues.forecast.fit import Option
from queues.forecast.why import Why
from queues.limits.budget import Budget
from queues.models import Action, Association, Job, Partition, Qos, Reservation
from queues.scheduler.records import UNLIMITED, LimitRecord

Json = dict[str, Any]

_ALLOCATED = (Use.MINE, Use.OTHERS)
_WITH_NEAR_MISSES = 10


def pick(row: object, fields: str) -> Json:
    """Unknown and absent are null; a limit that is not set is "unlimited"."""
    values = {field: getattr(row, field) for field in fields.split()}
    return {k: "unlimited" if v == UNLIMITED else None if v == "" else v for k, v in values.items()}


def node(view: NodeView) -> Json:
    condition = view.node.condition
    return {
        "name": view.node.name,
        "state": str(condition),
        "schedulable": condition.schedulable,
        **pick(view.node, "reason reason_user reason_at cpus cpus_allocated"),
        **pick(view.node, "memory_mib memory_allocated_mib features"),
        "partitions": view.partitions,
        "gpus": [_gpu(cell) for cell in view.cells],
    }


def _gpu(cell: Cell) -> Json:
    job_ids = [job.job_id for job in cell.jobs]
    return {
        **pick(cell.gpu, "index type"),
        "status": "allocated" if cell.use in _ALLOCATED else cell.use.value,
        "job_id": job_ids[0] if job_ids and cell.use != Use.SHARED else None,
        "shared_by": job_ids if cell.use == Use.SHARED else [],
        **pick(cell.gpu, "shares shares_used"),
    }


def job(row: Job) -> Json:
    return {
        "cluster": row.cluster.name,
        **pick(row, "job_id display_id array_job_id task_count het_job_id"),
        "name": row.name,
        **pick(row, "user account qos"),
        "partitions": row.partition.split(","),
        **pick(row, "state reason priority nice submitted_at eligible_at expected_start_at"),
        **pick(row, "started_at ends_by ended_at restarts time_limit_s"),
        **pick(row, "node_count cpus memory_mib gpus gpu_types"),
        **pick(row, "tres nodelist dependency reservation exit_code exit_signal"),
        "placements": [
            pick(placement, "node cpus memory_mib gpu_indices shared_gpu_indices")
            for placement in row.placements.all()
            if row.is_holding
        ],
    }


def partition(row: Partition) -> Json:
    return {
        **pick(row, "name state is_default nodelist default_time_s max_time_s"),
        **pick(row, "min_nodes max_nodes max_cpus_per_node max_memory_per_node_mib"),
        **pick(row, "max_memory_per_cpu_mib priority_tier qos allow_groups allow_accounts"),
        **pick(row, "deny_accounts allow_qos deny_qos needs_reservation"),
        "is_hidden": row.hidden,
        "is_root_only": row.root_only,
    }


def reservation(row: Reservation) -> Json:
    return pick(
        row, "name starts_at ends_at nodelist partition is_maintenance flags users groups accounts"
    )


def association(row: Association) -> Json:
    return {
        "kind": "association",
        **pick(row, "account user partition ancestors is_default shares fair_share qos"),
        **pick(row, "default_qos running_jobs cpus_in_use gpus_in_use"),
        "limits": _limits(row.limits),
    }


def qos(row: Qos, is_shown: Callable[[str, str], bool] = lambda *_: True) -> Json:
    own = pick(row, "name priority usage_factor flags")
    return {"kind": "qos", **own, "limits": _limits(row.limits, is_shown)}


def _limits(
    limits: Iterable[LimitRecord], is_shown: Callable[[str, str], bool] = lambda *_: True
) -> list[Json]:
    return [
        {
            **pick(limit, "name resource value used committed"),
            "used_by": {who: used for who, used in limit.used_by if is_shown(limit.name, who)},
        }
        for limit in limits
    ]


def budget(one: Budget) -> Json:
    use = pick(one, "used committed remaining runs_out_at")
    return {
        **pick(one, "key owner resource unit allocated"),
        **(dict.fromkeys(use) if one.is_private else use),
        "grant": one.grant and pick(one.grant, "title first_day last_day is_current"),
    }


def classes(counts: Mapping[Use, int]) -> dict[str, int]:
    found = {use.value: counts.get(use, 0) for use in Use if use not in _ALLOCATED}
    return {"allocated": sum(counts.get(use, 0) for use in _ALLOCATED), **found}


def action(row: Action) -> Json:
    return {"cluster": row.cluster.name, **pick(row, "id verb target state answer asked_at")}


def options(ranked: Iterable[Option]) -> list[Json]:
    return [_option(one, with_near_misses=at < _WITH_NEAR_MISSES) for at, one in enumerate(ranked)]


def _option(one: Option, *, with_near_misses: bool) -> Json:
    request, answer = one.candidate.request, one.answer
    misses = one.near_misses if with_near_misses else []
    return {
        "cluster": one.candidate.view.cluster.name,
        **pick(request, "partition account qos reservation"),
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
        **pick(answer.job, "job_id display_id state expected_start_at priority"),
        "reason": (answer.job.reason or "None") if answer.job.is_waiting else None,
        "explanation": answer.explanation,
        "will_start": answer.will_start,
        "hindrances": [_obstacle(one) for one in answer.obstacles],
        "notes": answer.notes,
        "rank": place,
        "rank_of": among,
        "priority_factors": dict(answer.factors),
        "recent_waits": asdict(wait_times.like(answer.job, answer.view.jobs)),
        "remedies": [asdict(remedy) for remedy in suggestions.of(answer)],
    }


def _obstacle(one: Obstacle) -> Json:
    return {
        "kind": one.kind.name.lower(),
        "text": one.text,
        "is_fatal": one.is_fatal,
        "ends_by": None if one.until == UNKNOWN else moment(one.until),
        "job_ids": list(dict.fromkeys(job.job_id for job in one.jobs)),
    }
