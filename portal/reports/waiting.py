"""These reports say why GPUs are idle while people wait, and which jobs cannot start."""

from collections import Counter
from typing import Any

import numpy as np
from django.core.paginator import Paginator
from django.db.models import F, Sum
from django.db.models.functions import Coalesce
from django.http import HttpRequest, HttpResponse

from portal.reports import held_idle
from portal.reports.views import staff_required
from queues.access.visibility import accesses, visible_jobs, visible_usage
from queues.collector.freshness import freshness
from queues.forecast import reasons
from queues.forecast.answer import ObstacleType
from queues.forecast.cluster_view import ClusterView
from queues.forecast.idle_gpus import Cause, by_cause
from queues.forecast.why import Why
from queues.models import Cluster, Job, Placement
from queues.scheduler import hostlist
from queues.snapshot.columns import Ints
from queues.snapshot.tables import Snapshot
from queues.web.charts.trends import PERIODS, Trends
from queues.web.views.pages import collected_page, render_page

_MAX_ROWS = 15


@collected_page
@staff_required
def idle_gpus(request: HttpRequest) -> HttpResponse:
    period = request.GET.get("period", "").lower()
    period = period if period in PERIODS else "day"
    views = [ClusterView(access) for access in accesses(request.user)]
    context = {
        "periods": PERIODS,
        "chosen": period,
        "reports": [report for view in views if (report := _report(view, period))],
        "sources": [freshness(view.cluster) for view in views],
    }
    return render_page(request, "portal/reports/idle.html", context)


def _report(view: ClusterView, period: str) -> dict[str, Any] | None:
    snapshot = view.snapshot
    if not len(snapshot.gpus):
        return None
    usage = visible_usage(view.access, snapshot)
    nodes = {cause: snapshot.gpus.node[at] for cause, at in by_cause(view.cluster, usage).items()}
    names, trends = snapshot.nodes.name, Trends(view.cluster, PERIODS[period], with_rebuilt=False)
    rows = [
        (cause, len(nodes[cause]), hours, hostlist.compress(names.at(np.unique(nodes[cause]))))
        for cause in Cause
        if (hours := trends.idle_hours(cause)) or len(nodes[cause])
    ]
    return {
        "cluster": view.cluster,
        "rows": rows,
        "idle": sum(map(len, nodes.values())),
        "total": len(snapshot.gpus),
        "hours": sum(row[2] for row in rows),
        "chart": trends.idleness() if trends.samples else None,
        "collected": trends.collected,
        "stranders": _stranding_jobs(view.cluster, snapshot, nodes[Cause.STRANDED]),
        "held_idle": held_idle.report(view, usage),
        "held": _limited_jobs(view),
    }


def _stranding_jobs(cluster: Cluster, snapshot: Snapshot, stranded: Ints) -> list[dict[str, Any]]:
    """Finds the job on each node that most exceeds its GPUs' share of the exhausted resource."""
    found, placements = [], snapshot.placements
    for row, gpus in Counter(stranded.tolist()).most_common(_MAX_ROWS):
        node = cluster.nodes.get(pk=snapshot.nodes.id[row])
        held = Placement.objects.filter(pk__in=placements.id[placements.node == row].tolist())
        lacks, total = (
            ("cpus", node.cpus) if not node.cpus_free else ("memory_mib", node.memory_mib)
        )
        excess = {
            one: getattr(one, lacks) / total - len(one.gpu_indices) / len(node.gpus) for one in held
        }
        culprit = max(excess, key=excess.__getitem__, default=None)
        found.append({"node": node, "gpus": gpus, "lacks": lacks, "placement": culprit})
    return found


def _limited_jobs(view: ClusterView) -> list[dict[str, Any]]:
    """Groups each user's waiting jobs by the limit that holds them back, and explains the first."""
    waiting = view.jobs.filter(Job.WAITING, state="PENDING", gpus__gt=0, stuck_on="")
    codes = set(waiting.values_list("reason", flat=True).distinct())
    limits = [
        code for code in codes if (one := reasons.explain(code)) and one.kind == ObstacleType.LIMIT
    ]
    tasks = Coalesce("task_count", 1)
    alike = ("reason", "user", "account", "qos")
    groups = waiting.filter(reason__in=limits).values_list(*alike)
    groups = groups.annotate(count=Sum(tasks), wanted=Sum(tasks * F("gpus")))
    found = []
    for *values, jobs, gpus in groups.order_by("-wanted")[:_MAX_ROWS]:
        theirs = waiting.filter(**dict(zip(alike, values, strict=True)))
        first = theirs.order_by("-priority")[0]
        found.append({"why": Why(view, first), "jobs": jobs, "gpus": gpus})
    return found


@collected_page
@staff_required
def stuck_jobs(request: HttpRequest) -> HttpResponse:
    views = {access.cluster.pk: ClusterView(access) for access in accesses(request.user)}
    waiting = visible_jobs(request.user).filter(Job.WAITING)
    stuck = waiting.exclude(stuck_on="").select_related("cluster").order_by("submitted_at", "pk")
    shown = Paginator(stuck, 50).get_page(request.GET.get("page"))
    context = {
        "page": shown,
        "answers": [Why(views[job.cluster_id], job) for job in shown],
        "sources": [freshness(view.cluster, ["jobs"]) for view in views.values()],
    }
    return render_page(request, "portal/reports/stuck.html", context)
