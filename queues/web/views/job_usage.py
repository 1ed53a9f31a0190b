"""This module gathers what a job's page says about the job's usage."""

from datetime import timedelta
from typing import Any

from django.http import HttpRequest

from queues.access import visibility
from queues.access.permissions import Access
from queues.files import requests
from queues.forecast.why import Why
from queues.models import Job
from queues.usage import advice, looks
from queues.usage.script_needs import ReadScript
from queues.web.jobs import usage
from queues.web.views import file_requests
from queues.web.views.pages import person

_MESSAGES_SHOWN = 3
_IN_ACCOUNTING_AFTER = timedelta(seconds=30)  # which alone has the command that submitted a job


def ask_for_script(request: HttpRequest, job: Job) -> None:
    """Has a worker read the script of the viewer's own job, on which advice depends."""
    if job.het_job_id or not advice.has_run_before(job):
        return
    earlier = requests.earlier(person(request), job.cluster, question := ReadScript.of(job))
    if earlier is None or (
        not earlier.value and earlier.row.asked_at < job.submitted_at + _IN_ACCOUNTING_AFTER
    ):
        file_requests.ask_and_wait(request, job.cluster, question, _IN_ACCOUNTING_AFTER / 3)


def context(
    request: HttpRequest, access: Access, job: Job, why: Why | None, *, may_act: bool
) -> dict[str, Any]:
    me = access.identity
    if not visibility.sees_usage_of(me, job.user, job.account):
        return {"usage_is_private": bool(job.started_at)}
    visibility.attach_usage([access], [job])
    found: dict[str, Any] = {"usage": job.visible_usage, "measured": usage.panel(job)}
    if job.user == me.user or me.sees_all:
        reply = may_act and requests.earlier(person(request), job.cluster, ReadScript.of(job))
        script = (reply and reply.value) or ""
        found |= {"advice": _advice(job, why, script), "knows_script": bool(script)}
        found["job_messages"] = list(job.messages.all()[:_MESSAGES_SHOWN])
    if may_act and (look := looks.question(job)):
        found |= {"may_look": True, "look": requests.earlier(person(request), job.cluster, look)}
    return found


def _advice(job: Job, why: Why | None, script: str) -> advice.Advice | None:
    """Returns advice on memory and time.

    One click applies it to a pending job, so such a job gets none unless its script is known.
    """
    if why is None:
        return advice.for_job(job, script) if job.started_at else None
    if why.estimator is None or job.het_job_id or not script:
        return None
    candidate = why.estimator.candidate
    return advice.for_candidate(candidate, why.estimator.answer(), job.name, job.directory, script)
