"""These views plan a maintenance, and create, change or delete its reservation."""

import uuid
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from queues import moments
from queues.access import acting, visibility
from queues.access.permissions import Access
from queues.collector.freshness import freshness
from queues.filter_forms import Moment
from queues.forecast.maintenance import Maintenance
from queues.jobs import actions, reservation_actions, setting_values
from queues.jobs.listing import Row
from queues.models import Job, Reservation
from queues.scheduler.actions import ActionType
from queues.snapshot.columns import Ints
from queues.web.jobs.columns import default_columns
from queues.web.maintenance_forms import MaintenanceForm
from queues.web.views import actions as confirming
from queues.web.views.node_changes import admin_access
from queues.web.views.pages import drop_parameters, find_or_404, person, render_page

_JOBS_LISTED = 20


class ConfirmationForm(forms.Form):
    batch = forms.UUIDField()
    outline = forms.CharField(required=False)  # of the reservation, as the page showed it
    hit = forms.IntegerField(required=False)  # how many jobs the page said that it would hit
    question = forms.IntegerField(required=False, min_value=-(2**63), max_value=2**63 - 1)
    ignore_jobs = forms.BooleanField(required=False)


def _maintenance(access: Access, name: str) -> Reservation:
    if not (found := find_or_404(access.reservations, name)).is_maintenance:
        raise Http404
    return found


@require_http_methods(["GET", "POST"])
def plan(request: HttpRequest, name: str) -> HttpResponse:
    """GET shows what a window would do. POST sends the very window that was shown."""
    access, values = admin_access(request, name), request.POST or request.GET
    drop_parameters(request, *(key for key, value in request.GET.items() if not value))
    if "jobs" in access.identity.private:
        raise PermissionDenied(
            f"{name} keeps others’ jobs from you, so what a maintenance would hit is not known."
        )
    cluster, confirmation = access.cluster, ConfirmationForm(request.POST or None)
    back = reverse("reservations", args=[name])
    batch = confirmation.cleaned_data["batch"] if confirmation.is_valid() else None
    if batch and confirming.was_sent(request, batch):
        return confirming.redirect_to_results(batch, back)
    existing = _maintenance(access, values["reservation"]) if values.get("reservation") else None
    nodes = visibility.visible_snapshot(access).nodes.name.values
    form = MaintenanceForm(values, nodes, {one.name for one in access.reservations}, existing)
    context: dict[str, Any] = {
        "cluster": cluster,
        "freshness": freshness(cluster),
        "form": form,
        "existing": existing,
        "obstacle": acting.why_denied(request.user, cluster),
        "question": confirming.address_digest(request),
        **confirming.earlier_context(confirming.earlier_actions(request)),
    }
    if existing and (kind := _unusual_kind(existing)):
        return render_page(request, "queues/unusual_maintenance.html", context | {"kind": kind})
    is_valid = form.is_valid()
    if existing and form.is_outdated:
        context["changed_to"] = setting_values.in_own_zone(reservation_actions.outline(existing))
        return render_page(request, "queues/maintenance.html", context)
    if is_valid and form.cleaned_data["nodes"]:
        context |= _preview(access, form)
    if batch and form.is_complete and not context["obstacle"]:
        was_shown = context["hit"]["count"] <= (confirmation.cleaned_data["hit"] or 0)
        ignores_jobs = confirmation.cleaned_data["ignore_jobs"] and was_shown
        if ignores_jobs or not context["hit"]["count"] or context["ignores_jobs"]:
            verb = ActionType.RESCHEDULE if existing else ActionType.RESERVE
            what = verb, form.chosen_name, form.settings(ignores_jobs=ignores_jobs)
            shown = {"outline": confirmation.cleaned_data["outline"]}
            question = confirmation.cleaned_data["question"]
            actions.create_for_admin(person(request), cluster, batch, *what, shown, question)
            confirming.send(request, batch)
            start = "now" if context["start"] == "now" else Moment.write(form.cleaned_data["start"])
            address = f"{request.path}?{form.edits(start=start)}"
            return confirming.redirect_to_results(batch, back, address)
        context["is_unconfirmed"] = True
    return render_page(request, "queues/maintenance.html", context)


