"""This module decides whether a request could run in a partition if the cluster were empty.

Fit, why, the marking of stuck jobs and the launcher all use these rules.
"""

from collections.abc import Iterator
from dataclasses import replace

from queues.forecast import (
    admission,
    eligibility,
    empty_cluster,
    job_limits,
    licenses,
    not_modelled,
    quotas,
)
from queues.forecast.answer import Obstacle, ObstacleType, refusal
from queues.forecast.candidates import Candidate


def of(candidate: Candidate) -> list[Obstacle]:
    """Returns all that would keep the request waiting for good, with the lack of nodes last."""
    return [one for one in suspected(candidate) if one.is_fatal]


def suspected(candidate: Candidate) -> list[Obstacle]:
    """Returns the blockers, including as non-fatal any that an unmodelled setting may lift."""
    if candidate.request.refusal:
        return [refusal(ObstacleType.ACCESS, candidate.request.refusal)]
    found = [*admission.of_partition(candidate), *licenses.lacking(candidate)]
    if not candidate.job:
        found += [*admission.refusals(candidate), *eligibility.blockers(candidate)]
    found += job_limits.broken(candidate)
    if not any(one.kind == ObstacleType.SHAPE and one.is_fatal for one in found):
        found += _lack_of_nodes(candidate, found.copy())
    found = [
        replace(one, is_fatal=False, is_refusal=False)
        if not_modelled.may_lift(candidate, one)
        else one
        for one in found
    ]
    return sorted(found, key=lambda one: one.kind in (ObstacleType.SHAPE, ObstacleType.OUTAGE))


def _lack_of_nodes(candidate: Candidate, others: list[Obstacle]) -> Iterator[Obstacle]:
    is_checked = candidate.view.cluster.scheduling.admission.enforces_partition_limits
    for one in empty_cluster.obstacles(candidate):
        if one.resource == "mem":
            one = replace(one, is_refusal=bool(is_checked and not candidate.job))
        elif one.kind == ObstacleType.SHAPE and not (
            candidate.job or empty_cluster.seems_to_fit(candidate)
        ):
            one = replace(one, is_refusal=_looks_for_nodes(candidate, others))
        yield one


def _looks_for_nodes(candidate: Candidate, others: list[Obstacle]) -> bool:
    """sbatch refuses a job that no nodes suit, unless Slurm queues it before it gets that far."""
    view, asked, version = candidate.view, candidate.asked, candidate.view.cluster.version
    rows = view.nodes.in_partition(candidate.partition.name)
    if len(rows) < len(candidate.partition.node_names):  # it counts those in state FUTURE too
        return False
    is_too_big = asked.nodes > len(rows) or asked.cpus > view.snapshot.nodes.cpus[rows].sum()
    if is_too_big and view.cluster.scheduling.admission.enforces_partition_limits:
        return True
    if (most := candidate.partition.max_nodes) and most < asked.nodes:  # it looks for only so many
        fewer = candidate.reshaped(min_nodes=int(most), max_nodes=int(most), tasks=None)
        if empty_cluster.nodes_when_empty(fewer):
            return False
    kinds, broken = {one.kind for one in others}, [one.quota for one in others if one.quota]
    if ObstacleType.ACCESS in kinds or any(q.holder and not q.limit.resource for q in broken):
        return False
    if candidate.request.is_held or not quotas.allows_another_job(candidate):
        return False
    if candidate.reservation and empty_cluster.nodes_when_empty(candidate.changed(reservation="")):
        return False
    has_too_few = any(one.resource == "node" and not one.quota for one in others)
    if has_too_few and not "23.02" <= version < "25.11":  # for the partition's MinNodes
        return False
    if version < "23.02":
        return not (is_too_big or candidate.needs.too_much_memory) and all(
            quota.holder for quota in broken
        )
    is_too_big |= any(not quota.holder and quota.limit.resource for quota in broken)
    return ObstacleType.PARTITION not in kinds and (version < "25.11" or not is_too_big)
