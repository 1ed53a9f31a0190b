import re
import uuid
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.http import require_http_methods, require_POST
from django_htmx.http import HTMX_STOP_POLLING

from queues import tasks
from queues.jobs import actions
from queues.jobs.options import states_named
from queues.models import Action
from queues.people import acting, audit
from queues.people.visibility import owned_by, visible_clusters, visible_jobs
from queues.slurm.records import JOB_VERBS, NODE_VERBS, Verb
from queues.views.pages import (
    access_to,
    named,
    on_this_site,
    page,
    person,
    render_page,
    wants_fragment,
)

_TOO_MANY = f"Choose at most {actions.MAX_AT_ONCE} jobs at once. An array can be cancelled as one."
_SETTING = re.compile(r"(TimeLimit|Partition|QOS)=[\w.:+-]{1,100}|(Dependency|ReqNodeList)=")


class Jobs(forms.ModelMultipleChoiceField):  # type: ignore[type-arg]
    def clean(self, value: Any) -> Any:
        if any(len(pk) > 18 for pk in value):  # more than the database can compare
            raise forms.ValidationError("There is no such job.")
        return super().clean(value)


class Selection(forms.Form):
    verb = forms.TypedChoiceField(
        choices=[(verb.value, verb.value) for verb in JOB_VERBS], coerce=Verb
    )
    batch = forms.UUIDField(required=False)
    state = forms.CharField(required=False)  # that the list was filtered by

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.POST or request.GET)
        own = visible_jobs(request.user).filter(owned_by(request.user)).select_related("cluster")
        self.fields["job"] = Jobs(own, required=False)
        self.fields["array"] = Jobs(own.exclude(array_job_id=None), required=False)


def _back(request: HttpRequest) -> str:
    wanted = request.POST.get("back") or request.GET.get("back", "")
    return on_this_site(wanted, "jobs")


@require_http_methods(["GET", "POST"])
def confirm(request: HttpRequest) -> HttpResponse:
    """GET shows what would be sent; POST sends it."""
    form, back = Selection(request), _back(request)
    if not form.is_valid():
        problem = "You can act only on your own jobs, and only on those that Nodeglass still has."
        if "verb" in form.errors:
            problem = "Choose to cancel, hold, release or requeue."
        return render(
            request, "queues/confirm.html", {"problem": problem, "back": back}, status=400
        )
    verb, batch = form.cleaned_data["verb"], form.cleaned_data["batch"]
    only = states_named(form.cleaned_data["state"])
    targets, skipped = actions.plan(
        verb, form.cleaned_data["job"], form.cleaned_data["array"], only
    )
    if len(targets) > actions.MAX_AT_ONCE:
        return render(
            request, "queues/confirm.html", {"problem": _TOO_MANY, "back": back}, status=400
        )
    if request.method == "POST" and batch:
        actions.order(person(request), batch, verb, targets)
        if Action.objects.filter(batch=batch, owner_id=request.user.pk).exists():
            return _to_answers(request, batch, back)
    context = {
        "verb": verb,
        "targets": targets,
        "skipped": skipped,
        "batch": uuid.uuid4(),
        "back": back,
    }
    return render(request, "queues/confirm.html", context)


def _to_answers(request: HttpRequest, batch: uuid.UUID, back: str) -> HttpResponse:
    for one in actions.unsent().filter(batch=batch, owner_id=request.user.pk):
        audit.note(
            request.user, f"ask to {one.verb}", one.target, cluster=one.cluster, request=request
        )
    tasks.nudge_actions()
    return redirect(f"{reverse('answers', args=[batch])}?{urlencode({'back': back})}")


@require_POST
def change_job(request: HttpRequest, name: str, job_id: int) -> HttpResponse:
    """Only the kinds of change that a job's page offers, and only while it waits."""
    own = visible_jobs(request.user).filter(owned_by(request.user), left_queue_at=None)
    job = own.filter(cluster=access_to(request, name).cluster, job_id=job_id).last()
    setting = request.POST.get("setting", "")
    if job is None or not _SETTING.fullmatch(setting):
        raise Http404
    if not job.is_waiting:
        context = {"problem": "It is no longer waiting.", "back": job.get_absolute_url()}
        return render(request, "queues/confirm.html", context, status=409)
    batch = uuid.uuid4()
    actions.order(person(request), batch, Verb.CHANGE, [actions.Target(job)], setting)
    return _to_answers(request, batch, job.get_absolute_url())


class NodeChange(forms.Form):
    reason = forms.CharField(max_length=200, widget=forms.TextInput({"autofocus": True}))
    batch = forms.UUIDField(widget=forms.HiddenInput, initial=uuid.uuid4)

    def clean_reason(self) -> str:
        reason = " ".join(self.cleaned_data["reason"].split())
        if not reason.isprintable():
            raise forms.ValidationError("It holds an invisible character. Type it again.")
        return reason


@require_http_methods(["GET", "POST"])
def change_node(request: HttpRequest, name: str, verb: str, node_name: str) -> HttpResponse:
    if not person(request).may_administer:
        raise PermissionDenied("Only an admin can drain and resume nodes.")
    if verb not in NODE_VERBS:
        raise Http404
    cluster = access_to(request, name).cluster
    node, obstacle = named(cluster.nodes.all(), node_name), acting.obstacle(request.user, cluster)
    suggested = {"reason": request.GET.get("reason", "")}
    form = NodeChange(request.POST or None, initial=suggested, label_suffix="")
    if form.is_valid() and not obstacle:
        batch, reason = form.cleaned_data["batch"], form.cleaned_data["reason"]
        actions.order_for_node(person(request), batch, Verb(verb), node, reason)
        return _to_answers(request, batch, node.get_absolute_url())
    context = {"cluster": cluster, "node": node, "verb": verb, "form": form, "obstacle": obstacle}
    return render(request, "queues/change_node.html", context)


@page
def answers(request: HttpRequest, batch: uuid.UUID) -> HttpResponse:
    own = Action.objects.filter(
        owner_id=request.user.pk, cluster__in=visible_clusters(request.user)
    )
    ordered = list(own.filter(batch=batch).select_related("cluster"))
    if not ordered:
        raise Http404
    context = {
        "actions": ordered,
        "open": sum(action.state in Action.OPEN for action in ordered),
        "done": sum(action.state == Action.State.DONE for action in ordered),
        "back": _back(request),
    }
    response = render_page(request, "queues/answers.html", context)
    if wants_fragment(request) and not context["open"]:
        response.status_code = HTMX_STOP_POLLING
    return response
