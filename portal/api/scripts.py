"""These operations submit a script of the caller's own, and tell what came of that."""

import posixpath
import secrets
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Literal, TypeVar

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Header, Router, Status
from ninja.errors import HttpError
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from launcher.models import ScriptSubmission
from launcher.scripts import form, options, submissions
from launcher.scripts.plan import ScriptRequest
from launcher.views import script_form
from portal.api.submitting import Key
from portal.api.validation import Id, Invalid, query_parameters, read_only, responses
from queues.access import acting
from queues.access.permissions import Access
from queues.files import paths
from queues.schema.fields import Description, Json, from_attributes
from queues.web.views import waiting
from queues.web.views.pages import access_to, person

router = Router(tags=["Jobs"])

Value = TypeVar("Value")
_WAITS_S = 25


class JobRequest(BaseModel):
    """Give a path, or else a script."""

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        json_schema_extra={
            "examples": [{"path": "proj/go.sbatch", "arguments": ["a b"], "options": {"mem": "5G"}}]
        },
    )

    path: str = Field("", description="Of a script on the cluster; a relative one starts at home")
    script: str = Field("", description="The text of a script that is not on the cluster")
    folder: str = Field("", description="Where sbatch runs; by default the script's, or home")
    arguments: list[str | int | float] = []
    options: dict[str, str | bool | int | None] = Field(
        {}, max_length=200, description="By sbatch's long names; null takes one out of the header"
    )
    fixes: list[Literal["line_ends", "shebang", "output_folder"]] = Field(
        [], description="What to put right, in a copy, instead of refusing the script"
    )
    ignore_folders: bool = Field(False, description="Submit it even if its output folder is amiss")


class Submission(TypedDict):
    id: int
    cluster: str
    state: Literal["waiting", "sent", "submitted", "refused", "unconfirmed", "expired"]
    job_id: Annotated[int | None, Description("Null until Slurm has confirmed the job")]
    message: Annotated[str | None, Description("In Slurm's words, or ours")]
    path: str | None
    folder: str
    command: Annotated[str | None, Description("Null until it is sent")]
    asked_at: datetime


def _described(submission: ScriptSubmission) -> Json:
    return from_attributes(Submission, submission) | {"cluster": submission.cluster.name}


@router.post(
    "/clusters/{cluster}/jobs",
    response=responses(Submission, 400, 409, 429, 503, good=[200, 201, 202]),
)
@query_parameters()
def submit_job(
    request: HttpRequest,
    cluster: str,
    asked: JobRequest,
    key: Key | None = Header(None, alias="Idempotency-Key"),  # type: ignore[type-arg]  # noqa: B008
) -> Status[Json]:
    """Runs sbatch in a fresh login of yours, and answers 201 once the job exists.

    202 means that Slurm's answer is still out or unclear: follow the submission. A request with a
    key that has led to a job answers 200 with that submission, and submits nothing.
    """
    access = access_to(request, cluster)
    if why := submissions.why_denied(person(request), access.cluster):
        raise HttpError(403, why)
    wanted = _request(access, asked)
    try:
        once = f"api {key or secrets.token_hex(16)}".replace("\0", "")
        made, is_new = script_form.submit(request, access, wanted, once)
    except submissions.TooMany as error:
        raise HttpError(429, str(error)) from error
    if made.digest != script_form.digest_of(access, wanted):
        raise HttpError(409, f"This key was used for another request, submission {made.pk}.")
    is_open = ScriptSubmission.objects.filter(pk=made.pk, state__in=ScriptSubmission.OPEN).exists
    waiting.wait_until(lambda: not is_open(), _WAITS_S)
    made.refresh_from_db()
    if made.state == made.State.REFUSED:
        raise Invalid({"": [made.message]})
    if made.state == made.State.EXPIRED:
        raise HttpError(503, f"Nothing was submitted. {made.message}")
    status = 202 if made.state != made.State.SUBMITTED else 201 if is_new else 200
    return Status(status, _described(made))


def _request(access: Access, asked: JobRequest) -> ScriptRequest:
    home, release = access.identity.home, submissions.release_of(access.cluster)
    if bool(asked.path) == bool(asked.script):
        raise Invalid({"path": ["Give the path of a script, or else its text as script."]})
    path = asked.path and _read("path", lambda: paths.absolute(asked.path, home))
    folder = asked.folder or posixpath.dirname(path) or home
    changes = dict(
        _read(f"options.{name[:40]}", lambda n=name, v=value: _option(n, v, release))  # type: ignore[misc]
        for name, value in asked.options.items()
    )
    if len(changes) < len(asked.options):
        raise Invalid({"options": ["An option is given twice. Give it once."]})
    return ScriptRequest(
        path=path,
        text=_read("script", lambda: form.script_bytes(asked.script)),
        name="" if path else "script.sh",
        folder=_read("folder", lambda: paths.absolute(folder, home)),
        arguments=_read("arguments", lambda: form.checked_arguments([*map(str, asked.arguments)])),
        changes=changes,
        fixes=sorted(set(asked.fixes)),
        ignores_folders=asked.ignore_folders,
    )


def _option(typed: str, value: str | int | None, release: str) -> tuple[str, str | None]:
    name = options.whole_name(typed, release)
    if value is None or value is False:
        return name, None
    if value is True or value == "":
        if options.takes_value(name):
            raise ValueError(f"--{name} needs a value. To take it out of the header, give null.")
        return name, ""
    return name, options.value_of(name, str(value), release, as_sbatch=True)


def _read(field: str, read: Callable[[], Value]) -> Value:
    try:
        return read()
    except ValueError as error:
        raise Invalid({field: [str(error)]}) from error


@router.get("/submissions/{int:submission_id}", response=responses(Submission))
@read_only()
def get_submission(request: HttpRequest, submission_id: Id) -> Json:
    found = get_object_or_404(ScriptSubmission, pk=submission_id, owner_id=request.user.pk)
    access = access_to(request, found.cluster.name)
    if why := acting.why_denied(request.user, access.cluster):
        raise HttpError(403, why)
    return _described(found)
