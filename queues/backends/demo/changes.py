"""This module applies the settings of `scontrol update` to a job: all of them, or none."""

import math
import shlex
from dataclasses import replace
from typing import Any

from queues.backends.demo import admission, dependencies, site, sizing
from queues.backends.demo.world import MINUTE, Job, Refusal, World
from queues.scheduler import gres, sbatch_options
from queues.scheduler.records import GresRequest, ShapeRecord
from queues.scheduler.sbatch import times

_WITHOUT_EFFECT = ("Comment", "Extra", "MailType", "MailUser", "Requeue", "WCKey")
_COUNTS = {"NumTasks": "tasks", "CPUsPerTask": "cpus_per_task", "MinCPUsNode": "min_cpus_per_node"}
_TEXTS = {"Features": "features", "ReqNodeList": "nodelist", "ExcNodeList": "exclude"}


def apply(world: World, job: Job, reason: str, now: int) -> None:
    """After a refusal the job may be half changed, so the world must not be saved."""
    if job.script:
        raise Refusal("The demo cannot change a node check. Cancel it and launch it again.")
    try:
        settings = dict(word.split("=", 1) for word in shlex.split(reason))
        _place(world, job, settings, now)
    except ValueError as error:
        raise Refusal(f"Invalid input: {error}") from error


def adjust(world: World, job: Job, reason: str, now: int) -> None:
    """Applies what an admin may set, which is subject to no limit."""
    for name, value in (word.split("=", 1) for word in shlex.split(reason)):
        if name == "TimeLimit" and value != "UNLIMITED" and not job.script:
            job.limit_s = int(sbatch_options.read(f"--time={value}").time_s or 0)
            job.runs_s = job.limit_s if job.fate == "TIMEOUT" else min(job.runs_s, job.limit_s)
        elif job.started_at or not _set(world, job, name, value, now):
            raise Refusal(f"The demo does not simulate that {name}.")


def _place(world: World, job: Job, settings: dict[str, str], now: int) -> None:
    account, qos = settings.pop("Account", job.account), settings.pop("QOS", job.qos)
    job.account, job.qos = admission.charged_to(account, qos)
    partitions = settings.pop("Partition", job.shape.partition)
    reservation = settings.pop("ReservationName", job.shape.reservation)
    admission.check_reservation(world, reservation, job.account)
    limit_s: float = job.limit_s
    if "TimeLimit" in settings:
        text = settings.pop("TimeLimit")
        limit_s = sbatch_options.read(shlex.quote(f"--time={text}")).time_s or math.inf
    asked = sizing.asked_by(job)
    for name, value in settings.items():
        if not _set(world, job, name, value, now):
            asked = replace(asked, **_of_shape(asked, name, value))
    job.shape = sizing.shape(world, asked, partitions, reservation, job.account, limit_s)
    job.asked, job.limit_s = asked, math.ceil(limit_s / MINUTE) * MINUTE
    if not job.batch:
        job.runs_s = job.limit_s if job.fate == "TIMEOUT" else min(job.runs_s, job.limit_s)


def _set(world: World, job: Job, name: str, value: str, now: int) -> bool:
    """Returns False for a setting that it does not know."""
    match name:
        case "JobName":
            job.first_name, job.name = job.first_name or job.name, value
        case "Nice":
            job.nice = int(value)
        case "Priority":
            job.fixed_priority = int(value)
        case "ArrayTaskThrottle":
            job.throttle = int(value) if job.array_id else 0
        case "StartTime":
            job.begin_at = int(times.moment(value, site.moment(now)).timestamp())
        case "Dependency":
            job.dependency, job.after, job.doomed_at = dependencies.read(world, job, value), (), 0
        case _:
            return name in _WITHOUT_EFFECT
    return True


def _of_shape(asked: ShapeRecord, name: str, value: str) -> dict[str, Any]:
    if name in _COUNTS:
        return {_COUNTS[name]: int(value)}
    if name in _TEXTS:
        return {_TEXTS[name]: value}
    match name:
        case "NumNodes":
            least, _, most = value.partition("-")
            return {"min_nodes": int(least), "max_nodes": int(most or least)}
        case "NumCPUs":  # which follows from the others
            return {}
        case "MinMemoryNode" | "MinMemoryCPU":
            return {"memory_mib": int(value), "memory_per": name.removeprefix("MinMemory").lower()}
        case "Gres" | "TresPerJob":
            return _of_gres(asked, value, is_total=name == "TresPerJob")
    raise Refusal(f"The demo does not simulate {name}. On a real cluster it would be sent.")


def _of_gres(asked: ShapeRecord, value: str, *, is_total: bool) -> dict[str, Any]:
    per = "job" if is_total else "node"
    found: dict[str, Any] = {"gpus": 0, "gpu_model": ""} if asked.gpus_per == per else {}
    others = []
    for entry in filter(None, value.split(",")):
        name, model, count = gres.split(entry.removeprefix("gres:"))
        if name == "gpu":
            found = {
                "gpus": 1 if count is None else count,
                "gpu_model": model or "",
                "gpus_per": per,
            }
        elif count != 0 and name != "none":
            others.append(GresRequest(name=name, count=count or 1))
    return found if is_total else found | {"gres": tuple(others)}
