"""This module makes up the log of a simulated job from its state. A log only ever grows."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from queues.backends.demo import programs, records, samples, site
from queues.backends.demo.world import Job, Program, World
from queues.scheduler import output_paths

_STEP_S = 4
_STEPS_PER_BAR = 15
_BAR_WIDTH = 30
_YELLOW, _GREEN, _CYAN, _PLAIN = "\x1b[33m", "\x1b[32m", "\x1b[36m", "\x1b[0m"
_NOTICE = (
    f"{_YELLOW}This job is simulated: its script is not run, and this log is made up.{_PLAIN}\n"
)


@dataclass
class Log:
    job: Job
    program: Program
    now: int
    has_output: bool
    has_errors: bool

    @property
    def written_at(self) -> int:
        return self.job.ended_at or self.now

    @cached_property
    def data(self) -> bytes:
        job, text = self.job, _NOTICE
        if self.has_output:
            events = [*(_notebook if self.program.is_notebook else _progress)(job, self.written_at)]
            events += [(at + 0.5, f"\nReceived SIG{name}.\n") for at, name in job.signals]
            text += f"Job {records.display_id(job)} starts on {job.placements[0].node}.\n"
            text += "".join(part for _, part in sorted(events, key=lambda event: event[0]))
            text += "\n" if job.ended_at and not text.endswith("\n") else ""
            text += f"{_GREEN}Done.{_PLAIN}\n" if job.state == "COMPLETED" else ""
        return (text + (_last_words(job, self.program) if self.has_errors else "")).encode()


def by_path(world: World, home: Path, now: int) -> dict[Path, Log]:
    """Returns the logs by path. If several jobs write to one path, the last to start wins."""
    found = {}
    for job in sorted(world.jobs, key=lambda job: (job.started_at, job.id)):
        if job.started_at and (batch := samples.batch_of(job)):
            record = _Named(job, str(home / batch.folder))
            output, errors = (
                Path(os.path.normpath(output_paths.candidates(pattern, record)[0]))
                for pattern in (batch.output, batch.error or batch.output)
            )
            for path in {output, errors}:
                found[path] = Log(job, batch.program, now, path == output, path == errors)
    return found


class _Named:
    """This class holds the values that fill patterns such as %j in a log's path."""

    def __init__(self, job: Job, directory: str) -> None:
        self.job_id, self.array_job_id = job.id, job.array_id
        self.display_id, self.directory = records.display_id(job), directory
        self.name, self.user = job.name, job.user
        self.nodelist, self.restarts = job.placements[0].node, job.restarts


def _progress(job: Job, until: int) -> Iterator[tuple[float, str]]:
    """Yields each state of a progress bar with its time. A job that will fail stops short."""
    steps = max(1, job.runs_s // _STEP_S) * (2 if job.fate == "COMPLETED" else 3) // 2
    bars = -(-steps // _STEPS_PER_BAR)
    for step in range(min(steps, (until - job.started_at) // _STEP_S)):
        bar, done = divmod(step, _STEPS_PER_BAR)
        done, total = done + 1, min(_STEPS_PER_BAR, steps - bar * _STEPS_PER_BAR)
        filled = ("█" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH)
        text = f"\rPart {bar + 1}/{bars} |{_CYAN}{filled}{_PLAIN}| {done}/{total}"
        yield job.started_at + (step + 1) * _STEP_S, text + "\n" * (done == total)


def _notebook(job: Job, until: int) -> Iterator[tuple[float, str]]:
    def line(at: int, text: str) -> tuple[int, str]:
        return at, f"{_GREEN}[I {site.moment(at):%Y-%m-%d %H:%M:%S} ServerApp]{_PLAIN} {text}\n"

    yield line(job.started_at, "Jupyter Server is running at:")
    yield line(job.started_at, f"http://{job.placements[0].node}:8888/lab?token=simulated")
    for at in range(job.started_at + 120, until + 1, 120):
        yield line(at, "Saving file at /explore.ipynb")


def _last_words(job: Job, program: Program) -> str:
    node, at = job.placements[0].node, f"{site.moment(job.ended_at):%Y-%m-%dT%H:%M:%S}"
    cancelled = f"slurmstepd: error: *** JOB {job.id} ON {node} CANCELLED AT {at}"
    match job.state:
        case "CANCELLED":
            return f"{cancelled} ***\n"
        case "TIMEOUT":
            is_early = job.runs_s < job.limit_s
            skipped = "The demo skips ahead to the time limit.\n" * is_early
            return f"{skipped}{cancelled} DUE TO TIME LIMIT ***\n"
        case "OUT_OF_MEMORY":
            return (
                f"slurmstepd: error: Detected 1 oom_kill event in StepId={job.id}.batch. "
                "Some of the step tasks have been OOM Killed.\n"
            )
        case "FAILED" if job.exit and job.exit[0]:
            return program.error if program.exit_code else programs.mishap(job)
    return ""
