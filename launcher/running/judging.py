"""Reading a run's log from its cluster, and storing what it says."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from launcher.core import figures, stamps
from launcher.logs.findings import Findings, Status
from launcher.models import Run
from launcher.results import hardware, outcomes
from launcher.running import retries, tracking
from queues import tasks as queue_tasks
from queues.models import Job
from queues.slurm.backend import BackendError, Unreachable

LIVE_BYTES = 256 << 10
WATCHED_FOR = timedelta(seconds=30)
UNREADABLE_FOR = timedelta(hours=6)  # a file system may be away for a while


def peek(run: Run) -> None:
    """The figures so far, while somebody is watching."""
    is_watched = run.watched_at and timezone.now() - run.watched_at < WATCHED_FOR
    if is_watched and (tail := run.backend.read_file(run.log_path, LIVE_BYTES)):
        findings = _judge(run, tail.text, {"gpu_model": run.values["gpu_model"]}, None)
        outcomes.keep(run, tail.text, Findings(curves=findings.curves))
        run.change(figures=findings.figures)
        if stamps.has_end(tail.text):
            queue_tasks.refresh(run.its_cluster)


def finish(run: Run) -> None:
    """Slurm's final state decides, and the log says why, and whether it measured what was asked."""
    unreadable = log = ""
    try:
        log = _whole_log(run)
    except BackendError as error:
        since = run.ended_at or run.sent_at or run.created_at
        if isinstance(error, Unreachable) or timezone.now() - since < UNREADABLE_FOR:
            raise
        unreadable = f" Its log could not be read: {error}"
    described = hardware.describe(run, stamps.last_start(log))
    asked = {"gpu_model": described["gpu_model"]}
    findings = _judge(run, log, asked, None if run.job_state == Job.UNKNOWN else run.job_state)
    is_unfinished = findings.status == Status.INVALID and not stamps.has_end(log)
    if run.job_state == "COMPLETED" and is_unfinished and tracking.is_still_patient(run):
        return
    outcome = outcomes.of(findings)
    if run.job_state == Job.UNKNOWN and outcome["state"] != Run.State.FAILED:
        lost = "The job left the queue, and Slurm has no record of its end."
        outcome |= {"state": Run.State.UNKNOWN, "cause": "", "message": lost}
    elif unreadable and outcome["state"] == Run.State.INVALID:
        outcome |= {"state": Run.State.UNKNOWN, "cause": "", "message": "It ended normally."}
    outcome["message"] = f"{outcome['message']}{unreadable}".strip()
    with transaction.atomic():
        outcomes.keep(run, log, findings)
        run.change(**outcome, **described, slurm_version=run.its_cluster.version, doubted_at=None)
        retries.retry_if_transient(run, findings.failed_node)


def _whole_log(run: Run) -> str:
    """Of one that is too large to judge, its two ends."""
    backend, half = run.backend, outcomes.MAX_JUDGED_BYTES // 2
    end = backend.read_file(run.log_path, half)
    if end is None or not end.start:
        return end.text if end else ""
    start = backend.read_file(run.log_path, min(half, end.start), 0)
    return f"{start.text if start else ''}{outcomes.GAP * (end.start > half)}{end.text}"


def _judge(run: Run, log: str, more: dict[str, str], state: str | None) -> Findings:
    asked = run.sweep.constants | run.values | more
    spec = run.sweep.template.spec
    return figures.judge(spec, stamps.last_start(log), asked, state, run.exit_code)
