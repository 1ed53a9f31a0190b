"""Getting a run to Slurm at most once.

A run is claimed before sbatch starts, and stays unconfirmed unless Slurm answers plainly. So a
timeout, a dropped connection and a worker's death all end in the same place: looking for the job.
"""

import hashlib
import posixpath
from collections.abc import Mapping
from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from launcher.models import Run
from queues import audit
from queues import tasks as queue_tasks
from queues.identities import identity
from queues.models import Cluster, Person
from queues.slurm.backend import BackendError
from queues.slurm.records import Outcome, Receipt, Submission

MAX_ATTEMPTS = 3
# By then no copy of the request can arrive: munge's credentials expire after five minutes.
RESEND_AFTER = timedelta(minutes=5)
# A controller that has just woken may answer our question before it reads the request.
MISSING_FOR = timedelta(seconds=30)


def create(
    owner: Person,
    cluster: Cluster,
    template_name: str,
    script: str,
    typed: Mapping[str, str],
    token: str,
) -> Run:
    """The same form sent twice is one run; changed and sent again, it is another."""
    me = identity(owner, cluster)
    tag = hashlib.sha256(f"{owner.pk} {cluster.pk} {token} {script}".encode()).hexdigest()[:12]
    base = cluster.settings.run_directory.removeprefix("~/")
    run, _ = Run.objects.get_or_create(
        tag=tag,
        defaults={
            "owner_id": owner.pk,
            "unix_user": me.user,
            "cluster": cluster,
            "template_name": template_name,
            "typed": dict(typed),
            "script": script,
            "directory": posixpath.join(me.home, base, f"{template_name}-{tag}"),
        },
    )
    return run


def ask_to_cancel(run: Run) -> None:
    now = timezone.now()
    row = Run.objects.filter(pk=run.pk)
    row.filter(state=Run.State.WAITING).update(state=Run.State.CANCELLED, ended_at=now)
    row.filter(state__in=Run.CANCELLABLE, cancel_asked_at=None).update(
        cancel_asked_at=now, due_at=now
    )


def send(run: Run) -> None:
    waiting = Run.objects.filter(pk=run.pk, state=Run.State.WAITING)
    claim = {"state": Run.State.UNCONFIRMED, "sent_at": timezone.now(), "doubted_at": None}
    if not waiting.update(attempts=F("attempts") + 1, message="", **claim):
        return
    run.refresh_from_db()
    submission = Submission(
        name=run.job_name, script=run.script, directory=run.directory, log_path=run.log_path
    )
    try:
        receipt = run.backend.submit(submission)
    except BackendError as error:
        receipt = Receipt(outcome=Outcome.REJECTED, message=str(error))
    detail = f"{run}, {run.template_name}: {receipt.outcome} {receipt.message}".strip()
    audit.note(run.owner, "submit", receipt.job_id or "", detail, cluster=run.cluster)
    if receipt.outcome == Outcome.ACCEPTED:
        run.change(
            state=Run.State.QUEUED,
            job_id=receipt.job_id,
            remarks=receipt.message,
            sent_at=timezone.now(),
        )
        queue_tasks.refresh(run.cluster)
    elif receipt.outcome == Outcome.UNKNOWN:
        run.change(
            message=f"Slurm did not confirm it, so we are looking for the job. {receipt.message}"
        )
    else:
        run.change(state=Run.State.REFUSED, message=receipt.message)


def confirm(run: Run) -> None:
    """Adopts the job if there is any trace of it. Sends it again only if there can be none."""
    backend, now = run.backend, timezone.now()
    in_accounting = bool(run.cluster.has_accounting)
    sighting = backend.find(run.job_name, since=run.created_at, in_accounting=in_accounting)
    if sighting or backend.read_file(run.log_path, 1):
        job_id = sighting.job_id if sighting else None
        run.change(state=Run.State.QUEUED, job_id=job_id, message="", doubted_at=None, sent_at=now)
        queue_tasks.refresh(run.cluster)
    elif run.doubted_at is None:
        run.change(doubted_at=now)
    elif now - run.doubted_at >= MISSING_FOR and now - (run.sent_at or now) >= RESEND_AFTER:
        if run.attempts >= MAX_ATTEMPTS:
            message = f"Slurm confirmed none of {run.attempts} attempts, and has no such job."
            run.change(state=Run.State.REFUSED, message=message)
            return
        row = Run.objects.filter(pk=run.pk)
        if not row.filter(cancel_asked_at=None).update(state=Run.State.WAITING, message=""):
            run.change(state=Run.State.CANCELLED, ended_at=now, message="It never reached Slurm.")
