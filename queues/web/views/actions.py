"""These views confirm actions on jobs, store them, and show what came of any action."""

import uuid
from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from queues import tasks
from queues.access import acting, audit
from queues.access.visibility import accesses, job_q, visible_clusters
from queues.db.digests import digest
from queues.jobs import actions, setting_values, targets
from queues.jobs.filters import JobFilter
from queues.jobs.targets import Target
from queues.models import Action, Job, Person
from queues.scheduler import job_ids
from queues.scheduler.actions import JOB_VERBS, RESERVATION_VERBS, ActionType
from queues.web.jobs.forms import JobFilterForm
from queues.web.views.pages import (
    page,
    person,
    render_page,
    safe_redirect_url,
    wants_fragment,
)

_TOO_MANY = f"Choose at most {actions.MAX_AT_ONCE} jobs at once. An array can be cancelled as one."
_MENTIONED_FOR = timedelta(hours=1)  # an earlier answer, above the same question asked again
_MAX_FORM_URL = 2000  # since it has to fit into another address
_CORRECTABLE = Action.State.REFUSED, Action.State.SKIPPED, Action.State.PARTIAL


class JobsField(forms.ModelMultipleChoiceField):  # type: ignore[type-arg]
    def clean(self, value: Any) -> Any:
        if any(len(pk) > 18 for pk in value):  # more than the database can compare
            raise forms.ValidationError("There is no such job.")
        return super().clean(value)


class JobActionForm(forms.Form):
    verb = forms.TypedChoiceField(
        choices=[(verb.value, verb.value) for verb in JOB_VERBS], coerce=ActionType
    )
    batch = forms.UUIDField(required=False)
    question = forms.IntegerField(required=False, min_value=-(2**63), max_value=2**63 - 1)
    state = forms.CharField(required=False)  # that the list was filtered by
    filters = forms.CharField(required=False)  # the query of the list's address

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.POST or request.GET)
        self.viewer = request.user
        own = _changeable(person(request)).select_related("cluster")
        self.fields["job"] = JobsField(own, required=False)
        self.fields["array"] = JobsField(own.exclude(array_job_id=None), required=False)

    def plan(self) -> tuple[list[Target], list[tuple[Target, str]]]:
        chosen = self.cleaned_data
        return targets.plan(
            self.viewer, chosen["verb"], chosen["job"], chosen["array"], self._filters.job_filter
        )

    def confirmed(self) -> list[Target]:
        """Returns the targets as the confirmation showed them. The worker checks them again."""
        verb, filters = self.cleaned_data["verb"], self._filters.job_filter
        shown = [self._as_shown(job, filters) for job in self.cleaned_data["job"]]
        arrays, ended = targets.plan(self.viewer, verb, [], self.cleaned_data["array"], filters)
        if verb == ActionType.CANCEL and not self._filters.is_narrowed:
            arrays += [target for target, _ in ended]
        return targets.distinct([*shown, *arrays])

    def _as_shown(self, job: Job, filters: JobFilter) -> Target:
        only = self.data.get(f"only-{job.pk}")
        if only not in ("", *targets.CONDITIONS):
            only = targets.condition(job, self.cleaned_data["verb"], filters.state)
        shown_id = self.data.get(f"id-{job.pk}", "")
        return Target(job, only=only, shown_id=shown_id if names_tasks_of(job, shown_id) else "")

    @cached_property
    def _filters(self) -> JobFilterForm:
        query = QueryDict(self.cleaned_data["filters"], mutable=True)
        query.setdefault("state", self.cleaned_data["state"])
        return JobFilterForm(query, self.viewer)


def _changeable(viewer: Person) -> QuerySet[Job]:
    """Returns their own jobs, and on a cluster that they administer anyone's."""
    each = (
        job_q(one, only_own=not acting.may_administer(viewer, one.cluster))
        for one in accesses(viewer)
    )
    return Job.objects.filter(Q(Q(pk__in=()), *each, _connector=Q.OR))


def names_tasks_of(job: Job, text: str) -> bool:
    try:
        parsed = job_ids.parse(text)
    except ValueError:
        return False
    return parsed.is_array and parsed.job_id == job.job_id and text.isprintable()


def _back(request: HttpRequest) -> str:
    wanted = request.POST.get("back") or request.GET.get("back", "")
    return safe_redirect_url(wanted, "jobs")


def own_actions(request: HttpRequest) -> QuerySet[Action]:
    clusters = visible_clusters(request.user)
    own = Action.objects.filter(owner_id=request.user.pk, cluster__in=clusters)
    return own.select_related("cluster")


def was_sent(request: HttpRequest, batch: uuid.UUID) -> bool:
    """Says whether this confirmation was already posted, as happens on a double click."""
    return own_actions(request).filter(batch=batch).exists()


def address_digest(request: HttpRequest, *, with_query: bool = True) -> int:
    """Returns a digest of the address, by which Back and reload find the earlier result."""
    return digest((request.path_info, sorted(request.GET.lists()) if with_query else []))


