"""What the waiting jobs ahead of a job will take."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from queues.allocations.demand import A_YEAR_S
from queues.answers.cases import Case, request_of
from queues.answers.floor import Block, Slot
from queues.answers.scene import Scene
from queues.answers.timing import Search
from queues.models import Job, Reservation
from queues.slurm.values import hostlist

_TRIED = 50  # of those without a plan


def plans(case: Case, ahead: Sequence[Job]) -> dict[str, list[Block]]:
    """By node. The backfill scheduler keeps whole nodes for the jobs that it has planned."""
    planned = tuple(job for job in ahead if job.planned_nodes and job.expected_start_at)
    untried = () if case.job else tuple(itertools.islice(_tasks(unplanned(case, ahead)), _TRIED))
    known, key = case.scene.worked_out, ("plans", planned, untried)
    if key not in known:
        known[key] = _blocks_of(case.scene, planned)
        _start_those_that_fit(case.scene, untried, known[key])
    found: dict[str, list[Block]] = known[key]
    return found


def _blocks_of(scene: Scene, planned: Sequence[Job]) -> dict[str, list[Block]]:
    found: dict[str, list[Block]] = defaultdict(list)
    for job in planned:
        start = max(scene.now, job.expected_start_at.timestamp() if job.expected_start_at else 0)
        block = Block(start, start + min(job.time_limit_s or A_YEAR_S, A_YEAR_S), job=job)
        for name in hostlist.expand(job.planned_nodes):
            found[name].append(block)
    return found


def unplanned(case: Case, ahead: Sequence[Job]) -> list[Job]:
    """Those that could want the same nodes."""
    partitions = {name for slot in case.eligible for name in slot.node.partitions}
    return [
        job
        for job in ahead
        if not (job.planned_nodes or job.is_stuck)
        and job.reservation == case.request.reservation
        and not partitions.isdisjoint(job.partition.split(","))
    ]


def reserved(case: Case, slot: Slot) -> list[Block]:
    blocks = case.scene.reserved.get(slot.node.name, ())
    return [one for one in blocks if not (one.reservation and _lets_in(one.reservation, case))]


def _lets_in(other: Reservation, case: Case) -> bool:
    own = case.reservation
    if own and (own == other or own.is_maintenance):
        return True
    if own and "OVERLAP" in own.flags and not other.is_maintenance:
        return True
    return "MAGNETIC" in other.flags and may_use(case, other)


def may_use(case: Case, reservation: Reservation) -> bool:
    """Under the account that it is charged to."""
    access = case.member.access
    own = [one for one in access.associations if one.account == case.request.account]
    return access.of_another(access.identity, own).may_use(reservation)


def _start_those_that_fit(scene: Scene, jobs: Sequence[Job], found: dict[str, list[Block]]) -> None:
    """Slurm has not come to them yet, and will before it comes to a new job."""
    failed = set()
    for job in jobs:
        request = request_of(job, job.partition.partition(",")[0])
        if request in failed or request.partition not in scene.partitions:
            continue
        rival = Case(scene, scene.viewer, request, job)
        slots = [slot for slot in rival.eligible if slot.node.cpus_free and not slot.is_out]
        blocks = partial(_blocks, rival, found)
        given = Search(rival.need, slots, rival.duration_s, rival.most_cpus, blocks).at(scene.now)
        failed |= set() if given else {request}
        for slot, share in (given or {}).items():
            part, end = rival.need.takes(slot.node, share), scene.now + rival.duration_s
            found[slot.node.name].append(Block(scene.now, end, job=job, part=part))


def _blocks(case: Case, found: dict[str, list[Block]], slot: Slot) -> list[Block]:
    return [*reserved(case, slot), *found.get(slot.node.name, ())]


def _tasks(jobs: Sequence[Job]) -> Iterator[Job]:
    untried = (job for job in jobs if job.reason in ("", "Priority", "SchedDefer"))
    return (job for job in untried for _ in range(job.task_count or 1))
