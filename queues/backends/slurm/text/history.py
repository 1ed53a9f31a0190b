"""This module parses `sacct`'s records of jobs, and builds the options that select them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from queues.backends.slurm.text.formats import Row
from queues.backends.slurm.values import numbers, printed_states
from queues.scheduler import hostlist, job_ids, parsing, states, tres
from queues.scheduler.backend import BackendError, ReadResult, read_each
from queues.scheduler.parsing import present
from queues.scheduler.records import JobRecord

COLUMNS = (
    *("JobIDRaw", "JobID", "User", "Account", "Partition", "QOS", "State", "Priority"),
    *("Submit", "Eligible", "Start", "End", "ElapsedRaw", "Timelimit", "NNodes", "NCPUS"),
    *("AllocTRES", "ReqTRES", "NodeList", "Reservation", "ExitCode", "WorkDir", "JobName"),
)
RUN_TIME_COLUMNS = ("JobIDRaw", "Submit", "ElapsedRaw")
# With these, a window selects by the time of the end, and takes in jobs that were never eligible.
_FINAL_STATES = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,RV,TO"


def ended(user: str | None, start: datetime, end: datetime | None) -> list[str]:
    which = f"--state={_FINAL_STATES}", f"--user={user}" if user else "--allusers"
    return ["--allocations", "--duplicates", *_window(start, end), *which]


def named(name: str, start: datetime, end: datetime | None) -> list[str]:
    return ["--allocations", f"--name={name}", *_window(start, end)]


def with_ids(ids: Sequence[int]) -> list[str]:
    return ["--duplicates", "--allusers", f"--jobs={','.join(map(str, ids))}"]


def truncated(ids: Sequence[int], start: datetime, end: datetime) -> list[str]:
    return ["--allocations", "--truncate", *_window(start, end), *with_ids(ids)]


def parse_run_times(rows: Iterable[Row]) -> dict[tuple[int, datetime], int]:
    return {
        (int(row["JobIDRaw"]), submitted_at): int(row["ElapsedRaw"])
        for row in rows
        if row["JobIDRaw"].isdecimal() and row["ElapsedRaw"].isdecimal()
        if (submitted_at := numbers.timestamp(row["Submit"]))
    }


def _window(start: datetime, end: datetime | None) -> list[str]:
    """Writes the times in UTC, since sacct runs with TZ=UTC like every command."""
    times = {"starttime": start, "endtime": end}
    return [f"--{key}={at.astimezone(UTC):%Y-%m-%dT%H:%M:%S}" for key, at in times.items() if at]


def state_of(row: Row) -> str:
    return row["State"].partition(" ")[0]  # CANCELLED by 12


def parse(rows: Iterable[Row]) -> ReadResult[JobRecord]:
    """Reads the jobs that have ended."""
    over = (row for row in rows if row["End"].isdecimal())
    return read_each(over, _job, lambda row: row["JobIDRaw"])


def latest(rows: Iterable[Row]) -> JobRecord | None:
    """Reads the last job, ended or not. If that one was requeued, it still counts as waiting."""
    if not (listed := list(rows)):
        return None
    try:
        job, state = _job(listed[-1]), state_of(listed[-1])
    except ValueError as error:
        raise BackendError(f"sacct's answer made no sense: {error}") from error
    return job if state in states.ENDED else replace(job, state=state, exit_code=None)


def _job(row: Row) -> JobRecord:
    printed_id = job_ids.parse(row["JobID"])
    state, nodelist = state_of(row), hostlist.checked(row["NodeList"])
    submitted_at = numbers.timestamp(row["Submit"])
    if submitted_at is None:
        raise ValueError("it has no submit time")
    resources = present(row["AllocTRES"]) or present(row["ReqTRES"])
    totals = tres.parse(resources)
    exit_code, exit_signal = numbers.exit_status(row["ExitCode"] if nodelist else "")
    return JobRecord(
        job_id=parsing.whole(row["JobIDRaw"]),
        display_id=row["JobID"],
        array_job_id=printed_id.job_id if printed_id.is_array else None,
        task_count=printed_id.task_count,
        het_job_id=None if printed_id.het_offset is None else printed_id.job_id,
        name=row["JobName"],
        user=row["User"],
        account=present(row["Account"]),
        partition=row["Partition"],
        qos=present(row["QOS"]),
        state=printed_states.IN_ACCOUNTING.get(state, state),
        priority=parsing.whole(row["Priority"] or 0),
        submitted_at=submitted_at,
        eligible_at=numbers.timestamp(row["Eligible"]),
        started_at=numbers.timestamp(row["Start"]) if nodelist else None,
        ended_at=numbers.timestamp(row["End"]),
        ran_s=numbers.counter(row["ElapsedRaw"]) if nodelist else None,
        time_limit_s=parsing.duration_s(row["Timelimit"]),
        node_count=totals.nodes or parsing.whole(row["NNodes"]),
        cpus=totals.cpus or parsing.whole(row["NCPUS"]),
        memory_mib=totals.memory_mib,
        gpus=totals.gpus,
        gpu_types=tuple(totals.gpu_types),
        tres=resources,
        nodelist=nodelist,
        reservation=present(row["Reservation"]),
        exit_code=exit_code,
        is_exit_code_in_doubt=bool(exit_code) or (state == "FAILED" and not exit_signal),
        exit_signal=exit_signal,
        directory=row["WorkDir"],
    )
