"""These operations check whether a sweep's software is there, with one small job."""

from dataclasses import asdict
from typing import Annotated, Literal

from django.http import HttpRequest
from ninja import Header, Query, Router, Status
from ninja.errors import HttpError
from typing_extensions import TypedDict

from launcher.models import Sweep
from launcher.planning.checks import CheckPlan
from launcher.running import sweeps
from launcher.views import check_report, checks
from portal.api.submitting import Key, SweepRequest, form_of
from portal.api.validation import Id, Invalid, query_parameters, responses
from queues.schema.fields import Description, Json
from queues.web.views.pages import person

router = Router(tags=["Benchmarks"])


class CheckFinding(TypedDict):
    outcome: Annotated[Literal["good", "bad", "unknown"], Description("Unknown was not tried")]
    text: Annotated[str, Description("What was found, and what to do about it")]
    lines: Annotated[list[str], Description("The output that shows it")]


class Check(TypedDict):
    id: Annotated[int, Description("It is also the id of its sweep")]
    url: Annotated[str, Description("Of its page")]
    outcome: check_report.Outcome
    summary: str
    findings: Annotated[list[CheckFinding], Description("So far. The problems come first")]


@router.post("/checks", response=responses(Check, 400, 409, good=[200, 201]))
@query_parameters("point")
def start_check(
    request: HttpRequest,
    asked: SweepRequest,
    point: Query[int] = 1,
    key: Key | None = Header(None, alias="Idempotency-Key"),  # type: ignore[type-arg]  # noqa: B008
) -> Status[Json]:
    """Checks one point of a sweep, and does not submit the sweep.

    It answers 200 and sends nothing if the key was used before, or if there is no key and a like
    check has not ended.
    """
    stored_key = sweeps.key_of(person(request).pk, "check", key) if key else ""
    digest = sweeps.key_of(asked.model_dump(exclude_defaults=True), point)
    sweep, is_new = Sweep.objects.filter(key=stored_key).first(), False
    if sweep is None:
        form = form_of(request, asked)
        if form.obstacle:
            raise HttpError(403, form.obstacle)
        if not 1 <= point <= len(form.plan.valid):
            raise Invalid({"point": [f"Give a number from 1 to {len(form.plan.valid)}."]})
        try:
            plan = CheckPlan(form.plan, form.plan.valid[point - 1])
        except ValueError as error:
            raise Invalid({"": [error]}) from error
        sweep, is_new = checks.start(request, form, plan, stored_key, digest)
    if key and sweep.asked != digest:
        raise HttpError(409, f"This key was used for another request, check {sweep.pk}.")
    return Status(201 if is_new else 200, _describe(request, sweep.pk))


@router.get("/checks/{int:check_id}", response=responses(Check))
@query_parameters()
def get_check(request: HttpRequest, check_id: Id) -> Json:
    """Repeat the request while the outcome is `going`."""
    return _describe(request, check_id)


def _describe(request: HttpRequest, check_id: int) -> Json:
    run = checks.find(request, check_id)
    report = check_report.of(run, checks.watch(request, run).log)
    return {
        "id": check_id,
        "url": request.build_absolute_uri(run.get_absolute_url()),
        "outcome": report.outcome,
        "summary": f"{report.headline} {report.detail}".strip(),
        "findings": [asdict(finding) for finding in report.findings],
    }
