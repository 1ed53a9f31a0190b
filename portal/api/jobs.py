"""These operations list and cancel jobs, and say why one waits and where a request fits."""

import functools
import uuid
from collections.abc import Callable
from typing import Any

from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Query, Router, Status
from ninja.errors import HttpError

from portal.api.validation import (
    Id,
    Invalid,
    Page,
    Paging,
    form_parameters,
    next_page_url,
    paginate,
    query_parameters,
    read_only,
    responses,
    validate,
)
from queues import tasks
from queues.access import acting, audit
from queues.access.permissions import Access
from queues.access.visibility import accesses, attach_usage, jobs_on
from queues.forecast import fit
from queues.forecast.cluster_view import ClusterView
from queues.forecast.forms import RequestForm
from queues.forecast.why import Why
from queues.jobs import actions, targets
from queues.jobs.job_list import LAST_PAGE, PER_PAGE
from queues.models import Action, Job
from queues.scheduler.actions import ActionType
from queues.schema import forecast_json, job_json
from queues.schema.fields import Json
from queues.web.jobs.forms import JobFilterForm
from queues.web.views import new_jobs
from queues.web.views.pages import access_to, person

router = Router(tags=["Jobs"])

_MAX_JOBS = LAST_PAGE * PER_PAGE
_FILTERS = {
    "cluster": "Its name",
    "state": "A state, or a group of them",
    "user": "Its Unix user",
    "account": "Its account",
    "partition": "A partition that it runs or waits in",
    "node": "A node that it runs or ran on",
    "reservation": "Its reservation",
    "array": "The id of its array",
    "q": "Words, each in its name or else its id or user",
    "since": "Leaves out jobs that ended longer ago",
    "start": "Leaves out jobs that ended before this time, in ISO 8601",
    "end": "Leaves out jobs that were submitted after this time",
    "running_at": "A time at which it had started and not ended",
    "waiting_at": "A time at which it was waiting",
    "sort": "With - it descends. Sorting a long history is slow, so narrow it too",
}
_REQUEST = {
    "gpus": "Per node: 4, or h100:4",
    "cpus": "Per node",
    "mem": "Per node: 64G",
    "nodes": "How many",
    "time": "Its time limit: 2h30m",
    "features": "Like ib&(a100|h100)",
    "exclusive": "true for whole nodes",
    "sbatch": "An sbatch line, a script's header, or both. The other parameters go before it",
}


@router.get(
    "/jobs",
    response=responses(Page[job_json.Job]),
    openapi_extra=form_parameters(JobFilterForm, **_FILTERS),
)
@read_only("mine", *_FILTERS)
def list_jobs(request: HttpRequest, paging: Query[Paging], mine: bool = False) -> Json:
    """Lists running jobs, then waiting ones, then the latest ended.

    An array's waiting tasks are one item. With `array`, the items are in task order, and their
    `task_count` adds up to the array's tasks.
    """
    validate(options := JobFilterForm(request.GET, request.user))
    if paging.page > LAST_PAGE or paging.page * paging.per_page > _MAX_JOBS:
        raise Invalid({"page": [f"A list ends at {_MAX_JOBS:,} jobs or 4,000 pages. Narrow it."]})
    jobs = options.job_list(only_own=mine, all_history=True)
    found = jobs.page(paging.page, paging.per_page, folded=False)
    pks = found.pks if found.number == paging.page else []
    rows = Job.objects.prefetch_related("cluster", "placements").in_bulk(pks)
    attach_usage(jobs.accesses, list(rows.values()))
    return {
        "items": [job_json.job(rows[pk]) for pk in pks],
        "count": found.count,
        "next": next_page_url(request, paging, found.found > found.end_index),
    }


def _job(access: Access, job_id: int) -> Job:
    if job := jobs_on(access).filter(job_id=job_id).order_by("submitted_at").last():
        job.cluster = access.cluster
        attach_usage([access], [job])
        return job
    raise Http404


def _waits_for_new_job(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Waits briefly for a job that is not stored yet, since scripts ask right after sbatch."""

    @functools.wraps(operation)
    def wrapper(request: HttpRequest, /, **arguments: Any) -> Any:
        access = access_to(request, arguments["cluster"])
        new_jobs.wait_for(access, arguments["job_id"], new_jobs.API_WAITS_S)
        return operation(request, **arguments)

    return wrapper


@router.get("/clusters/{cluster}/jobs/{int:job_id}", response=responses(job_json.Job))
@_waits_for_new_job
@read_only()
def get_job(request: HttpRequest, cluster: str, job_id: Id) -> Json:
    """Returns the latest job that has had this id."""
    return job_json.job(_job(access_to(request, cluster), job_id))


@router.get("/clusters/{cluster}/jobs/{int:job_id}/why", response=responses(forecast_json.Why))
@_waits_for_new_job
@read_only()
def why_it_waits(request: HttpRequest, cluster: str, job_id: Id) -> Json:
    access = access_to(request, cluster)
    return forecast_json.why(Why(ClusterView(access), _job(access, job_id)))


@router.get(
    "/fit",
    response=responses(Page[forecast_json.Option]),
    openapi_extra=form_parameters(RequestForm, **_REQUEST),
)
@read_only("cluster", *_REQUEST)
def where_it_fits(request: HttpRequest, paging: Query[Paging], cluster: str = "") -> Json:
    """Lists where the request fits under your accounts and limits, with the best place first."""
    validate(form := RequestForm(request.GET))
    everywhere = accesses(request.user)
    views = map(ClusterView, [access_to(request, cluster)] if cluster else everywhere)
    ranked = fit.ranked([(view, view.viewer) for view in views], form.request)
    return paginate(request, paging, forecast_json.options(ranked), dict)


@router.post(
    "/clusters/{cluster}/jobs/{int:job_id}/cancel",
    response=responses(job_json.Action, 409, good=[202]),
)
@_waits_for_new_job
@query_parameters("whole_array")
def cancel_job(
    request: HttpRequest, cluster: str, job_id: Id, whole_array: bool = False
) -> Status[Json]:
    """Cancels one of your own jobs. A worker sends that, and the action then has the outcome."""
    access, me = access_to(request, cluster), person(request)
    job = _job(access, job_id)
    if why := acting.why_denied(me, access.cluster):
        raise HttpError(403, why)
    if job.user != access.identity.user:
        raise HttpError(403, "You can cancel only your own jobs.")
    jobs, arrays = ([], [job]) if whole_array and job.array_job_id else ([job], [])
    planned, skipped = targets.plan(me, ActionType.CANCEL, jobs, arrays)
    if skipped:
        raise HttpError(409, f"It cannot be cancelled: {skipped[0][1]}.")
    actions.create(me, batch := uuid.uuid4(), ActionType.CANCEL, planned)
    action = Action.objects.get(batch=batch)
    audit.note(me, "ask to cancel", action.target, cluster=access.cluster, request=request)
    tasks.enqueue_actions()
    return Status(202, job_json.action(action))


@router.get("/actions/{int:action_id}", response=responses(job_json.Action))
@read_only()
def get_action(request: HttpRequest, action_id: Id) -> Json:
    return job_json.action(get_object_or_404(Action, pk=action_id, owner_id=request.user.pk))
