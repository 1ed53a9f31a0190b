"""This module finds the limits that a job breaks by itself, on whatever nodes it is given."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from queues.forecast import empty_cluster, quotas, topology
from queues.forecast.answer import Obstacle
from queues.forecast.candidates import Candidate
from queues.forecast.node_table import NodeInfo
from queues.forecast.requirements import Allocation, NodeShare
from queues.limits.demand import BUDGETS, Demand
from queues.limits.descriptions import Quota

Shares = Counter[tuple[NodeInfo, NodeShare]]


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
            found = quotas.obstacle(quota, demand.compared_with(quota) + _cause(candidate, quota))
            is_refusal = is_cut and not (candidate.job or _may_be_queued(candidate))
            yield replace(found, is_fatal=True, is_refusal=is_refusal)


def _cause(candidate: Candidate, quota: Quota) -> str:
    """Says why the job counts for an amount that it does not name."""
    if quota.limit.resource == "mem" and candidate.request.shape.memory_mib is None:
        return " That is the default, since it names no --mem."
    is_rounded = quota.limit.resource == "cpu" and not candidate.asked.breaks(quota)
    return " That counts whole cores or nodes." if is_rounded else ""


def _may_be_queued(candidate: Candidate) -> bool:
    """Says whether Slurm may queue a job that is over a limit.

    From 26.05, the choice of blocks or of a total of GPUs can go past the most nodes allowed.
    """
    view = candidate.view
    has_blocks = topology.of(view, candidate.partition).kind == "block"
    return view.cluster.version >= "26.05" and bool(has_blocks or candidate.needs.gpus)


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
    else:
        asked = replace(asked, time_s=request.min_time_s)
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
    is_minimum, resource = name == "MinTRESPJ", quota.limit.resource
    shares = candidate.view.cached(
        ("extreme", needs, candidate.pool, resource, is_minimum),
        lambda: _extreme(candidate, resource, dearest=is_minimum),
    )
    demand = candidate.demand(shares) if shares else asked
    return demand if (shares or is_minimum) and demand.breaks(quota) else None


def _extreme(candidate: Candidate, resource: str, *, dearest: bool) -> Shares:
    """Returns nodes on which the job counts for no more of a resource than on any, or no less."""
    needs, types = candidate.needs, candidate.pool.types
    if not (offers := empty_cluster.offers_when_empty(candidate, types)):
        return Shares()
    costs = {
        hardware: candidate.demand(Shares({(node, needs.least): 1})).of(resource) or 0
        for hardware, node in {node.hardware: node for node in offers}.items()
    }
    nodes = sorted(offers, key=lambda node: costs[node.hardware])
    if dearest:
        return Shares(
            {(nodes[-1], needs.least): max(needs.min_nodes, needs.tasks or 0, needs.gpus)}
        )
    shares, wanted = Shares(), _fewest_nodes(candidate, offers)
    for node in nodes:
        shares[node, needs.least] = min(types[node], wanted)
        if not (wanted := wanted - shares[node, needs.least]):
            break
    return shares


def _fewest_nodes(candidate: Candidate, offers: Allocation) -> int:
    needs = candidate.needs
    for_tasks = (needs.tasks or 0) / max(one.tasks for one in offers.values())
    for_gpus = needs.gpus and needs.gpus / max(one.gpus for one in offers.values())
    return max(needs.min_nodes, math.ceil(for_tasks), math.ceil(for_gpus))
