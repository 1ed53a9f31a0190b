"""This module gives a job's page what only its owner may see: its output, and why it failed."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest

from queues import tasks
from queues.access.permissions import Access
from queues.files.questions import Piece, ReadPiece
from queues.files.requests import Reply
from queues.forecast.cluster_view import ClusterView
from queues.jobs import diagnoses, failures, interactive, next_steps
from queues.jobs.failures import Failure
from queues.jobs.output import Output
from queues.limits import descriptions
from queues.limits.precedence import Limits
from queues.models import Diagnosis, Job
from queues.scheduler import states
from queues.scheduler.records import UNLIMITED
from queues.web.views import file_requests, pieces, waiting
from queues.web.views.file_requests import AGAIN_AFTER, FOLLOW_EVERY
from queues.web.views.pages import person, wants_fragment

_SETTLES_IN_S = 5


@dataclass(frozen=True)
class Asked:
    """This class holds the workers' replies that the job's page has asked for."""

    output: Output
    of_errors: bool = False
    start: int | None = None
    shown: Reply[Piece] | None = None
    first_pieces: tuple[Reply[Piece], ...] = ()  # where a server prints its address


def ask(request: HttpRequest, job: Job) -> Asked:
    diagnosis = _ask_why_it_failed(request, job)
    output = Output.of(job)
    if not output.exists:
        return Asked(output)
    file_requests.note_reading(request, job.cluster, "read output", job.display_id)
    of_errors = output.errors_are_apart and _wants_errors(request, output, diagnosis)
    start = pieces.wanted_start(request, None)
    question = ReadPiece(output.paths(of_errors=of_errors), start)
    shown = file_requests.ask(request, job.cluster, question)
    if start is None and _may_have_grown(job, shown):
        shown = file_requests.ask(request, job.cluster, question, FOLLOW_EVERY)
    firsts = []
    for errors in {False, output.errors_are_apart} if job.state == "RUNNING" else ():
        piece = shown.value and shown.value.chunk
        if errors != of_errors or (piece and (piece.start or piece.end < piece.size_bytes)):
            first = ReadPiece(output.paths(of_errors=errors), 0)
            firsts.append(file_requests.ask(request, job.cluster, first, AGAIN_AFTER))
    return Asked(output, of_errors, start, shown, tuple(firsts))


def _may_have_grown(job: Job, shown: Reply[Piece]) -> bool:
    if shown.error or job.state == Job.UNKNOWN:
        return False
    return not job.ended_at or (shown.row.asked_at - job.ended_at).total_seconds() < _SETTLES_IN_S


def _wants_errors(request: HttpRequest, output: Output, diagnosis: Diagnosis | None) -> bool:
    """A failed job opens on the stream that holds its error."""
    if stream := request.GET.get("stream"):
        return stream == "errors"
    found = diagnoses.finding(diagnosis)
    if found and found.cause:
        return found.path in output.paths(of_errors=True)
    return output.job.state in states.FAILURES


def _ask_why_it_failed(request: HttpRequest, job: Job) -> Diagnosis | None:
    own = Diagnosis.objects.filter(job=job)
    diagnosis = own.first() if job.state in states.FAILURES else None
    is_queued = diagnosis and diagnosis.is_due and not diagnosis.is_thorough
    is_wanted = bool(is_queued or diagnoses.is_wanted(job, diagnosis, thorough=True))
    if is_wanted:
        diagnoses.ask(person(request), [job], thorough=True)
    tasks_of_array = failures.failed_tasks([job] if job.array_job_id else [])
    if ask_about(request, tasks_of_array) or is_wanted:
        tasks.enqueue_diagnoses(reader_id=request.user.pk)
    if is_wanted and not wants_fragment(request):
        waiting.wait_until(own.filter(is_due=False).exists)
    return own.first() if is_wanted else diagnosis


def ask_about(request: HttpRequest, jobs: list[Job]) -> bool:
    """Has the logs of the FAILED jobs read, and says whether any of them needed it."""
    unexplained = list({job.pk: job for job in jobs if job.state == "FAILED"}.values())
    known = diagnoses.stored(unexplained)
    wanted = [job for job in unexplained if diagnoses.is_wanted(job, known.get(job.pk))]
    if wanted:
        diagnoses.ask(person(request), wanted)
    return bool(wanted)


def context(request: HttpRequest, access: Access, asked: Asked, failure: Failure) -> dict[str, Any]:
    job, output = asked.output.job, asked.output
    found = {"output": output, "asked": asked, "reply": asked.shown, "is_own": True}
    replies = [reply.value for reply in (*asked.first_pieces, asked.shown) if reply]
    chunks = [piece.chunk for piece in replies if piece and piece.chunk]
    if asked.shown and (piece := asked.shown.value) and piece.chunk:
        marked, finding = file_requests.whole_number(request, "at"), failure.finding
        if marked is None and finding and finding.cause and finding.path == piece.path:
            marked = finding.offset
        found["piece"] = pieces.ShownPiece(piece.chunk, asked.start is None, marked)
    if job.state == "RUNNING":
        destination = job.cluster.settings.ssh_destination(job.user)
        log = "\n".join(chunk.text for chunk in chunks if b"://" in chunk.data)
        found["tunnels"] = interactive.tunnels(job, log, destination)
        found["shell_in"] = interactive.shell_in(job)
    if job.state in states.FAILURES:
        found["next_step"] = _next_step(access, failure)
        is_in_errors = failure.finding and failure.finding.path not in output.paths()
        found["stream_of_cause"] = "errors" if is_in_errors else "output"
    return found


def _next_step(access: Access, failure: Failure) -> next_steps.NextStep:
    job = failure.job
    partition = next((one for one in access.partitions if one.name == job.partition), None)
    if partition is None:
        return next_steps.of(job, failure.cause, UNLIMITED, UNLIMITED)
    quotas = Limits(access).enforced(job.account, job.qos, partition)
    longest_s = min(descriptions.longest_time_s(quotas), partition.max_time_s or UNLIMITED)
    most_mib = partition.max_memory_per_node_mib or UNLIMITED
    if failure.cause and failure.cause.more_memory_helps:
        nodes = ClusterView(access).pool(partition.name).types
        most_mib = min(most_mib, max((one.hardware.memory_mib for one in nodes), default=most_mib))
    return next_steps.of(job, failure.cause, most_mib, longest_s)
