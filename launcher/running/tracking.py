"""Following a run's job. Its state comes from the collector; asking Slurm is the last resort."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from launcher.core import figures, stamps
from launcher.logs.findings import Findings, Status
from launcher.models import Run
from launcher.results import hardware, outcomes
from launcher.running import retries
from queues import tasks as queue_tasks
from queues.jobs import terms
from queues.models import Job
from queues.people import audit
from queues.slurm.backend import BackendError, Unreachable
from queues.slurm.records import Sighting
from queues.slurm.values import states

LIVE_BYTES = 256 << 10
WATCHED_FOR = timedelta(seconds=30)
# Accounting, and a network file system, can each be this late.
PATIENCE = timedelta(seconds=90)
UNREADABLE_FOR = timedelta(hours=6)  # a file system may be away for a while


def job_of(run: Run) -> Job | None:
    named = Job.objects.filter(name_key=terms.name_key(run.job_name), name=run.job_name)
    jobs = named.filter(cluster=run.cluster_id, user=run.unix_user)
    return jobs.order_by("submitted_at").last() if run.cluster_id and run.sent_at else None


def follow(run: Run) -> None:
    job = job_of(run)
    if job and job.state not in (Job.UNKNOWN, *states.CONTINUED):
        _adopt(run, job)
    elif _queue_was_read_since_sending(run):
        _look_further(run)

    is_watched = run.watched_at and timezone.now() - run.watched_at < WATCHED_FOR
    if run.state == Run.State.RUNNING and is_watched:
        _peek(run)


def cancel(run: Run) -> None:
    if run.job_id is not None:
        run.backend.cancel(run.job_id, run.job_name)
        run.change(cancel_sent_at=timezone.now())
        audit.note(run.sweep.owner, "cancel", run.job_id, str(run), cluster=run.its_cluster)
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
    if run.job_state == "COMPLETED" and is_unfinished and _is_still_patient(run):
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


def _adopt(run: Run, job: Job | Sighting) -> None:
    if job.state in states.ENDED:
        state = Run.State.ENDING
    else:
        state = Run.State.QUEUED if job.state in states.WAITING else Run.State.RUNNING
    run.change(
        state=state,
        job_id=job.job_id,
        job_state=job.state,
        nodelist=job.nodelist or (run.nodelist if state != Run.State.QUEUED else ""),
        started_at=job.started_at,
        ended_at=job.ended_at,
        exit_code=job.exit_code,
        doubted_at=None,
    )


def _queue_was_read_since_sending(run: Run) -> bool:
    return run.its_cluster.sources.filter(name="jobs", read_at__gt=run.sent_at, failures=0).exists()


def _look_further(run: Run) -> None:
    """With accounting, the collector is given time to find it, for all runs in one call."""
    in_accounting = bool(run.its_cluster.has_accounting)
    if run.job_state == Job.UNKNOWN and not run.doubted_at:  # there has been an outage since
        run.change(job_state="")
    if in_accounting and _is_still_patient(run):
        return
    if sighting := run.backend.find(
        run.job_name, since=run.created_at, in_accounting=in_accounting
    ):
        _adopt(run, sighting)
    elif in_accounting and run.job_state != Job.UNKNOWN:
        # Accounting that has only just come back has yet to hear from the controller.
        run.change(job_state=Job.UNKNOWN, doubted_at=timezone.now())
    else:
        run.change(state=Run.State.ENDING, job_state=Job.UNKNOWN)


def _is_still_patient(run: Run) -> bool:
    now = timezone.now()
    run.change(doubted_at=run.doubted_at or now)
    return now - (run.doubted_at or now) < PATIENCE


def _peek(run: Run) -> None:
    if tail := run.backend.read_file(run.log_path, LIVE_BYTES):
        findings = _judge(run, tail.text, {"gpu_model": run.values["gpu_model"]}, None)
        outcomes.keep(run, tail.text, Findings(curves=findings.curves))
        run.change(figures=findings.figures)
        if stamps.has_end(tail.text):
            queue_tasks.refresh(run.its_cluster)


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
