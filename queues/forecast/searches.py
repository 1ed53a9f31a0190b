"""This module sets up the searches for a start, each with more obstacles than the last."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from queues import units
from queues.forecast import attempts, empty_cluster, jobs_ahead, priority, reservations
from queues.forecast.answer import Obstacle, ObstacleType
from queues.forecast.candidates import Candidate
from queues.forecast.earliest_start import Search, Start
from queues.forecast.jobs_ahead import PlansAhead
from queues.forecast.node_table import NodeInfo
from queues.forecast.node_timeline import Booking
from queues.forecast.pending_queue import QueuedJobs
from queues.forecast.requirements import Allocation
from queues.limits.demand import A_YEAR_S


class Searches:
    """The first search avoids running jobs, the second also reservations, the last the queue."""

    def __init__(self, candidate: Candidate) -> None:
        self.candidate, self._view, self._now = candidate, candidate.view, candidate.view.now

    def longest_time_s(self, start: float | None = None) -> int:
        """Returns the longest time limit, in whole minutes, that runs into no booking."""
        at = self._now if start is None else start

        def is_too_long(minutes: int) -> bool:
            return not replace(self.with_queue, duration_s=60 * minutes).at(at)

        minutes = range(1, int(self.candidate.duration_s // 60) + 1)
        return 60 * bisect.bisect_left(minutes, True, key=is_too_long)

    @cached_property
    def ahead(self) -> QueuedJobs:
        return jobs_ahead.with_preemptors(self.candidate, priority.ahead(self.candidate))

    @cached_property
    def ideal_allocation(self) -> Allocation:
        return self.ideal_start.allocation or empty_cluster.allocation_when_empty(self.candidate)

    @cached_property
    def with_running_jobs(self) -> Search:
        return self._search()

    @cached_property
    def with_reservations(self) -> Search:
        return self._search(reservations.open_to(self.candidate))

    @cached_property
    def with_queue(self) -> Search:
        return self._search(reservations.open_to(self.candidate), self._plans)

    def put_off(self, start: Start) -> tuple[Start, list[Obstacle]]:
        """Delays a start by the obstacles that apply on any nodes, and lists those obstacles."""
        candidate, found = self.candidate, []
        for delay in (
            partial(jobs_ahead.held_up, candidate, self.ahead, self._plans),
            self._backlog,
            self._over_time,
            partial(reservations.closed, candidate),
        ):
            if start.allocation and (obstacle := delay(start.at)):
                found.append(obstacle)
                start = self.with_queue.earliest(obstacle.until)
        return start, found

    def _backlog(self, start: float) -> Obstacle | None:
        """A job that could start now, but for its own choice, does not queue behind the others."""
        found = jobs_ahead.backlog(self.candidate, self.ahead, self._plans, start)
        if found and self.with_queue.at(self._now):
            is_held_up = jobs_ahead.held_up(self.candidate, self.ahead, self._plans, self._now)
            return found if is_held_up else None
        return found

    def _over_time(self, start: float) -> Obstacle | None:
        own, usual = self.candidate.partition.policy, self._view.cluster.scheduling.policy
        over_s = usual.over_time_s if own.over_time_s is None else own.over_time_s
        if not over_s or start <= self._now or self.ideal_start.at <= self._now:
            return None
        if over_s >= A_YEAR_S:
            return Obstacle(ObstacleType.OTHER, "Jobs here may run on past their time limits.")
        text = f"Jobs here may run for {units.duration(over_s)} past their time limits."
        return Obstacle(ObstacleType.RESOURCES, text, start + over_s)

    def beyond_doubt(self, start: Start) -> tuple[Start, Obstacle | None]:
        """Moves a start to nodes that are sure to be free then, or says why it may wait."""
        candidate, search, is_now = self.candidate, self.with_queue, start.at <= self._now
        if is_now and (
            obstacle := jobs_ahead.unforeseeable(candidate, self.ahead, self._plans)
            or jobs_ahead.racing_for_limits(candidate, self._plans, start)
        ):
            return start, obstacle

        def doubts(node: NodeInfo) -> Iterator[tuple[Booking, Obstacle]]:
            yield from reservations.hidden_on(candidate, node)
            yield from jobs_ahead.doubts(candidate, self._plans, node) if is_now else ()

        found = (pair for node in start.allocation for pair in doubts(node))
        causes = (why for booking, why in found if booking.overlaps(start.at, candidate.duration_s))
        if not (cause := next(causes, None)):
            return start, None

        def bookings(node: NodeInfo) -> list[Booking]:
            return [*search.bookings(node), *(booking for booking, _ in doubts(node))]

        allocation = replace(search, bookings=bookings, results={}).at(start.at)
        return (replace(start, allocation=allocation), None) if allocation else (start, cause)

    @property
    def ideal_start(self) -> Start:
        """Returns the start that the job would have if only running jobs were in its way."""
        return self.with_running_jobs.earliest(self._now)

    @cached_property
    def _plans(self) -> PlansAhead:
        has_room = bool(self.with_running_jobs.at(self._now))
        return jobs_ahead.plans(self.candidate, self.ahead, has_room=has_room)

    def _search(
        self, let_in: frozenset[str] | None = None, plans: PlansAhead | None = None
    ) -> Search:
        """Sets up a search that avoids running jobs, these plans, and reservations not in `let_in`.

        If `let_in` is None it ignores all reservations. Candidates that differ only in account,
        QOS or time limit share their results.
        """
        candidate, view = self.candidate, self._view
        pool = candidate.pool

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
            return [*found, *plans.on(node)] if plans else found

        ways = partial(attempts.of, candidate)
        closures = view.cached((pool, let_in), find_closures)
        key = Search, candidate.needs, candidate.request.reservation, let_in, plans
        results: dict[object, Any] = view.cached(key, dict)
        return Search(ways, candidate.duration_s, candidate.cpu_limit, bookings, closures, results)
