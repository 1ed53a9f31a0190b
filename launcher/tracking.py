"""Following a run's job. Its state comes from the collector; asking Slurm is the last resort."""

from datetime import timedelta

from django.utils import timezone

from launcher.core import figures
from launcher.models import Run
from queues import audit
from queues import tasks as queue_tasks
from queues.models import Job
from queues.slurm.backend import BackendError, Unreachable
from queues.slurm.records import Sighting
from queues.slurm.values import states

MAX_LOG_BYTES = 256 << 10
WATCHED_FOR = timedelta(seconds=30)
# Accounting, and a network file system, can each be this late.
PATIENCE = timedelta(seconds=90)

_CAUSES = {
    "TIMEOUT": "It reached its time limit.",
    "OUT_OF_MEMORY": "It ran out of memory.",
    "NODE_FAIL": "Its node failed.",
    "BOOT_FAIL": "Its node did not boot.",
    "PREEMPTED": "It was preempted by another job.",
    "DEADLINE": "It could not finish before its deadline.",
}


def job_of(run: Run) -> Job | None:
    jobs = run.cluster.jobs.filter(user=run.unix_user, name=run.job_name)
    return jobs.order_by("submitted_at").last()


def follow(run: Run) -> None:
    job = job_of(run)
    if job and job.state not in (Job.UNKNOWN, *states.CONTINUED):
        _adopt(run, job)
    elif _queue_was_read_since_sending(run):
        _look_further(run)

    is_watched = run.watched_at and timezone.now() - run.watched_at < WATCHED_FOR
    if run.state == Run.State.RUNNING and is_watched:
        was_complete = not _missing(run)
        _read_log(run)
        if not was_complete and not _missing(run):  # it is about to end
            queue_tasks.refresh(run.cluster)


def cancel(run: Run) -> None:
    if run.job_id is not None:
        run.backend.cancel(run.job_id, run.job_name)
        run.change(cancel_sent_at=timezone.now())
        audit.note(run.owner, "cancel", run.job_id, str(run), cluster=run.cluster)
        queue_tasks.refresh(run.cluster)


def finish(run: Run) -> None:
    """Slurm's final state decides, but a job that exits with 0 and measured nothing has failed."""
    unreadable = ""
    try:
        _read_log(run)
    except Unreachable:
        raise
    except BackendError as error:
        unreadable = f"Its log could not be read: {error}"
    missing = _missing(run)
    if run.job_state == "COMPLETED" and missing and _is_still_patient(run):
        return
    if run.job_state == "COMPLETED" and not missing:
        state, message = Run.State.SUCCEEDED, ""
    elif run.job_state == "COMPLETED":
        state, message = (
            Run.State.FAILED,
            f"It ended normally without measuring: {'; '.join(missing)}.",
        )
    elif run.job_state == "CANCELLED":
        state, message = Run.State.CANCELLED, ""
    elif run.job_state == Job.UNKNOWN:
        state, message = (
            Run.State.UNKNOWN,
            "The job left the queue, and Slurm has no record of its end.",
        )
    else:
        usual = f"It exited with status {run.exit_code}." if run.exit_code else "It was killed."
        state, message = Run.State.FAILED, _CAUSES.get(run.job_state, usual)
    run.change(state=state, message=f"{message} {unreadable}".strip())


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
    return run.cluster.sources.filter(name="jobs", read_at__gt=run.sent_at, failures=0).exists()


def _look_further(run: Run) -> None:
    in_accounting = bool(run.cluster.has_accounting)
    backend = run.backend
    if sighting := backend.find(run.job_name, since=run.created_at, in_accounting=in_accounting):
        _adopt(run, sighting)
    elif not in_accounting or not _is_still_patient(run):
        run.change(state=Run.State.ENDING, job_state=Job.UNKNOWN)


def _is_still_patient(run: Run) -> bool:
    now = timezone.now()
    run.change(doubted_at=run.doubted_at or now)
    return now - (run.doubted_at or now) < PATIENCE


def _read_log(run: Run) -> None:
    if tail := run.backend.read_file(run.log_path, MAX_LOG_BYTES):
        run.change(
            log=tail.text.replace("\0", "\N{REPLACEMENT CHARACTER}"),
            log_is_cut=tail.size_bytes > MAX_LOG_BYTES,
            figures=figures.read(run.template.spec, tail.text),
        )


def _missing(run: Run) -> list[str]:
    return [figure.label for figure, value in run.results if value is None]
