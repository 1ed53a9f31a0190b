"""This view shows a cluster's occupancy map."""

from django.http import HttpRequest, HttpResponse

from queues.capacity.occupancy import Occupancy
from queues.collector.freshness import freshness
from queues.jobs import listing
from queues.jobs.job_list import JobList
from queues.limits.precedence import Limits
from queues.web import links
from queues.web.maps import cluster_map, node_checks
from queues.web.maps.options import HORIZONS, MapOptions
from queues.web.views.pages import access_to, collected_page, drop_parameters, person, render_page

_MY_JOBS, _QUOTAS = 12, 3


@collected_page
def occupancy_map(request: HttpRequest, name: str) -> HttpResponse:
    access = access_to(request, name)
    occupancy = Occupancy.of(access)
    options = MapOptions(request.GET, occupancy)
    if request.GET.get("mode") == options.modes[0]:
        drop_parameters(request, "mode")
    mine = JobList([access], only_own=True, with_ended=False)
    my_page = mine.page(size=_MY_JOBS, folded=True)
    my_rows, results = listing.rows(mine, my_page), None
    if options.chosen("colour") == "speed":
        results = node_checks.current_results(node_checks.visible_results(person(request), access))
    address = links.without(request, "section", "first", "last")
    context = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster),
        "options": options,
        "horizons": HORIZONS,
        "quotas": Limits(access).tightest(options.resource, _QUOTAS),
        "my_page": my_page,
        **cluster_map.context(occupancy, options, address, my_rows, results),
    }
    return render_page(request, "queues/map.html", context)
