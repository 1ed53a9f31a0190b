"""What would keep a job waiting even if the cluster were empty."""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

from queues.access.permissions import passes
from queues.forecast import jobs_ahead, shortages
from queues.forecast.answer import UNKNOWN, Hindrance, Kind, fatal
from queues.forecast.candidates import Case
from queues.forecast.node_timeline import Room, Slot
from queues.forecast.requirements import Share
from queues.limits.demand import Demand
from queues.limits.descriptions import Quota
from queues.scheduler import hostlist
from queues.units import counted


def of(case: Case) -> list[Hindrance]:
    found = [*_partition(case), *_membership(case), *_reservation(case), *_licenses(case)]
    found += _names(case)
    given = placed(case) or None
    if given is None and not case.scene.hides_nodes_of(case.partition.name):
        given = _on_empty(case, _samples(case, in_service=False))
        explain = partial(_outage if given else _shape, case)
        found.append(case.scene.memo(("unplaced", case.need, case.request.reservation), explain))
    demand = _least_demand(case, given)
    for quota in case.quotas:
        if not _has_passed(case, quota) and (text := demand.bar(quota)):
            found.append(fatal(Kind.LIMIT, text, quota.limit.resource))
    return sorted(found, key=lambda one: one.kind in (Kind.SHAPE, Kind.OUTAGE))


def placed(case: Case) -> dict[Slot, Share]:
    """Where it would be on an empty cluster, if anywhere."""
    key = "placed", case.need, case.request.reservation
    return case.scene.memo(key, lambda: _on_empty(case, _samples(case, in_service=True)) or {})


def _has_passed(case: Case, quota: Quota) -> bool:
    """Slurm checks a job's time before it lets it compete, and knows of a --time-min."""
    name, job = quota.limit.name, case.job
    is_competing = job is not None and job.reason in ("Priority", "Resources")
    return bool(job and "Submit" in name) or (is_competing and name == "MaxWallPJ")


def _partition(case: Case) -> Iterator[Hindrance]:
    request, partition = case.request, case.partition
    where = f"Partition {partition}"
    if not partition.is_up and not (case.job and partition.state == "DRAIN"):
        state = partition.state.lower().replace("drain", "draining")
        yield fatal(Kind.PARTITION, f"{where} is {state}, so it starts no new job.")
    if partition.needs_reservation and not request.reservation:
        yield fatal(Kind.ACCESS, f"{where} takes only jobs that name a reservation.")
    qos = case.member.limits.qos_named(request.qos)
    if text := partition.finds_too_few(case.need.max_nodes, qos):
        yield fatal(Kind.LIMIT, text, "node")
    if request.qos and not passes([request.qos], partition.allow_qos, partition.deny_qos):
        yield fatal(Kind.ACCESS, f"{where} does not take QOS {request.qos}.")
    if (own := case.association) and not case.member.access.takes_account(partition, own):
        yield fatal(Kind.ACCESS, f"{where} does not take account {request.account}.")
    # We may not know all the groups of a queued job's owner; Slurm's reason tells of those.
    elif not case.job and (why := case.member.access.barrier(partition)):
        yield fatal(Kind.ACCESS, f"{where} is closed to this user: {why}.")


def _membership(case: Case) -> Iterator[Hindrance]:
    """Slurm checked these when a queued job was sent."""
    request, own, enforces = case.request, case.association, case.scene.cluster.enforces
    if case.job or not request.account or not case.member.access.associations:
        return
    if own is None and "associations" in enforces:
        text = f"{case.member.user} is not a member of account {request.account} there."
        yield fatal(Kind.ACCESS, text)
    elif own and own.qos and request.qos not in own.qos and "qos" in enforces:
        yield fatal(
            Kind.ACCESS, f"QOS {request.qos} cannot be used there; {', '.join(own.qos)} can."
        )


def _reservation(case: Case) -> Iterator[Hindrance]:
    name, held = case.request.reservation, case.reservation
    if name and not case.job and not (held and jobs_ahead.may_use(case, held)):
        yield fatal(Kind.RESERVATION, f"There is no reservation {name} for this user and account.")


