"""This module shows the form for a node check, and adds its report to the sweep's page."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from launcher import catalog
from launcher.models import NodeCheck, Sweep
from launcher.node_checks.form import NodeCheckForm
from launcher.node_checks.plan import supports_node_check
from launcher.node_checks.report import Report
from launcher.views import sweep_form
from queues.access.identities import identity
from queues.access.visibility import visible_clusters
from queues.web.views.pages import person

_CARRIED_OVER = ("cluster", "partition", "account", "qos", "nodelist")


@require_http_methods(["GET", "POST"])
def new_node_check(request: HttpRequest, name: str) -> HttpResponse:
    if other := request.POST.get("other-template"):
        template = catalog.templates().get(other)
        if template is None or not supports_node_check(template):
            raise Http404
        kept = {key: value for key in _CARRIED_OVER if (value := request.POST.get(key))}
        return redirect(reverse("new_survey", args=[other], query=kept))
    return sweep_form.new_sweep(request, name, NodeCheckForm, "launcher/node_check/new.html")


def context_of(request: HttpRequest, sweep: Sweep) -> dict[str, Any]:
    """Returns a node check's report, which takes the place of the sweep's plots."""
    node_checks = NodeCheck.objects.filter(sweep=sweep, cluster__in=visible_clusters(request.user))
    node_check = node_checks.select_related("cluster", "sweep").first()
    if node_check is None:
        return {}
    is_hidden = "nodes" in identity(person(request), node_check.cluster).private
    report = None if is_hidden else Report(node_check)
    return {"node_check": node_check, "report": report, "figure": None}
