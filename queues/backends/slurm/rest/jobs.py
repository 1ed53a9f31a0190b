"""This module parses `/slurm/jobs`."""

from datetime import datetime
from typing import Any

from queues.backends.slurm.rest import fields, job_fields
from queues.backends.slurm.rest.fields import Json
from queues.backends.slurm.values import gres, job_requests
from queues.scheduler import hostlist, parsing, states, tres
from queues.scheduler.parsing import present
from queues.scheduler.records import UNLIMITED, JobRecord, ShapeRecord

_NICE_OFFSET = 2**31
_ARRAY = "array_job_id", "array_task_id", "array_task_string"
_HET = "het_job_id", "het_job_offset"
# These are fields of a shape, each with its key.
_COUNTS = {
    **{name: name for name in ("max_nodes", "tasks", "tasks_per_node", "tasks_per_socket")},
    **{name: name for name in ("tasks_per_core", "cpus_per_task", "sockets_per_node")},
    **{name: name for name in ("cores_per_socket", "threads_per_core")},
    "min_cpus_per_node": "minimum_cpus_per_node",
    "tmp_disk_mib": "minimum_tmp_disk_per_node",
    "switches": "required_switches",
    "segment": "segment_size",
}
_GRES_FLAGS = {
    **dict.fromkeys(("GRES_BINDING_ENFORCED", "GRES_ENFORCE_BIND"), "enforce-binding"),
    **dict.fromkeys(("GRES_BINDING_DISABLED", "GRES_DISABLE_BIND"), "disable-binding"),
}


def parse(job: Json) -> JobRecord:
    state, nodelist = (
        job_fields.state(job, "job_state"),
        hostlist.checked(fields.text(job, "nodes")),
    )
    waiting, ended = state in states.WAITING, state in states.ENDED
    submitted_at = fields.moment(job, "submit_time")
    if submitted_at is None:
        raise ValueError("it has no submit time")
    start, end = fields.moment(job, "start_time"), fields.moment(job, "end_time")
    # A job cancelled while it waited is given a start time too.
    ran = not waiting and bool(nodelist or not ended)
    exit_code, exit_signal = job_fields.exit_status(job if ended and ran else None, state)
    resources = fields.text(job, "tres_alloc_str") or fields.text(job, "tres_req_str")
    totals = tres.parse(resources)
    nodes = fields.small(job, "node_count") or totals.nodes or 1
    gpus, gpu_types = _gpus(job, totals, nodes)
    reason = fields.text(job, "state_description") or fields.text(job, "state_reason")
    return JobRecord(
        **job_fields.ids(job, _ARRAY, _HET),
        name=fields.text(job, "name"),
        # slurmrestd's machine may not know the user.
        user=fields.text(job, "user_name")
        or str(fields.required_count(job, "user_id", most=2**32)),
        account=fields.text(job, "account"),
        partition=fields.text(job, "partition"),
        qos=fields.text(job, "qos"),
        state=state,
        reason="" if reason == "None" else reason,
        priority=job_fields.priority(job),
        nice=_nice(job),
        submitted_at=submitted_at,
        eligible_at=fields.moment(job, "eligible_time"),
        expected_start_at=start if waiting else None,
        started_at=start if ran else None,
        ends_by=end if state in states.HOLDING else None,
        ended_at=end if ended else None,
        ran_s=_ran_s(job, state, start, end) if ran else None,
        restarts=fields.count_or_zero(job, "restart_cnt"),
        time_limit_s=_time_limit_s(job),
        min_time_s=fields.minutes_s(job, "time_minimum") or None,
        deadline_at=fields.moment(job, "deadline"),
        node_count=nodes,
        cpus=totals.cpus or fields.required_count(job, "cpus"),
        memory_mib=totals.memory_mib,
        gpus=gpus,
        gpu_types=gpu_types,
        tres=resources,
        nodelist=nodelist,
        dependency=present(fields.text(job, "dependency")),
        reservation=fields.text(job, "resv_name"),
        exit_code=exit_code,
        exit_signal=exit_signal,
        directory=fields.text(job, "current_working_directory"),
        output_path=fields.text(job, "standard_output"),
        error_path=fields.text(job, "standard_error"),
        licenses=fields.text(job, "licenses"),
        shape=_shape(job, nodes) if waiting else None,
        planned_nodes=hostlist.checked(fields.text(job, "scheduled_nodes")) if waiting else "",
    )


