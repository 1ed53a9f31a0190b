from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST
from django_htmx.http import HTMX_STOP_POLLING

from launcher import catalog, tasks, visibility
from launcher.models import Baseline, Run, Sweep
from launcher.results import baselines, progress
from launcher.running import retries, sweeps
from launcher.settings_form import SettingsForm
from launcher.suites import catalog as suite_catalog
from launcher.views import node_checks, results
from queues.access import audit
from queues.access.visibility import visible_clusters
from queues.collector.freshness import freshness
from queues.enqueue import enqueue
from queues.filter_forms import Choice, FilterForm, Text
from queues.web.views.pages import page, person, render_page, safe_redirect_url

_RERUNS = {"failed": "failed", "timed-out": "timed out, with more time", "cancelled": "cancelled"}


class Filters(FilterForm):
    q = Text("Title")
    template = Choice("Any template", label="Template")
    only = Choice("Any kind", {"baselines": "Baselines", "recurring": "Scheduled"}, label="Only")


@page
def sweep_list(request: HttpRequest) -> HttpResponse:
    me = person(request)
    of_everyone = request.GET.get("who") == "all"
    found = visibility.visible_sweeps(me).filter(Q() if of_everyone else Q(owner_id=me.pk))
    filters, pinned = Filters(request.GET), Baseline.objects.filter(owner_id=me.pk).values("sweep")
    filters.offer("template", sorted(set(found.values_list("template_name", flat=True))))
    only = {"baselines": Q(pk__in=pinned), "recurring": ~Q(every_days=None)}
    matching = found.filter(
        only.get(filters.chosen("only"), Q()),
        Q(template_name=name) if (name := filters.chosen("template")) else Q(),
        title__icontains=filters.chosen("q"),
    )
    shown = Paginator(matching.select_related("suite"), 30).get_page(request.GET.get("page"))
    parts = progress.of(shown)
    singles = Run.objects.filter(sweep__in=[s.pk for s in shown if s.is_single], is_latest=True)
    only_run = {run.sweep_id: run for run in singles.select_related("sweep")}
    suites = suite_catalog.load(settings.SUITE_FOLDER)
    context = {
        "page": shown,
        "lines": [(sweep, parts.get(sweep.pk, []), only_run.get(sweep.pk)) for sweep in shown],
        "pinned": set(pinned.values_list("sweep", flat=True)),
        "has_any": found.exists(),
        "options": filters,
        "templates": catalog.templates().values(),
        "faults": catalog.load().faults if me.sees_all else {},
        "suites": suites.suites.values(),
        "suite_faults": suites.faults if me.sees_all else {},
        "of_everyone": of_everyone,
    }
    return render_page(request, "launcher/sweeps.html", context)


@page
def sweep_detail(request: HttpRequest, pk: int) -> HttpResponse:
    sweep = get_object_or_404(visibility.visible_sweeps(person(request)), pk=pk)
    latest, about = sweep.runs.filter(is_latest=True), settings_context(request, sweep)
    in_use = sweep.runs.filter(state__in=Run.OPEN)
    counts = ((kind, latest.filter(which).count()) for kind, which in retries.RERUN_FILTERS.items())
    clusters = visible_clusters(request.user).filter(pk__in=in_use.values("cluster"))
    context = {
        **results.context_of(request, [sweep], sweep.runs.all()),
        **node_checks.context_of(request, sweep),
        **about,
        "parts": progress.of([sweep]).get(sweep.pk, []),
        "selection": f"sweep={sweep.pk}",
        "reruns": [(kind, _RERUNS[kind], n) for kind, n in counts if n and not sweep.is_import],
        "retried": sweep.runs.filter(is_latest=False).count(),
        "readings": [freshness(cluster) for cluster in clusters],
        "is_orphaned": in_use.exclude(cluster__in=clusters).exists(),
        "refusal": latest.filter(state=Run.State.REFUSED).order_by("-sent_at").first(),
    }
    response = render_page(request, "launcher/sweep.html", context)
    if request.headers.get("HX-Trigger") == "live" and sweep.finished_at:
        response.status_code = HTMX_STOP_POLLING
    return response


