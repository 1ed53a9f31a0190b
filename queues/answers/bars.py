"""What would keep a job waiting even if the cluster were empty."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace

from queues.allocations.demand import Demand
from queues.answers import shortfall
from queues.answers.answer import Hindrance, Kind, fatal, some
from queues.answers.cases import Case
from queues.answers.floor import Slot
from queues.answers.needs import Share
from queues.slurm.values import hostlist


def of(case: Case) -> list[Hindrance]:
    found = [*_access(case), *_reservation(case), *_licenses(case)]
    if not case.scene.slots:  # they are hidden
        return found
    given = placed(case) or None
    if given is None:
        anyhow = _on_empty(case, _samples(case, in_service=False))
        found.append(_outage(case) if anyhow else _shape(case))
        given = anyhow
    demand = _least_demand(case, given)
    for quota in case.quotas:
        if "Submit" not in quota.limit.name or not case.job:
            found += [
                fatal(Kind.LIMIT, text, quota.limit.resource)
                for text in [demand.bar(quota)]
                if text
            ]
    return sorted(found, key=lambda one: one.kind in (Kind.SHAPE, Kind.OUTAGE))


def placed(case: Case) -> dict[Slot, Share]:
    """Where it would be on an empty cluster, if anywhere."""
    return _on_empty(case, _samples(case, in_service=True)) or {}


def _access(case: Case) -> Iterator[Hindrance]:
    request, partition, access = case.request, case.partition, case.member.access
    where = f"Partition {partition}"
    if partition.state != "UP" and not (case.job and partition.state == "DRAIN"):
        yield fatal(
            Kind.PARTITION, f"{where} is {partition.state.lower()}, so it starts no new job."
        )
    if partition.needs_reservation and not request.reservation:
        yield fatal(Kind.ACCESS, f"{where} takes only jobs that name a reservation.")
    qos = case.member.limits.qos_named(request.qos)
    if case.need.max_nodes < partition.min_nodes and not (qos and "PartitionMinNodes" in qos.flags):
        text = f"{where} needs at least {partition.min_nodes} nodes per job."
        yield fatal(Kind.LIMIT, text, "node")
    # Slurm checked a job's group when it was sent, and we may not know all of a user's.
    if not case.job and (why := access.barrier(partition)):
        yield fatal(Kind.ACCESS, f"{where} is closed to this user: {why}.")
    elif case.member.is_known and any(
        one.account == request.account for one in access.associations
    ):
        allowed = {charge.account: charge.qos for charge in access.charges(partition)}
        if request.account not in allowed:
            yield fatal(Kind.ACCESS, f"{where} does not take account {request.account}.")
        elif (
            not case.job
            and allowed[request.account]
            and request.qos not in allowed[request.account]
        ):
            usable = ", ".join(allowed[request.account])
            yield fatal(Kind.ACCESS, f"QOS {request.qos} cannot be used there; {usable} can.")
    elif not case.job and request.account and access.associations:
        yield fatal(
            Kind.ACCESS, f"{case.member.user} is not a member of account {request.account}."
        )
    is_barred = (
        request.qos not in partition.allow_qos
        if partition.allow_qos
        else request.qos in partition.deny_qos
    )
    if case.job and request.qos and is_barred:
        yield fatal(Kind.ACCESS, f"{where} does not take QOS {request.qos}.")


def _reservation(case: Case) -> Iterator[Hindrance]:
    name, held = case.request.reservation, case.reservation
    if name and not case.job and not (held and case.member.access.may_use(held)):
        yield fatal(Kind.RESERVATION, f"There is no reservation {name} that this user may use.")


def _licenses(case: Case) -> Iterator[Hindrance]:
    cluster = case.scene.cluster
    totals = {one.name.lower(): one.total for one in cluster.licenses}
    for name, count in case.licenses.items():
        total = totals.get(name.lower(), None if case.job or not totals else 0)
        if total is not None and count > total:
            text = (
                f"It needs {some(count, f'{name} licence')}, and {cluster} has {total or 'none'}."
            )
            yield fatal(Kind.LICENSE, text)


def _samples(case: Case, *, in_service: bool) -> list[Slot]:
    """Nodes that are alike need be looked at only once, and as often as the job could use them."""
    scene, need = case.scene, case.need
    if case.names_nodes:
        return [slot for slot in case.eligible if not (in_service and scene.is_lost(slot))]
    most = int(min(need.max_nodes, max(need.min_nodes, need.tasks or 0, need.gpus)))
    return [
        copy.copy(slot)
        for slot, count in scene.kinds_in(case.partition.name)
        if case.with_features([slot]) and not (in_service and scene.is_lost(slot))
        for _ in range(min(count, most))
    ]


def _on_empty(case: Case, slots: Sequence[Slot]) -> dict[Slot, Share] | None:
    need = case.need
    offers = ((slot, need.offer(slot.node, slot.whole(need.model))) for slot in slots)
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
    members = {slot.node.name for slot in case.scene.slots_in(partition.name)}
    if strays := sorted(need.named - members):
        return fatal(Kind.SHAPE, f"Partition {partition} has no node {hostlist.compress(strays)}.")
    if case.request.shape.features and not case.with_features(case.scene.slots_in(partition.name)):
        text = f"No node of partition {partition} has the features {case.request.shape.features}."
        return fatal(Kind.SHAPE, text)
    short = shortfall.describe(need, case.eligible, lambda slot: slot.whole(need.model), "")
    return fatal(Kind.SHAPE, f"Partition {partition} has no nodes for it. {short}")


def _outage(case: Case) -> Hindrance:
    need = case.need
    lost = [
        slot.node
        for slot in case.eligible
        if case.scene.is_lost(slot) and need.offer(slot.node, slot.whole(need.model))
    ]
    if len(lost) == 1:
        state = "down" if lost[0].condition.is_down else "drained"
        why = f" ({lost[0].reason})" if lost[0].reason else ""
        return fatal(Kind.OUTAGE, f"It needs {lost[0]}, which is {state}{why}.")
    names = hostlist.compress(node.name for node in lost)
    names = names if len(names) < 80 else f"{len(lost):,} nodes"
    return fatal(Kind.OUTAGE, f"It cannot do without some of {names}, which are out of service.")
