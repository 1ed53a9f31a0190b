"""This module decides whether a request could run in a partition if the cluster were empty.

Fit, why, the marking of stuck jobs and the launcher all use these rules.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from queues.access.permissions import passes
from queues.forecast import jobs_ahead, shortages
from queues.forecast.answer import UNKNOWN, Obstacle, ObstacleType, fatal
from queues.forecast.candidates import Candidate
from queues.forecast.node_table import NodeInfo
from queues.forecast.node_timeline import Capacity
from queues.forecast.requirements import Allocation
from queues.limits.demand import Demand
from queues.limits.descriptions import Quota
from queues.scheduler import hostlist
from queues.units import counted


def of(candidate: Candidate) -> list[Obstacle]:
    """Returns all that would keep the request waiting for good, with the lack of nodes last."""
    view, request = candidate.view, candidate.request
    rules = (_partition, _membership, _reservation, _licenses, _named_nodes)
    found = [obstacle for rule in rules for obstacle in rule(candidate)]
    if not nodes_when_empty(candidate) and not view.hides_nodes_of(candidate.partition.name):
        explain = _outage if nodes_when_empty(candidate, available_only=False) else _shape
        key = "no nodes", candidate.needs, request.reservation
        found.append(view.cached(key, partial(explain, candidate)))
    alike = Demand, candidate.needs, request.reservation, request.licenses, candidate.time_s
    demand = view.cached(alike, lambda: least_demand(candidate))
    for quota in candidate.quotas:
        if not _slurm_has_checked(candidate, quota) and (text := demand.why_never_allowed(quota)):
            found.append(fatal(ObstacleType.LIMIT, text, quota.limit.resource))
    return sorted(found, key=lambda one: one.kind in (ObstacleType.SHAPE, ObstacleType.OUTAGE))


def nodes_when_empty(candidate: Candidate, *, available_only: bool = True) -> Counter[NodeInfo]:
    """Counts the nodes of each type that the request would get. It is empty if none would do."""

    def choose() -> Counter[NodeInfo]:
        types = _node_types(candidate, available_only)
        return candidate.needs.choose(offers_when_empty(candidate, types), types)

    key = "empty", candidate.needs, candidate.request.reservation, available_only
    return candidate.view.cached(key, choose)


def allocation_when_empty(candidate: Candidate) -> Allocation:
    """Divides the request among the nodes it would get. Nodes of one type all have one name."""
    copies = map(replace, nodes_when_empty(candidate).elements())
    return candidate.needs.pack(offers_when_empty(candidate, copies)) or {}


def offers_when_empty(candidate: Candidate, nodes: Iterable[NodeInfo]) -> Allocation:
    needs, offers = candidate.needs, {}
    for node in nodes:
        whole = Capacity.of(node.hardware, needs.model)
        limit = whole.cpus if needs.is_exclusive else candidate.cpu_limit(node, UNKNOWN)
        if offer := needs.offer(node.hardware, whole._replace(cpus=int(min(whole.cpus, limit)))):
            offers[node] = offer
    return offers


def least_demand(candidate: Candidate) -> Demand:
    """Returns what the request counts for at the least, however Slurm spreads it over nodes."""
    needs, shape = candidate.needs, candidate.needs.shape
    chosen = nodes_when_empty(candidate)
    if not chosen and not candidate.view.hides_nodes_of(candidate.partition.name):
        chosen = nodes_when_empty(candidate, available_only=False)
    if chosen and needs.is_uniform:
        shares = Counter({(node, needs.least): count for node, count in chosen.items()})
        return needs.demand(shares, candidate.time_s, candidate.licenses)
    nodes = chosen.total() or needs.min_nodes
    tasks = needs.tasks or nodes * needs.least.tasks
    gpus = needs.gpus or shape.gpus * (tasks if shape.gpus_per == "task" else nodes)
    cpus = max(tasks * (shape.cpus_per_task or 1), gpus * (shape.cpus_per_gpu or 0))
    memory = (shape.memory_mib or 0) * {"node": nodes, "cpu": cpus, "gpu": gpus}[shape.memory_per]
    return replace(candidate.demand({}), nodes=nodes, cpus=cpus, memory_mib=memory, gpus=gpus)


def _node_types(candidate: Candidate, available_only: bool) -> Counter[NodeInfo]:
    """Counts equal nodes together, except those that the request or its reservation singles out."""
    view, pool, reservation = candidate.view, candidate.pool, candidate.reservation
    singled_out = candidate.needs.required.union(reservation.cores_on if reservation else ())
    if not singled_out:
        return pool.available_types if available_only else pool.types
    rows = pool.available if available_only else pool.rows
    return view.nodes.count_alike(rows, np.where(view.named(singled_out)[rows], rows + 1, 0))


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
    if name and not candidate.job and not (found and jobs_ahead.may_use(candidate, found)):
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


def _named_nodes(candidate: Candidate) -> Iterator[Obstacle]:
    most, named = candidate.request.shape.max_nodes, len(candidate.needs.named)
    if most and named > most and not candidate.view.cluster.scheduling.picks_among_named:
        text = f"It names {named} nodes and asks for {most}; this Slurm cannot choose among them."
        yield fatal(ObstacleType.SHAPE, text)


def _shape(candidate: Candidate) -> Obstacle:
    view, needs, partition = candidate.view, candidate.needs, candidate.partition.name
    features = candidate.request.shape.features
    if strays := sorted(needs.named - view.pool(partition, within=(needs.named,)).names):
        text = f"Partition {partition} has no node {hostlist.compress(strays)}."
    elif features and not view.pool(partition, features).types:
        text = f"No node of partition {partition} has the features {features}."
    else:
        rows = candidate.pool.rows
        whole = view.nodes.by_hardware(lambda one: Capacity.of(one, needs.model)[:3], int)
        shortage = shortages.describe(needs, view.nodes, rows, whole[rows].T, "")
        text = f"Partition {partition} has no nodes for it. {shortage}"
    return fatal(ObstacleType.SHAPE, text)


def _outage(candidate: Candidate) -> Obstacle:
    view, needs, rows = candidate.view, candidate.needs, candidate.pool.rows
    suitable = view.nodes.by_hardware(
        lambda hw: bool(needs.offer(hw, Capacity.of(hw, needs.model)))
    )
    rows = rows[(view.unavailable & suitable)[rows]]
    if len(rows) == 1:
        node, reason = view.nodes[rows.item()], view.snapshot.nodes.reason[rows.item()]
        state, why = "down" if node.state.is_down else "drained", reason and f" ({reason})"
        return fatal(ObstacleType.OUTAGE, f"It needs {node}, which is {state}{why}.")
    names = hostlist.compress(view.snapshot.nodes.name.at(rows))
    names = names if len(names) < 80 else f"{len(rows):,} nodes"
    text = f"It cannot do without some of {names}, which are out of service."
    return fatal(ObstacleType.OUTAGE, text)
