"""This module finds the nodes that reservations and the waiting jobs ahead keep from a job."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from queues.forecast.candidates import REQUEST_FIELDS, Candidate, request_of
from queues.forecast.cluster_view import ClusterView
from queues.forecast.earliest_start import FreeNodes, Search
from queues.forecast.node_table import NodeInfo
from queues.forecast.node_timeline import Booking
from queues.forecast.pending_queue import QueuedJobs
from queues.limits.demand import A_YEAR_S
from queues.models import Job, Reservation
from queues.scheduler import hostlist

_PLANS_LAST_S = 30
_MAX_SIMULATED = 50  # of the jobs ahead that Slurm has not yet tried to start


@dataclass(frozen=True, eq=False)
class Plans:
    """Plans hold what the jobs ahead of one job will take, by the name of the node.

    Requests share them, so nothing may change them once they are worked out.
    """

    bookings: dict[str, tuple[Booking, ...]]


def plans(candidate: Candidate, ahead: QueuedJobs) -> Plans:
    key = Plans, ahead, candidate.pool.partitions
    return candidate.view.cached(key, lambda: _plans(candidate, ahead))


def _plans(candidate: Candidate, ahead: QueuedJobs) -> Plans:
    """Books Slurm's planned starts, and for a new job also the untried jobs that fit now."""
    view, queue = candidate.view, candidate.view.queue
    planned = tuple(ahead.where(queue.is_planned).first())
    untried: tuple[int, ...] = ()
    if not candidate.job:
        rows = unplanned(candidate, ahead).where(queue.is_untried).first(_MAX_SIMULATED)
        counts = view.snapshot.jobs.tasks[rows].tolist()
        tasks = itertools.chain.from_iterable(map(itertools.repeat, rows, counts))
        untried = tuple(itertools.islice(tasks, _MAX_SIMULATED))

    def work_out() -> Plans:
        by_slurm = view.cached(("planned", planned), lambda: _planned_bookings(view, planned))
        found = Plans(by_slurm.copy())
        _simulate_starts(view, untried, found)
        return found

    # Jobs are simulated with the viewer's rights, which matter only in these two cases.
    is_personal = any("MAGNETIC" in one.flags for one in view.reservations.values())
    is_personal |= bool(np.isnan(view.snapshot.jobs.time_limit_s[list(untried)]).any())
    context = view.cluster.revision, view.now // _PLANS_LAST_S, *view.reservations
    key = Plans, planned, untried, context, is_personal and view.access.identity
    return view.shared(key, work_out)


def unplanned(candidate: Candidate, ahead: QueuedJobs) -> QueuedJobs:
    """Selects the jobs ahead that have no planned start and could want the same nodes."""
    view, place = candidate.view, (candidate.pool.partitions, candidate.request.reservation)
    return ahead.where(view.shared((view.queue, place), lambda: view.queue.unplanned_in(*place)))


def open_reservations(candidate: Candidate) -> frozenset[str]:
    """Names the reservations that do not keep the candidate off their nodes."""
    reservations = candidate.view.reservations
    return frozenset(name for name, one in reservations.items() if _lets_in(one, candidate))


def may_use(candidate: Candidate, reservation: Reservation) -> bool:
    """Says whether the user may use a reservation under the account that the job is charged to."""
    access = candidate.submitter.access
    return access.for_user(access.identity, candidate.associations).may_use(reservation)


def search(candidate: Candidate, let_in: frozenset[str] | None, plans: Plans | None) -> Search:
    """Sets up a search that avoids running jobs, these plans, and reservations not in `let_in`.

    If `let_in` is None it ignores all reservations.
    """
    view, selection, pool = candidate.view, candidate.selection, candidate.pool

    def find_closures() -> list[Booking]:
        return [
            booking
            for name, one in view.reservations.items()
            if let_in is not None and name not in let_in and not one.cores
            if view.named(one.node_names)[pool.available].all()
            for booking in view.occurrences[name]
        ]

    def bookings(node: NodeInfo) -> Sequence[Booking]:
        found = [] if let_in is None else view.bookings_on(node)
        if let_in:
            found = [b for b in found if not (b.reservation and b.reservation.name in let_in)]
        return [*found, *plans.bookings.get(node.name, ())] if plans else found

    nodes = view.cached(
        (FreeNodes, selection, pool), lambda: FreeNodes(selection, pool, view.timeline)
    )
    closures = view.cached((pool, let_in), find_closures)
    return Search(nodes, candidate.duration_s, candidate.cpu_limit, bookings, closures)


def _lets_in(other: Reservation, candidate: Candidate) -> bool:
    own = candidate.reservation
    if own and (own == other or own.is_maintenance):
        return True
    if own and "OVERLAP" in own.flags and not other.is_maintenance:
        return True
    return "MAGNETIC" in other.flags and may_use(candidate, other)


def _planned_bookings(view: ClusterView, rows: Sequence[int]) -> dict[str, tuple[Booking, ...]]:
    """Returns Slurm's own plans for these jobs, which keep whole nodes."""
    jobs, found = view.snapshot.jobs, defaultdict[str, tuple[Booking, ...]](tuple)
    starts = np.maximum(jobs.expected_start_s[list(rows)], view.now)
    limits = jobs.time_limit_s[list(rows)]
    ends = starts + np.where(limits > 0, limits.clip(max=A_YEAR_S), A_YEAR_S)
    for row, start, end in zip(rows, starts.tolist(), ends.tolist(), strict=True):
        if start >= view.now:  # it is NaN if Slurm names nodes but no time
            booking = Booking(start, end, job_row=row)
            for name in hostlist.expand(jobs.planned_nodes[row]):
                found[name] += (booking,)
    return found


def _simulate_starts(view: ClusterView, rows: Sequence[int], plans: Plans) -> None:
    """Books the jobs that fit now, since Slurm will come to them before it comes to a new job."""
    loaded: dict[int, Job] = view.cached(Job, dict)
    pks = view.snapshot.jobs.id[list(rows)].tolist()
    loaded.update(view.jobs.only(*REQUEST_FIELDS).in_bulk({pk for pk in pks if pk not in loaded}))
    failed = set()
    for row, job in zip(rows, map(loaded.get, pks), strict=True):
        if job is None:  # it was deleted after the snapshot was taken
            continue
        request = request_of(job, job.partition.partition(",")[0])
        if request in failed or request.partition not in view.partitions:
            continue
        other = Candidate(view, view.viewer, request, job)
        allocation = search(other, open_reservations(other), plans).at(view.now)
        failed |= set() if allocation else {request}
        for node, share in (allocation or {}).items():
            part, end = other.needs.takes(node.hardware, share), view.now + other.duration_s
            booking = Booking(view.now, end, job_row=row, part=part)
            plans.bookings[node.name] = (*plans.bookings.get(node.name, ()), booking)