def _licenses(case: Case) -> Iterator[Hindrance]:
    cluster = case.scene.cluster
    totals = {one.name.lower(): one.total for one in cluster.licenses}
    for name, count in case.licenses.items():
        total = totals.get(name.lower(), None if case.job or not totals else 0)
        if total is not None and count > total:
            needed = counted(count, f"{name} licence")
            yield fatal(Kind.LICENSE, f"It needs {needed}, and {cluster} has {total or 'none'}.")


def _names(case: Case) -> Iterator[Hindrance]:
    most, named = case.request.shape.max_nodes, len(case.need.named)
    if most and named > most and not case.scene.cluster.scheduling.picks_among_named:
        text = f"It names {named} nodes and asks for {most}; this Slurm cannot choose among them."
        yield fatal(Kind.SHAPE, text)


def _samples(case: Case, *, in_service: bool) -> list[Slot]:
    """Nodes that are alike need be looked at only once, and as often as the job could use them."""
    scene, need = case.scene, case.need
    if case.names_nodes:
        return case.pool.slots if in_service else case.pool.members
    most = int(min(need.max_nodes, max(need.min_nodes, need.tasks or 0, need.gpus)))
    named = (scene.slots.get(name) for name in set(hostlist.expand(need.shape.exclude)))
    here = (slot for slot in named if slot and case.partition.name in slot.node.partitions)
    left_out = Counter(map(scene.kind_of, here))
    return [
        copy.copy(slot)
        for slot, count in scene.kinds_in(case.partition.name)
        if case.with_features([slot]) and not (in_service and slot in scene.lost)
        for _ in range(min(count - left_out[scene.kind_of(slot)], most))
    ]


def _on_empty(case: Case, slots: Sequence[Slot]) -> dict[Slot, Share] | None:
    need = case.need

    def whole(slot: Slot) -> Room:
        room = slot.whole(need.model)
        most = room.cpus if need.is_exclusive else case.most_cpus(slot, UNKNOWN)
        return room._replace(cpus=int(min(room.cpus, most)))

    offers = ((slot, need.offer(slot.node, whole(slot))) for slot in slots)
    return need.pack({slot: offer for slot, offer in offers if offer})


def _least_demand(case: Case, given: dict[Slot, Share] | None) -> Demand:
    """However Slurm spreads it, it counts for this much."""
    need, shape = case.need, case.need.shape
    if given and need.is_even:
        return case.demand(given)
    nodes = len(given) if given else need.min_nodes
    tasks = need.tasks or nodes * need.least.tasks
    gpus = need.gpus or shape.gpus * (tasks if shape.gpus_per == "task" else nodes)
    cpus = max(tasks * (shape.cpus_per_task or 1), gpus * (shape.cpus_per_gpu or 0))
    memory = (shape.memory_mib or 0) * {"node": nodes, "cpu": cpus, "gpu": gpus}[shape.memory_per]
    return replace(case.demand({}), nodes=nodes, cpus=cpus, memory_mib=memory, gpus=gpus)


def _shape(case: Case) -> Hindrance:
    need, partition = case.need, case.partition
    slots = case.scene.slots
    members = {n for n in need.named if n in slots and partition.name in slots[n].node.partitions}
    if strays := sorted(need.named - members):
        return fatal(Kind.SHAPE, f"Partition {partition} has no node {hostlist.compress(strays)}.")
    if case.request.shape.features and not case.with_features(case.scene.slots_in(partition.name)):
        text = f"No node of partition {partition} has the features {case.request.shape.features}."
        return fatal(Kind.SHAPE, text)
    alike = case.pool.memo("kinds", lambda: shortages.alike(case.pool.members, attrgetter("kind")))
    short = shortages.describe(need, alike, lambda slot: slot.whole(need.model), "")
    return fatal(Kind.SHAPE, f"Partition {partition} has no nodes for it. {short}")


def _outage(case: Case) -> Hindrance:
    need = case.need
    lost = [
        slot.node
        for slot in case.pool.members
        if slot in case.scene.lost and need.offer(slot.node, slot.whole(need.model))
    ]
    if len(lost) == 1:
        state = "down" if lost[0].condition.is_down else "drained"
        why = f" ({lost[0].reason})" if lost[0].reason else ""
        return fatal(Kind.OUTAGE, f"It needs {lost[0]}, which is {state}{why}.")
    names = hostlist.compress(node.name for node in lost)
    names = names if len(names) < 80 else f"{len(lost):,} nodes"
    return fatal(Kind.OUTAGE, f"It cannot do without some of {names}, which are out of service.")
