"""These operations submit and cancel sweeps. The form of the sweep page validates each request."""

import difflib
import secrets
from collections.abc import Iterable
from typing import Annotated

from django.core.files.uploadedfile import UploadedFile as DjangosFile
from django.db import transaction
from django.http import HttpRequest
from ninja import File, Header, Status, UploadedFile
from ninja.errors import HttpError
from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic_core import PydanticKnownError
from typing_extensions import TypedDict

from launcher import catalog, schema, tasks
from launcher.core import targets, values
from launcher.core.spec import NUMERIC
from launcher.forms import SweepForm
from launcher.models import Run, Sweep
from launcher.running import sweeps
from launcher.views import sweep_form, uploads
from portal.api.benchmarks import describe_run, describe_sweep, find_run, find_sweep, router
from portal.api.validation import Id, Invalid, query_parameters, responses, validate
from portal.models import User
from queues import text_files
from queues.access import audit
from queues.enqueue import enqueue
from queues.schema.fields import Json
from queues.web.views.pages import person

Value = str | int | float | bool
Key = Annotated[str, Field(min_length=1, max_length=200)]


class Upload(TypedDict):
    id: int
    summary: str


class SweepRequest(BaseModel):
    """A key that is left out gets the form's default."""

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        json_schema_extra={"examples": [{"template": "node-check", "parameters": {"seconds": 5}}]},
    )

    template: str
    cluster: str = Field("", description="Needed if there are several")
    partition: str = ""
    account: str = ""
    qos: str = ""
    gpu_model: str | list[str] = ""
    also: str | list[str] = Field("", description="Further places, each as CLUSTER/PARTITION")
    title: str = ""
    repeats: int | None = None
    concurrency: int | None = None
    retries: int | None = None
    targets: str | list[str] = Field("", description="Like busbw_gb_s >= 180")
    parameters: dict[str, Value | list[Value]] = Field(
        {}, description="As typed in the form, like 1..8 x2 or 64 GB. A list is swept"
    )

    @field_validator("repeats", "concurrency", "retries", mode="before")
    @classmethod
    def _refuse_flags(cls, value: object) -> object:
        if isinstance(value, bool):  # which pydantic would take for 0 or 1
            raise PydanticKnownError("int_type")
        return value


def _as_form_text(value: Value | list[Value] | list[str], separator: str = ", ") -> str:
    each = (values.write(None, one) for one in (value if isinstance(value, list) else [value]))
    text = separator.join(each).replace("\0", "")
    return text_files.plain_lines(text.encode(errors="replace").decode())


def _one_of(typed: str, known: Iterable[str], field: str, what: str) -> str:
    """Returns the known name that was meant, ignoring letter case and taking - for _."""
    names = {name.lower().replace("-", "_"): name for name in known}
    wanted = typed.strip().lower().replace("-", "_")
    if wanted not in names:
        close = [names[one] for one in difflib.get_close_matches(wanted[:100], names, 1, 0.7)]
        fix = f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(names.values())}."
        raise Invalid({field: [f"There is no {what} {typed[:100]!r}. {fix}"]})
    return typed if typed in known else names[wanted]


def form_of(request: HttpRequest, asked: SweepRequest) -> SweepForm:
    templates = catalog.templates()
    if asked.template not in templates and catalog.fault(asked.template):
        raise Invalid({"template": [catalog.why_missing(asked.template)]})
    template = templates[_one_of(asked.template, templates, "template", "template")]
    given = asked.model_dump(exclude={"template", "parameters", "targets"}, exclude_none=True)
    typed = {name: _as_form_text(value) for name, value in given.items()}
    typed[targets.FIELD] = _as_form_text(asked.targets, "\n")
    parameters = template.spec.parameters
    for key, value in asked.parameters.items():
        name = _one_of(key, parameters, "parameters", "parameter")
        if name in typed:
            raise Invalid({name: ["It is given twice. Give it once."]})
        is_one_line = parameters[name].type in (*NUMERIC, "choice", "flag")
        typed[name] = _as_form_text(value, ", " if is_one_line else "\n")
    form = SweepForm(template, person(request), typed, exact=True)
    errors = {
        name: ["This place has no choice of that. Leave it out."]
        for name in ("account", "qos", "gpu_model")
        if typed[name] and name not in form.fields
    }
    clusters = [name for name, _ in form.fields["cluster"].choices]  # type: ignore[attr-defined]
    if len(clusters) > 1 and not asked.cluster:
        raise Invalid({"cluster": [f"Choose one of: {', '.join(clusters)}."]})
    if targets.FIELD in form.errors:
        raise Invalid({"targets": form.errors[targets.FIELD]})
    validate(form)
    if errors:
        raise Invalid(errors)
    return form


