"""This module decides whether a request could run in a partition if the cluster were empty.

Fit, why, the marking of stuck jobs and the launcher all use these rules.
"""

from collections.abc import Iterator
from dataclasses import replace

from queues.access.permissions import passes
from queues.forecast import empty_cluster, not_modelled, reservations
from queues.forecast.answer import Obstacle, ObstacleType, fatal, refusal
from queues.forecast.candidates import Candidate
from queues.limits.demand import Demand
from queues.limits.descriptions import Quota
from queues.units import counted


def of(candidate: Candidate) -> list[Obstacle]:
    """Returns all that would keep the request waiting for good, with the lack of nodes last."""
    return [one for one in suspected(candidate) if one.is_fatal]


def suspected(candidate: Candidate) -> list[Obstacle]:
    """Also returns, as not fatal, the blockers that something not modelled may lift."""
    view, request = candidate.view, candidate.request
    if request.refusal:
        return [refusal(ObstacleType.ACCESS, request.refusal)]
    rules = (_partition, _membership, _reservation, _licenses, empty_cluster.obstacles)
    found = [obstacle for rule in rules for obstacle in rule(candidate)]
    alike = Demand, candidate.needs, request.reservation, request.licenses, candidate.time_s
    demand = view.cached(alike, lambda: empty_cluster.least_demand(candidate))
    for quota in candidate.quotas:
        if not _slurm_has_checked(candidate, quota) and (text := demand.why_never_allowed(quota)):
            found.append(
                replace(fatal(ObstacleType.LIMIT, text, quota.limit.resource), quota=quota)
            )
    found = [
        replace(one, is_fatal=False, is_refusal=False)
        if not_modelled.may_lift(candidate, one)
        else one
        for one in found
    ]
    return sorted(found, key=lambda one: one.kind in (ObstacleType.SHAPE, ObstacleType.OUTAGE))


def _slurm_has_checked(candidate: Candidate, quota: Quota) -> bool:
    """Slurm checks a job's time limit before it lets it compete, and knows of any --time-min."""
    name, job = quota.limit.name, candidate.job
    is_competing = job is not None and job.reason in ("Priority", "Resources")
    return bool(job and "Submit" in name) or (is_competing and name == "MaxWallPJ")


def _partition(candidate: Candidate) -> Iterator[Obstacle]:
    request, partition, access = candidate.request, candidate.partition, candidate.submitter.access
    where = f"Partition {partition}"
    if not partition.is_up and not (candidate.job and partition.state == "DRAIN"):
        state = partition.state.lower().replace("drain", "draining")
        yield fatal(ObstacleType.PARTITION, f"{where} is {state}, so it starts no new job.")
    if partition.needs_reservation and not request.reservation:
        yield fatal(ObstacleType.ACCESS, f"{where} takes only jobs that name a reservation.")
    qos = candidate.submitter.limits.qos_named(request.qos)
    if text := partition.finds_too_few(candidate.needs.max_nodes, qos):
        yield fatal(ObstacleType.LIMIT, text, "node")
    if request.qos and not passes([request.qos], partition.allow_qos, partition.deny_qos):
        yield fatal(ObstacleType.ACCESS, f"{where} does not take QOS {request.qos}.")
    if (own := candidate.association) and not access.takes_account(partition, own):
        yield fatal(ObstacleType.ACCESS, f"{where} does not take account {request.account}.")
    # We may not know all the groups of a queued job's owner, but Slurm's reason covers those.
    elif not candidate.job and partition not in access.open_partitions:
        why = access.why_denied(partition)
        yield fatal(ObstacleType.ACCESS, f"{where} is closed to this user: {why}.")


def _membership(candidate: Candidate) -> Iterator[Obstacle]:
    """Checks the account and QOS of a new job. Slurm has done so for one that is queued."""
    request, own = candidate.request, candidate.association
    enforces = candidate.view.cluster.enforces
    if candidate.job or not request.account or not candidate.submitter.access.associations:
        return
    if own is None and "associations" in enforces:
        text = f"{candidate.submitter.user} is not a member of account {request.account} there."
        yield fatal(ObstacleType.ACCESS, text)
    elif own and own.qos and request.qos not in own.qos and "qos" in enforces:
        text = f"QOS {request.qos} cannot be used there; {', '.join(own.qos)} can."
        yield fatal(ObstacleType.ACCESS, text)


def _reservation(candidate: Candidate) -> Iterator[Obstacle]:
    name, found = candidate.request.reservation, candidate.reservation
    if name and not candidate.job and not (found and reservations.may_use(candidate, found)):
        text = f"There is no reservation {name} for this user and account."
        yield fatal(ObstacleType.RESERVATION, text)


def _licenses(candidate: Candidate) -> Iterator[Obstacle]:
    cluster = candidate.view.cluster
    totals = {one.name.lower(): one.total for one in cluster.licenses}
    for name, count in candidate.licenses.items():
        total = totals.get(name.lower(), None if candidate.job or not totals else 0)
        if total is not None and count > total:
            needed = counted(count, f"{name} licence")
            text = f"It needs {needed}, and {cluster} has {total or 'none'}."
            yield fatal(ObstacleType.LICENSE, text)
