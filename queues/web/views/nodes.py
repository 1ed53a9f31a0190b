from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse

from queues.access import visibility
from queues.capacity import occupancy, summaries
from queues.capacity.classes import Resource
from queues.collector.freshness import freshness
from queues.web.maps import speeds
from queues.web.maps.drawing import Painter
from queues.web.maps.options import NodeFilter
from queues.web.views.embedded import job_table
from queues.web.views.pages import access_to, collected_page, named, person, render_page

_PER_PAGE, _EVENTS, _RESULTS = 100, 50, 5


@collected_page
def node_list(request: HttpRequest, name: str) -> HttpResponse:
    access = access_to(request, name)
    panorama = occupancy.Panorama.of(access)
    options = NodeFilter(request.GET, panorama)
    views = options.matching(panorama.seen_by(access.identity.user))
    context = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster),
        "options": options,
        "are_private": "nodes" in access.identity.private,
        "counts": summaries.nodes(views),
        "page": Paginator(views, _PER_PAGE).get_page(request.GET.get("page")),
        "painter": Painter(Resource.GPU),
    }
    return render_page(request, "queues/nodes.html", context)


@collected_page
def node_detail(request: HttpRequest, name: str, node_name: str) -> HttpResponse:
    access = access_to(request, name)
    cluster = access.cluster
    node = named(visibility.visible_nodes(access), node_name)
    (view,) = occupancy.node_views(access, [node.name])
    context = {
        "cluster": cluster,
        "freshness": freshness(cluster),
        "view": view,
        "node": node,
        "events_are_private": "events" in access.identity.private,
        "hardware": summaries.hardware(node),
        "resources": [
            (resource, Painter(resource), tally)
            for resource in Resource.allotted_on(cluster)
            if (tally := summaries.tally([view], resource)).total
        ],
        "partitions": [
            one for one in visibility.visible_partitions(access) if one.name in node.partitions
        ],
        "reservations": [
            one for one in visibility.visible_reservations(access) if node.name in one.node_names
        ],
        "events": visibility.visible_events(access)
        .filter(node=node.name)
        .order_by("-pk")[:_EVENTS],
        "results": speeds.of_node(
            speeds.visible_results(person(request), access), node.name, _RESULTS
        ),
        **job_table(access, node=node.name),
    }
    return render_page(request, "queues/node.html", context)
