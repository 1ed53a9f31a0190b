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
)
from queues.forecast.answer import Obstacle, ObstacleType, refusal
from queues.forecast.candidates import Candidate


def of(candidate: Candidate) -> list[Obstacle]:
    """Returns all that would keep the request waiting for good, with the lack of nodes last."""
    return [one for one in suspected(candidate) if one.is_fatal]


def suspected(candidate: Candidate) -> list[Obstacle]:
    """Also returns, as not fatal, the blockers that something not modelled may lift."""
    if candidate.request.refusal:
        return [refusal(ObstacleType.ACCESS, candidate.request.refusal)]
    found = [*admission.of_partition(candidate), *licenses.lacking(candidate)]
    if not candidate.job:
        found += [*admission.refusals(candidate), *eligibility.barriers(candidate)]
    found += job_limits.broken(candidate)
    if not any(one.kind == ObstacleType.SHAPE and one.is_fatal for one in found):
        found += _lack_of_nodes(candidate, is_reached=not any(map(_ends_the_checks, found)))
    found = [
        replace(one, is_fatal=False, is_refusal=False)
        if not_modelled.may_lift(candidate, one)
        else one
        for one in found
    ]
    return sorted(found, key=lambda one: one.kind in (ObstacleType.SHAPE, ObstacleType.OUTAGE))


def _lack_of_nodes(candidate: Candidate, *, is_reached: bool) -> Iterator[Obstacle]:
    """sbatch refuses a job that no nodes suit, but some releases queue one beyond its partition."""
    is_checked = candidate.view.cluster.scheduling.admission.enforces_partition_limits
    for one in empty_cluster.obstacles(candidate):
        if one.resource == "mem":
            one = replace(one, is_refusal=bool(is_checked and not candidate.job))
        elif one.kind == ObstacleType.SHAPE and not (
            candidate.job or empty_cluster.seems_to_fit(candidate)
        ):
            nodes, asked = candidate.view.snapshot.nodes, candidate.asked
            rows = candidate.view.nodes.in_partition(candidate.partition.name)
            fits = asked.nodes <= len(rows) and asked.cpus <= nodes.cpus[rows].sum()
            fits |= "23.02" <= candidate.view.cluster.version < "25.11"
            one = replace(one, is_refusal=bool(is_checked or (fits and is_reached)))
        yield one


def _ends_the_checks(obstacle: Obstacle) -> bool:
    """Slurm queues a job without looking at the nodes once it finds one of these in its way."""
    is_closed = obstacle.kind in (ObstacleType.ACCESS, ObstacleType.PARTITION)
    is_early = obstacle.quota and obstacle.quota.holder and not obstacle.quota.limit.resource
    return is_closed or obstacle.resource == "node" or bool(is_early)
