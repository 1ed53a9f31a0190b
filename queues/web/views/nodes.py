"""These views list a cluster's nodes and show one node."""

from datetime import timedelta

from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.utils import timezone

from queues.access import visibility
from queues.capacity import totals
from queues.capacity.classes import Resource
from queues.capacity.details import node_details
from queues.capacity.occupancy import Occupancy
from queues.collector.freshness import freshness
from queues.web.charts.axes import TimeAxis
from queues.web.charts.node_timelines import NodeTimelines
from queues.web.maps import node_checks
from queues.web.maps.cells import CellRenderer
from queues.web.maps.options import NodeFilter
from queues.web.views.embedded import job_table
from queues.web.views.pages import access_to, collected_page, person, render_page

_PER_PAGE, _EVENTS, _RESULTS = 100, 50, 5
_PERIODS = {"day": 1, "week": 7, "month": 30}


@collected_page
def node_list(request: HttpRequest, name: str) -> HttpResponse:
    access = access_to(request, name)
    occupancy = Occupancy.of(access)
    options = NodeFilter(request.GET, occupancy)
    matching = options.matching(occupancy)
    page = Paginator(matching.rows.tolist(), _PER_PAGE).get_page(request.GET.get("page"))
    context = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster),
        "options": options,
        "are_private": "nodes" in access.identity.private,
        "counts": totals.nodes(matching),
        "page": page,
        "details": node_details(occupancy.at(list(page))),
        "renderer": CellRenderer(access, Resource.GPU),
    }
    return render_page(request, "queues/nodes.html", context)


@collected_page
def node_detail(request: HttpRequest, name: str, node_name: str) -> HttpResponse:
    access = access_to(request, name)
    cluster = access.cluster
    if not (details := node_details(Occupancy.of(access).named([node_name]))):
        raise Http404
    detail, node = details[0], details[0].node
    period = request.GET.get("period", "").strip().lower()
    period, now = period if period in _PERIODS else "week", timezone.now()
    axis = TimeAxis(now - timedelta(days=_PERIODS[period]), now)
    events = visibility.visible_node_history(access, [node.name]).get(node.name, [])
    results = node_checks.visible_results(person(request), access)
    measured = results.filter(node=node.name, measured_at__gte=axis.start)
    context = {
        "cluster": cluster,
        "freshness": freshness(cluster),
        "detail": detail,
        "node": node,
        "events_are_private": "events" in access.identity.private,
        "gpu_models": totals.count_models(node.gpus),
        "resources": [
            (resource, CellRenderer(access, resource), detail.totals(resource))
            for resource in Resource.allotted_on(cluster)
            if detail.segments[resource]
        ],
        "partitions": [
            one for one in visibility.visible_partitions(access) if one.name in node.partitions
        ],
        "reservations": [
            one for one in visibility.visible_reservations(access) if node.name in one.node_names
        ],
        "events": events[::-1][:_EVENTS],
        "results": node_checks.of_node(results, node.name, _RESULTS),
        "periods": _PERIODS,
        "period": period,
        "timelines": NodeTimelines(access, [node.name], axis, measured),
        "suspect": access.identity.sees_all
        and cluster.suspect_nodes.filter(node=node.name).first(),
        **job_table(access, node=node.name),
    }
    return render_page(request, "queues/node.html", context)
