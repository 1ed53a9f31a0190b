from typing import Any

from django.http import HttpRequest, HttpResponse

from queues.collector.freshness import freshness
from queues.jobs import listing
from queues.jobs.job_list import JobList
from queues.limits.precedence import Limits
from queues.web.maps import speeds
from queues.web.maps.options import HORIZONS
from queues.web.maps.picture import Picture
from queues.web.views.pages import access_to, collected_page, forget, person, render_page

_MY_JOBS, _QUOTAS = 12, 3


@collected_page
def occupancy_map(request: HttpRequest, name: str) -> HttpResponse:
    access = access_to(request, name)
    picture = Picture(access, request.GET)
    options = picture.options
    if request.GET.get("mode") == options.modes[0]:
        forget(request, "mode")
    mine = JobList([access], only_own=True, with_ended=False)
    my_page = mine.page(size=_MY_JOBS, folded=True)
    my_rows = listing.folded(mine, my_page)
    context: dict[str, Any] = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster),
        "options": options,
        "horizons": HORIZONS,
        "quotas": Limits(access).tightest(options.resource, _QUOTAS),
        "my_rows": my_rows,
        "my_page": my_page,
        **picture.context({row.job.lead_id for row in my_rows}),
    }
    if options.chosen("colour") == "speed":
        results = speeds.standing(speeds.visible_results(person(request), access))
        by_holder = options.chosen("user") or options.chosen("account")
        wanted = options.wants if by_holder else None
        painter = context["painter"] = speeds.SpeedPainter(picture.resource, results, wanted)
        context["verdicts"] = painter.legend(v for one in picture.sections for v in one.views)
    return render_page(request, "queues/map.html", context)
