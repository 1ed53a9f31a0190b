"""This module estimates when a candidate would start, and lists all that stands in its way."""

import bisect
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from queues import units
from queues.forecast import (
    blockers,
    empty_cluster,
    jobs_ahead,
    node_table,
    priority,
    quotas,
    shortages,
)
from queues.forecast.answer import (
    UNKNOWN,
    Answer,
    Obstacle,
    ObstacleType,
    StartVerdict,
    clock,
    name_jobs,
)
from queues.forecast.candidates import Candidate
from queues.forecast.earliest_start import Search, Start
from queues.forecast.jobs_ahead import Plans
from queues.forecast.node_table import NodeInfo
from queues.forecast.node_timeline import Booking
from queues.forecast.pending_queue import QueuedJobs
from queues.forecast.requirements import Allocation
from queues.models import Job
from queues.scheduler import hostlist
from queues.scheduler.records import Unreported
from queues.units import counted


class StartEstimator:
    """The estimator searches among running jobs, then adds reservations, and then the queue.

    Each of those three steps that puts the start off gives an obstacle.
    """

    def __init__(self, candidate: Candidate) -> None:
        self.candidate, self._view, self._now = candidate, candidate.view, candidate.view.now

    def answer(self, after: float = 0) -> Answer:
        """Estimates a start no earlier than `after`, when whatever else holds the job is over."""
        candidate = self.candidate
        if found := blockers.of(candidate):
            # An option such as --time-min or --overcommit may be just what lets it run.
            is_sure = not any(one.startswith("--") for one in candidate.not_modelled)
            avoidable = ObstacleType.LIMIT, ObstacleType.SHAPE
            if is_sure or any(one.kind not in avoidable for one in found):
                return Answer(tuple(found))
            return Answer(
                (*(replace(o, is_fatal=False) for o in found), *self._uncertainties(Start()))
            )
        if not empty_cluster.nodes_when_empty(candidate):
            text = f"Some or all of the nodes of partition {candidate.partition} are hidden."
            return Answer((Obstacle(ObstacleType.OTHER, text),))
        obstacles = list(self._own_reservation())
        opens = max([self._now, *(one.until for one in obstacles)])
        likely = self._with_reservations.earliest(opens).allocation or self._ideal_allocation
        obstacles += quotas.reached(candidate, candidate.demand(likely), [n.name for n in likely])
        begin = max([self._now, after, *(one.until for one in obstacles)])
        # If that is not known, what would stand in the way today is still worth saying.
        start = self._with_queue.earliest(opens if begin == UNKNOWN else begin)
        obstacles += self._node_obstacles(opens if begin == UNKNOWN else begin, start)
        uncertainties = list(self._uncertainties(start))
        return Answer(
            (*obstacles, *uncertainties),
            UNKNOWN if uncertainties or begin == UNKNOWN else start.at,
            tuple(node.name for node in start.allocation),
            start.at <= self._now,
            tuple(self._notes(start)),
        )

    def starts_now(self) -> bool:
        """Agrees with `answer`, but is quicker where the request does not start now."""
        has_room = self._with_reservations.at(self._now) and self._with_queue.at(self._now)
        return bool(has_room) and self.answer().verdict == StartVerdict.NOW

    def longest_time_s(self, start: float | None = None) -> int:
        """Returns the longest time limit, in whole minutes, that runs into no booking."""
        at = self._now if start is None else start

        def is_too_long(minutes: int) -> bool:
            return not replace(self._with_queue, duration_s=60 * minutes).at(at)

        minutes = range(1, int(self.candidate.duration_s // 60) + 1)
        return 60 * bisect.bisect_left(minutes, True, key=is_too_long)

    @cached_property
    def ahead(self) -> QueuedJobs:
        return priority.ahead(self.candidate, self.candidate.demand(self._ideal_allocation))

    @cached_property
    def _ideal_allocation(self) -> Allocation:
        return self._ideal_start.allocation or empty_cluster.allocation_when_empty(self.candidate)

    def _search(self, let_in: frozenset[str] | None = None, plans: Plans | None = None) -> Search:
        """Candidates that differ only in account, QOS or time limit share their results."""
        key = Search, self.candidate.needs, self.candidate.request.reservation, let_in, plans
        search = jobs_ahead.search(self.candidate, let_in, plans)
        return replace(search, results=self._view.cached(key, dict))

    @cached_property
    def _with_running_jobs(self) -> Search:
        return self._search()

    @cached_property
    def _with_reservations(self) -> Search:
        return self._search(jobs_ahead.open_reservations(self.candidate))

    @cached_property
    def _with_queue(self) -> Search:
        plans = jobs_ahead.plans(self.candidate, self.ahead)
        return self._search(jobs_ahead.open_reservations(self.candidate), plans)

    @property
    def _ideal_start(self) -> Start:
        """This would be the start if only the running jobs were in the way."""
        return self._with_running_jobs.earliest(self._now)

    def _own_reservation(self) -> Iterator[Obstacle]:
        own = self.candidate.reservation
        if own and "FLEX" not in own.flags and (start := own.starts_at.timestamp()) > self._now:
            text = f"Its reservation {own} opens at {clock(start)}."
            yield Obstacle(ObstacleType.RESERVATION, text, start)

    def _node_obstacles(self, begin: float, start: Start) -> Iterator[Obstacle]:
        if self._ideal_start.at > self._now:
            yield self._busy_nodes(self._ideal_start)
        free = self._with_running_jobs.earliest(begin)
        if free.at == start.at or not free.allocation:
            return
        unreserved = self._with_reservations.earliest(begin)
        if unreserved.at > free.at:
            yield from self._booked_nodes(self._with_reservations, free, unreserved)
        if start.at > unreserved.at:
            yield from self._booked_nodes(self._with_queue, unreserved, start)

    def _busy_nodes(self, start: Start) -> Obstacle:
        view, needs, pool = self._view, self.candidate.needs, self.candidate.pool

        def describe() -> str:
            free = np.array(view.timeline.capacities(pool, self._now, needs.model))
            return shortages.describe(needs, view.nodes, pool.available, free, " free")

        text = view.cached(("shortage", pool, needs), describe)
        if last := self._job_ending_at(start):
            rows = sorted(node.row for node in start.allocation)
            nodes = hostlist.compress(view.nodes[row].name for row in rows)
            where = f" on {nodes}" if len(nodes) < 60 else ""
            text += f" There is room{where} when {name_jobs(last)} ends, by {clock(start.at)}."
        else:
            text += " The jobs that hold them have no time limit, or are hidden from you."
        return Obstacle(ObstacleType.RESOURCES, text, start.at, jobs=last)

    def _job_ending_at(self, start: Start) -> tuple[Job, ...]:
        """Returns one job whose end frees the start's nodes, or none."""
        timeline = self._view.timeline
        rows = [row for node in start.allocation for row in timeline.jobs_ending(node, start.at)]
        return tuple(map(self._view.job, rows[:1]))

    def _booked_nodes(self, search: Search, wanted: Start, later: Start) -> Iterator[Obstacle]:
        """Names what keeps the nodes that the job would have had, and what keeps those it gets."""
        duration_s, for_jobs = self.candidate.duration_s, search is not self._with_reservations
        in_the_way = [
            (booking, node)
            for node in wanted.allocation
            for booking in search.bookings(node)
            if booking.overlaps(wanted.at, duration_s) and for_jobs == (booking.job_row is not None)
        ]
        decisive = [
            (booking, node)
            for node in later.allocation
            for booking in search.bookings(node)
            if booking.end == later.at
        ]
        if not in_the_way:
            return
        last, node = min(decisive or in_the_way, key=lambda pair: pair[0].start)
        first, first_node = min(in_the_way, key=lambda pair: pair[0].start)
        text = self._describe(last, node)
        is_another = (first.reservation, first.job_row) != (last.reservation, last.job_row)
        if first.start < last.start and is_another:
            text = f"{self._describe(first, first_node)} {text}"
        if fits_s := self.longest_time_s(wanted.at):
            then = "now" if wanted.at <= self._now else f"at {clock(wanted.at)}"
            text += f" A time limit of {units.duration(fits_s)} would fit {then}"
            has_limit = self.candidate.time_s == duration_s
            text += f"; it has {units.duration(duration_s)}." if has_limit else "."
        kind = ObstacleType.RESERVATION if last.job_row is None else ObstacleType.QUEUE
        jobs = (self._view.job(one.job_row) for one in (first, last) if one.job_row is not None)
        yield Obstacle(kind, text, later.at, jobs=tuple(jobs))
        if not decisive and (ending := self._job_ending_at(later)):
            text = f"After that there is room when {name_jobs(ending)} ends, by {clock(later.at)}."
            yield Obstacle(ObstacleType.RESOURCES, text, later.at, jobs=ending)

    def _describe(self, booking: Booking, node: NodeInfo) -> str:
        has_begun, reservation = booking.start <= self._now, booking.reservation
        if booking.job_row is not None:
            when = "" if has_begun else f" from {clock(booking.start)}"
            job = name_jobs([self._view.job(booking.job_row)])
            return f"Slurm keeps {node}{when} for {job}, which is ahead of it."
        if reservation is None:
            return f"{node} {_why_absent(node)}."
        name = "Maintenance" if reservation.is_maintenance else f"Reservation {reservation}"
        until = "" if booking.end == UNKNOWN else f" until {clock(booking.end)}"
        if has_begun:
            return f"{name} holds {node}{until}."
        repeats = f" and {reservation.repeats}" if reservation.repeats else ""
        return f"{name} takes {node} from {clock(booking.start)}{until}{repeats}."

    def _uncertainties(self, start: Start) -> Iterator[Obstacle]:
        """Yields what makes the start time unknown."""
        candidate, view = self.candidate, self._view
        if candidate.not_modelled:
            text = f"Nodeglass cannot judge {', '.join(candidate.not_modelled)}."
            yield Obstacle(ObstacleType.OTHER, text)
        if start.at > self._now:
            return
        if any("PLANNED" in node.state.flags for node in start.allocation) and not view.knows_plans:
            text = "There is room, but Slurm keeps it for a waiting job. A short job may still fit."
            yield Obstacle(ObstacleType.QUEUE, text)
        if view.cluster.scheduling.backfills:
            return
        unplanned = jobs_ahead.unplanned(candidate, self.ahead)
        if first := tuple(map(view.job, unplanned.first(3))):
            who = name_jobs(first, unplanned.tasks - sum(job.task_count or 1 for job in first))
            text = f"This cluster starts jobs in strict order, and {who} would go first."
            yield Obstacle(ObstacleType.QUEUE, text, jobs=first)

    def _notes(self, start: Start) -> Iterator[str]:
        candidate, view, cluster = self.candidate, self._view, self._view.cluster
        if any("POWERED_DOWN" in node.state.flags for node in start.allocation):
            yield "Its nodes have to boot first."
        own = candidate.reservation
        if own and start.allocation and start.at + candidate.duration_s > own.ends_at.timestamp():
            yield f"It would be stopped with its reservation, {clock(own.ends_at.timestamp())}."
        if start.allocation and start.at > self._now and not self._with_queue.at(self._now):
            if count := jobs_ahead.unplanned(candidate, self.ahead).tasks:
                yield f"{counted(count, 'job')} ahead without a planned start could make it later."
            if cluster.scheduling.preempts:
                yield "Preemption could make it sooner."
        if "reservations" in view.access.identity.private:
            yield "Reservations and maintenance that you cannot see may be in its way."
        if Unreported.DEFAULT_MEMORY in cluster.untold and candidate.needs.shape.memory_mib is None:
            yield "This cluster's default memory is not known, so none is counted."
        if not view.sees_all_jobs:
            yield "Jobs that you cannot see may be ahead of it."
        is_hidden = map(candidate.submitter.limits.has_hidden_parents, candidate.associations)
        if any(is_hidden) and cluster.enforces_limits:
            yield "The limits of the accounts above are hidden from you."


def _why_absent(node: NodeInfo) -> str:
    if node_table.is_restarting(node.state):
        return "is restarting"
    if node_table.is_away(node.state):
        return "does not respond at the moment"
    return "is set aside for others"
