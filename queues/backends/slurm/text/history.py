"""Parses `sacct`'s records of jobs that have ended."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from queues.backends.slurm.text import accounting, formats
from queues.backends.slurm.values import numbers, printed_states
from queues.scheduler import hostlist, job_ids, parsing, tres
from queues.scheduler.backend import ReadResult, read_each
from queues.scheduler.parsing import present
from queues.scheduler.records import JobRecord

COLUMNS = (
    *("JobIDRaw", "JobID", "User", "Account", "Partition", "QOS", "State", "Priority"),
    *("Submit", "Eligible", "Start", "End", "ElapsedRaw", "Timelimit", "NNodes", "NCPUS"),
    *("AllocTRES", "ReqTRES", "NodeList", "Reservation", "ExitCode", "WorkDir", "JobName"),
)
# With these, a window selects by the time of the end, and takes in jobs that were never eligible.
_FINAL_STATES = "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,RV,TO"


def command(filters: Sequence[str], delimiter: str) -> list[str]:
    return [*accounting.sacct(COLUMNS, delimiter), "--allocations", "--duplicates", *filters]


def ended(user: str | None, delimiter: str, start: datetime, end: datetime | None) -> list[str]:
    whose = f"--user={user}" if user else "--allusers"
    return command([*accounting.window(start, end), f"--state={_FINAL_STATES}", whose], delimiter)


def with_ids(ids: Sequence[int]) -> list[str]:
    return ["--allusers", f"--jobs={','.join(map(str, ids))}"]


def parse(text: str, delimiter: str) -> ReadResult[JobRecord]:
    over = (row for row in formats.rows(text, delimiter, COLUMNS) if row["End"].isdecimal())
    return read_each(over, _job, lambda row: row["JobIDRaw"])


def _job(row: Mapping[str, str]) -> JobRecord:
    printed_id = job_ids.parse(row["JobID"])
    state, nodelist = accounting.state(row["State"]), hostlist.checked(row["NodeList"])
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
        exit_signal=exit_signal,
        directory=row["WorkDir"],
    )
