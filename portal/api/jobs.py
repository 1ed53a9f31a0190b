"""Jobs, and the answers about them."""

import functools
import uuid
from collections.abc import Callable
from typing import Any

from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Query, Router, Status
from ninja.errors import HttpError

from portal.api.asking import (
    Id,
    Invalid,
    Paging,
    answers,
    check,
    described,
    following,
    paged,
    reading,
    taking,
)
from portal.api.shapes import jobs as shapes
from portal.api.shapes.common import Page
from queues import schema, tasks
from queues.access import acting, audit
from queues.access.identities import identity
from queues.access.permissions import Access
from queues.access.visibility import jobs_on, owned_by, visible_clusters, visible_jobs
from queues.forecast import fit
from queues.forecast.cluster_view import ClusterView
from queues.forecast.forms import RequestForm
from queues.forecast.why import Why
from queues.jobs import actions, targets
from queues.jobs import paging as pages
from queues.jobs.forms import JobOptions
from queues.models import Action, Job
from queues.scheduler.records import ActionType
from queues.schema import Json
from queues.web.views import new_jobs
from queues.web.views.pages import access_to, person

router = Router(tags=["Jobs"])

_DEEPEST = pages.LAST_PAGE * pages.PER_PAGE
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
    "sbatch": "An sbatch line, or #SBATCH lines. The other parameters go before it",
}


@router.get(
    "/jobs", response=answers(Page[shapes.Job]), openapi_extra=described(JobOptions, **_FILTERS)
)
@reading("mine", *_FILTERS)
def list_jobs(request: HttpRequest, paging: Query[Paging], mine: bool = False) -> Json:
    """Running jobs, then waiting ones, then the latest ended. An array's waiting tasks are one.

    With `array`, they are in task order, and their `task_count` adds up to the array's tasks.
    """
    check(options := JobOptions(request.GET, request.user))
    if paging.page > pages.LAST_PAGE or paging.page * paging.per_page > _DEEPEST:
        raise Invalid({"page": [f"A list ends at {_DEEPEST:,} jobs or 4,000 pages. Narrow it."]})
    jobs = visible_jobs(request.user)
    selection = options.select(jobs.filter(owned_by(request.user)) if mine else jobs)
    order = pages.Order(options.order.sort, is_of_all_history=True)
    found = pages.page_of(selection, order, "id", str(paging.page), paging.per_page)
    pks = found.rows if found.number == paging.page else []
    rows = Job.objects.prefetch_related("cluster", "placements").in_bulk(pks)
    return {
        "items": [schema.job(rows[pk]) for pk in pks],
        "count": found.count,
        "next": following(request, paging, found.found > found.end_index),
    }


def _job(access: Access, job_id: int) -> Job:
    if job := jobs_on(access).filter(job_id=job_id).order_by("submitted_at").last():
        job.cluster = access.cluster
        return job
    raise Http404


def _if_new(operation: Callable[..., Any]) -> Callable[..., Any]:
    """A script asks for its job right after sbatch, before the queue has been read again."""

    @functools.wraps(operation)
    def waiting(request: HttpRequest, /, **arguments: Any) -> Any:
        access = access_to(request, arguments["cluster"])
        new_jobs.wait_for(access, arguments["job_id"], new_jobs.API_WAITS_S)
        return operation(request, **arguments)

    return waiting


@router.get("/clusters/{cluster}/jobs/{int:job_id}", response=answers(shapes.Job))
@_if_new
@reading()
def get_job(request: HttpRequest, cluster: str, job_id: Id) -> Json:
    """The latest that has had this id."""
    return schema.job(_job(access_to(request, cluster), job_id))


@router.get("/clusters/{cluster}/jobs/{int:job_id}/why", response=answers(shapes.Why))
@_if_new
@reading()
def why_it_waits(request: HttpRequest, cluster: str, job_id: Id) -> Json:
    access = access_to(request, cluster)
    return schema.why(Why(ClusterView(access), _job(access, job_id)))


@router.get(
    "/fit", response=answers(Page[shapes.Option]), openapi_extra=described(RequestForm, **_REQUEST)
)
@reading("cluster", *_REQUEST)
def where_it_fits(request: HttpRequest, paging: Query[Paging], cluster: str = "") -> Json:
    """For your accounts and limits, the best first."""
    check(form := RequestForm(request.GET))
    everywhere = (Access(c, identity(request.user, c)) for c in visible_clusters(request.user))
    views = map(ClusterView, [access_to(request, cluster)] if cluster else everywhere)
    ranked = fit.ranked([(view, view.viewer) for view in views], form.request)
    return paged(request, paging, schema.options(ranked), dict)


@router.post(
    "/clusters/{cluster}/jobs/{int:job_id}/cancel", response=answers(shapes.Action, 409, good=[202])
)
@_if_new
@taking("whole_array")
def cancel_job(
    request: HttpRequest, cluster: str, job_id: Id, whole_array: bool = False
) -> Status[Json]:
    """One of your own. A worker sends it, and the action then says what came of it."""
    access, me = access_to(request, cluster), person(request)
    job = _job(access, job_id)
    if why := acting.obstacle(me, access.cluster):
        raise HttpError(403, why)
    if job.user != access.identity.user:
        raise HttpError(403, "You can cancel only your own jobs.")
    jobs, arrays = ([], [job]) if whole_array and job.array_job_id else ([job], [])
    planned, skipped = targets.plan(ActionType.CANCEL, jobs, arrays)
    if skipped:
        raise HttpError(409, f"It cannot be cancelled: {skipped[0][1]}.")
    actions.order(me, batch := uuid.uuid4(), ActionType.CANCEL, planned)
    action = Action.objects.get(batch=batch)
    audit.note(me, "ask to cancel", action.target, cluster=access.cluster, request=request)
    tasks.enqueue_actions()
    return Status(202, schema.action(action))


@router.get("/actions/{int:action_id}", response=answers(shapes.Action))
@reading()
def get_action(request: HttpRequest, action_id: Id) -> Json:
    return schema.action(get_object_or_404(Action, pk=action_id, owner_id=request.user.pk))