def _unusual_kind(reservation: Reservation) -> str:
    """The plan is of one window on whole nodes, so it would mislead about any other kind."""
    if "TIME_FLOAT" in reservation.flags:
        return "has a floating start"
    if reservation.repeats:
        return f"repeats {reservation.repeats}"
    return "holds single cores" if reservation.cores else ""


def _preview(access: Access, form: MaintenanceForm) -> dict[str, Any]:
    """Returns the preview's context. Without a window, it says only when the nodes empty."""
    chosen, existing = form.cleaned_data, form.existing
    start, end = (chosen["start"], form.end) if form.is_complete else (access.now, access.now)
    found = Maintenance(access, chosen["nodes"], start, end, existing.name if existing else "")
    earliest = found.earliest_start
    context = {
        "earliest": earliest,
        "earliest_query": form.typed(start=Moment.write(earliest)),
        "is_free_now": not len(found.hit) and start <= access.now,
        "endless": _listed(access, found, found.endless),
        "columns": default_columns([access.cluster]),
    }
    if not form.is_complete:
        return context
    is_at_once = start <= access.now and not (existing and start == existing.starts_at)
    return context | {
        "plan": found,
        "start": "now" if is_at_once else moments.write(start),
        "hit": _listed(access, found, found.hit),
        "barred": _listed(access, found, found.barred),
        "crowded": _listed(access, found, found.crowded),
        "ignores_jobs": existing and "IGNORE_JOBS" in existing.flags and _is_no_wider(found, form),
        "batch": uuid.uuid4(),
        "outline": reservation_actions.outline(existing) if existing else "",
    }


def _is_no_wider(found: Maintenance, form: MaintenanceForm) -> bool:
    """Says whether a change can hit no job that the reservation does not hit already."""
    old = form.existing
    return bool(
        old
        and found.start >= old.starts_at
        and old.node_names.issuperset(form.cleaned_data["nodes"])
    )


def _listed(access: Access, found: Maintenance, rows: Ints) -> dict[str, Any]:
    jobs = found.snapshot.jobs
    pks = jobs.id[rows[:_JOBS_LISTED]].tolist()
    stored = Job.objects.select_related("cluster").in_bulk(pks)
    visibility.attach_usage([access], list(stored.values()))
    return {
        "rows": [Row(stored[pk]) for pk in pks if pk in stored],
        "count": int(jobs.tasks[rows].sum()),
        "users": len(set(jobs.user.codes[rows].tolist())),
        "is_cut": len(rows) > _JOBS_LISTED,
    }


@require_http_methods(["GET", "POST"])
def delete(request: HttpRequest, name: str) -> HttpResponse:
    access, earlier = admin_access(request, name), confirming.earlier_actions(request)
    cluster, form = access.cluster, ConfirmationForm(request.POST or None)
    back, wanted = reverse("reservations", args=[name]), request.GET.get("reservation", "")
    batch = form.cleaned_data["batch"] if form.is_valid() else None
    if batch and confirming.was_sent(request, batch):
        return confirming.redirect_to_results(batch, back)
    exists = any(one.name == wanted for one in access.reservations)
    if confirming.shows_earlier(request, earlier, can_repeat=exists):
        return confirming.render_results(request, earlier, back, is_repeat=True)
    reservation, obstacle = _maintenance(access, wanted), acting.why_denied(request.user, cluster)
    if batch and not obstacle:
        what = ActionType.UNRESERVE, wanted, "", {"outline": form.cleaned_data["outline"]}
        question = confirming.address_digest(request)
        actions.create_for_admin(person(request), cluster, batch, *what, question)
        confirming.send(request, batch)
        return confirming.redirect_to_results(batch, back)
    context = {
        "cluster": cluster,
        "reservation": reservation,
        "obstacle": obstacle,
        "batch": uuid.uuid4(),
        "outline": reservation_actions.outline(reservation),
    }
    return render(request, "queues/delete_maintenance.html", context)