@router.post("/sweeps/preview", response=responses(schema.Plan, 400))
@query_parameters()
def preview_sweep(request: HttpRequest, asked: SweepRequest) -> Json:
    """Returns the sweep's points, its cost and a script. Nothing is submitted."""
    form = form_of(request, asked)
    return schema.plan(form.plan, form.obstacle)


@router.post("/sweeps", response=responses(schema.Sweep, 400, 409, good=[200, 201]))
@query_parameters()
def submit_sweep(
    request: HttpRequest,
    asked: SweepRequest,
    key: Key | None = Header(None, alias="Idempotency-Key"),  # type: ignore[type-arg]  # noqa: B008
) -> Status[Json]:
    """A request with a key that was used before answers 200 with that sweep and submits nothing."""
    me, token, status = person(request), key or secrets.token_hex(16), 200
    digest = sweeps.key_of(asked.model_dump(exclude_defaults=True))
    earlier = Sweep.objects.filter(key=sweeps.key_of(me.pk, token))
    if (sweep := earlier.first()) is None:
        form = form_of(request, asked)
        if form.obstacle:
            raise HttpError(403, form.obstacle)
        with transaction.atomic():  # Of two requests at once, only one makes the sweep.
            User.objects.select_for_update(no_key=True).get(pk=me.pk)
            if (sweep := earlier.first()) is None:
                sweep, status = sweep_form.submit(request, form, token, digest), 201
    if sweep.asked != digest:
        raise HttpError(409, f"This key was used for another request, sweep {sweep.pk}.")
    return Status(status, describe_sweep(request, sweep))


@router.post("/uploads", response=responses(Upload, 400, good=[201]))
@query_parameters()
def upload_files(request: HttpRequest, files: File[list[UploadedFile]]) -> Status[Json]:
    """Stores files, or one zip or tar archive. Give its id to a parameter of the type folder."""
    given: list[DjangosFile[bytes]] = [*files]
    try:
        upload = uploads.store(request, uploads.unpacked(given))
    except ValueError as error:
        raise Invalid({"files": [error]}) from error
    return Status(201, {"id": upload.pk, "summary": upload.summary})


def _check_owner(request: HttpRequest, sweep: Sweep) -> None:
    if sweep.owner_id != request.user.pk:
        raise HttpError(403, "Only its owner can cancel it.")


@router.post("/sweeps/{int:sweep_id}/cancel", response=responses(schema.Sweep, good=[202]))
@query_parameters()
def cancel_sweep(request: HttpRequest, sweep_id: Id) -> Status[Json]:
    _check_owner(request, sweep := find_sweep(request, sweep_id))
    sweeps.cancel(sweep)
    audit.note(request.user, "cancel sweep", f"Sweep {sweep_id}", request=request)
    enqueue(tasks.dispatch_sweep, sweep_id)
    return Status(202, describe_sweep(request, find_sweep(request, sweep_id)))


@router.post("/runs/{int:run_id}/cancel", response=responses(schema.Run, good=[202]))
@query_parameters()
def cancel_run(request: HttpRequest, run_id: Id) -> Status[Json]:
    _check_owner(request, (run := find_run(request, run_id)).sweep)
    sweeps.cancel_runs(Run.objects.filter(pk=run_id))
    audit.note(request.user, "ask to cancel", run, cluster=run.cluster, request=request)
    enqueue(tasks.advance_run, run_id, near=run.cluster.name if run.cluster else None)
    return Status(202, describe_run(request, find_run(request, run_id)))
