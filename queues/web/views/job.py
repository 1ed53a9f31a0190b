"""This view shows one job."""

import re
import shlex
import uuid
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_safe

from queues import tasks
from queues.access import acting, audit
from queues.access.permissions import Access
from queues.access.visibility import job_q, visible_partitions
from queues.capacity.classes import Resource
from queues.capacity.details import node_details
from queues.capacity.occupancy import Occupancy
from queues.collector.freshness import freshness
from queues.enqueue import enqueue
from queues.forecast import suggestions, wait_times
from queues.forecast.cluster_view import ClusterView
from queues.forecast.why import Why
from queues.jobs import listing, relatives, remote_reads, targets
from queues.models import Job, JobDetails, OutputChunk
from queues.scheduler import dependencies, job_ids, tres
from queues.web.jobs import exit_status, resources, timeline
from queues.web.maps.cells import CellRenderer
from queues.web.views import new_jobs
from queues.web.views.pages import access_to, collected_page, page, render_page

_NODES_DRAWN = 64
_OTHER_RECORDS = 20


@require_safe
def job_detail(request: HttpRequest, name: str, job_id: int) -> HttpResponse:
    """Asks workers for what only Slurm or the file system has, then shows what is stored."""
    access = access_to(request, name)
    records = _jobs(access).filter(job_id=job_id).order_by("-submitted_at")
    latest = list(records[: _OTHER_RECORDS + 1])  # an id is kept by a requeue, and can be reused
    job = _submitted_as_asked(request, records) or next(iter(latest), None)
    if job is None or "looking" in request.GET:
        if looking := new_jobs.unless_known(request, access, job_id):
            return looking
        job = records.latest("submitted_at")
    others = [one for one in latest if one != job][:_OTHER_RECORDS]
    if remote_reads.details_are_due(job):
        enqueue(tasks.read_details, job.pk, near=name)
    chunk = _output_chunk(request, job) if _may_act_on(request, access, job) else None
    if chunk and remote_reads.output_is_due(chunk):
        enqueue(tasks.read_output, chunk.pk, near=name)
    # Steps and output are read apart from any collection, and a waiting job has neither.
    render = (collected_page if job.is_waiting else page)(_render)
    return render(request, name, job, others, chunk)


def _jobs(access: Access) -> QuerySet[Job]:
    return access.cluster.jobs.filter(job_q(access))


def _may_act_on(request: HttpRequest, access: Access, job: Job) -> bool:
    return job.user == access.identity.user and not acting.why_denied(request.user, access.cluster)


def _whole_number(request: HttpRequest, name: str, digits: int) -> int | None:
    text = request.GET.get(name, "")
    if text and not re.fullmatch(f"[0-9]{{1,{digits}}}", text):
        raise Http404
    return int(text) if text else None


def _submitted_as_asked(request: HttpRequest, records: QuerySet[Job]) -> Job | None:
    if (submitted := _whole_number(request, "submitted", 11)) is None:
        return None
    return get_object_or_404(records, submitted_at=datetime.fromtimestamp(submitted, UTC))


def _output_chunk(request: HttpRequest, job: Job) -> OutputChunk | None:
    if not job.started_at or not job.directory:
        return None
    start = _whole_number(request, "from", 18)
    is_first = not OutputChunk.objects.filter(job=job, viewer_id=request.user.pk).exists()
    if is_first:
        audit.note(
            request.user, "read output", job.display_id, cluster=job.cluster, request=request
        )
    chunk, _ = OutputChunk.objects.get_or_create(
        job=job,
        viewer_id=request.user.pk,
        of_errors=request.GET.get("stream") == "errors" and _errors_are_apart(job),
        wanted_start=OutputChunk.END if start is None else start,
    )
    return chunk


def _errors_are_apart(job: Job) -> bool:
    return remote_reads.pattern_of(job, of_errors=True) not in (
        "",
        remote_reads.pattern_of(job, of_errors=False),
    )


