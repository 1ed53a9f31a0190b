"""This module sets up the searches for a start, each of which avoids more than the last."""

import bisect
from dataclasses import replace
from functools import cached_property

from queues.forecast import (
    empty_cluster,
    jobs_ahead,
    priority,
)
from queues.forecast.candidates import Candidate
from queues.forecast.earliest_start import Search, Start
from queues.forecast.jobs_ahead import Plans
from queues.forecast.pending_queue import QueuedJobs
from queues.forecast.requirements import Allocation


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
        return priority.ahead(self.candidate, self.candidate.demand(self.ideal_allocation))

    @cached_property
    def ideal_allocation(self) -> Allocation:
        return self.ideal_start.allocation or empty_cluster.allocation_when_empty(self.candidate)

    def _search(self, let_in: frozenset[str] | None = None, plans: Plans | None = None) -> Search:
        """Candidates that differ only in account, QOS or time limit share their results."""
        key = Search, self.candidate.needs, self.candidate.request.reservation, let_in, plans
        search = jobs_ahead.search(self.candidate, let_in, plans)
        return replace(search, results=self._view.cached(key, dict))

    @cached_property
    def with_running_jobs(self) -> Search:
        return self._search()

    @cached_property
    def with_reservations(self) -> Search:
        return self._search(jobs_ahead.open_reservations(self.candidate))

    @cached_property
    def with_queue(self) -> Search:
        plans = jobs_ahead.plans(self.candidate, self.ahead)
        return self._search(jobs_ahead.open_reservations(self.candidate), plans)

    @property
    def ideal_start(self) -> Start:
        """This would be the start if only the running jobs were in the way."""
        return self.with_running_jobs.earliest(self._now)
