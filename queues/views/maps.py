from collections import defaultdict
from typing import Any

from django.http import HttpRequest, HttpResponse

from queues import occupancy, summaries
from queues.freshness import freshness
from queues.occupancy import NodeView
from queues.slurm.values import states
from queues.views.pages import access_to, page, render_page
from queues.visibility import owned_by, visible_jobs

_SIDE_LIST = 15


@page
def occupancy_map(request: HttpRequest, name: str) -> HttpResponse:
    access = access_to(request, name)
    jobs = visible_jobs(request.user).filter(cluster=access.cluster)
    views = occupancy.survey(access, jobs)
    mine = jobs.filter(owned_by(request.user), state__in=states.HOLDING | states.WAITING)
    context = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster),
        "gpus": summaries.gpus(views),
        "groups": _groups(views),
        "my_jobs": mine.order_by("-state", "job_id")[:_SIDE_LIST],
        "more_jobs": max(0, mine.count() - _SIDE_LIST),
    }
    return render_page(request, "queues/map.html", context)


def _groups(views: list[NodeView]) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for view in views:
        models = dict.fromkeys(cell.gpu.type or summaries.UNTYPED for cell in view.cells)
        groups[" + ".join(models)].append(view)
    found = [
        {
            "title": title,
            "views": members,
            "gpus": summaries.gpus(members),
            "cpus": summaries.cpus(members),
        }
        for title, members in groups.items()
    ]
    return sorted(found, key=lambda group: -group["gpus"].total)
