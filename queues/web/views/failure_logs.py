"""A page that lists failed jobs has their logs read, so that it can name their causes."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from queues import tasks
from queues.jobs import diagnoses
from queues.jobs.failures import Failure
from queues.web.views import job_output, polls

_NO_ETAG = "none"  # A log is read apart from any collection, so the next poll must not get a 204.


def with_causes(
    request: HttpRequest, render: Callable[[HttpRequest, list[Failure]], HttpResponse]
) -> HttpResponse:
    """Renders the page with the stored causes, and then has the listed failures' logs read."""
    failures: list[Failure] = []
    response = render(request, failures)
    unread = [one.job for one in failures if diagnoses.is_wanted(one.job, one.diagnosis)]
    if unread and job_output.ask_about(request, unread):
        tasks.enqueue_diagnoses(reader_id=request.user.pk)
    if _awaits_logs(failures):
        response[polls.HEADER] = _NO_ETAG
    return response


def poll_until_read(request: HttpRequest, failures: list[Failure]) -> None:
    if _awaits_logs(failures):
        vars(request)["etag"] = _NO_ETAG


def _awaits_logs(failures: list[Failure]) -> bool:
    unexplained = (one for one in failures if one.job.state == "FAILED" and not one.label)
    return any(one.diagnosis is None or one.is_pending for one in unexplained)
