import secrets
from typing import Any
from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from django_htmx.http import HTMX_STOP_POLLING, HttpResponseClientRedirect

from launcher import submission, tasks, tracking
from launcher.core.spec import templates
from launcher.forms import RunForm
from launcher.models import Run
from queues import acting, audit
from queues.access import Access
from queues.freshness import freshness
from queues.identities import identity
from queues.nudges import nudge
from queues.views.pages import page, person, render_page, wants_fragment
from queues.visibility import visible_clusters


def _own_runs(request: HttpRequest) -> QuerySet[Run]:
    return Run.objects.filter(owner_id=request.user.pk).select_related("cluster")


def _visible_runs(request: HttpRequest) -> QuerySet[Run]:
    runs = Run.objects.all() if person(request).sees_all else _own_runs(request)
    return runs.filter(cluster__in=visible_clusters(request.user)).select_related(
        "cluster", "owner"
    )


@require_http_methods(["GET", "POST"])
def new_run(request: HttpRequest, name: str) -> HttpResponse:
    """GET fills the form from its query, which is also how the preview follows the typing."""
    template = templates().get(name)
    if template is None:
        raise Http404
    sent = request.method == "POST"
    query = request.POST if sent else request.GET
    typed = {key: query.get(key, "").replace("\0", "") for key in query}
    earlier = None
    if typed.get("again", "").isdecimal():
        earlier = get_object_or_404(_own_runs(request), pk=typed["again"])
        typed = {**earlier.typed, "cluster": earlier.cluster.name}

    clusters = list(visible_clusters(request.user))
    cluster = next((one for one in clusters if one.name == typed.get("cluster")), None)
    if cluster is None and (sent or not clusters):
        raise Http404
    cluster = cluster or clusters[0]
    access = Access(cluster, identity(request.user, cluster))
    form = RunForm(template, access, typed, exact=sent)
    token = typed.get("token") or secrets.token_hex(16)
    obstacle = acting.obstacle(request.user, cluster)
    if sent and access.identity.user and not obstacle and form.is_valid():
        run = submission.create(person(request), cluster, name, form.script, form.typed, token)
        audit.note(request.user, "ask to run", run, name, cluster=cluster, request=request)
        nudge(tasks.advance_run, run.pk)
        return redirect(run)

    context: dict[str, Any] = {
        "form": form,
        "token": token,
        "obstacle": obstacle,
        "clusters": clusters,
        "chosen": cluster,
        "freshness": freshness(cluster, ["settings", "partitions"]),
        "refusal": earlier.message if earlier and earlier.state == Run.State.REFUSED else "",
    }
    fragment = "#preview" if wants_fragment(request) else ""
    return render(request, f"launcher/new_run.html{fragment}", context)


@page
def run_list(request: HttpRequest) -> HttpResponse:
    of_everyone = request.GET.get("who") == "all" and person(request).sees_all
    runs = _visible_runs(request) if of_everyone else _own_runs(request)
    context = {
        "page": Paginator(runs.defer("log", "script"), 50).get_page(request.GET.get("page")),
        "templates": templates().values(),
        "of_everyone": of_everyone,
    }
    return render_page(request, "launcher/runs.html", context)


@require_GET
def run_detail(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(_visible_runs(request), pk=pk)
    is_mine = run.owner_id == request.user.pk and person(request).may_change
    if is_mine and run.state == Run.State.REFUSED:
        form = f"{reverse('new_run', args=[run.template_name])}?{urlencode({'again': run.pk})}"
        return HttpResponseClientRedirect(form) if wants_fragment(request) else redirect(form)
    if is_mine and run.is_active:
        run.change(watched_at=timezone.now())
    context = {
        "run": run,
        "is_mine": is_mine,
        "cluster": run.cluster,
        "job": tracking.job_of(run),
        "freshness": freshness(run.cluster),
    }
    response = render_page(request, "launcher/run.html", context)
    if wants_fragment(request) and not run.is_active:
        response.status_code = HTMX_STOP_POLLING
    return response


@require_POST
def cancel_run(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(_own_runs(request), pk=pk)
    submission.ask_to_cancel(run)
    audit.note(request.user, "ask to cancel", run, cluster=run.cluster, request=request)
    nudge(tasks.advance_run, run.pk)
    return redirect(run)
