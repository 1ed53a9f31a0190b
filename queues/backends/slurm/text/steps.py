"""This module parses `sacct`'s records of jobs' steps, and of what they used."""

import re
from collections.abc import Iterable
from datetime import datetime

from queues.backends.slurm.text import history
from queues.backends.slurm.text.formats import Row
from queues.backends.slurm.values import numbers
from queues.scheduler import hostlist, parsing, states
from queues.scheduler.backend import BackendError
from queues.scheduler.parsing import present
from queues.scheduler.records import JobDetailsRecord, StepRecord, UsageRecord

COLUMNS: tuple[str, ...] = (
    *("JobIDRaw", "State", "Submit", "Start", "ElapsedRaw", "NodeList", "NTasks", "TotalCPU"),
    *("TRESUsageInTot", "ExitCode", "ReqTRES", "JobName"),
)
COLUMNS_WITH_PATHS = (*COLUMNS, "StdOut", "StdErr")  # from 24.05

_MEMORY_BYTES = re.compile(r"(?:^|,)mem=([0-9]{1,18})(?:,|$)")


def _jobs(rows: Iterable[Row]) -> dict[tuple[int, datetime], tuple[Row, list[StepRecord]]]:
    """The reply also holds an id's other runs and a job's siblings, each before its steps."""
    jobs: dict[tuple[int, datetime], tuple[Row, list[StepRecord]]] = {}
    steps: list[StepRecord] = []
    try:
        for row in rows:
            if "." in row["JobIDRaw"]:
                steps.append(_step(row))
                continue
            steps = []
            if submitted_at := numbers.timestamp(row["Submit"]):
                jobs[parsing.whole(row["JobIDRaw"]), submitted_at] = row, steps
    except ValueError as error:
        raise BackendError(f"sacct's answer made no sense: {error}") from error
    return jobs


def parse(rows: Iterable[Row], job_id: int, submitted_at: datetime) -> JobDetailsRecord | None:
    if not (found := _jobs(rows).get((job_id, submitted_at))):
        return None
    job, steps = found
    return JobDetailsRecord(
        requested_tres=present(job["ReqTRES"]),
        steps=tuple(steps),
        output_path=present(job.get("StdOut", "")),
        error_path=present(job.get("StdErr", "")),
    )


def parse_usage(rows: Iterable[Row]) -> list[UsageRecord]:
    return [UsageRecord.of(*key, steps) for key, (_, steps) in _jobs(rows).items()]


def _step(row: Row) -> StepRecord:
    state = history.state_of(row)
    ended = state in states.ENDED
    exit_code, exit_signal = numbers.exit_status(row["ExitCode"] if ended else "")
    # Where nothing gathers usage, Slurm prints a CPU time of zero and no memory.
    memory = _MEMORY_BYTES.search(row["TRESUsageInTot"])
    cpu_time_s = parsing.duration_s(row["TotalCPU"])
    cpu_time_s = cpu_time_s and parsing.plausible(cpu_time_s)
    return StepRecord(
        step_id=row["JobIDRaw"].partition(".")[2],
        name=row["JobName"],
        state=state,
        started_at=numbers.timestamp(row["Start"]),
        ran_s=numbers.counter(row["ElapsedRaw"]) or 0,
        nodelist=hostlist.checked(row["NodeList"]),
        tasks=parsing.whole(row["NTasks"]) if row["NTasks"] else None,
        cpu_time_s=cpu_time_s if ended and (memory or cpu_time_s) else None,
        memory_mib=int(memory[1]) / 1024**2 if memory and int(memory[1]) else None,
        exit_code=exit_code,
        exit_signal=exit_signal,
    )
