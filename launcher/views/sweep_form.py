import secrets
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods
from django_htmx.http import replace_url, trigger_client_event

from launcher import catalog, tasks
from launcher.forms import SweepForm
from launcher.models import Sweep
from launcher.node_checks.form import NodeCheckForm
from launcher.node_checks.plan import supports_node_check
from launcher.running import sweeps
from launcher.views import checks, cloning, drafts, preview, uploads
from queues.access import audit
from queues.access.visibility import visible_clusters
from queues.collector.freshness import freshness
from queues.enqueue import enqueue
from queues.web.views import will_run
from queues.web.views.pages import person, wants_fragment

_PAGE = "launcher/new.html"
# No parameter's name has a hyphen.
_SHOWN_PLAN, _HELD_BACK = "shown-plan", "held-back"


@require_http_methods(["GET", "POST"])
def new_sweep(
    request: HttpRequest, name: str, kind: type[SweepForm] = SweepForm, page: str = _PAGE
) -> HttpResponse:
    """GET fills the form from its query, from a draft, or from an earlier sweep."""
    is_post, me = request.method == "POST", person(request)
    typed = drafts.typed_in(request.POST if is_post else request.GET)
    draft, earlier = drafts.key_of(typed), cloning.earlier(request, typed.get("again", ""))
    template = catalog.templates().get(name)
    if template is None or (kind is NodeCheckForm and not supports_node_check(template)):
        return _unavailable(request, name, typed, earlier)
    if earlier:
        typed = cloning.typed(earlier, template.spec, is_own=earlier.owner_id == me.pk)
    elif not is_post and "draft-key" in typed:
        typed = drafts.load(request, draft) or typed
    action = drafts.action_of(request)
    if action.startswith("remove "):
        typed[action.removeprefix("remove ")] = ""
    problems = uploads.read_files(request, template.spec, typed)
    form = kind(template, me, typed, exact=action in ("submit", "check"))
    if form.access is None:
        return _unavailable(request, name, typed, earlier)
    for field, problem in problems.items():
        form.add_error(field, problem)
    uploaded = request.headers.get("HX-Trigger", "").removeprefix("file-")
    if request.FILES and uploaded in template.spec.parameters:
        # Only that field is replaced, so that what was typed during the upload stays.
        form.is_valid()
        response = render(request, "launcher/parts/field.html", {"field": form[uploaded]})
        return response if problems else trigger_client_event(response, "uploaded", after="settle")

    if action == "check":
        checks.start_from_form(request, form, typed.get("point", ""))
        if wants_fragment(request):  # The form may have changed since, so it asks for its preview.
            return trigger_client_event(HttpResponse(status=204), "checked")

    token = typed.get("token") or secrets.token_hex(16)
    sweep = _submit_if_shown(request, form, token, typed) if action == "submit" else None
    if action == "submit" and not sweep:
        typed[_HELD_BACK] = "yes"
    address = drafts.save(request, draft, typed) if is_post and "draft-key" in typed else ""
    if sweep:
        return redirect(sweep.runs.all()[0] if sweep.is_single else sweep)
    is_asking = action == "ask"
    if address and not (wants_fragment(request) or problems or is_asking):
        return redirect(f"{address}#preview")  # so that Back never has to send the form again

    context: dict[str, Any] = {
        "form": form,
        "token": token,
        "draft": draft,
        "is_held_back": _HELD_BACK in typed,
        "freshness": freshness(form.access.cluster, ["settings", "partitions"]),
        **cloning.context_of(request, earlier),
        **(preview.context_of(form.plan, typed.get("point", "")) if form.has_plan else {}),
    }
    if question := context.get("question"):
        context |= will_run.context_of(request, question, is_asking=is_asking)
        context |= checks.context_of(request, form, typed.get("point", ""))
    if not wants_fragment(request):
        return render(request, page, context)
    response = render(request, f"{_PAGE}#preview", context)
    return replace_url(response, address) if address else response


def _submit_if_shown(
    request: HttpRequest, form: SweepForm, token: str, typed: dict[str, str]
) -> Sweep | None:
    """Submits the plan unless it differs from the one previewed. Scripts send no preview."""
    if sent := sweeps.sent_before(person(request), form.template.name, token, form.typed):
        return sent
    if form.is_valid() and not form.obstacle and typed.get(_SHOWN_PLAN, form.digest) == form.digest:
        return submit(request, form, token)
    return None


def submit(request: HttpRequest, form: SweepForm, token: str, asked: str = "") -> Sweep:
    me, plan = person(request), form.plan
    sweep = sweeps.create(me, plan, form.typed, form.cleaned_data["retries"], token, asked)
    detail = (
        f"{plan.template.name}, {plan.run_count} runs on {', '.join(map(str, form.destinations))}"
    )
    cluster = form.destinations[0].access.cluster
    audit.note(me, "ask to run", f"Sweep {sweep.pk}", detail, cluster=cluster, request=request)
    enqueue(tasks.dispatch_sweep, sweep.pk)
    return sweep


def _unavailable(
    request: HttpRequest, name: str, typed: dict[str, str], earlier: Sweep | None
) -> HttpResponse:
    """Says why there is no form, unless nothing ever had this address."""
    template, is_filled = catalog.templates().get(name), "draft-key" in typed
    if not (earlier or is_filled or catalog.fault(name)):
        raise Http404
    if template is None:
        why = catalog.why_missing(name)
    elif visible_clusters(request.user).exists():
        why = f"The runs of the template {name} can no longer be put on one or two named nodes."
    else:
        why = "No cluster is open to you."
    context = {"why": why, "is_filled": is_filled, **cloning.context_of(request, earlier)}
    page = "launcher/unavailable.html"
    if request.method == "POST" and is_filled:
        address = drafts.save(request, drafts.key_of(typed), typed)
        if not wants_fragment(request):
            return redirect(address)
        return replace_url(render(request, f"{page}#preview", context), address)
    return render(request, f"{page}#preview" if wants_fragment(request) else page, context)
