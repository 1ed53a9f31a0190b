"""This module handles a job id that may have been submitted since the queue was last read."""

import re
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django_htmx.http import HTMX_STOP_POLLING, HttpResponseClientRefresh

from queues import tasks
from queues.access.permissions import Access
from queues.access.visibility import jobs_on
from queues.collector import schedule
from queues.collector.freshness import freshness
from queues.models import Cluster
from queues.web.views import waiting
from queues.web.views.pages import wants_fragment

_PAGE_WAITS_S = 3.0  # after which it goes on looking by itself
API_WAITS_S = 15.0
_LOOK_EVERY_S = 0.2
_LARGEST_ID = 2**32
_HISTORY_LAG = timedelta(minutes=2)  # twice its interval; MinJobAge is 5 minutes by default


def wait_for(access: Access, job_id: int, longest_s: float = _PAGE_WAITS_S) -> None:
    """Has the queue read if this job is unknown, and waits for that if its id looks new."""
    cluster, asked_at = access.cluster, timezone.now()
    if job_id >= _LARGEST_ID or jobs_on(access).filter(job_id=job_id).exists():
        return
    if settings.PERSONAL:  # so that history is read too, if nobody has looked for a while
        schedule.mark_watched(Cluster.objects.filter(pk=cluster.pk))
    is_granted = tasks.refresh(cluster)
    tried = cluster.sources.filter(name="jobs", tried_at__gte=asked_at)

    def was_tried() -> bool:
        nonlocal is_granted
        if tried.exists() and not _history_lags(cluster, asked_at):
            return True
        # The reading that was asked for a moment ago may have begun before the job existed.
        is_granted = is_granted or tasks.refresh(cluster)
        return False

    if not cluster.jobs.filter(job_id__gte=job_id).exists():
        waiting.wait_until(was_tried, longest_s, _LOOK_EVERY_S)


def _is_looking(request: HttpRequest) -> bool:
    return wants_fragment(request) and "looking" in request.GET


def unless_known(request: HttpRequest, access: Access, job_id: int) -> HttpResponse | None:
    """Returns the page for an unknown job, or None. A hidden job gets the same page."""
    cluster, asked_at = access.cluster, timezone.now()
    if not wants_fragment(request):
        wait_for(access, job_id)
    if _is_looking(request) and re.fullmatch(r"[0-9]{1,11}\.[0-9]+", request.GET["looking"]):
        asked_at = datetime.fromtimestamp(float(request.GET["looking"]), UTC)
    is_absent = job_id >= _LARGEST_ID or _was_read(cluster, asked_at)
    # This comes second, so that a reading that lands in between is not taken to lack the job.
    if jobs_on(access).filter(job_id=job_id).exists():
        return HttpResponseClientRefresh() if _is_looking(request) else None
    if not is_absent:
        tasks.refresh(cluster)
    context = {
        "cluster": cluster,
        "is_absent": is_absent,
        "looking": f"{asked_at.timestamp():f}",
        "freshness": freshness(cluster, ["jobs"]),
    }
    if not wants_fragment(request):
        return render(request, "queues/new_job.html", context, status=404)
    status = (HTMX_STOP_POLLING if is_absent else 200) if _is_looking(request) else 404
    return render(request, "queues/new_job.html#looking", context, status=status)


def _was_read(cluster: Cluster, since: datetime) -> bool:
    has_queue = cluster.sources.filter(name="jobs", read_at__gte=since).exists()
    return has_queue and not _history_lags(cluster, since)


def _history_lags(cluster: Cluster, now: datetime) -> bool:
    """Returns whether the job may have ended and left the queue since history was last read."""
    return cluster.sources.filter(name="history", tried_at__lt=now - _HISTORY_LAG).exists()
