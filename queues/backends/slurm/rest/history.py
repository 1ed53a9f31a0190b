"""This module parses the jobs in `/slurmdb/jobs` that have ended."""

from collections.abc import Iterable

from queues.backends.slurm.rest import fields, job_fields
from queues.backends.slurm.rest.fields import Json
from queues.backends.slurm.values import printed_states
from queues.scheduler import hostlist, tres
from queues.scheduler.backend import ReadResult, read_each
from queues.scheduler.records import JobRecord

_ARRAY = "array.job_id", "array.task_id", "array.task"
_HET = "het.job_id", "het.job_offset"


def parse(items: Iterable[Json], user: str | None = None) -> ReadResult[JobRecord]:
    others = 0

    def is_wanted(job: Json) -> bool:
        nonlocal others
        is_anothers = bool(user) and _user(job) != user
        others += is_anothers
        return not is_anothers and bool(fields.amount(job, "time.end"))

    reading = read_each(filter(is_wanted, items), _job, job_fields.name_of)
    return ReadResult(reading.records, reading.unreadable, passed_over=others)


def resources(job: Json, which: str) -> str:
    """Returns the job's TRES as sacct prints them."""
    found = sorted(fields.resources(job, f"tres.{which}").items())
    return ",".join(f"{name}={n}{'M' if name == 'mem' else ''}" for name, n in found if n)


def _user(job: Json) -> str:
    return fields.text(job, "user") or fields.text(job, "association.user")


def _job(job: Json) -> JobRecord:
    state = job_fields.state(job, "state.current")
    nodelist = hostlist.checked(fields.text(job, "nodes"))
    submitted_at = fields.moment(job, "time.submission")
    if submitted_at is None:
        raise ValueError("it has no submit time")
    given = resources(job, "allocated") or resources(job, "requested")
    totals = tres.parse(given)
    exit_code, exit_signal = job_fields.exit_status(job if nodelist else None, state)
    return JobRecord(
        **job_fields.ids(job, _ARRAY, _HET),
        name=fields.text(job, "name"),
        user=_user(job),
        account=fields.text(job, "account"),
        partition=fields.text(job, "partition"),
        qos=fields.text(job, "qos"),
        state=printed_states.IN_ACCOUNTING.get(state, state),
        priority=fields.count_or_zero(job, "priority", most=2**32),
        submitted_at=submitted_at,
        eligible_at=fields.moment(job, "time.eligible"),
        started_at=fields.moment(job, "time.start") if nodelist else None,
        ended_at=fields.moment(job, "time.end"),
        ran_s=fields.count(job, "time.elapsed") if nodelist else None,
        time_limit_s=fields.minutes_s(job, "time.limit"),
        node_count=totals.nodes or fields.required_count(job, "allocation_nodes"),
        cpus=totals.cpus or fields.required_count(job, "required.CPUs"),
        memory_mib=totals.memory_mib,
        gpus=totals.gpus,
        gpu_types=tuple(totals.gpu_types),
        tres=given,
        nodelist=nodelist,
        reservation=fields.text(job, "reservation.name"),
        exit_code=exit_code,
        exit_signal=exit_signal,
        directory=fields.text(job, "working_directory"),
    )
