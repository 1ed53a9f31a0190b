"""Where does it fit?"""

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
from queues.forecast.answer import Kind, Verdict
from queues.forecast.cluster_view import Scene
from queues.forecast.fit import Option
from queues.forecast.forms import RequestForm
from queues.scheduler import hostlist
from queues.web.views.pages import collected_page, render_page

_WITH_NEAR_MISSES = 6


@collected_page
def where_it_fits(request: HttpRequest) -> HttpResponse:
    clusters = visible_clusters(request.user)
    scenes = [Scene(Access(one, identity(request.user, one))) for one in clusters]
    form = RequestForm(request.GET, label_suffix="")
    if all(one.lacks_gpus for one in clusters) and "gpus" not in request.GET:
        del form.fields["gpus"]
    context: dict[str, Any] = {
        "form": form,
        "sources": [freshness(cluster) for cluster in clusters],
        "is_asked": any(name in request.GET for name in form.fields),
    }
    if not context["is_asked"]:
        context["models"] = sorted({model for scene in scenes for model in scene.gpu_models})[:8]
    elif form.is_valid():
        context |= _by_place(fit.ranked([(scene, scene.viewer) for scene in scenes], form.request))
    return render_page(request, "queues/fit.html", context)


def _by_place(options: list[Option]) -> dict[str, Any]:
    """Each partition once, under its best account and QOS."""
    grouped = defaultdict(list)
    for option in options:
        asked = option.case.request
        grouped[option.case.scene, asked.partition, asked.reservation].append(option)
    places: list[dict[str, Any]] = []
    unsuited = []
    for best, *others in grouped.values():
        has_no_nodes = any(one.kind == Kind.SHAPE for one in best.answer.bars)
        if has_no_nodes and options[0].answer.verdict != Verdict.NEVER:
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
    """The form asks for the same on every node, so it cannot take every request."""
    case, need = option.case, option.case.need
    if not option.answer.nodes or not need.is_even or case.unread or case.licenses:
        return ""
    request, shape = case.request, case.request.shape
    taken = need.takes(case.scene.slots[option.answer.nodes[0]].node, need.least)
    by_gpus = need.least.gpus * (need.shape.cpus_per_gpu or 0) // need.least.tasks
    values = {
        "cluster": case.scene.cluster.name,
        **{name: getattr(request, name) for name in ("partition", "account", "qos", "reservation")},
        **{name: getattr(shape, name) for name in ("gpu_model", "features", "nodelist", "exclude")},
        "nodes": need.min_nodes,
        "tasks_per_node": need.least.tasks,
        "cpus_per_task": shape.cpus_per_task or by_gpus or 1,
        "gpus_per_node": need.least.gpus,
        "memory": taken.memory_mib and f"{taken.memory_mib}M",
        "time": f"{case.duration_s // 60:.0f}m",
        "exclusive": "yes" if shape.exclusive else "no",
    }
    query = urlencode({name: value for name, value in values.items() if value})
    return f"{reverse('new_sweep', args=['custom'])}?{query}"
