from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from queues import occupancy, summaries
from queues.access import Access
from queues.allocations.precedence import Limits
from queues.capacity import Resource
from queues.freshness import freshness
from queues.jobs import listing
from queues.maps import groups, holders, speeds
from queues.maps.colours import Palette
from queues.maps.drawing import Painter
from queues.maps.options import HORIZONS, MapOptions
from queues.maps.outlook import Outlook
from queues.models import Job
from queues.occupancy import NodeView
from queues.views.pages import access_to, forget, page, person, render_page
from queues.visibility import owned_by, visible_jobs

_MY_JOBS, _OTHER_JOBS, _QUOTAS = 12, 300, 3


@page
def occupancy_map(request: HttpRequest, name: str) -> HttpResponse:
    access = access_to(request, name)
    jobs = visible_jobs(request.user).filter(cluster=access.cluster)
    options = MapOptions(request.GET, occupancy.survey(access, jobs))
    if request.GET.get("mode") == options.modes[0]:
        forget(request, "mode")
    context: dict[str, Any] = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster),
        "options": options,
        "horizons": HORIZONS,
        "quotas": Limits(access).tightest(options.resource, _QUOTAS),
        **_my_side(jobs.filter(owned_by(request.user))),
    }
    named = {row.job.lead_id for row in context["my_rows"]}
    context |= _picture(access, options, named)
    if options.chosen("colour") == "speed":
        results = speeds.latest(speeds.visible_results(person(request), access))
        by_holder = options.chosen("user") or options.chosen("account")
        wanted = options.wants if by_holder else None
        painter = context["painter"] = speeds.SpeedPainter(context["resource"], results, wanted)
        shown = (view for section in context["sections"] for view in section.views)
        context["verdicts"] = painter.legend(shown)
    return render_page(request, "queues/map.html", context)


def _my_side(mine: QuerySet[Job]) -> dict[str, Any]:
    live = mine.filter(left_queue_at=None).exclude(state__in=Job.OVER)
    my_page, my_rows = listing.folded(live, mine, per_page=_MY_JOBS)
    return {
        "my_rows": my_rows,
        "my_page": my_page,
    }


def _picture(access: Access, options: MapOptions, listed: set[int]) -> dict[str, Any]:
    resource, now = options.resource, timezone.now()
    matching = options.matching(resource)
    if resource == Resource.GPU and matching and not any(view.cells for view in matching):
        resource = Resource.CPU
    without_gpus = [view for view in matching if resource == Resource.GPU and not view.cells]
    drawable = [view for view in matching if view.cells] if without_gpus else matching
    sections = _sections(access, options, drawable, resource)
    views = [view for section in sections for view in section.views]
    shares = [share for view in views for share in view.shares(resource)]
    palette = Palette(options.chosen("colour"), shares, now, access.identity.user)
    by_holder = options.chosen("user") or options.chosen("account")
    is_compact = len(views) > groups.MAX_DETAILED_NODES
    others = [
        holder
        for holder in holders.largest(views, resource, palette)
        if holder.job.lead_id not in listed and options.wants(holder.job)
    ]
    return {
        "resource": resource,
        "sections": sections,
        "node_count": len(views) if options.chosen("section") else len(matching),
        "is_compact": is_compact,
        "tally": summaries.Tally(occupancy.count(shares)),
        "palette": palette,
        "painter": Painter(resource, palette, options.wants if by_holder else None),
        "others": others[: _MY_JOBS if is_compact else _OTHER_JOBS],
        "other_count": len(others),
        "outlook": Outlook(access, views, resource, options.horizon, now),
        "without_gpus": without_gpus
        and {"nodes": summaries.nodes(without_gpus), "cpus": summaries.cpus(without_gpus)},
    }


def _sections(
    access: Access, options: MapOptions, views: list[NodeView], resource: Resource
) -> list[groups.Group]:
    sections = groups.divide(access.cluster, views, options.chosen("group"), resource)
    if not (title := options.chosen("section")):
        return sections
    first, last = options.chosen("first"), options.chosen("last")
    blocks = (section.between(first, last) for section in sections if section.title == title)
    return [block for block in blocks if block.views]
