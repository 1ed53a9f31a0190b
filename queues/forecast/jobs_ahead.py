"""What the waiting jobs ahead of a job will take."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from queues.forecast.candidates import Case, request_of
from queues.forecast.cluster_view import Scene
from queues.forecast.earliest_start import Blocks, Search
from queues.forecast.node_timeline import Block, Slot
from queues.forecast.pending_queue import Crowd
from queues.limits.demand import A_YEAR_S
from queues.models import Job, Reservation
from queues.scheduler import hostlist

_TRIED = 50  # of those without a plan


def plans(case: Case, ahead: Crowd) -> dict[str, list[Block]]:
    """By node. The backfill scheduler keeps whole nodes for the jobs that it has planned."""
    scene, planned = case.scene, ahead.where(lane for lane in ahead.lengths if lane.is_planned)
    loose = unplanned(case, ahead)
    first = [] if case.job else loose.where(k for k in loose.lengths if k.is_untried).first(_TRIED)
    untried = list(itertools.islice((j for j in first for _ in range(j.task_count or 1)), _TRIED))

    def plan() -> dict[str, list[Block]]:
        found = _blocks_of(scene, [job for job in planned.first() if job.expected_start_at])
        _start_those_that_fit(scene, untried, found)
        return found

    key = "plans", *planned.lengths.items(), planned.but, *untried
    if any("MAGNETIC" in one.flags for one in scene.reservations.values()):
        return scene.memo(key, plan)
    shared = key, scene.line, *(one.digest for one in scene.reservations.values())
    return scene.memo(key, lambda: scene.floor.memo(shared, plan))


def _blocks_of(scene: Scene, planned: Sequence[Job]) -> dict[str, list[Block]]:
    found: dict[str, list[Block]] = defaultdict(list)
    for job in planned:
        start = max(scene.now, job.expected_start_at.timestamp() if job.expected_start_at else 0)
        block = Block(start, start + min(job.time_limit_s or A_YEAR_S, A_YEAR_S), job=job)
        for name in hostlist.expand(job.planned_nodes):
            found[name].append(block)
    return found


def unplanned(case: Case, ahead: Crowd) -> Crowd:
    """Those that could want the same nodes."""
    return ahead.where(
        lane
        for lane in ahead.lengths
        if not (lane.is_planned or lane.is_stuck)
        and lane.reservation == case.request.reservation
        and lane.is_in(case.pool.partitions)
    )


def open_to(case: Case) -> frozenset[str]:
    """The reservations that do not keep it off their nodes."""
    return frozenset(name for name, one in case.scene.reservations.items() if _lets_in(one, case))


def reserved(scene: Scene, let_in: frozenset[str], slot: Slot) -> list[Block]:
    blocks = scene.blocks_on(slot)
    if not let_in:
        return blocks
    return [one for one in blocks if not (one.reservation and one.reservation.name in let_in)]


def closures(case: Case, let_in: frozenset[str]) -> list[Block]:
    """The times when one reservation keeps it off every node."""
    pool, found = case.pool, list[Block]()
    for name, one in case.scene.reservations.items():
        covers = partial(frozenset.issuperset, one.node_names, pool.names)
        if name not in let_in and not one.cores and pool.memo(one.digest, covers):
            found += case.scene.turns[name]
    return found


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
        blocks = partial(_blocks, partial(reserved, scene, open_to(rival)), found)
        search = Search(
            rival.need, rival.pool, scene.now, rival.duration_s, rival.most_cpus, blocks
        )
        given = search.at(scene.now)
        failed |= set() if given else {request}
        for slot, share in (given or {}).items():
            part, end = rival.need.takes(slot.node, share), scene.now + rival.duration_s
            found[slot.node.name].append(Block(scene.now, end, job=job, part=part))


def _blocks(reserved: Blocks, found: dict[str, list[Block]], slot: Slot) -> list[Block]:
    return [*reserved(slot), *found.get(slot.node.name, ())]
