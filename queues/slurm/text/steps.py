"""`sacct`, for one job's steps and what they used."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from queues.slurm.backend import BackendError
from queues.slurm.records import ReportRecord, StepRecord
from queues.slurm.text import accounting
from queues.slurm.values import numbers, present, states

COLUMNS: tuple[str, ...] = (
    *("JobIDRaw", "State", "Submit", "Start", "ElapsedRaw", "NodeList", "NTasks", "TotalCPU"),
    *("TRESUsageInTot", "ExitCode", "ReqTRES", "JobName"),
)
COLUMNS_WITH_PATHS = (*COLUMNS, "StdOut", "StdErr")  # from 24.05

_MEMORY_BYTES = re.compile(r"(?:^|,)mem=([0-9]+)(?:,|$)")

Row = Mapping[str, str]


def command(job_id: int, columns: Sequence[str], delimiter: str) -> list[str]:
    return [*accounting.sacct(columns, delimiter), "--duplicates", "--allusers", f"--jobs={job_id}"]


def parse(rows: Iterable[Row], job_id: int, submitted_at: datetime) -> ReportRecord | None:
    """The reply also holds the id's other runs and the job's siblings, each before its steps."""
    job, steps, is_ours = None, [], False
    try:
        for row in rows:
            if "." not in row["JobIDRaw"]:
                key = row["JobIDRaw"], numbers.timestamp(row["Submit"])
                is_ours = key == (str(job_id), submitted_at)
                job = row if is_ours else job
            elif is_ours:
                steps.append(_step(row))
    except ValueError as error:
        raise BackendError(f"sacct's answer made no sense: {error}") from error
    if job is None:
        return None
    return ReportRecord(
        requested_tres=present(job["ReqTRES"]),
        steps=tuple(steps),
        output_path=present(job.get("StdOut", "")),
        error_path=present(job.get("StdErr", "")),
    )


def _step(row: Row) -> StepRecord:
    state = accounting.state(row["State"])
    ended = state in states.ENDED
    exit_code, exit_signal = numbers.exit_status(row["ExitCode"] if ended else "")
    # Where nothing gathers usage, Slurm prints a CPU time of zero and no memory.
    memory = _MEMORY_BYTES.search(row["TRESUsageInTot"])
    cpu_time_s = numbers.duration_s(row["TotalCPU"])
    return StepRecord(
        step_id=row["JobIDRaw"].partition(".")[2],
        name=row["JobName"],
        state=state,
        started_at=numbers.timestamp(row["Start"]),
        ran_s=int(row["ElapsedRaw"]),
        nodelist=present(row["NodeList"]),
        tasks=int(row["NTasks"]) if row["NTasks"] else None,
        cpu_time_s=cpu_time_s if ended and (memory or cpu_time_s) else None,
        memory_mib=int(memory[1]) / 1024**2 if memory and int(memory[1]) else None,
        exit_code=exit_code,
        exit_signal=exit_signal,
    )
