"""This module parses the steps in `/slurmdb/jobs`, and what they used."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import TypeVar

from queues.backends.slurm.rest import fields, history, job_fields
from queues.backends.slurm.rest.fields import Json
from queues.backends.slurm.values import jobstats, used_tres
from queues.scheduler import hostlist, states
from queues.scheduler.backend import BackendError
from queues.scheduler.records import JobDetailsRecord, StepRecord
from queues.scheduler.usage import UsageRecord

Result = TypeVar("Result")


def reports(items: Iterable[Json]) -> Iterator[tuple[int, datetime, JobDetailsRecord]]:
    """Yields each job's id, submit time and details. The reply also holds an id's other runs."""
    return _each(items, lambda job, job_id, at: (job_id, at, _report(job)))


def usage(items: Iterable[Json]) -> list[UsageRecord]:
    return list(_each(items, _usage))


def _each(items: Iterable[Json], read: Callable[[Json, int, datetime], Result]) -> Iterator[Result]:
    try:
        for job in items:
            job_id, submitted_at = (
                fields.count(job, "job_id"),
                fields.moment(job, "time.submission"),
            )
            if job_id and submitted_at:
                yield read(job, job_id, submitted_at)
    except (KeyError, ValueError) as error:
        raise BackendError(f"slurmrestd's record of a step made no sense: {error}") from error


def _usage(job: Json, job_id: int, submitted_at: datetime) -> UsageRecord:
    energy_j = max(0, fields.resources(job, "tres.allocated").get("energy", 0)) or None
    summary = jobstats.readings(fields.text(job, "comment.administrator"))
    return UsageRecord.of(job_id, submitted_at, _report(job).steps, energy_j, summary)


def _report(job: Json) -> JobDetailsRecord:
    return JobDetailsRecord(
        requested_tres=history.resources(job, "requested"),
        steps=tuple(map(_step, fields.each(job, "steps"))),
        output_path=fields.text(job, "stdout"),
        error_path=fields.text(job, "stderr"),
    )


def _step(step: Json) -> StepRecord:
    state = job_fields.state(step, "state")
    ended = state in states.ENDED
    exit_code, exit_signal = job_fields.exit_status(step if ended else None, state)
    used = fields.resources(step, "tres.requested.total")  # despite its name
    cpu_time_s = sum(
        (fields.count(step, f"time.total.{unit}") or 0) / per_second
        for unit, per_second in (("seconds", 1), ("microseconds", 10**6))
    )
    return StepRecord(
        step_id=_id(step),
        name=fields.text(step, "step.name"),
        state=state,
        started_at=fields.moment(step, "time.start"),
        ran_s=fields.count(step, "time.elapsed") or 0,
        nodelist=hostlist.checked(fields.text(step, "nodes.range")),
        tasks=fields.small(step, "tasks.count"),
        # Where nothing gathers usage, the CPU time is zero and there is no memory.
        cpu_time_s=cpu_time_s if ended and ("mem" in used or cpu_time_s) else None,
        memory_mib=used_tres.mib(used, "mem"),
        task_memory_mib=used_tres.mib(fields.resources(step, "tres.requested.max"), "mem"),
        gpu_percent=used.get("gres/gpuutil"),
        gpu_memory_mib=used_tres.mib(used, "gres/gpumem"),
        exit_code=exit_code,
        exit_signal=exit_signal,
    )


def _id(step: Json) -> str:
    """Reads a step's id from `12.batch`, `batch` or `0`."""
    paths = "step.id.step_id", "step.id"
    if (number := fields.count(step, *paths)) is not None:
        return str(number)
    return fields.name(step, *paths).rpartition(".")[2]
