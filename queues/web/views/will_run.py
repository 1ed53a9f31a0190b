"""These views let a person ask Slurm about a script, and show what it says."""

from typing import Any

from django.core.exceptions import BadRequest, PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import trigger_client_event

from queues import tasks, text_files
from queues.access import audit
from queues.enqueue import enqueue
from queues.jobs import will_run
from queues.models import WillRunTest
from queues.scheduler.sbatch.pasted import MAX_CHARACTERS
from queues.web.views.pages import access_to, person

ANSWER = "parts/will_run.html"


def ask(request: HttpRequest, question: will_run.Question) -> WillRunTest:
    """Raises `will_run.TooOften`. The caller has checked that the person may ask."""
    test, is_new = will_run.ask(person(request), question)
    if is_new:
        cluster, flags = question.cluster, " ".join(question.flags)
        audit.note(request.user, "test a script", detail=flags, cluster=cluster, request=request)
        enqueue(tasks.send_will_run, test.pk, near=cluster.name)
    return test


def context_of(
    request: HttpRequest, question: will_run.Question, *, is_asking: bool = False
) -> dict[str, Any]:
    """Returns the context with which a page offers the test and shows its answer."""
    me = person(request)
    if will_run.why_denied(me, question.cluster):
        return {}
    try:
        test = ask(request, question) if is_asking else will_run.latest(me).get(question.digest)
    except will_run.TooOften as error:
        return {"may_ask_slurm": True, "too_often": str(error)}
    return {"may_ask_slurm": True, "test": test}


@require_POST
def ask_about_header(request: HttpRequest, name: str) -> HttpResponse:
    """Asks about the flags and directives that Fit has offered for one place."""
    cluster = access_to(request, name).cluster
    if why := will_run.why_denied(person(request), cluster):
        raise PermissionDenied(why)
    directives, flags = (request.POST.get(key, "") for key in ("directives", "flags"))
    try:
        if len(directives + flags) > MAX_CHARACTERS or "\0" in directives + flags:
            raise ValueError("That is no script.")
        question = will_run.Question.of_header(cluster, text_files.plain_lines(directives), flags)
    except ValueError as error:
        raise BadRequest(error) from error
    return render(request, ANSWER, context_of(request, question, is_asking=True))


@require_safe
def answer(request: HttpRequest, pk: int) -> HttpResponse:
    test = get_object_or_404(WillRunTest, pk=pk, owner_id=request.user.pk)
    response = render(request, ANSWER, {"test": test})
    return trigger_client_event(response, "refresh") if test.answered_at else response
