"""These views show a cluster's occupancy map: as it is, as it was, and on a wall display."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from queues import moments
from queues.access import acting, visibility
from queues.access.permissions import Access
from queues.capacity.occupancy import Occupancy
from queues.collector.freshness import freshness
from queues.jobs import listing
from queues.jobs.job_list import JobList
from queues.jobs.listing import Row
from queues.limits.precedence import Limits
from queues.web import links
from queues.web.maps import cluster_map, node_checks, past_queue, wall
from queues.web.maps.options import HORIZONS, MapOptions
from queues.web.maps.rewind import Rewind, RewindForm
from queues.web.views.pages import (
    access_to,
    collected_page,
    drop_parameters,
    person,
    render_page,
    set_parameter,
)

_MY_JOBS, _QUOTAS = 12, 3


@collected_page
def occupancy_map(request: HttpRequest, name: str) -> HttpResponse:
    when = RewindForm(request.GET)
    if when.moment:  # so that the address means the same later, and in another zone
        set_parameter(request, "at", moments.write(when.moment))
    access = access_to(request, name).at(when.moment)
    occupancy = Occupancy.of(access)
    options = MapOptions(request.GET, occupancy)
    if request.GET.get("mode") == options.modes[0]:
        drop_parameters(request, "mode")
    my_rows, side = _side_then(occupancy) if access.past else _side_now(access, options)
    results = None
    if options.chosen("colour") == "speed":
        known = node_checks.visible_results(person(request), access)
        results = node_checks.current_results(
            known.filter(measured_at__lte=access.now) if access.past else known
        )
    address = links.without(request, "section", "first", "last", "rack")
    may_select = not access.past and acting.may_administer(person(request), access.cluster)
    is_selecting = may_select and bool(options.chosen("select"))
    drawn = cluster_map.context(occupancy, options, address, my_rows, results, is_selecting)
    context = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster),
        "options": options,
        "horizons": HORIZONS,
        "past": access.past,
        "rewind": Rewind(when, access, drawn["resource"]),
        "is_onlooker": access.is_onlooker,
        "may_select": may_select,
        "is_selecting": is_selecting,
        **side,
        **drawn,
    }
    return render_page(request, "queues/map.html", context)


def _side_now(access: Access, options: MapOptions) -> tuple[list[Row], dict[str, Any]]:
    mine = JobList([access], only_own=True, with_ended=False)
    page = mine.page(size=_MY_JOBS, folded=True)
    quotas = Limits(access).tightest(options.resource, _QUOTAS)
    return listing.rows(mine, page), {"quotas": quotas, "my_page": page}


def _side_then(occupancy: Occupancy) -> tuple[list[Row], dict[str, Any]]:
    rows, count = past_queue.own_rows(occupancy, _MY_JOBS)
    reservations = visibility.visible_reservations(occupancy.access)
    return rows, {
        "more_of_mine": count - len(rows),
        "queue": past_queue.summary(occupancy),
        "reservations": [one for one in reservations if one.ends_at > occupancy.access.now][:8],
    }


@collected_page
def wall_map(request: HttpRequest, name: str) -> HttpResponse:
    access = access_to(request, name)
    occupancy = Occupancy.of(access.as_onlooker()).for_anyone
    key = wall.context, occupancy.idle.rules
    context = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster),
        "jobs_are_private": "jobs" in access.identity.private,
        **occupancy.snapshot.cached(key, lambda: wall.context(occupancy)),
    }
    return render_page(request, "queues/wall.html", context)
