"""What would keep a job waiting even if the cluster were empty."""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

from queues.access.permissions import passes
from queues.forecast import jobs_ahead, shortages
from queues.forecast.answer import UNKNOWN, Obstacle, ObstacleType, fatal
from queues.forecast.candidates import Candidate
from queues.forecast.node_timeline import Capacity, NodeTimeline
from queues.forecast.requirements import NodeShare
from queues.limits.demand import Demand
from queues.limits.descriptions import Quota
from queues.scheduler import hostlist
from queues.units import counted


def of(candidate: Candidate) -> list[Obstacle]:
    found = [
        *_partition(candidate),
        *_membership(candidate),
        *_reservation(candidate),
        *_licenses(candidate),
    ]
    found += _names(candidate)
    given = placed(candidate) or None
    if given is None and not candidate.view.hides_nodes_of(candidate.partition.name):
        given = _on_empty(candidate, _samples(candidate, in_service=False))
        explain = partial(_outage if given else _shape, candidate)
        found.append(
            candidate.view.memo(
                ("unplaced", candidate.needs, candidate.request.reservation), explain
            )
        )
    demand = _least_demand(candidate, given)
    for quota in candidate.quotas:
        if not _has_passed(candidate, quota) and (text := demand.why_never_allowed(quota)):
            found.append(fatal(ObstacleType.LIMIT, text, quota.limit.resource))
    return sorted(found, key=lambda one: one.kind in (ObstacleType.SHAPE, ObstacleType.OUTAGE))


def placed(candidate: Candidate) -> dict[NodeTimeline, NodeShare]:
    """Where it would be on an empty cluster, if anywhere."""
    key = "placed", candidate.needs, candidate.request.reservation
    return candidate.view.memo(
        key, lambda: _on_empty(candidate, _samples(candidate, in_service=True)) or {}
    )


def _has_passed(candidate: Candidate, quota: Quota) -> bool:
    """Slurm checks a job's time before it lets it compete, and knows of a --time-min."""
    name, job = quota.limit.name, candidate.job
    is_competing = job is not None and job.reason in ("Priority", "Resources")
    return bool(job and "Submit" in name) or (is_competing and name == "MaxWallPJ")


def _partition(candidate: Candidate) -> Iterator[Obstacle]:
    request, partition = candidate.request, candidate.partition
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
    if (own := candidate.association) and not candidate.submitter.access.takes_account(
        partition, own
    ):
        yield fatal(ObstacleType.ACCESS, f"{where} does not take account {request.account}.")
    # We may not know all the groups of a queued job's owner; Slurm's reason tells of those.
    elif not candidate.job and (why := candidate.submitter.access.why_denied(partition)):
        yield fatal(ObstacleType.ACCESS, f"{where} is closed to this user: {why}.")


def _membership(candidate: Candidate) -> Iterator[Obstacle]:
    """Slurm checked these when a queued job was sent."""
    request, own, enforces = (
        candidate.request,
        candidate.association,
        candidate.view.cluster.enforces,
    )
    if candidate.job or not request.account or not candidate.submitter.access.associations:
        return
    if own is None and "associations" in enforces:
        text = f"{candidate.submitter.user} is not a member of account {request.account} there."
        yield fatal(ObstacleType.ACCESS, text)
    elif own and own.qos and request.qos not in own.qos and "qos" in enforces:
        yield fatal(
            ObstacleType.ACCESS,
            f"QOS {request.qos} cannot be used there; {', '.join(own.qos)} can.",
        )


def _reservation(candidate: Candidate) -> Iterator[Obstacle]:
    name, held = candidate.request.reservation, candidate.reservation
    if name and not candidate.job and not (held and jobs_ahead.may_use(candidate, held)):
        yield fatal(
            ObstacleType.RESERVATION, f"There is no reservation {name} for this user and account."
        )


def _licenses(candidate: Candidate) -> Iterator[Obstacle]:
    cluster = candidate.view.cluster
    totals = {one.name.lower(): one.total for one in cluster.licenses}
    for name, count in candidate.licenses.items():
        total = totals.get(name.lower(), None if candidate.job or not totals else 0)
        if total is not None and count > total:
            needed = counted(count, f"{name} licence")
            yield fatal(
                ObstacleType.LICENSE, f"It needs {needed}, and {cluster} has {total or 'none'}."
            )


