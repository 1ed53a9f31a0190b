"""These operations ask Slurm about a script with `sbatch --test-only`, and submit nothing.

The answer comes through a worker, so a client repeats its request until the status is 200.
"""

from datetime import datetime
from typing import Annotated

from django.http import HttpRequest
from ninja import Router, Status
from ninja.errors import HttpError
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from launcher.views import preview
from portal.api.submitting import SweepRequest, form_of
from portal.api.validation import query_parameters, responses
from queues import text_files
from queues.jobs import will_run
from queues.schema.fields import Description, Json, from_attributes
from queues.web.views.pages import access_to, person
from queues.web.views.will_run import ask

router = Router(tags=["Jobs"])

Flag = Annotated[str, Field(pattern=r"^--[a-z][^\x00]*$", max_length=2000)]


class Script(BaseModel):
    model_config = ConfigDict(extra="forbid")

    script: str = Field("#!/bin/bash\n", max_length=4 << 20, pattern=r"^[^\x00]*$")
    flags: list[Flag] = Field([], max_length=200, description="Whole options, like --time=10")


class WillRun(TypedDict):
    answered_at: Annotated[datetime | None, Description("Null until Slurm has been asked")]
    is_accepted: Annotated[bool | None, Description("Null if Slurm has given no answer")]
    message: Annotated[str | None, Description("In Slurm's words, or why it gave no answer")]
    starts_at: Annotated[datetime | None, Description("Only a hint, which can be wrong by days")]
    partition: str | None


_RESPONSES = responses(WillRun, 400, 429, good=[200, 202])


@router.post("/clusters/{cluster}/test-only", response=_RESPONSES)
@query_parameters()
def try_script(request: HttpRequest, cluster: str, asked: Script) -> Status[Json]:
    """Has Slurm test a script as your user. Repeat the request while it answers 202."""
    script = text_files.plain_lines(asked.script)
    question = will_run.Question(access_to(request, cluster).cluster, script, asked.flags)
    return _answer(request, question)


@router.post("/sweeps/test-only", response=_RESPONSES)
@query_parameters()
def try_sweep(request: HttpRequest, asked: SweepRequest) -> Status[Json]:
    """Has Slurm test the script of a sweep's first point. Repeat it while it answers 202."""
    plan = form_of(request, asked).plan
    return _answer(request, preview.question(plan, plan.valid[0]))


def _answer(request: HttpRequest, question: will_run.Question) -> Status[Json]:
    if why := will_run.why_denied(person(request), question.cluster):
        raise HttpError(403, why)
    try:
        test = ask(request, question)
    except will_run.TooOften as error:
        raise HttpError(429, str(error)) from error
    return Status(200 if test.answered_at else 202, from_attributes(WillRun, test))
