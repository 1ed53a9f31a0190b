"""This module submits a run to Slurm at most once.

A run is claimed before sbatch starts, and stays unconfirmed unless Slurm answers plainly. So a
timeout, a dropped connection and a worker's death all end in the same place: looking for the job. A
restore leads there too, with runs that have no time of sending.
"""

import contextlib
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from launcher import catalog
from launcher.core import archives, check_script, script
from launcher.core.names import LOG
from launcher.core.resources import Resources
from launcher.models import Run, RunOutput
from launcher.models.runs import new_tag
from launcher.planning import directories
from launcher.running import checks, dispatch, owner_access
from queues import tasks as queue_tasks
from queues.access import audit
from queues.access.identities import identity
from queues.scheduler.backend import BackendError, Unreachable
from queues.scheduler.submissions import Outcome, StagedFile, Submission, SubmitResult

MAX_SENDS = 3
# A sender that we have lost sight of may still log in, stage its files and run sbatch.
TIMEOUTS_TO_GIVE_UP = 5
# So long after that, no copy of the request can arrive: munge's credentials have expired.
RESEND_AFTER = timedelta(minutes=5)
# A controller that has just woken may answer our question before it reads the request.
MISSING_FOR = timedelta(seconds=30)
POSTPONE_FOR = timedelta(seconds=30)


def rendered(run: Run) -> script.Rendered:
    sweep, cluster = run.sweep, run.required_cluster
    software = catalog.software(cluster.name, sweep.template_name)
    where = (software, run.directory, identity(sweep.owner, cluster).home)
    if sweep.is_check:
        template, values = checks.subject(sweep)
        job = script.Job(template, values, *where)
        return check_script.render(job, Resources.of(run.values))
    return script.render(sweep.template, sweep.constants | run.values, *where)


def send(run: Run) -> None:
    try:
        made = rendered(run)
    except ValueError as error:
        ready = Run.objects.filter(pk=run.pk, state=Run.State.READY)
        ready.update(state=Run.State.REFUSED, message=str(error), sent_at=timezone.now())
        dispatch.pause_if_all_are_refused(run.sweep)
        return
    _keep_script(run, made)
    submission = Submission(
        name=run.job_name,
        script=made.script,
        directory=run.directory,
        log_path=run.log_path,
        files=_files(run, made),
    )
    claim = {"state": Run.State.UNCONFIRMED, "sent_at": timezone.now(), "doubted_at": None}
    ready = Run.objects.filter(pk=run.pk, state=Run.State.READY)
    if not ready.update(sends=F("sends") + 1, message="", trouble="", **claim):
        return
    run.refresh_from_db(fields=[*claim, "sends", "cancel_asked_at"])
    try:
        result = owner_access.backend(run).submit(submission)
    except BackendError as error:
        is_passing = isinstance(error, Unreachable)
        result = SubmitResult(
            outcome=Outcome.REJECTED, message=str(error), may_pass_later=is_passing
        )
    _record(run, result)


def _files(run: Run, made: script.Rendered) -> tuple[StagedFile, ...]:
    """Returns the files to stage. The template's files replace uploaded ones of the same name."""
    uploaded = [f for one in run.sweep.uploads.all() for f in archives.unpack(bytes(one.packed))]
    texts = {**made.copies, **made.files, "job.sh": made.script}
    ours = [StagedFile(name, text.encode(), text.startswith("#!")) for name, text in texts.items()]
    return (*(file for file in uploaded if file.path not in (*texts, LOG)), *ours)


