"""A person's own script is submitted at most once, and either soon or never.

Its name and its comment are the person's, so it carries no tag that could prove that it never
arrived. After an unclear answer its job is looked for, but it is never sent again.
"""

import dataclasses
import posixpath
from contextlib import AbstractContextManager
from datetime import timedelta

from django.conf import settings
from django.contrib.auth import get_user_model
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from launcher.models import ScriptSubmission
from launcher.scripts import checks
from launcher.scripts.plan import MAX_BYTES, Plan, ScriptRequest
from queues import tasks as queue_tasks
from queues.access import acting, audit
from queues.access.identities import identity
from queues.clusters import worker_slots
from queues.db import leases
from queues.files.questions import Open
from queues.jobs.actions import SEND_WITHIN
from queues.models import Cluster, Job, Person
from queues.scheduler.backend import Backend, BackendError, Unreachable
from queues.scheduler.sbatch.table import RELEASES
from queues.scheduler.scripts import SbatchCall
from queues.scheduler.submissions import Outcome, SubmitResult

MAX_WAITING = 100  # for one person
KEPT = timedelta(days=365)  # unless it is pinned
LOOKED_FOR = timedelta(minutes=30)
_ARRIVES_WITHIN = timedelta(minutes=7)  # sbatch tries for two minutes, and munge allows five
_CLOCKS_DIFFER_BY = timedelta(seconds=5)
_IN_DOUBT = "Slurm did not confirm it, so the job may exist. It will not be sent again."

State = ScriptSubmission.State
_FIELDS = [field.name for field in dataclasses.fields(ScriptRequest)]


class TooMany(Exception):
    pass


def why_denied(person: Person, cluster: Cluster) -> str:
    if not cluster.settings.own_scripts:
        return f"Submitting your own scripts is switched off for {cluster}."
    return acting.why_denied(person, cluster)


def release_of(cluster: Cluster) -> str:
    return cluster.version[:5] if cluster.version[:1].isdigit() else RELEASES[-1]


def slurm_name(cluster: Cluster) -> str:
    return cluster.slurm_identity.name if cluster.slurm_identity else ""


def request_of(submission: ScriptSubmission) -> ScriptRequest:
    fields = {name: getattr(submission, name) for name in _FIELDS}
    return dataclasses.replace(ScriptRequest(**fields), text=bytes(submission.text))


@transaction.atomic
def create(
    owner: Person,
    cluster: Cluster,
    asked: ScriptRequest,
    key: str,
    digest: int,
    draft_key: str = "",
) -> tuple[ScriptSubmission, bool]:
    """Returns the submission and whether it is new. A key that led to no job is free again."""
    get_user_model().objects.select_for_update(no_key=True).get(pk=owner.pk)
    own = ScriptSubmission.objects.filter(owner_id=owner.pk)
    own.filter(key=key, state__in=ScriptSubmission.WITHOUT_JOB).update(key=None)
    if earlier := own.filter(key=key).first():
        return earlier, False
    if own.filter(state=State.WAITING).count() >= MAX_WAITING:
        raise TooMany(f"{MAX_WAITING} of your scripts are waiting to be sent. Try again shortly.")
    return ScriptSubmission.objects.create(
        owner_id=owner.pk,
        cluster=cluster,
        unix_user=identity(owner, cluster).user,
        key=key,
        digest=digest,
        draft_key=draft_key,
        asked_at=timezone.now(),
        **{name: getattr(asked, name) for name in _FIELDS},
    ), True


def unsent() -> QuerySet[ScriptSubmission]:
    return ScriptSubmission.objects.filter(
        state=State.WAITING,
        asked_at__gt=timezone.now() - SEND_WITHIN,
        cluster__name__in=settings.CLUSTERS,
    )


def _turn(owner_id: int, cluster: Cluster) -> AbstractContextManager[leases.HeldLease | None]:
    return leases.hold(f"submit {cluster} {owner_id}")


