"""The Fit page shows where and when a request would start."""

from collections import defaultdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.http import urlencode

from queues.access.identities import identity
from queues.access.permissions import Access
from queues.access.visibility import visible_clusters
from queues.collector.freshness import freshness
from queues.forecast import fit
from queues.forecast.answer import ObstacleType, StartVerdict
from queues.forecast.cluster_view import ClusterView
from queues.forecast.fit import Option
from queues.forecast.forms import RequestForm
from queues.scheduler import hostlist
from queues.web.views.pages import collected_page, render_page

_WITH_NEAR_MISSES = 6


@collected_page
def where_it_fits(request: HttpRequest) -> HttpResponse:
    clusters = visible_clusters(request.user)
    views = [ClusterView(Access(one, identity(request.user, one))) for one in clusters]
    form = RequestForm(request.GET, label_suffix="")
    if all(one.lacks_gpus for one in clusters) and "gpus" not in request.GET:
        del form.fields["gpus"]
    context: dict[str, Any] = {
        "form": form,
        "sources": [freshness(cluster) for cluster in clusters],
        "is_asked": any(name in request.GET for name in form.fields),
    }
    if not context["is_asked"]:
        context["models"] = sorted({model for view in views for model in view.gpu_models})[:8]
    elif form.is_valid():
        context |= _by_place(fit.ranked([(view, view.viewer) for view in views], form.request))
    return render_page(request, "queues/fit.html", context)


def _by_place(options: list[Option]) -> dict[str, Any]:
    """Lists each partition once, under its best account and QOS."""
    grouped = defaultdict(list)
    for option in options:
        asked = option.candidate.request
        grouped[option.candidate.view, asked.partition, asked.reservation].append(option)
    places: list[dict[str, Any]] = []
    unsuited = []
    for best, *others in grouped.values():
        has_no_nodes = any(one.kind == ObstacleType.SHAPE for one in best.answer.blockers)
        if has_no_nodes and options[0].answer.verdict != StartVerdict.NEVER:
            unsuited.append(best)
            continue
        is_near_the_top = len(places) < _WITH_NEAR_MISSES
        places.append(
            {
                "option": best,
                "others": others,
                "nodes": hostlist.compress(best.answer.nodes),
                "near_misses": best.near_misses if is_near_the_top else [],
                "possible": best.possible if is_near_the_top else [],
                "form_url": _form_url(best),
            }
        )
    return {"places": places, "unsuited": unsuited}


def _form_url(option: Option) -> str:
    """Links to the launcher's form, if the request asks for the same on every node as that does."""
    candidate, needs = option.candidate, option.candidate.needs
    if (
        not option.answer.nodes
        or not needs.is_uniform
        or candidate.not_modelled
        or candidate.licenses
    ):
        return ""
    request, shape = candidate.request, candidate.request.shape
    (row,) = candidate.view.snapshot.nodes.rows(option.answer.nodes[:1]).tolist()
    taken = needs.takes(candidate.view.nodes[row].hardware, needs.least)
    by_gpus = needs.least.gpus * (needs.shape.cpus_per_gpu or 0) // needs.least.tasks
    values = {
        "cluster": candidate.view.cluster.name,
        **{name: getattr(request, name) for name in ("partition", "account", "qos", "reservation")},
        **{name: getattr(shape, name) for name in ("gpu_model", "features", "nodelist", "exclude")},
        "nodes": needs.min_nodes,
        "tasks_per_node": needs.least.tasks,
        "cpus_per_task": shape.cpus_per_task or by_gpus or 1,
        "gpus_per_node": needs.least.gpus,
        "memory": taken.memory_mib and f"{taken.memory_mib}M",
        "time": f"{candidate.duration_s // 60:.0f}m",
        "exclusive": "yes" if shape.exclusive else "no",
    }
    query = urlencode({name: value for name, value in values.items() if value})
    return f"{reverse('new_sweep', args=['custom'])}?{query}"
