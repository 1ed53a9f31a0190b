"""This module finds the limits that a job breaks by itself, on whatever nodes it is given."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from queues.forecast import empty_cluster, quotas
from queues.forecast.answer import Obstacle
from queues.forecast.candidates import Candidate
from queues.forecast.node_table import NodeInfo
from queues.forecast.requirements import Allocation
from queues.limits.demand import BUDGETS, Demand
from queues.limits.descriptions import Quota


def broken(candidate: Candidate) -> Iterator[Obstacle]:
    is_safe = "safe" in candidate.view.cluster.enforces
    for quota in candidate.quotas:
        name = quota.limit.name
        if "Submit" in name:
            yield from () if candidate.job else quotas.queue_is_full(candidate, quota)
        elif name == "MaxWallPJ" and _competes(candidate):
            continue
        elif text := _why_refused(candidate, quota):
            yield replace(quotas.obstacle(quota, text), is_fatal=True, is_refusal=True)
        elif (is_safe or name not in BUDGETS) and (demand := _breaking(candidate, quota)):
            # Slurm looks for no more nodes than it may give, and refuses a job if it finds none.
            is_cut = quota.limit.resource == "node" and not candidate.asked.breaks(quota)
            found = quotas.obstacle(quota, demand.compared_with(quota))
            yield replace(found, is_fatal=True, is_refusal=is_cut and not candidate.job)


def _competes(candidate: Candidate) -> bool:
    """Slurm has checked the time limit of a job that competes, and an admin may have raised it."""
    job = candidate.job
    return bool(
        job and job.reason in ("Priority", "Resources") and "," not in job.partition + job.qos
    )


def _why_refused(candidate: Candidate, quota: Quota) -> str:
    """At submission, Slurm knows the whole time limit and no more than what was asked for."""
    if candidate.job or "Jobs" in quota.limit.name:
        return ""
    request, asked = candidate.request, candidate.asked
    if quota.holder:
        is_checked = candidate.submitter.limits.denies(request.qos, candidate.partition)
    else:
        is_checked = candidate.view.cluster.scheduling.admission.enforces_partition_limits
    if is_checked and candidate.time_limit_s:
        asked = replace(asked, time_s=candidate.time_limit_s, time_limit_s=None)
    elif quota.holder or not request.min_time_s or quota.limit.resource:
        return ""
    quota = replace(quota, time_factor=1)
    return asked.compared_with(quota) if asked.breaks(quota) else ""


def _breaking(candidate: Candidate, quota: Quota) -> Demand | None:
    """Returns a demand that shows the job to break the limit, however it is placed."""
    name, needs, asked = quota.limit.name, candidate.needs, candidate.asked
    if not quota.limit.resource:
        return asked if asked.breaks(quota) else None
    # A job is charged for at least what it asks, and for whole cores or nodes on top of that.
    most = max(needs.min_nodes, min(needs.max_nodes, max(needs.tasks or 0, needs.gpus)))
    bound = replace(asked, nodes=int(most)) if "PN" in name else asked
    if name != "MinTRESPJ" and bound.breaks(quota):
        return bound
    offers = candidate.view.cached(("kinds", needs, candidate.pool), lambda: _offers(candidate))
    if not offers:
        return asked if name == "MinTRESPJ" and asked.breaks(quota) else None
    if name == "MinTRESPJ":  # this is the most that it could be charged
        count = max(needs.min_nodes, needs.tasks or 0, needs.gpus)
    else:
        count = _fewest_nodes(candidate, offers)
    each = [_on(candidate, next(iter(offers)), count)]
    if each[0].breaks(quota):
        each = [_on(candidate, node, count) for node in offers]
    if not all(demand.breaks(quota) for demand in each):
        return None
    return min(each, key=lambda demand: demand.charged_to(quota) or 0)


def _offers(candidate: Candidate) -> Allocation:
    """Returns the offer of one node of each kind that could take part in the job."""
    offers = empty_cluster.offers_when_empty(candidate, candidate.pool.types)
    return {node: offers[node] for node in {node.hardware: node for node in offers}.values()}


def _fewest_nodes(candidate: Candidate, offers: Allocation) -> int:
    needs = candidate.needs
    for_tasks = (needs.tasks or 0) / max(one.tasks for one in offers.values())
    for_gpus = needs.gpus and needs.gpus / max(one.gpus for one in offers.values())
    return max(needs.min_nodes, math.ceil(for_tasks), math.ceil(for_gpus))


def _on(candidate: Candidate, node: NodeInfo, count: int) -> Demand:
    """Returns the demand for the least share of each of so many nodes like this one."""
    return candidate.demand(Counter({(node, candidate.needs.least): count}))