def send_all(owner_id: int, cluster: Cluster) -> None:
    """Sends one person's scripts in turn, so that a login that hangs holds up only its owner."""
    theirs = unsent().filter(owner_id=owner_id, cluster=cluster).order_by("pk")
    while theirs.exists():
        with _turn(owner_id, cluster) as own:
            if not own:
                return
            with worker_slots.to_act(cluster) as slot:
                if not slot:
                    return
                if (one := theirs.first()) and theirs.filter(pk=one.pk).update(state=State.SENT):
                    _send(one)


def _send(submission: ScriptSubmission) -> None:
    try:
        if why := why_denied(submission.owner, submission.cluster):
            raise BackendError(why)
        backend = acting.backend_for(submission.owner, submission.cluster, submission.unix_user)
        result = backend.submit_script(_prepare(submission, backend))
    except BackendError as error:
        state = State.EXPIRED if isinstance(error, Unreachable) else State.REFUSED
        _close(submission, state, str(error))
        return
    _record(submission, result)
    queue_tasks.refresh(submission.cluster)


def _prepare(submission: ScriptSubmission, backend: Backend) -> SbatchCall:
    """Checks the script as it is now, which may not be as a form showed it."""
    asked, cluster = request_of(submission), submission.cluster
    data, is_whole = asked.text, True
    if asked.path:
        opened = Open(asked.path, size_bytes=MAX_BYTES).answer(backend)
        if not opened.chunk:
            raise BackendError(checks.why_no_script(opened, asked.path))
        data, is_whole = opened.chunk.data, opened.chunk.end == opened.chunk.size_bytes
    plan = Plan(asked, data, release_of(cluster), is_whole)
    named = checks.paths_of(plan, submission.unix_user)
    problems = [
        *checks.of_script(plan, slurm_name(cluster)),
        *checks.of_paths(plan, named, backend.inspect_paths([path for _, path in named])),
    ]
    if stopping := [one for one in problems if one.stops(plan)]:
        raise BackendError(" ".join(one.text for one in stopping))
    submission.command, submission.is_copy = plan.command, bool(asked.path and plan.copy)
    submission.job_name, submission.directory = plan.job_name, plan.directory
    submission.sent_at = cluster.settings.backend.clock()
    submission.message = " ".join(one.text for one in problems if one.is_remark)
    submission.save(update_fields=["command", "is_copy", "job_name", "directory", "sent_at"])
    return SbatchCall(
        home=identity(submission.owner, cluster).home,
        folder=asked.folder,
        path=asked.path or asked.file_name,
        copy=plan.copy,
        flags=plan.flags,
        arguments=asked.arguments,
        new_folders=[one.folder for one in problems if one.folder and one.fix in asked.fixes],
    )


def _record(submission: ScriptSubmission, result: SubmitResult) -> None:
    if result.outcome in (Outcome.REJECTED, Outcome.TEST_ONLY):
        is_refused = result.outcome == Outcome.TEST_ONLY or not result.may_pass_later
        _close(submission, State.REFUSED if is_refused else State.EXPIRED, result.message)
    elif result.cluster and result.cluster.lower() != slurm_name(submission.cluster):
        where = f"It is job {result.job_id} of another cluster, {result.cluster}."
        _close(submission, State.SUBMITTED, f"{where} {result.message}")
    elif result.job_id:
        _close(
            submission, State.SUBMITTED, f"{result.message}\n{submission.message}", result.job_id
        )
    else:
        _close(submission, State.UNCONFIRMED, f"{_IN_DOUBT} {result.message}")


def _close(
    submission: ScriptSubmission, state: State, message: str, job_id: int | None = None
) -> None:
    message = message.replace("\0", "").strip()[:4000]
    fields = {"state": state, "message": message, "job_id": job_id, "answered_at": timezone.now()}
    ScriptSubmission.objects.filter(pk=submission.pk).update(**fields)
    # Support reads the audit log, and a message can quote the script or its owner's login.
    detail = f"{submission}: {state.label.lower()}"
    audit.note(submission.owner, "submit", job_id or "", detail, cluster=submission.cluster)


