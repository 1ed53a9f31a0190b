"""These views change the settings of a job, and send a signal to a running one."""

import re
import uuid
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods

from queues.access import acting
from queues.access.visibility import jobs_on, visible_jobs, visible_partitions
from queues.jobs import actions, targets
from queues.jobs.targets import Target
from queues.models import Job
from queues.scheduler.actions import ActionType
from queues.web import edited_forms
from queues.web.jobs.adjust_form import AdjustForm
from queues.web.jobs.change_forms import ChangeForm, SignalForm
from queues.web.views import actions as confirming
from queues.web.views.pages import access_to, person

_SUGGESTED = re.compile(
    r"(MinMemoryNode=[1-9][0-9]{0,8} )?TimeLimit=[0-9]{1,5}((-[0-9]{2})?(:[0-5][0-9]){2})?"
    r"|MinMemoryNode=[1-9][0-9]{0,8}|(Partition|QOS)=[\w.:+-]{1,100}|(Dependency|ReqNodeList)="
)


@require_http_methods(["GET", "POST"])
def change_job(request: HttpRequest, name: str, job_id: int) -> HttpResponse:
    """Changes a job, from this page's form or from a suggestion on the job's page."""
    job, shown_id = _own_job(request, name, job_id), request.POST.get("id", "")
    shown_id = shown_id if confirming.names_tasks_of(job, shown_id) else ""
    target = Target(job, only="waiting", shown_id=shown_id, one_component=True)
    if (setting := request.POST.get("setting")) is not None:
        if not _SUGGESTED.fullmatch(setting):
            raise Http404
        return _send(request, ActionType.CHANGE, target.job, [target], setting)
    access = access_to(request, name)
    form = ChangeForm(request.POST or None, job, access)
    if not form.is_bound and request.GET.keys() & form.fields.keys():  # after a refusal
        form = ChangeForm(edited_forms.with_edits(form, request.GET), job, access)
    choices = {
        "Partition": {partition.name for partition in visible_partitions(access)},
        "Account": {one.account for one in access.associations},
        "QOS": {qos for one in access.associations for qos in one.qos},
    }
    for field in choices:
        form.fields[field].widget.attrs["list"] = f"choices-{field}"
    context = {"choices": {field: sorted(names) for field, names in choices.items()}}
    return _ask(request, ActionType.CHANGE, target, form, context, "queues/change_job.html")


@require_http_methods(["GET", "POST"])
def signal_job(request: HttpRequest, name: str, job_id: int) -> HttpResponse:
    target = Target(_own_job(request, name, job_id), only="running")
    return _ask(
        request,
        ActionType.SIGNAL,
        target,
        SignalForm(request.POST or None),
        {},
        "queues/signal_job.html",
    )


@require_http_methods(["GET", "POST"])
def adjust_job(request: HttpRequest, name: str, job_id: int) -> HttpResponse:
    access = access_to(request, name)
    if not acting.may_administer(person(request), access.cluster):
        raise PermissionDenied("Only an admin can extend a job or change its priority.")
    if (job := jobs_on(access).filter(job_id=job_id).order_by("submitted_at").last()) is None:
        raise Http404
    shown_id = request.POST.get("id", "")
    shown_id = shown_id if confirming.names_tasks_of(job, shown_id) else ""
    only = "waiting" if job.is_waiting else "running"
    target = Target(job, only=only, shown_id=shown_id, one_component=True)
    form = AdjustForm(request.POST or None, job)
    if not form.is_bound and request.GET.keys() & form.fields.keys():  # after a refusal
        form = form.corrected(request.GET)
    return _ask(request, ActionType.CHANGE, target, form, {}, "queues/adjust_job.html")


def _own_job(request: HttpRequest, name: str, job_id: int) -> Job:
    own = visible_jobs(request.user, only_own=True).filter(job_id=job_id)
    job = own.filter(cluster=access_to(request, name).cluster).order_by("submitted_at").last()
    if job is None:
        raise Http404
    return job


def _ask(
    request: HttpRequest,
    verb: ActionType,
    target: Target,
    form: AdjustForm | ChangeForm | SignalForm,
    context: dict[str, Any],
    template: str,
) -> HttpResponse:
    """GET shows the form, or what came of it if it has just been sent; POST sends it."""
    job, earlier = target.job, confirming.earlier_actions(request, with_query=False)
    why, denied = (
        targets.why_impossible(job, verb, target.only),
        acting.why_denied(request.user, job.cluster),
    )
    # A corrected form says why it can no longer be sent.
    if confirming.shows_earlier(request, earlier, can_repeat=not why or form.is_bound):
        return confirming.render_results(request, earlier, job.get_absolute_url(), is_repeat=True)
    if request.method == "POST" and form.is_bound:
        if confirming.was_sent(request, batch := _batch(request, job)):
            return confirming.redirect_to_results(batch, job.get_absolute_url())
        if not why and not denied and form.is_valid():
            if isinstance(form, SignalForm):
                return _send(request, verb, job, [target], form.reason)
            if isinstance(form, AdjustForm):
                address = f"{request.path}?{edited_forms.edits(form, limits=form.limits)}"
                return _send(request, verb, job, form.targets(target), form_url=address)
            address = f"{request.path}?{edited_forms.edits(form)}"
            return _send(request, verb, job, [target], form.reason, address)
    context |= {
        "cluster": job.cluster,
        "job": job,
        "target": target,
        "form": form,
        "why": why,
        "obstacle": denied,
        "batch": uuid.uuid4(),
        **confirming.earlier_context(earlier),
    }
    return render(request, template, context)


def _batch(request: HttpRequest, job: Job) -> uuid.UUID:
    """A double click sends the same form twice, but one page can also send different ones."""
    sent = sorted(pair for pair in request.POST.lists() if pair[0] != "csrfmiddlewaretoken")
    if not request.POST.get("batch"):
        return uuid.uuid4()
    return uuid.uuid5(uuid.NAMESPACE_OID, f"{request.user.pk} {job.pk} {sent!a}")


def _send(
    request: HttpRequest,
    verb: ActionType,
    job: Job,
    chosen: list[Target],
    reason: str = "",
    form_url: str = "",
) -> HttpResponse:
    batch = _batch(request, job)
    if not confirming.was_sent(request, batch):
        address = confirming.address_digest(request, with_query=False)
        question = None if "setting" in request.POST else address
        actions.create(person(request), batch, verb, chosen, reason, question)
        confirming.send(request, batch)
    return confirming.redirect_to_results(batch, job.get_absolute_url(), form_url)