def settings_context(request: HttpRequest, sweep: Sweep) -> dict[str, Any]:
    """Returns the context of the Settings menu, and of the notes on what is set there."""
    me, origin = person(request), sweep.origin_id or sweep.pk
    series = visibility.visible_sweeps(me).filter(Q(pk=origin) | Q(origin=origin))
    is_mine = sweep.owner_id == me.pk and me.may_change
    return {
        "sweep": sweep,
        "is_mine": is_mine,
        "may_read_texts": visibility.may_read_texts(me, sweep),
        **baselines.summary(me, sweep),
        "occurrences": list(series.values_list("pk", flat=True)[: results.MAX_COMPARED]),
        "settings_form": SettingsForm(sweep) if is_mine else None,
        "other_zone": sweep.time_of_day and sweep.time_zone != timezone.get_current_timezone_name(),
    }


@require_POST
def change_sweep(request: HttpRequest, pk: int) -> HttpResponse:
    me, (action, _, value) = person(request), request.POST.get("action", "").partition(" ")
    allowed = visibility.visible_sweeps if action in ("pin", "unpin") else visibility.own_sweeps
    sweep = get_object_or_404(allowed(me), pk=pk)
    match action:
        case "pause":
            sweeps.pause(sweep)
        case "resume":
            sweeps.resume(sweep)
        case "cancel":
            sweeps.cancel(sweep)
        case "rerun" if value in retries.RERUN_FILTERS:
            count = str(sweep.runs.filter(retries.RERUN_FILTERS[value], is_latest=True).count())
            if count == "0":  # as after a double click
                return redirect(sweep)
            if (shown := request.POST.get(f"shown-{value}", count)) != count:
                why = f"The button said {shown[:10]}, but there are {count} now. Check them first."
                messages.warning(request, f"Nothing was submitted. {why}")
                return redirect(sweep)
            retries.rerun(sweep, retries.RERUN_FILTERS[value])
        case "pin":
            baselines.pin(me, sweep)
        case "unpin":
            baselines.unpin(me, sweep)
        case "delete":
            if sweeps.delete(sweep):
                audit.note(me, "delete sweep", f"Sweep {pk}", request=request)
                return redirect("sweeps")
            messages.warning(request, "It was not deleted, since some of its runs have not ended.")
            return redirect(sweep)
        case _:
            raise Http404
    audit.note(me, f"{action} sweep", f"Sweep {pk}", value[:200], request=request)
    return _dispatch_and_return(request, sweep)


@require_POST
def sweep_settings(request: HttpRequest, pk: int) -> HttpResponse:
    me = person(request)
    sweep = get_object_or_404(visibility.own_sweeps(me), pk=pk)
    form = SettingsForm(sweep, request.POST)
    if not form.is_valid():
        context = {"sweep": sweep, "settings_form": form, "back": request.POST.get("next", "")}
        return render(request, "launcher/settings.html", context)
    for name, value in form.save().items():
        detail = f"{name}: {value or 'none'}"[:200]
        audit.note(me, "change sweep", f"Sweep {pk}", detail, request=request)
    if kept := ", ".join(form.outdated):
        messages.warning(request, f"Your edits are saved. Changed elsewhere, and kept so: {kept}.")
    else:
        messages.success(request, "The settings are saved.")
    return _dispatch_and_return(request, sweep)


def _dispatch_and_return(request: HttpRequest, sweep: Sweep) -> HttpResponse:
    """Lets a worker act on a change, and goes back to the page on which it was made."""
    enqueue(tasks.dispatch_sweep, sweep.pk)
    back = request.POST.get("next")
    return redirect(safe_redirect_url(back, "sweeps") if back else sweep)
