"""Workers read a limited part of each failed job's log, as the job's owner."""

import re
import time
from collections.abc import Collection
from datetime import timedelta

import msgspec
from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from queues.access import acting, audit
from queues.files import log_reading, requests
from queues.files.log_reading import LogFinding
from queues.jobs import details
from queues.jobs.output import Output
from queues.models import Cluster, Diagnosis, Job, JobDetails, Person
from queues.scheduler import states
from queues.scheduler.backend import Backend, BackendError, Unreachable

MAX_AT_ONCE = 200  # jobs that one page or one mail may ask for
PER_MINUTE = 200  # for one person
_TURN_S = 20
_RETRY_AFTER = timedelta(minutes=2)
_GIVE_UP_AFTER = timedelta(minutes=10)
# A log's last lines can reach a network file system this long after the job's end.
_SETTLES_IN = timedelta(seconds=20)
_CLOCKS_DIFFER_BY = timedelta(minutes=2)  # which also covers the time that a job is given to stop
_APPENDED_WITHIN = timedelta(days=90)
_APPENDING = re.compile(r"^(?:#SBATCH|\S*sbatch)\b.*--open(?:-m\w*)?[= ]+a", re.MULTILINE)


def has_log_to_read(job: Job) -> bool:
    return job.state in states.FAILURES and Output(job, None).exists


def finding(diagnosis: Diagnosis | None) -> LogFinding | None:
    return (
        msgspec.convert(diagnosis.finding, LogFinding) if diagnosis and diagnosis.finding else None
    )


def stored(jobs: Collection[Job]) -> dict[int, Diagnosis]:
    return Diagnosis.objects.in_bulk([job.pk for job in jobs])


def is_wanted(job: Job, diagnosis: Diagnosis | None, *, thorough: bool = False) -> bool:
    """Says whether the job's log should be read, or read again."""
    if diagnosis is None or diagnosis.is_due or diagnosis.read_at is None:
        return diagnosis is None and has_log_to_read(job)
    now, found = timezone.now(), finding(diagnosis)
    if thorough and not diagnosis.is_thorough and (found is None or found.has_skipped):
        return True
    if diagnosis.error:
        return now - diagnosis.read_at > _RETRY_AFTER
    return diagnosis.read_at < (job.ended_at or job.submitted_at) + _SETTLES_IN < now


def ask(person: Person, jobs: Collection[Job], *, thorough: bool = False) -> None:
    """Asks for these jobs' logs to be read. The jobs must be the person's own."""
    fields = {"reader_id": person.pk, "is_due": True, "asked_at": timezone.now()}
    jobs = list(jobs)[:MAX_AT_ONCE]
    for cluster in {job.cluster for job in jobs}:
        ids = ", ".join(job.display_id for job in jobs if job.cluster == cluster)
        audit.note(person, "diagnose", ids, cluster=cluster)
    Diagnosis.objects.bulk_create(
        [Diagnosis(job=job, is_thorough=thorough, **fields) for job in jobs],
        update_conflicts=True,
        unique_fields=["job"],
        update_fields=["reader", "is_due", "asked_at", "is_thorough"],
    )


def due() -> QuerySet[Diagnosis]:
    return Diagnosis.objects.filter(is_due=True, job__cluster__name__in=settings.CLUSTERS)


def read_due(person_id: int, cluster: Cluster) -> None:
    """Reads due logs for a few seconds, first any that a page waits for. The next tick goes on."""
    theirs = Diagnosis.objects.filter(reader_id=person_id, job__cluster=cluster)
    waiting, deadline = theirs.filter(is_due=True), time.monotonic() + _TURN_S
    with requests.turn(person_id, cluster, is_urgent=False) as has_turn:
        while has_turn and time.monotonic() < deadline:
            one = waiting.order_by("-is_thorough", "asked_at", "job").select_related("job").first()
            lately = theirs.filter(read_at__gt=timezone.now() - timedelta(minutes=1))
            if one is None or (not one.is_thorough and lately.count() >= PER_MINUTE):
                return
            one.job.cluster, done = cluster, theirs.filter(pk=one.pk, asked_at=one.asked_at)
            fields = {"is_due": False, "read_at": timezone.now(), "error": ""}
            try:
                done.update(finding=msgspec.to_builtins(_read(one)), **fields)
            except BackendError as error:
                # The others would each wait as long for a file system that hangs.
                failed = waiting if isinstance(error, Unreachable) else done
                failed.update(**fields | {"error": str(error).replace("\0", "")})
            finally:  # A fault of ours must not keep one log ahead of the others for ever.
                done.filter(is_due=True).update(**fields | {"error": "Nodeglass failed at this."})


