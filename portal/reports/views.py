"""These views draw the admin's reports."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Avg, Count, Max, Min, Q
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from portal import today
from portal.middleware import View
from portal.reports import capacity, outages
from portal.reports.usage import UsageFilter, report
from queues.access import acting
from queues.access.visibility import accesses, visible_clusters
from queues.collector import schedule, slurm_calls
from queues.collector.freshness import freshness
from queues.collector.sources import SOURCES
from queues.models import AuditEntry, CapacityDay, Cluster, SourceStatus
from queues.web import spreadsheets
from queues.web.period_forms import PeriodForm
from queues.web.views.pages import collected_page, page, person, render_page

PER_PAGE = 100
_MAX_WORDS = 10
_CAPACITY_PERIOD = "90d"


def staff_required(view: View) -> View:
    @functools.wraps(view)
    def wrapper(request: HttpRequest) -> HttpResponse:
        if not person(request).sees_all:
            raise PermissionDenied("These pages are for admins and support staff.")
        return view(request)

    return wrapper


@collected_page
@staff_required
def what_needs_a_hand(request: HttpRequest) -> HttpResponse:
    lines, clusters = [], []
    for access in accesses(request.user):
        may_act = acting.may_administer(person(request), access.cluster)
        lines += [(access.cluster, may_act, item) for item in today.items(access)]
        clusters.append((access.cluster, freshness(access.cluster), may_act))
    lines.sort(key=lambda line: line[2].urgency)
    context = {
        "urgent": [line for line in lines if line[2].urgency != today.Urgency.NEWS],
        "news": [line for line in lines if line[2].urgency == today.Urgency.NEWS],
        "clusters": clusters,
    }
    return render_page(request, "portal/reports/today.html", context)


@collected_page
@staff_required
def usage(request: HttpRequest) -> HttpResponse:
    clusters = visible_clusters(request.user)
    options = UsageFilter(request.GET, clusters)
    if options.has_error("first") or options.has_error("last"):  # any other period would mislead
        return render_page(request, "portal/reports/usage.html", {"options": options})
    found, span = report(clusters, options), options.span
    context = {
        "options": options,
        "report": found,
        "page": Paginator(found.rows, PER_PAGE).get_page(request.GET.get("page")),
        "span": span,
        "untracked": [cluster for cluster in clusters if span and cluster.has_untracked_gpus],
        "chosen": [one for one in clusters if span and options.chosen("cluster") in ("", one.name)],
        "sources": [freshness(cluster, ["jobs"]) for cluster in clusters],
    }
    return render_page(request, "portal/reports/usage.html", context)


@page
@staff_required
def usage_csv(request: HttpRequest) -> HttpResponse:
    options = UsageFilter(request.GET, visible_clusters(request.user))
    if options.errors:
        return spreadsheets.bad_request(options)
    found = report(visible_clusters(request.user), options)
    rows = ([cluster, name, *figures] for cluster, name, figures in found.rows)
    return spreadsheets.response("use.csv", ["cluster", found.by, *found.columns], rows)


@collected_page
@staff_required
def capacity_report(request: HttpRequest) -> HttpResponse:
    options, reports = PeriodForm(request.GET, _CAPACITY_PERIOD), []
    for cluster in () if options.errors else visible_clusters(request.user):
        found = capacity.models_of(cluster, *options.days)
        reports.append((cluster, [(one, one.chart(*options.days)) for one in found]))
    context = {"options": options, "reports": reports}
    return render_page(request, "portal/reports/capacity.html", context)


@page
@staff_required
def capacity_csv(request: HttpRequest) -> HttpResponse:
    options = PeriodForm(request.GET, _CAPACITY_PERIOD)
    if options.errors:
        return spreadsheets.bad_request(options)
    amounts = "supply", "out", "held", "awaited", "idle_awaited", "short"
    days = CapacityDay.objects.filter(
        cluster__in=visible_clusters(request.user), day__range=options.days
    )
    stored = days.order_by("cluster__name", "resource", "day").values_list(
        "cluster__name", "resource", "day", *(f"{name}_s" for name in amounts)
    )
    rows = (
        [cluster, resource, str(day), *(one and one / 3600 for one in seconds)]
        for cluster, resource, day, *seconds in stored
    )
    headings = ["cluster", "resource", "day", *(f"{name}_hours" for name in amounts)]
    return spreadsheets.response("capacity.csv", headings, rows)


@collected_page
@staff_required
def node_outages(request: HttpRequest) -> HttpResponse:
    clusters = visible_clusters(request.user)
    found = [record for cluster in clusters for record in outages.records(cluster)]
    repeating = (record for record in found if record.count > 1)
    context = {
        "has_gpus": not all(cluster.lacks_gpus for cluster in clusters),
        "offers_actions": any(acting.may_administer(person(request), one) for one in clusters),
        "causes": outages.by_reason(found),
        "offenders": sorted(repeating, key=lambda record: (-record.count, -record.lost))[:50],
        "sources": [freshness(cluster, ["nodes"]) for cluster in clusters],
    }
    return render_page(request, "portal/reports/outages.html", context)


@page
@staff_required
def collector_health(request: HttpRequest) -> HttpResponse:
    context = {"rows": [_cluster_health(cluster) for cluster in visible_clusters(request.user)]}
    return render_page(request, "portal/reports/health.html", context)


def _cluster_health(cluster: Cluster) -> dict[str, Any]:
    now = timezone.now()
    calls = cluster.calls.filter(at__gte=now - slurm_calls.KEPT_FOR)
    first = calls.aggregate(at=Min("at"))["at"] or now
    minutes = max(1, (now - first) / timedelta(minutes=1))
    commands = calls.values("command").annotate(
        count=Count("pk"),
        mean_s=Avg("took_s"),
        longest_s=Max("took_s"),
        failures=Count("pk", filter=Q(failed=True)),
    )
    stored = {source.name: source for source in cluster.sources.all()}
    sources = [stored[name] for name in SOURCES if name in stored]
    return {
        "cluster": cluster,
        "freshness": freshness(cluster),
        "sources": [(source, schedule.usual_interval_s(source)) for source in sources],
        "troubles": _source_problems(sources),
        "commands": [
            {**row, "rate": row["count"] / minutes} for row in commands.order_by("-count")
        ],
        "rate": calls.count() / minutes,
        "seconds": minutes * 60,
    }


def _source_problems(sources: Iterable[SourceStatus]) -> list[tuple[str, str, list[SourceStatus]]]:
    """Groups the sources by their message and its severity, since an outage fails many alike."""
    found = defaultdict(list)
    for source in sources:
        told = (("bad", source.error), ("warn", source.warning), ("past", source.last_error))
        if first := next((pair for pair in told if pair[1]), None):
            found[first].append(source)
    return [(tone, message, alike) for (tone, message), alike in found.items()]


def search_filter(request: HttpRequest, *fields: str) -> Q:
    """Returns a filter for rows that have each word of the `q` parameter in one of the fields."""
    found = Q()
    for word in request.GET.get("q", "").replace("\0", " ").split()[:_MAX_WORDS]:
        found &= Q(*(Q(**{f"{name}__icontains": word[:200]}) for name in fields), _connector=Q.OR)
    return found


@page
@staff_required
def audit_log(request: HttpRequest) -> HttpResponse:
    fields = ("actor", "action", "cluster", "unix_user", "target", "detail", "address")
    entries = AuditEntry.objects.filter(search_filter(request, *fields))
    context = {"page": Paginator(entries, PER_PAGE).get_page(request.GET.get("page"))}
    return render_page(request, "portal/reports/audit.html", context)
