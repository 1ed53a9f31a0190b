"""These functions show a job's past: its wait, and what happened on its nodes while it ran."""

from datetime import datetime, timedelta
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.utils import timezone

from queues import moments
from queues.access import visibility
from queues.access.permissions import Access
from queues.collector.freshness import freshness
from queues.jobs.listing import Row
from queues.models import Job
from queues.scheduler import hostlist
from queues.web.charts import node_timelines
from queues.web.charts.axes import TimeAxis
from queues.web.jobs import waits
from queues.web.jobs.columns import default_columns
from queues.web.maps import node_checks
from queues.web.views.pages import person, render_page

MAX_NODES, _MAX_CHECKED, _MAX_OUTAGES, _MAX_ROWS = 64, 2000, 8, 50
_AFTERMATH = timedelta(minutes=5)  # A node is often drained just after the job that it failed.


def _run(job: Job) -> tuple[datetime, datetime]:
    return job.started_at or job.submitted_at, job.over_at or timezone.now()


def context(access: Access, job: Job) -> dict[str, Any]:
    """Returns the context of the job page's part about the past."""
    found: dict[str, Any] = {"reasons": waits.of(job)}
    if "nodes" in access.identity.private:
        return found
    if (job.started_at or timezone.now()) - job.submitted_at >= timedelta(minutes=1):
        halfway = job.submitted_at + ((job.started_at or _run(job)[1]) - job.submitted_at) / 2
        found["waited_at"] = moments.write(halfway)
    if job.started_at and job.nodelist:
        (start, end), nodes = _run(job), hostlist.expand(job.nodelist)[:_MAX_CHECKED]
        outages = node_timelines.outages_between(access, nodes, start, end + _AFTERMATH)
        found |= {
            "outages": outages[:_MAX_OUTAGES],
            "ran_at": moments.write(start + (end - start) / 2),
        }
    return found


def render_nodes(request: HttpRequest, access: Access, job: Job) -> HttpResponse:
    if not (job.started_at and job.nodelist) or "nodes" in access.identity.private:
        raise Http404
    (start, end), nodes = _run(job), hostlist.expand(job.nodelist)
    margin = max((end - start) / 10, _AFTERMATH)
    axis = TimeAxis(start - margin, max(start, min(end + margin, timezone.now())))
    results = node_checks.visible_results(person(request), access).filter(
        node__in=nodes[:MAX_NODES]
    )
    timelines = node_timelines.NodeTimelines(access, nodes[:MAX_NODES], axis, results, job)
    beside = node_timelines.jobs_between(access, nodes[:MAX_NODES], start, end).exclude(pk=job.pk)
    neighbours = list(beside.order_by("-started_at", "-pk")[:_MAX_ROWS])[::-1]
    for one in neighbours:
        one.cluster = access.cluster
    visibility.attach_usage([access], neighbours)
    shown = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster),
        "job": job,
        "timelines": timelines,
        "undrawn": max(0, len(nodes) - MAX_NODES),
        "rows": list(map(Row, neighbours)),
        "count": beside.count(),
        "columns": default_columns([access.cluster]),
        "me": access.identity,
        **context(access, job),
    }
    return render_page(request, "queues/job_nodes.html", shown)
