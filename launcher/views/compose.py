"""The form of a new sweep, and sending it."""

import secrets

from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods
from django_htmx.http import trigger_client_event

from launcher import catalog, tasks, visibility
from launcher.core.spec import Spec
from launcher.forms import SweepForm
from launcher.models import Run, Sweep
from launcher.running import sweeps
from launcher.views import preview, uploads
from queues.collector.freshness import freshness
from queues.nudges import nudge
from queues.people import audit
from queues.views.pages import person, wants_fragment

_PAGE = "launcher/new.html"


@require_http_methods(["GET", "POST"])
def new_sweep(
    request: HttpRequest, name: str, kind: type[SweepForm] = SweepForm, page: str = _PAGE
) -> HttpResponse:
    """GET fills the form from its query, or from an earlier sweep."""
    template, me = catalog.templates().get(name), person(request)
    if template is None:
        raise Http404
    typed = _typed(request.POST if request.method == "POST" else request.GET)
    earlier = _earlier(request, typed.get("again", ""))
    if earlier:
        typed = _cloned(earlier, template.spec, is_own=earlier.owner_id == me.pk)
    action = typed.get("action", "") if request.method == "POST" else ""
    if action.startswith("remove "):
        typed[action.removeprefix("remove ")] = ""
    problems = uploads.absorb(request, template.spec, typed)
    form = kind(template, me, typed, exact=action == "submit")
    if form.access is None:
        raise Http404
    for field, problem in problems.items():
        form.add_error(field, problem)
    uploaded = request.headers.get("HX-Trigger", "").removeprefix("file-")
    if request.FILES and uploaded in template.spec.parameters:
        # That field alone, so that what was typed during the upload stays.
        form.is_valid()
        response = render(request, "launcher/parts/field.html", {"field": form[uploaded]})
        return response if problems else trigger_client_event(response, "uploaded", after="settle")
    token = typed.get("token") or secrets.token_hex(16)
    if action == "submit" and form.is_valid() and not form.obstacle:
        sweep = submit(request, form, token)
        return redirect(sweep.runs.all()[0] if sweep.is_single else sweep)

    refused = (
        earlier.runs.filter(state=Run.State.REFUSED, is_latest=True).first() if earlier else None
    )
    context = {
        "form": form,
        "token": token,
        "freshness": freshness(form.access.cluster, ["settings", "partitions"]),
        "refused": refused,
        **(preview.context_of(form.plan, typed.get("point", "")) if form.has_plan else {}),
    }
    return render(request, f"{_PAGE}#preview" if wants_fragment(request) else page, context)


def submit(request: HttpRequest, form: SweepForm, token: str, asked: str = "") -> Sweep:
    me, plan = person(request), form.plan
    sweep = sweeps.create(me, plan, form.typed, form.cleaned_data["retries"], token, asked)
    detail = f"{plan.template.name}, {plan.run_count} runs on {', '.join(map(str, form.places))}"
    cluster = form.places[0].access.cluster
    audit.note(me, "ask to run", f"Sweep {sweep.pk}", detail, cluster=cluster, request=request)
    nudge(tasks.feed_sweep, sweep.pk)
    return sweep


def _typed(query: QueryDict) -> dict[str, str]:
    """Ticked boxes become a list, as it would be typed."""
    joined = {name: ", ".join(filter(None, values)) for name, values in query.lists()}
    return {name: text.replace("\0", "").replace("\r\n", "\n") for name, text in joined.items()}


def _earlier(request: HttpRequest, pk: str) -> Sweep | None:
    if not pk.isdecimal() or len(pk) > 18:
        return None
    sweep = get_object_or_404(visibility.visible_sweeps(person(request)), pk=pk)
    if not visibility.may_read_texts(person(request), sweep):
        raise Http404
    return sweep


def _cloned(sweep: Sweep, spec: Spec, *, is_own: bool) -> dict[str, str]:
    """Another person's files and account are not ours to use."""
    theirs = ("account", "qos", *(n for n, one in spec.parameters.items() if one.type == "folder"))
    return {name: text for name, text in sweep.typed.items() if is_own or name not in theirs}
