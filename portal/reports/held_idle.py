"""This report lists the jobs that leave GPUs idle, and lets an admin write to a job's owner."""

import uuid
from collections import Counter
from typing import Any

import numpy as np
from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from portal import tasks
from portal.notifications import idle_jobs
from queues.access import audit, visibility
from queues.enqueue import enqueue
from queues.forecast import idle_gpus
from queues.forecast.cluster_view import ClusterView
from queues.models import Job, JobMessage
from queues.snapshot.usage import MeasuredUsage
from queues.web.views.pages import access_to, person

_MAX_JOBS, _MAX_USERS = 25, 8


def report(view: ClusterView, usage: MeasuredUsage) -> dict[str, Any]:
    """The jobs that have left the most GPU-hours idle come first."""
    snapshot, idle = usage.snapshot, usage.idle_gpus
    rows = np.flatnonzero(idle)
    lost = idle[rows] * (usage.now_s - usage.of_jobs("idle_since_s")[rows])
    pks = snapshot.jobs.id[rows[np.argsort(-lost, kind="stable")[:_MAX_JOBS]]].tolist()
    found = view.cluster.jobs.prefetch_related("messages").in_bulk(pks)
    jobs = [found[pk] for pk in pks if pk in found]
    visibility.attach_usage([view.access], jobs)
    waiting = idle_gpus.waiting_for(snapshot, np.flatnonzero(usage.gpu_is_idle))
    wanted = Counter[str]()
    amounts = (snapshot.jobs.gpus * snapshot.jobs.tasks)[waiting].tolist()
    for user, gpus in zip(snapshot.jobs.user.at(waiting), amounts, strict=True):
        wanted[user] += int(gpus)
    return {
        "jobs": jobs,
        "more_jobs": len(rows) - len(jobs),
        "waiting": wanted.most_common(_MAX_USERS),
        "more_users": max(0, len(wanted) - _MAX_USERS),
        "measured": int(np.count_nonzero(~np.isnan(usage.gpu_percent))),
        "held": int(np.count_nonzero(snapshot.gpus.use)),
    }


class MessageForm(forms.Form):
    key = forms.UUIDField(widget=forms.HiddenInput, initial=uuid.uuid4)
    text = forms.CharField(label="Message", max_length=1000, widget=forms.Textarea({"rows": 5}))


@require_http_methods(["GET", "POST"])
def message_owner(request: HttpRequest, name: str, job_id: int) -> HttpResponse:
    if not (me := person(request)).may_administer:
        raise PermissionDenied("Only an admin can write to a job’s owner.")
    access = access_to(request, name)
    jobs = access.cluster.jobs.filter(visibility.job_q(access), job_id=job_id)
    if (job := jobs.order_by("submitted_at").last()) is None:
        raise Http404
    visibility.attach_usage([access], [job])
    form = MessageForm(request.POST or None, initial={"text": _draft(job)}, label_suffix="")
    reached = idle_jobs.owners_subscriptions(job)
    if not form.is_valid():
        context = {"form": form, "job": job, "cluster": job.cluster, "is_reached": bool(reached)}
        return render(request, "portal/reports/message.html", context)
    text, key = form.cleaned_data["text"], form.cleaned_data["key"]
    sender = getattr(me, "name", str(me))
    message, is_new = JobMessage.objects.get_or_create(
        {"sender": sender}, job=job, key=key, text=text
    )
    if is_new:
        idle_jobs.pass_on(message, reached)
        audit.note(me, "write to owner", job.display_id, text, cluster=job.cluster, request=request)
        enqueue(tasks.notify)
    how = "and is being sent to" if reached else "but there is no address of"
    messages.success(request, f"The message is on the page of job {job}, {how} {job.user}.")
    return redirect("idle")


def _draft(job: Job) -> str:
    if not (job.visible_usage and job.visible_usage.idle_now):
        return ""
    what = idle_jobs.what_is_idle(job.visible_usage)
    return f"Your job {job} {what}. If it no longer needs what it holds, please cancel it."
