import secrets
from dataclasses import replace
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import replace_url

from launcher import tasks, visibility
from launcher.models import SuiteRun, Sweep
from launcher.planning import estimates
from launcher.results import progress
from launcher.running import suite_runs, sweeps
from launcher.suites import catalog
from launcher.suites.form import SuiteForm
from launcher.suites.outcome import Outcome
from launcher.views import drafts, reports
from queues.access import audit
from queues.access.identities import identity
from queues.access.visibility import visible_clusters
from queues.collector.freshness import freshness
from queues.enqueue import enqueue
from queues.web.views.pages import page, person, render_page, wants_fragment

_PAGE = "launcher/suites/new.html"


@require_http_methods(["GET", "POST"])
def new_suite_run(request: HttpRequest, name: str) -> HttpResponse:
    """GET fills the form from its query, from a draft, or from an earlier run of the suite."""
    is_post, me = request.method == "POST", person(request)
    suite = catalog.load(settings.SUITE_FOLDER).suites.get(name)
    if suite is None:
        raise Http404
    typed = drafts.typed_in(request.POST if is_post else request.GET)
    draft, is_submit = drafts.key_of(typed), drafts.action_of(request) == "submit"
    if not is_post and (again := typed.get("again", "")[:18]).isdecimal():
        typed = get_object_or_404(SuiteRun, owner_id=me.pk, pk=again).typed
    elif not is_post and "draft-key" in typed:
        typed = drafts.load(request, draft) or typed
    form, token = (
        SuiteForm(suite, me, typed, exact=is_submit),
        typed.get("token") or secrets.token_hex(16),
    )
    if form.access is None:
        raise Http404
    form.is_valid()
    run = _submit_if_shown(request, form, token, typed.get("shown-plan")) if is_submit else None
    if is_submit and not run:
        typed["held-back"] = "yes"
    address = drafts.save(request, draft, typed) if is_post and "draft-key" in typed else ""
    if run:
        return redirect(run)
    if address and not wants_fragment(request):
        return redirect(f"{address}#preview")
    context = {
        "form": form,
        "token": token,
        "draft": draft,
        "is_held_back": "held-back" in typed,
        "is_blank": not (form.typed["nodelist"] or form.typed["reservation"]),
        "freshness": freshness(form.access.cluster, ["settings", "partitions"]),
        **_costs(form),
    }
    if not wants_fragment(request):
        return render(request, _PAGE, context)
    response = render(request, f"{_PAGE}#preview", context)
    return replace_url(response, address) if address else response


def _submit_if_shown(
    request: HttpRequest, form: SuiteForm, token: str, shown: str | None
) -> SuiteRun | None:
    me = person(request)
    if sent := SuiteRun.objects.filter(key=suite_runs.key_of(me, form, token)).first():
        return sent
    if form.errors or form.obstacle or shown not in (None, form.digest):
        return None
    run, cluster = suite_runs.create(me, form, token), form.destinations[0].access.cluster
    detail = f"{run.suite_name} on {run.nodelist[:200]}"
    audit.note(me, "ask to run", f"Suite run {run.pk}", detail, cluster=cluster, request=request)
    for sweep in run.sweeps.order_by("pk"):
        enqueue(tasks.dispatch_sweep, sweep.pk)
    return run


def _costs(form: SuiteForm) -> dict[str, Any]:
    plans = [plan for planned in form.planned if (plan := planned.plan)]
    retests = [plan.retests for plan in plans]
    costs: dict[str, estimates.Cost] = {}
    for cost in (cost for plan in plans for cost in estimates.costs(plan)):
        earlier = costs.get(cost.budget.key)
        costs[cost.budget.key] = replace(cost, hours=cost.hours + (earlier.hours if earlier else 0))
    return {
        "run_count": sum(plan.run_count for plan in plans),
        "gpu_hours": sum(planned.hours["gpu"] for planned in form.planned),
        "cpu_hours": sum(planned.hours["cpu"] for planned in form.planned),
        "retests": {key: sum(one[key] for one in retests) for key in next(iter(retests), ())},
        "costs": list(costs.values()),
        "clashes": list(dict.fromkeys(t for plan in plans for t in estimates.warnings_for(plan))),
    }


def _context(request: HttpRequest, pk: int) -> dict[str, Any]:
    me = person(request)
    run = get_object_or_404(visibility.visible_suite_runs(me).select_related("owner"), pk=pk)
    found = visibility.visible_sweeps(me).filter(suite=run).select_related("node_check__cluster")
    own = list(found.order_by("pk"))
    cluster = visible_clusters(request.user).filter(pk=own[0].node_check.cluster_id).first()
    is_hidden = cluster and "nodes" in identity(me, cluster).private and run.owner_id != me.pk
    with_texts = all(visibility.may_read_texts(me, sweep) for sweep in own)
    return {
        "suite_run": run,
        "sweeps": own,
        "cluster": cluster,
        "where": own[0].typed,
        "outcome": None if is_hidden else Outcome(run, own, with_texts=with_texts),
        "is_mine": run.owner_id == me.pk and me.may_change,
    }


@page
def suite_run_detail(request: HttpRequest, pk: int) -> HttpResponse:
    context = _context(request, pk)
    is_finished = all(sweep.finished_at for sweep in context["sweeps"])
    context |= {
        "is_finished": is_finished,
        "progress": progress.of(context["sweeps"]),
        "sharings": Sweep.Sharing.choices,
        "freshness": None
        if is_finished or not context["cluster"]
        else freshness(context["cluster"]),
    }
    if outcome := context["outcome"]:
        parts = context["progress"]
        context["tests"] = [
            (t, parts.get(t.sweep.pk, []) if t.sweep else []) for t in outcome.tests
        ]
    return render_page(request, "launcher/suites/run.html", context, is_final=is_finished)


@require_safe
def suite_run_report(request: HttpRequest, pk: int) -> HttpResponse:
    context = _context(request, pk)
    run, outcome = context["suite_run"], context["outcome"]
    if outcome is None:
        raise Http404
    sections = [
        {"title": test.title, **reports.section(request, [test.sweep], test.sweep.runs.all())}
        for test in outcome.tests
        if test.sweep
    ]
    tests = [(test, ()) for test in outcome.tests]
    whole = {"title": run.title, "outcome": outcome, "tests": tests, "sections": sections}
    return reports.download(f"{run.suite_name}-{run.pk}", whole)


@require_POST
def change_suite_run(request: HttpRequest, pk: int) -> HttpResponse:
    me, action, value = person(request), request.POST.get("action"), request.POST.get("value", "")
    run = get_object_or_404(SuiteRun, owner_id=me.pk, pk=pk)
    match action:
        case "cancel":
            for sweep in run.sweeps.all():
                sweeps.cancel(sweep)
                enqueue(tasks.dispatch_sweep, sweep.pk)
        case "share" if value in Sweep.Sharing.values:
            for sweep in run.sweeps.all():
                sweep.change(sharing=value)
        case "delete":
            if not suite_runs.delete(run):
                messages.warning(
                    request, "It was not deleted, since some of its tests have not ended."
                )
                return redirect(run)
        case _:
            raise Http404
    audit.note(me, f"{action} suite run", f"Suite run {pk}", value, request=request)
    return redirect("sweeps" if action == "delete" else run)