def _render(
    request: HttpRequest, name: str, job: Job, others: list[Job], chunk: OutputChunk | None
) -> HttpResponse:
    access = access_to(request, name)  # as of this snapshot
    jobs = _jobs(access)
    details = JobDetails.objects.filter(job=job).first() if job.started_at else None
    steps = details.steps if details else ()
    noted = job.requested_tres or (details.requested_tres if details else "")
    requested = noted if job.started_at else job.tres
    context = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster, ["jobs"]),
        "job": job,
        "me": access.identity,
        "obstacle": job.user == access.identity.user
        and acting.why_denied(request.user, job.cluster),
        "verbs": targets.verbs_for(job) if _may_act_on(request, access, job) else (),
        "partitions": _partitions(access, job),
        "ending": exit_status.describe(job),
        "moments": list(timeline.moments(job)),
        "phases": timeline.phases(job),
        "requested": tres.parse(requested),
        "other_resources": resources.others(requested, job.tres),
        "details": details,
        "steps": [
            (step, exit_status.describe_code(step.exit_code, step.exit_signal)) for step in steps
        ],
        "efficiencies": list(resources.efficiencies(job, steps)),
        "tasks": listing.array_summaries(jobs, [job.family]).get(job.family)
        if job.array_job_id
        else None,
        "awaited": relatives.awaited(job, jobs),
        "one_is_enough": dependencies.one_is_enough(job.dependency),
        "dependents": relatives.dependents(job, jobs),
        "parts": relatives.components(job, jobs),
        "with_same_id": others,
        **(_waiting(ClusterView(access), job) if job.is_waiting else _placement(access, job)),
        **(_output(job, chunk, details) if chunk else {}),
    }
    return render_page(request, "queues/job.html", context)


def _waiting(view: ClusterView, job: Job) -> dict[str, Any]:
    why = Why(view, job)
    return {
        "why": why,
        "suggestions": suggestions.of(why),
        "waits": wait_times.of_similar(job, view.jobs),
        "batch": uuid.uuid4(),
        "id_for_scontrol": _id_for_scontrol(job),
    }


def _id_for_scontrol(job: Job) -> str:
    """The raw id of an array's waiting tasks would name its running ones too."""
    if not (spans := job_ids.parse(job.display_id).tasks) or "[" not in job.display_id:
        return shlex.quote(job.display_id)
    return shlex.quote(f"{job.array_job_id}_[{job_ids.expression(chain(*spans))}]")


def _partitions(access: Access, job: Job) -> list[tuple[str, object]]:
    known = {partition.name: partition for partition in visible_partitions(access)}
    return [(name, known.get(name)) for name in job.partition.split(",")]


def _placement(access: Access, job: Job) -> dict[str, Any]:
    placements = list(job.placements.all()[:_NODES_DRAWN])
    found = {
        "placements": [(placement, None) for placement in placements],
        "undrawn": max(0, job.node_count - _NODES_DRAWN),
    }
    if not job.is_holding:
        return found
    occupancy = Occupancy.of(access).named(placement.node for placement in placements)
    details = {detail.node.name: detail for detail in node_details(occupancy)}
    has_gpus = any(one.gpu_indices or one.shared_gpu_indices for one in placements)
    resource, is_job = (
        Resource.GPU if has_gpus else Resource.CPU,
        occupancy.snapshot.jobs.id == job.pk,
    )
    return found | {
        "placements": [(placement, details.get(placement.node)) for placement in placements],
        "renderer": CellRenderer(access.cluster, resource, highlighted=is_job),
    }


def _output(job: Job, chunk: OutputChunk, details: JobDetails | None) -> dict[str, Any]:
    is_guessed = not remote_reads.pattern_of(job, of_errors=False)
    awaits_path = is_guessed and job.cluster.has_accounting and not (details and details.read_at)
    end = min(chunk.start + remote_reads.PIECE_BYTES, chunk.size_bytes or 0)
    return {
        "chunk": chunk,
        "errors_are_apart": _errors_are_apart(job),
        "path_is_guessed": is_guessed,
        "is_looking": awaits_path or remote_reads.is_of_another_path(chunk),
        "is_at_end": chunk.wanted_start == OutputChunk.END,
        "earlier": max(0, chunk.start - remote_reads.PIECE_BYTES),
        "later": end if end < (chunk.size_bytes or 0) else None,
        "piece_end": end,
    }
