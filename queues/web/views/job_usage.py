"""This module gathers what a job's page says about the job's usage."""

from typing import Any

from django.http import HttpRequest

from queues.access import visibility
from queues.access.permissions import Access
from queues.files import requests
from queues.forecast.why import Why
from queues.models import Job
from queues.usage import advice, looks
from queues.web.jobs import usage
from queues.web.views.pages import person

_MESSAGES_SHOWN = 3


def context(
    request: HttpRequest, access: Access, job: Job, why: Why | None, *, may_act: bool
) -> dict[str, Any]:
    me = access.identity
    if not visibility.sees_usage_of(me, job.user, job.account):
        return {"usage_is_private": bool(job.started_at)}
    visibility.attach_usage([access], [job])
    found: dict[str, Any] = {"usage": job.visible_usage, "measured": usage.panel(job)}
    if job.user == me.user or me.sees_all:
        found["advice"] = _advice(job, why)
        found["job_messages"] = list(job.messages.all()[:_MESSAGES_SHOWN])
    if may_act and (look := looks.question(job)):
        found |= {"may_look": True, "look": requests.earlier(person(request), job.cluster, look)}
    return found


def _advice(job: Job, why: Why | None) -> advice.Advice | None:
    if why is None:
        return advice.for_job(job) if job.started_at else None
    if why.estimator is None or job.het_job_id:
        return None
    candidate = why.estimator.candidate
    return advice.for_candidate(candidate, why.estimator.answer(), job.name, job.directory)