@transaction.atomic
def _record(run: Run, result: SubmitResult) -> None:
    sweep, now = run.sweep, timezone.now()
    # A job that comes so late that it was given up on is still the run's, until it is sent again.
    if _was_superseded(run, *(Run.UNSENT if result.outcome == Outcome.ACCEPTED else ())):
        return
    # Somebody is watching a single run, and would rather know than have it start next week.
    if result.may_pass_later and not (sweep.is_single and run.attempt == 1):
        later = {"trouble": result.message, "due_at": now + POSTPONE_FOR, "sends": run.sends - 1}
        _return_to_planned(run, **later)
        return
    if result.outcome == Outcome.ACCEPTED:
        run.change(
            state=Run.State.QUEUED,
            job_id=result.job_id,
            remarks=result.message,
            doubted_at=None,
            sent_at=now,
        )
        queue_tasks.refresh(run.required_cluster)
    elif result.outcome == Outcome.UNKNOWN:
        message = f"Slurm did not confirm it, so we are looking for the job. {result.message}"
        run.change(message=message, sent_at=now)  # sbatch may have been trying until now
    else:
        run.change(state=Run.State.REFUSED, message=result.message)
        dispatch.pause_if_all_are_refused(sweep)
    detail = f"{run}, {sweep.template_name}: {result.outcome} {result.message}".strip()
    audit.note(sweep.owner, "submit", result.job_id or "", detail, cluster=run.required_cluster)


def _return_to_planned(run: Run, **fields: object) -> None:
    """Plans a run again, or cancels it if that was asked for. The run must have no job."""
    wanted = Run.objects.filter(pk=run.pk, cancel_asked_at=None)
    if wanted.update(state=Run.State.PLANNED, message="", **fields):
        run.state = Run.State.PLANNED
    else:
        message = "It never reached Slurm."
        run.change(state=Run.State.CANCELLED, ended_at=timezone.now(), message=message)


def _was_superseded(run: Run, *harmless: str) -> bool:
    """Tells whether the run changed while Slurm was slow, and otherwise locks its row.

    That can happen if this worker's lease runs out. A change to a `harmless` state does not count.
    """
    states = (Run.State.UNCONFIRMED, *harmless)
    if Run.objects.filter(pk=run.pk, state__in=states, sends=run.sends).select_for_update():
        return False
    run.refresh_from_db()
    return True


def confirm(run: Run) -> None:
    """Adopts the job if there is any trace of it, and sends it again only if it cannot exist."""
    backend, now = owner_access.backend(run), timezone.now()
    in_accounting = bool(run.required_cluster.has_accounting)
    sighting = backend.find(run.job_name, since=run.created_at, in_accounting=in_accounting)
    is_traced = sighting or backend.read_file(run.log_path, 1)
    with transaction.atomic():
        if _was_superseded(run):
            return
        if is_traced:
            _adopt(run, sighting.job_id if sighting else None, now)
        elif run.sent_at is None:
            _plan_again(run)
        elif run.doubted_at is None:
            run.change(doubted_at=now)
        elif now - run.doubted_at < MISSING_FOR or _may_still_arrive(run, now):
            return
        elif run.sends >= MAX_SENDS:
            message = f"Slurm confirmed none of {run.sends} attempts, and has no such job."
            run.change(state=Run.State.REFUSED, message=message)
        else:
            _return_to_planned(run, doubted_at=None, due_at=now)


def _plan_again(run: Run) -> None:
    """Gives a restored run a new tag, in case the backed-up instance still uses the old one."""
    tag = new_tag()
    directory = directories.sibling(run.directory, run.sweep.template_name, tag)
    _return_to_planned(run, tag=tag, directory=directory, trouble="", due_at=timezone.now())


def _keep_script(run: Run, made: script.Rendered) -> None:
    RunOutput.objects.update_or_create(
        run=run, defaults={"script": made.script, "files": made.files}
    )


def _adopt(run: Run, job_id: int | None, now: datetime) -> None:
    after = "an unclear answer" if run.sent_at else "a restore"
    if run.sent_at is None:
        with contextlib.suppress(ValueError):  # its job matters more than the copy of its script
            _keep_script(run, rendered(run))
    run.change(state=Run.State.QUEUED, job_id=job_id, message="", doubted_at=None, sent_at=now)
    detail = f"{run}, {run.sweep.template_name}: found after {after}"
    audit.note(run.sweep.owner, "submit", job_id or "", detail, cluster=run.required_cluster)
    queue_tasks.refresh(run.required_cluster)


def _may_still_arrive(run: Run, now: datetime) -> bool:
    """An sbatch can outlive its worker or its connection, so the wait begins at its time limit."""
    giving_up = timedelta(seconds=TIMEOUTS_TO_GIVE_UP * run.required_cluster.settings.timeout_s)
    return now < (run.sent_at or now) + giving_up + RESEND_AFTER
