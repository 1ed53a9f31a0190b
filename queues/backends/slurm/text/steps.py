"""This module parses `sacct`'s records of jobs' steps, and of what they used."""

from collections.abc import Iterable
from datetime import datetime

from queues.backends.slurm.text import history
from queues.backends.slurm.text.formats import Row
from queues.backends.slurm.values import jobstats, numbers, used_tres
from queues.scheduler import hostlist, parsing, states
from queues.scheduler.backend import BackendError
from queues.scheduler.parsing import present
from queues.scheduler.records import JobDetailsRecord, StepRecord
from queues.scheduler.usage import UsageRecord

COLUMNS: tuple[str, ...] = (
    *("JobIDRaw", "State", "Submit", "Start", "ElapsedRaw", "NodeList", "NTasks", "TotalCPU"),
    *("TRESUsageInTot", "TRESUsageInMax", "ConsumedEnergyRaw", "ExitCode", "ReqTRES"),
    *("AdminComment", "JobName"),
)
COLUMNS_WITH_PATHS = (*COLUMNS, "StdOut", "StdErr")  # from 24.05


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


def by_job(rows: Iterable[Row]) -> dict[tuple[int, datetime], list[StepRecord]]:
    return {key: steps for key, (_, steps) in _jobs(rows).items()}


def parse_usage(rows: Iterable[Row]) -> list[UsageRecord]:
    return [
        UsageRecord.of(*key, steps, _energy_j(job), jobstats.readings(job["AdminComment"]))
        for key, (job, steps) in _jobs(rows).items()
    ]


def _energy_j(job: Row) -> int | None:
    text = job["ConsumedEnergyRaw"]
    return (numbers.counter(text) or None) if numbers.is_count(text) else None


def _step(row: Row) -> StepRecord:
    state = history.state_of(row)
    ended = state in states.ENDED
    exit_code, exit_signal = numbers.exit_status(row["ExitCode"] if ended else "")
    # Where nothing gathers usage, Slurm prints a CPU time of zero and no memory.
    used = used_tres.amounts(row["TRESUsageInTot"])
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
        cpu_time_s=cpu_time_s if ended and ("mem" in used or cpu_time_s) else None,
        memory_mib=used_tres.mib(used, "mem"),
        task_memory_mib=used_tres.mib(used_tres.amounts(row["TRESUsageInMax"]), "mem"),
        gpu_percent=used.get("gres/gpuutil"),
        gpu_memory_mib=used_tres.mib(used, "gres/gpumem"),
        exit_code=exit_code,
        exit_signal=exit_signal,
    )
