"""What the waiting jobs ahead of a job will take."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from queues.forecast.candidates import Candidate, request_of
from queues.forecast.cluster_view import ClusterView
from queues.forecast.earliest_start import Blocks, Search
from queues.forecast.node_timeline import Booking, NodeTimeline
from queues.forecast.pending_queue import QueueFront
from queues.limits.demand import A_YEAR_S
from queues.models import Job, Reservation
from queues.scheduler import hostlist

_TRIED = 50  # of those without a plan


def plans(candidate: Candidate, ahead: QueueFront) -> dict[str, list[Booking]]:
    """By node. The backfill scheduler keeps whole nodes for the jobs that it has planned."""
    view, planned = candidate.view, ahead.where(lane for lane in ahead.lengths if lane.is_planned)
    loose = unplanned(candidate, ahead)
    first = (
        [] if candidate.job else loose.where(k for k in loose.lengths if k.is_untried).first(_TRIED)
    )
    untried = list(itertools.islice((j for j in first for _ in range(j.task_count or 1)), _TRIED))

    def plan() -> dict[str, list[Booking]]:
        found = _blocks_of(view, [job for job in planned.first() if job.expected_start_at])
        _start_those_that_fit(view, untried, found)
        return found

    key = "plans", *planned.lengths.items(), planned.but, *untried
    if any("MAGNETIC" in one.flags for one in view.reservations.values()):
        return view.memo(key, plan)
    shared = key, view.line, *(one.digest for one in view.reservations.values())
    return view.memo(key, lambda: view.nodes.memo(shared, plan))


def _blocks_of(view: ClusterView, planned: Sequence[Job]) -> dict[str, list[Booking]]:
    found: dict[str, list[Booking]] = defaultdict(list)
    for job in planned:
        start = max(view.now, job.expected_start_at.timestamp() if job.expected_start_at else 0)
        block = Booking(start, start + min(job.time_limit_s or A_YEAR_S, A_YEAR_S), job=job)
        for name in hostlist.expand(job.planned_nodes):
            found[name].append(block)
    return found


def unplanned(candidate: Candidate, ahead: QueueFront) -> QueueFront:
    """Those that could want the same nodes."""
    return ahead.where(
        lane
        for lane in ahead.lengths
        if not (lane.is_planned or lane.is_stuck)
        and lane.reservation == candidate.request.reservation
        and lane.is_in(candidate.pool.partitions)
    )


def open_to(candidate: Candidate) -> frozenset[str]:
    """The reservations that do not keep it off their nodes."""
    return frozenset(
        name for name, one in candidate.view.reservations.items() if _lets_in(one, candidate)
    )


def reserved(view: ClusterView, let_in: frozenset[str], slot: NodeTimeline) -> list[Booking]:
    blocks = view.blocks_on(slot)
    if not let_in:
        return blocks
    return [one for one in blocks if not (one.reservation and one.reservation.name in let_in)]


def closures(candidate: Candidate, let_in: frozenset[str]) -> list[Booking]:
    """The times when one reservation keeps it off every node."""
    pool, found = candidate.pool, list[Booking]()
    for name, one in candidate.view.reservations.items():
        covers = partial(frozenset.issuperset, one.node_names, pool.names)
        if name not in let_in and not one.cores and pool.memo(one.digest, covers):
            found += candidate.view.turns[name]
    return found


def _lets_in(other: Reservation, candidate: Candidate) -> bool:
    own = candidate.reservation
    if own and (own == other or own.is_maintenance):
        return True
    if own and "OVERLAP" in own.flags and not other.is_maintenance:
        return True
    return "MAGNETIC" in other.flags and may_use(candidate, other)


def may_use(candidate: Candidate, reservation: Reservation) -> bool:
    """Under the account that it is charged to."""
    access = candidate.submitter.access
    own = [one for one in access.associations if one.account == candidate.request.account]
    return access.for_user(access.identity, own).may_use(reservation)


def _start_those_that_fit(
    view: ClusterView, jobs: Sequence[Job], found: dict[str, list[Booking]]
) -> None:
    """Slurm has not come to them yet, and will before it comes to a new job."""
    failed = set()
    for job in jobs:
        request = request_of(job, job.partition.partition(",")[0])
        if request in failed or request.partition not in view.partitions:
            continue
        rival = Candidate(view, view.viewer, request, job)
        blocks = partial(_blocks, partial(reserved, view, open_to(rival)), found)
        search = Search(
            rival.needs, rival.pool, view.now, rival.duration_s, rival.most_cpus, blocks
        )
        given = search.at(view.now)
        failed |= set() if given else {request}
        for slot, share in (given or {}).items():
            part, end = rival.needs.takes(slot.node, share), view.now + rival.duration_s
            found[slot.node.name].append(Booking(view.now, end, job=job, part=part))


def _blocks(reserved: Blocks, found: dict[str, list[Booking]], slot: NodeTimeline) -> list[Booking]:
    return [*reserved(slot), *found.get(slot.node.name, ())]
