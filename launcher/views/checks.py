"""These views start the check of a form's point, and show what it finds."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.utils.cache import patch_vary_headers
from django.views.decorators.http import require_GET
from django_htmx.http import HTMX_STOP_POLLING

from launcher import tasks, visibility
from launcher.forms import SweepForm
from launcher.models import Run, RunOutput, Sweep
from launcher.planning.checks import CheckPlan
from launcher.running import checks
from launcher.views import preview
from queues import units
from queues.access import audit
from queues.enqueue import enqueue
from queues.web.views.pages import person, wants_fragment


def start(
    request: HttpRequest, form: SweepForm, plan: CheckPlan, key: str = "", asked: str = ""
) -> tuple[Sweep, bool]:
    """Returns the check, and whether it is new. The form must have no obstacle."""
    me, where = person(request), plan.entry.destination
    sweep, is_new = checks.create(me, plan, form.typed, key, asked)
    if is_new:
        detail, cluster = f"{plan.template.name} on {where}", where.access.cluster
        audit.note(
            me, "ask to check", f"Sweep {sweep.pk}", detail, cluster=cluster, request=request
        )
        enqueue(tasks.dispatch_sweep, sweep.pk)
    return sweep, is_new


def start_from_form(request: HttpRequest, form: SweepForm, typed_point: str) -> None:
    """Starts the check if there can be one. If not, the preview says why."""
    if form.is_valid() and form.has_plan and not form.obstacle:
        try:
            plan = _plan(form, typed_point)
        except ValueError:
            return
        start(request, form, plan)


def context_of(request: HttpRequest, form: SweepForm, typed_point: str) -> dict[str, Any]:
    """Returns what the preview needs to offer a check, and to show the one that holds for it."""
    if form.errors or form.obstacle:
        return {}
    try:
        plan = _plan(form, typed_point)
    except ValueError as error:
        is_demo = any(one.access.cluster.settings.simulated for one in form.destinations)
        return {} if is_demo else {"why_no_check": f"This cannot be checked. {error}"}
    asked, recent = plan.resources, checks.recent(person(request), form.template.name)
    tasks_text = "1 task" if asked.nodes * asked.tasks_per_node == 1 else "2 tasks"
    gpus = ("", " with a GPU", " with a GPU each")[asked.nodes * asked.gpus_per_node]
    size = f"{tasks_text}{gpus}, at most {units.duration(asked.time)}"
    context = {"check_size": size}
    if run := recent.filter(setting=plan.digest).last():
        return context | {"checked_run": run, "checked_output": watch(request, run)}
    return context | {"outdated_check": recent.last()}


def _plan(form: SweepForm, typed_point: str) -> CheckPlan:
    return CheckPlan(form.plan, form.plan.valid[preview.point_number(form.plan, typed_point) - 1])


def find(request: HttpRequest, sweep_id: int) -> Run:
    """Returns a check's latest attempt. Its findings are as private as a log."""
    runs = visibility.visible_runs(person(request)).select_related("sweep", "cluster")
    run = get_object_or_404(runs, sweep=sweep_id, sweep__is_check=True, is_latest=True)
    if not visibility.may_read_texts(person(request), run.sweep):
        raise Http404
    return run


def watch(request: HttpRequest, run: Run) -> RunOutput:
    """Returns the run's output. While its owner looks, a worker keeps fetching the log."""
    if run.is_open and run.sweep.owner_id == request.user.pk and person(request).may_change:
        run.change(watched_at=timezone.now())
    return RunOutput.objects.filter(run=run).first() or RunOutput()


@require_GET
def check_detail(request: HttpRequest, pk: int) -> HttpResponse:
    """Answers the preview's polls. A whole page of a check is that of its run."""
    run = find(request, pk)
    if wants_fragment(request):
        context = {"run": run, "output": watch(request, run)}
        status = 200 if run.is_open else HTMX_STOP_POLLING
        response = render(request, "launcher/parts/check.html#in_preview", context, status=status)
    else:
        response = redirect(run)
    patch_vary_headers(response, ["HX-Request"])
    return response