def in_doubt() -> QuerySet[ScriptSubmission]:
    lately = timezone.now() - LOOKED_FOR
    return ScriptSubmission.objects.filter(state=State.UNCONFIRMED, answered_at__gt=lately)


def settle() -> None:
    """Ends what no worker has finished, looks for doubtful jobs, and deletes old submissions."""
    now, rows = timezone.now(), ScriptSubmission.objects
    for one in rows.filter(state=State.WAITING, asked_at__lte=now - SEND_WITHIN):
        if rows.filter(pk=one.pk, state=State.WAITING).update(state=State.EXPIRED):
            _close(one, State.EXPIRED, "No worker took it in time.")
    for one in rows.filter(state=State.SENT):
        with _turn(one.owner_id, one.cluster) as is_unattended:
            if is_unattended and rows.filter(pk=one.pk, state=State.SENT).exists():
                _close(one, State.UNCONFIRMED, f"{_IN_DOUBT} Its worker died.")
    for one in in_doubt().exclude(sent_at=None):
        if job_id := _only_job_like(one):
            found = "Slurm did not confirm it, but this job has its name and folder, and came then."
            _close(one, State.SUBMITTED, found, job_id)
    if (old := rows.filter(asked_at__lt=now - KEPT, is_pinned=False)).exists():
        old.delete()


def _only_job_like(submission: ScriptSubmission) -> int | None:
    """Returns its job, if only one can be that and no other submission can have made it."""
    cluster = submission.cluster
    others = ScriptSubmission.objects.filter(cluster=cluster, unix_user=submission.unix_user)
    ids = _jobs_like(submission)
    if others.filter(state=State.SENT).exists():  # its job may be among them, and not yet known
        return None
    ids -= set(others.filter(job_id__in=ids).values_list("job_id", flat=True))
    if len(ids) != 1:
        return None
    assert submission.sent_at
    span = _arrival_span(cluster)
    doubtful = others.exclude(pk=submission.pk).filter(
        state=State.UNCONFIRMED,
        job_name=submission.job_name,
        sent_at__range=(submission.sent_at - span, submission.sent_at + span),
    )
    return None if any(ids & _jobs_like(one) for one in doubtful) else ids.pop()


def _arrival_span(cluster: Cluster) -> timedelta:
    return _ARRIVES_WITHIN + timedelta(seconds=cluster.settings.timeout_s)


def _jobs_like(submission: ScriptSubmission) -> set[int]:
    """Returns the ids of the jobs that have its name and folder, and came when it could have."""
    assert submission.sent_at
    cluster, since = submission.cluster, submission.sent_at - _CLOCKS_DIFFER_BY
    theirs = cluster.jobs.filter(user=submission.unix_user, name=submission.job_name)
    lately = theirs.filter(submitted_at__range=(since, since + _arrival_span(cluster)), restarts=0)
    jobs = [*lately.filter(Job.ACTIVE), *lately.filter(over_at__gte=since)]
    # Slurm names the folder with its symbolic links resolved.
    folder = posixpath.basename(submission.directory)
    return {job.lead_id for job in jobs if posixpath.basename(job.directory) == folder}


def of_job(job: Job, person: Person) -> ScriptSubmission | None:
    """Returns the person's submission that made this job, and not an earlier one of its id."""
    own = ScriptSubmission.objects.filter(owner_id=person.pk, cluster=job.cluster)
    for one in own.filter(job_id=job.lead_id, unix_user=job.user).order_by("-pk"):
        since = job.submitted_at - (one.sent_at or one.asked_at)
        if abs(since) < 2 * _ARRIVES_WITHIN or (since > timedelta() and job.name == one.job_name):
            return one
    return None
