"""This module fills a sweep's form from an earlier sweep."""

from typing import Any

from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404

from launcher import visibility
from launcher.core.spec import Spec
from launcher.models import Run, Sweep
from queues.web.views.pages import person


def earlier(request: HttpRequest, pk: str) -> Sweep | None:
    if not pk.isdecimal() or len(pk) > 18:
        return None
    sweep = get_object_or_404(visibility.visible_sweeps(person(request)), pk=pk)
    if not visibility.may_read_texts(person(request), sweep):
        raise Http404
    return sweep


def typed(sweep: Sweep, spec: Spec, *, is_own: bool) -> dict[str, str]:
    """Returns the sweep's form values, without another person's files, account and QOS."""
    theirs = ("account", "qos", *(n for n, one in spec.parameters.items() if one.type == "folder"))
    return {name: text for name, text in sweep.typed.items() if is_own or name not in theirs}


def context_of(request: HttpRequest, sweep: Sweep | None) -> dict[str, Any]:
    """Adds the refusal and a Delete button, since a refused single run has no page of its own."""
    if sweep is None:
        return {}
    me = person(request)
    return {
        "refused": sweep.runs.filter(state=Run.State.REFUSED, is_latest=True).first(),
        "can_delete_refused": sweep.is_single and sweep.owner_id == me.pk and me.may_change,
    }