def _names(candidate: Candidate) -> Iterator[Obstacle]:
    most, named = candidate.request.shape.max_nodes, len(candidate.needs.named)
    if most and named > most and not candidate.view.cluster.scheduling.picks_among_named:
        text = f"It names {named} nodes and asks for {most}; this Slurm cannot choose among them."
        yield fatal(ObstacleType.SHAPE, text)


def _samples(candidate: Candidate, *, in_service: bool) -> list[NodeTimeline]:
    """Nodes that are alike need be looked at only once, and as often as the job could use them."""
    view, needs = candidate.view, candidate.needs
    if candidate.names_nodes:
        return candidate.pool.slots if in_service else candidate.pool.members
    most = int(min(needs.max_nodes, max(needs.min_nodes, needs.tasks or 0, needs.gpus)))
    named = (view.slots.get(name) for name in set(hostlist.expand(needs.shape.exclude)))
    here = (slot for slot in named if slot and candidate.partition.name in slot.node.partitions)
    left_out = Counter(map(view.kind_of, here))
    return [
        copy.copy(slot)
        for slot, count in view.kinds_in(candidate.partition.name)
        if candidate.with_features([slot]) and not (in_service and slot in view.lost)
        for _ in range(min(count - left_out[view.kind_of(slot)], most))
    ]


def _on_empty(
    candidate: Candidate, slots: Sequence[NodeTimeline]
) -> dict[NodeTimeline, NodeShare] | None:
    needs = candidate.needs

    def whole(slot: NodeTimeline) -> Capacity:
        room = slot.whole(needs.model)
        most = room.cpus if needs.is_exclusive else candidate.most_cpus(slot, UNKNOWN)
        return room._replace(cpus=int(min(room.cpus, most)))

    offers = ((slot, needs.offer(slot.node, whole(slot))) for slot in slots)
    return needs.pack({slot: offer for slot, offer in offers if offer})


def _least_demand(candidate: Candidate, given: dict[NodeTimeline, NodeShare] | None) -> Demand:
    """However Slurm spreads it, it counts for this much."""
    needs, shape = candidate.needs, candidate.needs.shape
    if given and needs.is_even:
        return candidate.demand(given)
    nodes = len(given) if given else needs.min_nodes
    tasks = needs.tasks or nodes * needs.least.tasks
    gpus = needs.gpus or shape.gpus * (tasks if shape.gpus_per == "task" else nodes)
    cpus = max(tasks * (shape.cpus_per_task or 1), gpus * (shape.cpus_per_gpu or 0))
    memory = (shape.memory_mib or 0) * {"node": nodes, "cpu": cpus, "gpu": gpus}[shape.memory_per]
    return replace(candidate.demand({}), nodes=nodes, cpus=cpus, memory_mib=memory, gpus=gpus)


def _shape(candidate: Candidate) -> Obstacle:
    needs, partition = candidate.needs, candidate.partition
    slots = candidate.view.slots
    members = {n for n in needs.named if n in slots and partition.name in slots[n].node.partitions}
    if strays := sorted(needs.named - members):
        return fatal(
            ObstacleType.SHAPE, f"Partition {partition} has no node {hostlist.compress(strays)}."
        )
    if candidate.request.shape.features and not candidate.with_features(
        candidate.view.slots_in(partition.name)
    ):
        text = (
            f"No node of partition {partition} has the features {candidate.request.shape.features}."
        )
        return fatal(ObstacleType.SHAPE, text)
    alike = candidate.pool.memo(
        "kinds", lambda: shortages.alike(candidate.pool.members, attrgetter("kind"))
    )
    short = shortages.describe(needs, alike, lambda slot: slot.whole(needs.model), "")
    return fatal(ObstacleType.SHAPE, f"Partition {partition} has no nodes for it. {short}")


def _outage(candidate: Candidate) -> Obstacle:
    needs = candidate.needs
    lost = [
        slot.node
        for slot in candidate.pool.members
        if slot in candidate.view.lost and needs.offer(slot.node, slot.whole(needs.model))
    ]
    if len(lost) == 1:
        state = "down" if lost[0].condition.is_down else "drained"
        why = f" ({lost[0].reason})" if lost[0].reason else ""
        return fatal(ObstacleType.OUTAGE, f"It needs {lost[0]}, which is {state}{why}.")
    names = hostlist.compress(node.name for node in lost)
    names = names if len(names) < 80 else f"{len(lost):,} nodes"
    return fatal(
        ObstacleType.OUTAGE, f"It cannot do without some of {names}, which are out of service."
    )