def earlier_actions(request: HttpRequest, *, with_query: bool = True) -> list[Action]:
    """Returns the actions that this person last confirmed at this address."""
    if request.method != "GET":
        return []
    question = address_digest(request, with_query=with_query)
    last = own_actions(request).filter(question=question).last()
    return list(own_actions(request).filter(batch=last.batch)) if last else []


def shows_earlier(request: HttpRequest, earlier: Sequence[Action], *, can_repeat: bool) -> bool:
    """Returns whether to show the earlier result, because there is nothing new to confirm."""
    if not earlier:
        return False
    return not can_repeat or wants_fragment(request) or any(map(actions.is_uncollected, earlier))


def earlier_context(earlier: Sequence[Action]) -> dict[str, Any]:
    if not earlier or timezone.now() - earlier[0].asked_at > _MENTIONED_FOR:
        return {}
    return {"earlier": earlier[0], "earlier_outcome": _outcome(earlier)}


@require_http_methods(["GET", "POST"])
def confirm(request: HttpRequest) -> HttpResponse:
    """GET shows what would be sent, or what came of it if it has been; POST sends it."""
    form, back, earlier = JobActionForm(request), _back(request), earlier_actions(request)
    is_valid = form.is_valid()
    if request.method == "POST" and (batch := form.cleaned_data.get("batch")):
        if was_sent(request, batch):
            return redirect_to_results(batch, back)
        if is_valid and 0 < len(confirmed := form.confirmed()) <= actions.MAX_AT_ONCE:
            verb, question = form.cleaned_data["verb"], form.cleaned_data["question"]
            actions.create(person(request), batch, verb, confirmed, question=question)
            send(request, batch)
            return redirect_to_results(batch, back)
    planned, skipped = form.plan() if is_valid else ([], [])
    if shows_earlier(request, earlier, can_repeat=bool(planned)):
        return render_results(request, earlier, back, is_repeat=True)
    if not is_valid or len(planned) > actions.MAX_AT_ONCE:
        problem = "You can act only on your own jobs, and only on those that Nodeglass still has."
        if "verb" in form.errors:
            problem = "Choose to cancel, hold, release or requeue."
        refusal = {"problem": _TOO_MANY if is_valid else problem, "back": back}
        return render(request, "queues/confirm.html", refusal, status=400)
    context = {
        "verb": form.cleaned_data["verb"],
        "targets": planned,
        "is_conditional": all(target.only for target in planned),
        "skipped": skipped,
        "others": sorted(
            {one.job.user for one in planned if targets.is_anothers(one.job, request.user)}
        ),
        "batch": uuid.uuid4(),
        "question": address_digest(request),
        "back": back,
        **earlier_context(earlier),
    }
    return render(request, "queues/confirm.html", context)


def send(request: HttpRequest, batch: uuid.UUID) -> None:
    for one in own_actions(request).filter(batch=batch):
        audit.note(
            request.user,
            f"ask to {one.verb}",
            actions.subject(one),
            cluster=one.cluster,
            request=request,
        )
    tasks.enqueue_actions()


def redirect_to_results(batch: uuid.UUID, back: str, form: str = "") -> HttpResponse:
    """`form` is the address of the form as it was filled in, to which a refusal then leads."""
    query = {"back": back} | ({"form": form} if 0 < len(form) < _MAX_FORM_URL else {})
    return redirect(reverse("answers", args=[batch], query=query))


@page
def action_results(request: HttpRequest, batch: uuid.UUID) -> HttpResponse:
    if not (sent := list(own_actions(request).filter(batch=batch))):
        raise Http404
    return render_results(request, sent, _back(request))


def render_results(
    request: HttpRequest, sent: Sequence[Action], back: str, *, is_repeat: bool = False
) -> HttpResponse:
    for change in (
        action for action in sent if action.verb in (ActionType.CHANGE, *RESERVATION_VERBS)
    ):
        change.answer = setting_values.in_own_zone(change.answer)
    form_url = request.GET.get("form") if all(map(_is_correctable, sent)) else None
    # Until the next collection, the form would show values that the action has replaced.
    is_form_outdated = bool(form_url) and any(map(actions.is_uncollected, sent))
    context = {
        "actions": sent,
        "outcome": _outcome(sent),
        "is_repeat": is_repeat,
        "back": back,
        "form_url": form_url and safe_redirect_url(form_url, "jobs"),
        "is_form_outdated": is_form_outdated,
    }
    is_final = not is_form_outdated and not any(action.state in Action.OPEN for action in sent)
    return render_page(request, "queues/action_results.html", context, is_final=is_final)


def _is_correctable(action: Action) -> bool:
    """Says whether the action's form can be sent again. A job's settings do no harm twice."""
    is_unconfirmed = action.state == Action.State.UNCONFIRMED
    return action.state in _CORRECTABLE or (is_unconfirmed and action.verb == ActionType.CHANGE)


def _outcome(sent: Sequence[Action]) -> str:
    found = [Action.State(action.state) for action in sent]
    if any(state in Action.OPEN for state in found):
        return "asking Slurm…"
    if len(set(found)) == 1:
        return str(found[0].label).lower()
    partly = found.count(Action.State.PARTIAL)
    done = f"{found.count(Action.State.DONE)} of {len(found)} done"
    return f"{done}, {partly} partly" if partly else done
