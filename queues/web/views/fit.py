"""The Fit page shows where and when a request would start."""

import functools
from collections import defaultdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.http import urlencode

from queues.access import acting
from queues.access.visibility import accesses
from queues.collector.freshness import freshness
from queues.forecast import fit
from queues.forecast.answer import StartVerdict
from queues.forecast.cluster_view import ClusterView
from queues.forecast.fit import Option
from queues.forecast.forms import RequestForm
from queues.forecast.near_misses import NearMiss
from queues.jobs import interactive, will_run
from queues.models import Person
from queues.scheduler import hostlist
from queues.usage import advice
from queues.web.views.pages import collected_page, person, render_page

_WITH_NEAR_MISSES = 8


@collected_page
def where_it_fits(request: HttpRequest) -> HttpResponse:
    views = [ClusterView(access) for access in accesses(request.user)]
    form = RequestForm(request.GET)
    if all(view.cluster.lacks_gpus for view in views) and "gpus" not in request.GET:
        del form.fields["gpus"]
    context: dict[str, Any] = {
        "form": form,
        "sources": [freshness(view.cluster) for view in views],
        "is_asked": any(name in request.GET for name in form.fields),
    }
    if not context["is_asked"]:
        context["models"] = sorted({model for view in views for model in view.gpu_models})[:8]
    elif form.is_valid():
        context |= _by_partition(fit.ranked([(view, view.viewer) for view in views], form.request))
        _add_slurms_answers(person(request), context["places"])
        _add_ways_to_run(person(request), context["places"])
        context |= _advice(request, context["places"])
    return render_page(request, "queues/fit.html", context)


def _by_partition(options: list[Option]) -> dict[str, Any]:
    """Lists each partition once, under its best account and QOS."""
    grouped = defaultdict(list)
    for option in options:
        asked = option.candidate.request
        grouped[option.candidate.view, asked.partition, asked.reservation].append(option)
    places: list[dict[str, Any]] = []
    unsuited = []
    for best, *others in grouped.values():
        is_hopeless = best.lacks_gpus and not options[0].lacks_gpus
        if is_hopeless or (best.has_no_nodes and options[0].answer.verdict != StartVerdict.NEVER):
            unsuited.append(best)
            continue
        places.append(
            {
                "option": best,
                "others": others,
                "nodes": hostlist.compress(best.answer.nodes),
                "number": len(places) + 1,
                "changes": _changes(best) if len(places) < _WITH_NEAR_MISSES else [],
                "form_url": _form_url(best),
            }
        )
    # What holds for every place where it could run is said once, above the list.
    each = [one["option"].answer.notes for one in places if not one["option"].answer.blockers]
    common = [note for note in each[0] if all(note in notes for notes in each)] if each[1:] else []
    return {"places": places, "unsuited": unsuited, "common_notes": common}


def _advice(request: HttpRequest, places: list[dict[str, Any]]) -> dict[str, Any]:
    """Advises on a named job, in the best place on a cluster where it has run."""
    best = {one["option"].candidate.view: one["option"] for one in reversed(places)}
    for option in (one["option"] for one in places if one["option"] in best.values()):
        source = option.candidate.request.source
        name = request.GET.get("name", "").replace("\0", "").strip()
        name = name or (source and source.parts and source.parts[0].get("job-name")) or ""
        script = request.GET.get("sbatch", "")
        if found := name and advice.for_candidate(
            option.candidate, option.answer, name, "", script
        ):
            query = request.GET.copy()
            for field, text in found.options.items():
                query[field] = text
            cluster = option.candidate.view.cluster
            return {"advice": found, "advice_query": query.urlencode(), "advice_cluster": cluster}
    return {}


def _changes(option: Option) -> list[tuple[str, list[NearMiss]]]:
    kinds = ("It fits now with", option.near_misses), ("It would start later with", option.possible)
    return [(lead, misses) for lead, misses in kinds if misses]


def _add_slurms_answers(me: Person, places: list[dict[str, Any]]) -> None:
    tests = will_run.latest(me)
    may_ask = functools.cache(lambda cluster: not will_run.why_denied(me, cluster))
    for place in places:
        offer, cluster = place["option"].offer, place["option"].candidate.view.cluster
        place["may_ask_slurm"] = may_ask(cluster)
        if tests and may_ask(cluster):
            question = will_run.Question.of_header(cluster, offer.directives, offer.all_flags)
            place["test"] = tests.get(question.digest)


def _add_ways_to_run(me: Person, places: list[dict[str, Any]]) -> None:
    may_act = functools.cache(lambda cluster: not acting.why_denied(me, cluster))
    for place in places:
        candidate, offer = place["option"].candidate, place["option"].offer
        cluster = candidate.view.cluster
        place["interactive"] = interactive.allocating(offer.flags)
        if cluster.settings.own_scripts and may_act(cluster) and not candidate.request.other_parts:
            query = urlencode({"flags": offer.flags})
            place["submit_url"] = f"{reverse('submit_script', args=[cluster.name])}?{query}"


def _form_url(option: Option) -> str:
    """Links to the benchmark form, if the request is the same on every node as that form needs."""
    candidate, needs = option.candidate, option.candidate.needs
    is_plain = needs.is_uniform and not (candidate.not_modelled or candidate.licenses)
    if not (is_plain and option.answer.nodes):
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
