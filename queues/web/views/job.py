"""This view shows one job."""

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
from queues.access import acting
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
from queues.jobs import listing, relatives, targets
from queues.jobs.details import details_are_due
from queues.jobs.failures import ArrayFailures, Failure
from queues.models import Diagnosis, Job, JobDetails
from queues.scheduler import dependencies, job_ids, states, tres
from queues.scheduler.actions import ActionType
from queues.web.jobs import efficiency, exit_status, resources, timeline
from queues.web.maps.cells import CellRenderer
from queues.web.views import job_history, job_output, job_usage, new_jobs
from queues.web.views.file_requests import whole_number
from queues.web.views.pages import access_to, collected_page, page, person, render_page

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
    if details_are_due(job):
        enqueue(tasks.read_details, job.pk, near=name)
    asked = job_output.ask(request, job) if _may_act_on(request, access, job) else None
    if asked:
        job_usage.ask_for_script(request, job)
    # Steps and output are read apart from any collection, and a waiting job has neither.
    render = (collected_page if job.is_waiting else page)(_render)
    return render(request, name, job, others, asked)


@collected_page
def job_nodes(request: HttpRequest, name: str, job_id: int) -> HttpResponse:
    access = access_to(request, name)
    records = _jobs(access).filter(job_id=job_id).order_by("-submitted_at")
    if not (job := _submitted_as_asked(request, records) or records.first()):
        raise Http404
    return job_history.render_nodes(request, access, job)


def own_job(request: HttpRequest, access: Access, job_id: int) -> Job:
    """Returns the job that the address names: the one of its submit time, or else the latest."""
    records = _jobs(access).filter(job_id=job_id, user=access.identity.user)
    records = records.order_by("-submitted_at")
    if job := _submitted_as_asked(request, records) or records.first():
        return job
    raise Http404


def _jobs(access: Access) -> QuerySet[Job]:
    return access.cluster.jobs.filter(job_q(access))


def _verbs(request: HttpRequest, job: Job, is_admin: bool) -> list[ActionType]:
    """Returns the actions to offer. Slurm does not let an owner release what an admin holds."""
    is_locked = job.reason == targets.HELD_BY_ADMIN and not is_admin
    possible = targets.verbs_for(request.user, job)
    return [verb for verb in possible if verb != ActionType.RELEASE or not is_locked]


def _may_act_on(request: HttpRequest, access: Access, job: Job) -> bool:
    return job.user == access.identity.user and not acting.why_denied(request.user, access.cluster)


def _submitted_as_asked(request: HttpRequest, records: QuerySet[Job]) -> Job | None:
    if (submitted := whole_number(request, "submitted", 11)) is None:
        return None
    return get_object_or_404(records, submitted_at=datetime.fromtimestamp(submitted, UTC))


def _render(
    request: HttpRequest, name: str, job: Job, others: list[Job], asked: job_output.Asked | None
) -> HttpResponse:
    access = access_to(request, name)  # as of this snapshot
    jobs = _jobs(access)
    details = JobDetails.objects.filter(job=job).first() if job.started_at else None
    steps = details.steps if details else ()
    noted = job.requested_tres or (details.requested_tres if details else "")
    requested = noted if job.started_at else job.tres
    has_failed = job.state in states.FAILURES
    diagnosis = Diagnosis.objects.filter(job=job).first() if asked and has_failed else None
    failure = Failure(job, diagnosis, steps)
    array = (
        listing.array_summaries(jobs, [job.family]).get(job.family) if job.array_job_id else None
    )
    place = _waiting(ClusterView(access), job) if job.is_waiting else _placement(access, job)
    used = job_usage.context(request, access, job, place.get("why"), may_act=bool(asked))
    is_admin = acting.may_administer(person(request), access.cluster)
    is_admin = is_admin and not acting.why_denied(request.user, access.cluster)
    may_act = is_admin or _may_act_on(request, access, job)
    is_private = used.get("usage_is_private")
    context = {
        "failure": has_failed and (asked or failure.cause) and failure,
        "array_failures": asked and array and ArrayFailures.of(job, array),
        "cluster": access.cluster,
        "freshness": freshness(access.cluster, ["jobs"]),
        "job": job,
        "me": access.identity,
        "obstacle": job.user == access.identity.user
        and acting.why_denied(request.user, job.cluster),
        "verbs": _verbs(request, job, is_admin) if may_act else (),
        "may_adjust": is_admin and (job.is_waiting or job.is_holding),
        "partitions": _partitions(access, job),
        "ending": exit_status.describe(job),
        "moments": list(timeline.moments(job)),
        "phases": timeline.phases(job),
        "requested": tres.parse(requested),
        "knows_request": bool(requested) or not job.started_at,
        "other_resources": resources.others(requested, job.tres),
        "details": details,
        "steps": [(step, *exit_status.of_step(step, job)) for step in steps],
        "efficiencies": [] if is_private else efficiency.of(job, steps),
        "tasks": array,
        "awaited": relatives.awaited(job, jobs),
        "one_is_enough": dependencies.one_is_enough(job.dependency),
        "dependents": relatives.dependents(job, jobs),
        "parts": relatives.components(job, jobs),
        "with_same_id": others,
        **job_history.context(access, job),
        **place,
        **used,
        **(job_output.context(request, access, asked, failure) if asked else {}),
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
        "renderer": CellRenderer(access, resource, highlighted=is_job),
    }
