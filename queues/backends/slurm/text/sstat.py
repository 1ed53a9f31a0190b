"""This module reads `sstat`, which asks a job's nodes what its running steps use."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from queues.backends.slurm.text import history, steps
from queues.backends.slurm.text.runner import Runner, refusal
from queues.backends.slurm.values import used_tres
from queues.scheduler import hostlist
from queues.scheduler.backend import BackendError
from queues.scheduler.records import AllocationRecord, StepRecord
from queues.scheduler.usage import SstatRecord

TIMEOUT_S = 10  # a node that does not answer holds it up

_ROW = re.compile(r"^([0-9]{1,10})\.([\w+]+)\|([^|\n]*)\|([^|\n]*)\|$", re.MULTILINE)
_FAILED_STEP = re.compile(r"StepId=([0-9]+)\.")
_FAILED_NODE = re.compile(r"error with the request to (\S+)")

Used = Mapping[str, float]


def read(
    runner: Runner, jobs: Sequence[AllocationRecord], in_accounting: bool
) -> list[SstatRecord]:
    if not jobs:
        return []
    reply = runner.on_nodes(command(jobs), TIMEOUT_S)
    if reply.status:
        raise BackendError(refusal(reply))
    found = parse(reply.stdout, reply.stderr, jobs)
    if not (found and in_accounting):
        return found
    rows = runner.sacct(steps.COLUMNS, history.with_ids([one.job_id for one in found]))
    recorded, submitted = steps.by_job(rows), {job.job_id: job.submitted_at for job in jobs}
    return [with_ended(one, recorded.get((one.job_id, submitted[one.job_id]))) for one in found]


def command(jobs: Sequence[AllocationRecord]) -> list[str]:
    """Returns the command, with --allsteps so that it includes the batch script."""
    return [
        *("sstat", "--allsteps", "--noconvert", "--noheader", "--parsable"),
        "--format=JobID,TRESUsageInTot,TRESUsageInMax",
        f"--jobs={','.join(str(job.job_id) for job in jobs)}",
    ]


def parse(output: str, errors: str, jobs: Sequence[AllocationRecord]) -> list[SstatRecord]:
    """An array's id brings all its tasks, so a step can be listed twice, or unasked."""
    steps: defaultdict[int, dict[str, tuple[Used, Used]]] = defaultdict(dict)
    try:
        for job_id, step, now, peak in _ROW.findall(output):
            steps[int(job_id)][step] = used_tres.amounts(now), used_tres.amounts(peak)
    except ValueError as error:
        raise BackendError(f"sstat's answer made no sense: {error}") from error
    failed, silent = set(map(int, _FAILED_STEP.findall(errors))), {*_FAILED_NODE.findall(errors)}
    return [
        _job(job.job_id, steps[job.job_id])
        for job in jobs
        if job.job_id not in failed
        and any(now for now, _ in steps[job.job_id].values())  # or nothing gathers usage
        and silent.isdisjoint(hostlist.expand(job.nodelist))
    ]


def _job(job_id: int, steps: Mapping[str, tuple[Used, Used]]) -> SstatRecord:
    def total(name: str, unit: int = 1) -> float | None:
        found = [now[name] for now, _ in steps.values() if name in now]
        return sum(found) / unit if found else None

    return SstatRecord(
        job_id=job_id,
        cpu_times_s=tuple((step, now["cpu"]) for step, (now, _) in steps.items() if "cpu" in now),
        memory_mib=total("mem", 1024**2) or None,
        gpu_percent=total("gres/gpuutil"),
        gpu_memory_mib=total("gres/gpumem", 1024**2),
        has_used_gpus=any(peak.get("gres/gpumem") for _, peak in steps.values()),
    )


def with_ended(record: SstatRecord, recorded: Sequence[StepRecord] | None) -> SstatRecord:
    """Adds the CPU time of the steps that have ended, which only accounting still has."""
    if recorded is None:
        return record
    ended = {step.step_id: step.cpu_time_s for step in recorded if step.cpu_time_s is not None}
    times = dict(record.cpu_times_s) | ended
    is_whole = all(step.step_id in times or step.step_id == "extern" for step in recorded)
    return replace(record, cpu_times_s=tuple(times.items()), has_ended_steps=is_whole)