def _gpus(job: Json, totals: tres.Tres, nodes: int) -> tuple[int | None, tuple[str, ...]]:
    """Returns the job's number of GPUs and their models.

    Where the site does not track GPUs, the job's allocation says more than its request does.
    """
    count, types = job_requests.gpus(totals, _wanted(job), nodes, fields.small(job, "tasks") or 1)
    if totals.gpus is not None:
        return count, types
    held = [item for used in fields.words(job, "gres_detail") for item in gres.parse(used)]
    if given := parsing.whole(gres.gpu_count(held)):
        models = (item.type for item in held if item.name == "gpu" and item.type)
        return given, tuple(dict.fromkeys(models))
    return count or (None if "gpu" in fields.text(job, "tres_per_socket") else 0), types


def _nice(job: Json) -> int:
    if not isinstance(nice := fields.at(job, "nice"), int):
        return fields.count_or_zero(job, "nice")
    return parsing.whole(nice - _NICE_OFFSET if nice > _NICE_OFFSET // 2 else nice)


def _time_limit_s(job: Json) -> float | None:
    if "time_limit" in job and job["time_limit"] is None:  # how v0.0.38 says it
        return UNLIMITED
    return fields.minutes_s(job, "time_limit")


def _ran_s(job: Json, state: str, start: datetime | None, end: datetime | None) -> int | None:
    before_s = fields.count(job, "pre_sus_time") or 0
    if state == "SUSPENDED":
        return before_s
    if state not in states.ENDED or not start or not end:
        return None
    resumed = fields.moment(job, "suspend_time")
    return max(0, int((end - (resumed or start)).total_seconds()) + (before_s if resumed else 0))


def _wanted(job: Json) -> job_requests.Wanted:
    return {per: fields.text(job, f"tres_per_{per}") for per in ("node", "task", "job", "socket")}


def _shape(job: Json, nodes: int) -> ShapeRecord | None:
    """Returns None for a request that makes no sense, so that the job keeps its row."""
    try:
        counts: dict[str, Any] = {
            name: fields.small(job, key) or None for name, key in _COUNTS.items()
        }
        tasks, cpus = counts["tasks"], fields.small(job, "cpus") or 1
        if not counts["cpus_per_task"] and tasks:  # v0.0.38 leaves it out
            counts["cpus_per_task"] = cpus // tasks or None
        flags, shared = fields.words(job, "flags"), "".join(fields.words(job, "shared"))
        return job_requests.shape(
            _wanted(job),
            tres.parse(fields.text(job, "tres_req_str")),
            nodes=nodes,
            cpus=cpus,
            cpus_per_gpu=job_requests.per_gpu(fields.text(job, "cpus_per_tres")),
            sharing={"none": "node", "shared": "oversubscribe"}.get(shared, shared),
            contiguous=fields.at(job, "contiguous") is True,
            gres_flags=tuple(name for flag, name in _GRES_FLAGS.items() if flag in flags),
            spread_job="SPREAD_JOB" in flags,
            use_min_nodes=not {"PREFER_MINIMUM_NODE_COUNT", "USE_MIN_NODES"}.isdisjoint(flags),
            features=fields.text(job, "features"),
            prefer=fields.text(job, "prefer"),
            nodelist=fields.text(job, "required_nodes"),
            exclude=fields.text(job, "excluded_nodes"),
            **counts,
            **_memory(job),
        )
    except ValueError:
        return None


def _memory(job: Json) -> dict[str, Any]:
    if per_gpu := job_requests.per_gpu(fields.text(job, "memory_per_tres")):
        return {"memory_mib": per_gpu, "memory_per": "gpu"}
    for per in ("cpu", "node"):
        if each := fields.count(job, f"memory_per_{per}"):
            return {"memory_mib": each, "memory_per": per}
    return {"memory_mib": 0 if tres.parse(fields.text(job, "tres_req_str")).memory_mib else None}