def expire() -> None:
    if (old := due().filter(asked_at__lt=timezone.now() - _GIVE_UP_AFTER)).exists():
        old.update(is_due=False, read_at=timezone.now(), error="No worker brought an answer.")


def _read(diagnosis: Diagnosis) -> LogFinding:
    job = diagnosis.job
    backend = acting.backend_for(diagnosis.reader, job.cluster, job.user)
    output = _with_paths(job)
    if output.is_shared_by_tasks:
        return LogFinding(
            remark="All the array’s tasks write to one log, which cannot tell them apart."
        )
    ends = {}
    for of_errors in (False, True) if output.errors_are_apart else (False,):
        for path in output.paths(of_errors=of_errors):
            if path != "/dev/null" and (end := log_reading.end_of(backend, path)):
                ends[path] = end
                break
    own = {path: end for path, end in ends.items() if _was_written_by(output, backend, path)}
    if not ends:
        is_unknown = output.is_guessed
        return LogFinding(
            remark=f"Its log {'could not be found' if is_unknown else 'is not there'}."
        )
    if not own:
        return LogFinding(
            remark="Another job may have written to its log, so nothing there is blamed."
        )
    effort = log_reading.THOROUGH if diagnosis.is_thorough else log_reading.QUICK
    return log_reading.find(backend, own, effort, job.state, job.job_id)


def _with_paths(job: Job) -> Output:
    """Asks accounting for the paths of a job that was never seen in the queue."""
    output = Output.of(job)
    has_failed = output.is_guessed and output.details and output.details.error
    if output.awaits_accounting or has_failed:
        JobDetails.objects.get_or_create(job=job)
        details.store_details(job)
        output = Output.of(job)
        if output.details and output.details.error:
            raise Unreachable("Accounting, which knows where the log is, could not be read.")
    return output


def _was_written_by(output: Output, backend: Backend, path: str) -> bool:
    """A log with a fixed name is overwritten by the next job that uses it."""
    job = output.job
    if output.is_named_after_job(path):
        return not _has_run_again(job)
    at = backend.modified_at(path)
    start, end = job.started_at or job.submitted_at, job.ended_at
    if at and end and not start - _CLOCKS_DIFFER_BY <= at <= end + _CLOCKS_DIFFER_BY:
        return False
    others = _with_same_output(job)
    if others.filter(Job.HOLDING).exists() or others.filter(over_at__gt=start).exists():
        return False
    return not (
        others.filter(over_at__gt=start - _APPENDED_WITHIN).exists() and _appends(job, backend)
    )


def _appends(job: Job, backend: Backend) -> bool:
    in_accounting = bool(job.cluster.has_accounting)
    kept = backend.job_script(
        job.job_id, job.display_id, job.submitted_at, in_accounting=in_accounting
    )
    return bool(_APPENDING.search(f"{kept.submit_line}\n{kept.script.decode(errors='replace')}"))


def _has_run_again(job: Job) -> bool:
    runs = job.cluster.jobs.filter(job_id=job.job_id, submitted_at__gt=job.submitted_at)
    return runs.exclude(started_at=None).exists()


def _with_same_output(job: Job) -> QuerySet[Job]:
    """Returns the owner's other jobs that are known to have written to the same file."""
    same = {"user": job.user, "directory": job.directory, "output_path": job.output_path}
    same |= {"name": job.name} if "%x" in job.output_path else {}
    others = job.cluster.jobs.filter(**same).exclude(started_at=None).exclude(family=job.family)
    return others if job.output_path else others.none()
