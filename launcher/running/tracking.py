"""This module follows a run's job in the collector's data, and asks Slurm only as a last resort."""

from datetime import timedelta

from django.utils import timezone

from launcher.models import Run
from launcher.running import owner_access
from queues import tasks as queue_tasks
from queues.access import audit
from queues.jobs import search_index
from queues.models import Job
from queues.scheduler import states
from queues.scheduler.records import JobRecord

# Accounting, and a network file system, can each be this late.
GRACE_PERIOD = timedelta(seconds=90)


def job_of(run: Run) -> Job | None:
    named = Job.objects.filter(name_key=search_index.name_key(run.job_name), name=run.job_name)
    jobs = named.filter(cluster=run.cluster_id, user=run.unix_user)
    return jobs.order_by("submitted_at").last() if run.cluster_id and run.sent_at else None


def follow(run: Run) -> None:
    job = job_of(run)
    if job and job.state not in (Job.UNKNOWN, *states.CONTINUED):
        _adopt(run, job)
    elif _queue_was_read_since_sending(run):
        _search_for_job(run)


def cancel(run: Run) -> None:
    if run.job_id is not None:
        owner_access.backend(run).cancel(run.job_id, run.job_name)
        run.change(cancel_sent_at=timezone.now())
        audit.note(run.sweep.owner, "cancel", run.job_id, str(run), cluster=run.required_cluster)
        queue_tasks.refresh(run.required_cluster)


def _adopt(run: Run, job: Job | JobRecord) -> None:
    if job.state in states.ENDED:
        state = Run.State.ENDING
    else:
        state = Run.State.QUEUED if job.state in states.WAITING else Run.State.RUNNING
    is_cut = job.is_exit_code_in_doubt and run.required_cluster.cuts_exit_codes
    run.change(
        state=state,
        job_id=job.job_id,
        job_state=job.state,
        nodelist=job.nodelist or (run.nodelist if state != Run.State.QUEUED else ""),
        started_at=job.started_at,
        ended_at=job.ended_at,
        exit_code=None if is_cut else job.exit_code,
        doubted_at=None,
    )


def _queue_was_read_since_sending(run: Run) -> bool:
    return run.required_cluster.sources.filter(
        name="jobs", read_at__gt=run.sent_at, failures=0
    ).exists()


def _search_for_job(run: Run) -> None:
    """Asks Slurm for the job, after giving the collector time to find it in accounting."""
    in_accounting = bool(run.required_cluster.has_accounting)
    if run.job_state == Job.UNKNOWN and not run.doubted_at:  # there has been an outage since
        run.change(job_state="")
    if in_accounting and is_in_grace_period(run):
        return
    if sighting := owner_access.backend(run).find(
        run.job_name, since=run.created_at, in_accounting=in_accounting
    ):
        _adopt(run, sighting)
    elif in_accounting and run.job_state != Job.UNKNOWN:
        # Accounting that has only just come back has yet to hear from the controller.
        run.change(job_state=Job.UNKNOWN, doubted_at=timezone.now())
    else:
        run.change(state=Run.State.ENDING, job_state=Job.UNKNOWN)


def is_in_grace_period(run: Run) -> bool:
    now = timezone.now()
    run.change(doubted_at=run.doubted_at or now)
    return now - (run.doubted_at or now) < GRACE_PERIOD
