"""This module finds what a job ran with that neither its script nor its command line asked for.

It may have been changed while it waited, or been given a variable such as SBATCH_PARTITION.
"""

from collections.abc import Iterator
from datetime import timedelta

from launcher.scripts.forecast import usual_place
from launcher.scripts.options import MEMORY
from launcher.scripts.plan import Plan
from queues.access.permissions import Access
from queues.jobs import job_settings
from queues.models import Action, Job
from queues.scheduler import sbatch_flags, sbatch_options
from queues.scheduler.actions import ActionType
from queues.scheduler.records import UNLIMITED
from queues.scheduler.sbatch_options import Request

# These settings of scontrol take the same values as sbatch's options. The record has the others.
_OPTIONS = {
    "NumNodes": "nodes",
    "NumTasks": "ntasks",
    "CPUsPerTask": "cpus-per-task",
    "MinMemoryNode": "mem",
    "MinMemoryCPU": "mem-per-cpu",
    "Gres": "gres",
    "Licenses": "licenses",
    "Features": "constraint",
    "Prefer": "prefer",
    "ReqNodeList": "nodelist",
    "ExcNodeList": "exclude",
    "ReservationName": "reservation",
    "TimeMin": "time-min",
    "MinTmpDiskNode": "tmp",
    "Nice": "nice",
    "StdOut": "output",
    "StdErr": "error",
    "StdIn": "input",
    "WorkDir": "chdir",
    "Comment": "comment",
    "MailType": "mail-type",
    "MailUser": "mail-user",
}


def of(job: Job, access: Access, plan: Plan) -> dict[str, str | None]:
    """Takes the plan of the job as it was submitted, and returns the changes that it lacks."""
    if plan.is_heterogeneous:
        return {}
    try:
        recorded = dict(_in_record(job, access, plan, plan.request))
    except ValueError:
        recorded = {}
    found = {**recorded, **_made_here(job)}
    return {name: text for name, text in found.items() if text != plan.options.get(name)}


def _in_record(job: Job, access: Access, plan: Plan, asked: Request) -> Iterator[tuple[str, str]]:
    usual = usual_place(access, asked)
    for name in ("partition", "account", "qos"):
        had, wanted = getattr(job, name), getattr(usual or asked, name).lower().split(",")
        if had and wanted != [""] and not set(had.lower().split(",")) <= set(wanted):
            yield name, had
    if job.name != plan.job_name:
        yield "job-name", job.name
    partition = next((one for one in access.partitions if one.name == job.partition), None)
    time_s = asked.time_s or (partition and (partition.default_time_s or partition.max_time_s))
    is_known = job.time_limit_s not in (None, UNLIMITED) and time_s and not asked.min_time_s
    if is_known and job.time_limit_s and job.time_limit_s != time_s:
        yield "time", sbatch_options.clock_time(job.time_limit_s)
    shape = asked.shape
    if shape.memory_mib and shape.memory_per == "node" and job.memory_mib:
        had_mib, rest = divmod(job.memory_mib, job.node_count)
        if not rest and had_mib != shape.memory_mib:
            yield "mem", sbatch_flags.size(had_mib)


def _made_here(job: Job) -> dict[str, str | None]:
    done = job.cluster.actions.filter(
        verb=ActionType.CHANGE,
        state=Action.State.DONE,
        unix_user=job.user,
        job_id__in=(job.job_id, job.lead_id),
        asked_at__gt=job.submitted_at - timedelta(minutes=5),
    )
    found: dict[str, str | None] = {}
    for action in done:
        for setting, value in job_settings.split(action.reason).items():
            if setting == "TresPerJob":
                found["gpus"] = value.partition("gpu:")[2] or None
            elif name := _OPTIONS.get(setting):
                found = {k: v for k, v in found.items() if not (name in MEMORY and k in MEMORY)}
                found[name] = value or None
    return found
