"""These views confirm that nodes are to be drained or resumed: one, a list, or those on the map."""

import contextlib
import json
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from queues.access import acting
from queues.access.permissions import Access
from queues.capacity.occupancy import Occupancy
from queues.db import bulk
from queues.jobs import actions, node_actions
from queues.models import Node
from queues.scheduler import hostlist
from queues.scheduler.actions import NODE_VERBS, ActionType
from queues.web import node_lists
from queues.web.node_lists import NodeList
from queues.web.views import actions as confirming
from queues.web.views.pages import access_to, get_by_name_or_404, person


@dataclass(frozen=True)
class Group:
    """A group holds the nodes with the same reason, which is blank for nodes in service."""

    reason: str
    nodelist: str
    size: int
    is_ticked: bool

    @property
    def value(self) -> str:
        return json.dumps([self.reason, self.nodelist])


class NodeActionForm(forms.Form):
    reason = forms.CharField(
        max_length=200, widget=forms.TextInput({"autofocus": True, "data-carried": True})
    )
    batch = forms.UUIDField(widget=forms.HiddenInput, initial=uuid.uuid4)

    def clean_reason(self) -> str:
        reason = " ".join(self.cleaned_data["reason"].split())
        if not reason.isprintable():
            raise forms.ValidationError("It holds an invisible character. Type it again.")
        return reason


def admin_access(request: HttpRequest, name: str) -> Access:
    if not person(request).may_administer:
        raise PermissionDenied("Only an admin can take nodes out of service, and put them back.")
    return access_to(request, name)


@require_POST
def select_nodes(request: HttpRequest, name: str) -> HttpResponse:
    """Turns the map's ticked boxes, which can be too many for an address, into one list."""
    admin_access(request, name)
    try:
        names = hostlist.expand(",".join(request.POST.getlist("nodes")))
    except ValueError as error:
        raise BadRequest from error
    query, verb = (
        {"nodes": hostlist.compress_sorted(names)[: node_lists.MAX_LENGTH + 1]},
        request.POST.get("verb"),
    )
    if verb in NODE_VERBS:
        return redirect(reverse("change_nodes", args=[name, verb], query=query))
    return redirect(reverse("maintenance", args=[name], query=query))


@require_http_methods(["GET", "POST"])
def change_node(request: HttpRequest, name: str, verb: str, node_name: str) -> HttpResponse:
    access = admin_access(request, name)
    node = get_by_name_or_404(access.cluster.nodes.all(), node_name)
    return _ask(request, access, verb, [node], {"back": node.get_absolute_url()})


@require_http_methods(["GET", "POST"])
def change_nodes(request: HttpRequest, name: str, verb: str) -> HttpResponse:
    access = admin_access(request, name)
    choice, stored = forms.Form(request.GET, label_suffix=""), access.cluster.nodes.all()
    choice.fields["nodes"] = NodeList(list(stored.values_list("name", flat=True)))
    names = choice.cleaned_data["nodes"] if choice.is_valid() else []
    nodes = [node for batch in bulk.in_batches(stored, names, "name") for node in batch]
    context = {"choice": choice, "back": access.cluster.get_absolute_url()}
    return _ask(request, access, verb, nodes, context)


def _ask(
    request: HttpRequest, access: Access, verb: str, nodes: Sequence[Node], context: dict[str, Any]
) -> HttpResponse:
    if verb not in NODE_VERBS:
        raise Http404
    cluster, earlier = access.cluster, confirming.earlier_actions(request)
    obstacle = acting.why_denied(request.user, cluster)
    fitting = [one for one in nodes if verb == ActionType.DRAIN or not _is_in_service(one)]
    if confirming.shows_earlier(request, earlier, can_repeat=bool(fitting)):
        return confirming.render_results(request, earlier, context["back"], is_repeat=True)
    form = NodeActionForm(
        request.POST or None, initial={"reason": request.GET.get("reason", "")}, label_suffix=""
    )
    groups = _groups(nodes if len(nodes) == 1 else fitting, verb)
    if form.is_valid() and not obstacle:
        batch, shown = form.cleaned_data["batch"], _as_shown(request, nodes)
        target = hostlist.compress_sorted(hostlist.expand(",".join(shown.values())))
        if shown and not confirming.was_sent(request, batch):
            what = ActionType(verb), target, form.cleaned_data["reason"], shown
            question = confirming.address_digest(request)
            actions.create_for_admin(person(request), cluster, batch, *what, question)
            confirming.send(request, batch)
        if shown:
            typed = urlencode({"nodes": target, "reason": form.cleaned_data["reason"]})
            return confirming.redirect_to_results(batch, context["back"], f"{request.path}?{typed}")
        form.add_error(None, "Tick the nodes that you mean.")
    if request.method == "POST":
        groups = [
            replace(one, is_ticked=one.value in request.POST.getlist("group")) for one in groups
        ]
    busy = Occupancy.of(access).named(one.name for one in nodes)
    placed = busy.snapshot.placements
    context |= {
        "cluster": cluster,
        "nodes": nodes,
        "groups": groups,
        "in_service": len(nodes) - len(fitting),
        "running": len(set(placed.job[busy.is_selected[placed.node]].tolist())),
        "verb": verb,
        "form": form,
        "obstacle": obstacle,
    }
    return render(request, "queues/change_node.html", context | confirming.earlier_context(earlier))


def _is_in_service(node: Node) -> bool:
    return node_actions.is_in_service(node.condition)


def _groups(nodes: Sequence[Node], verb: str) -> list[Group]:
    """Draining a node again would replace the reason that it is out for, so that is not ticked."""
    alike = defaultdict(list)
    for node in nodes:
        alike[node.reason].append(node.name)
    return [
        Group(reason, hostlist.compress_sorted(names), len(names), verb != "drain" or not reason)
        for reason, names in sorted(alike.items())
    ]


def _as_shown(request: HttpRequest, nodes: Sequence[Node]) -> dict[str, str]:
    """Returns the ticked nodes among the chosen ones, by the reason that the page showed."""
    chosen, shown = {node.name for node in nodes}, {}
    for value in request.POST.getlist("group"):
        with contextlib.suppress(ValueError, TypeError):
            reason, nodelist = map(str, json.loads(value))
            if names := chosen.intersection(hostlist.expand(nodelist)):
                shown[reason.replace("\0", "")] = hostlist.compress_sorted(names)
    if not shown and len(nodes) == 1:
        return {nodes[0].reason: nodes[0].name}
    return shown
