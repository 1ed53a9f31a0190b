"""This module estimates when a candidate would start, and lists all that stands in its way."""

from collections.abc import Iterator

from queues.forecast import (
    blockers,
    empty_cluster,
    jobs_ahead,
    not_modelled,
    quotas,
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
from queues.forecast.earliest_start import Start
from queues.forecast.node_obstacles import NodeObstacles
from queues.forecast.searches import Searches
from queues.scheduler.records import Unreported
from queues.units import counted


class StartEstimator(Searches):
    def answer(self, after: float = 0) -> Answer:
        """Estimates a start no earlier than `after`, when whatever else holds the job is over."""
        candidate = self.candidate
        if found := blockers.suspected(candidate):
            is_sure = any(one.is_fatal for one in found)
            return Answer((*found, *(() if is_sure else self._uncertainties(Start()))))
        if not empty_cluster.nodes_when_empty(candidate):
            text = f"Some or all of the nodes of partition {candidate.partition} are hidden."
            return Answer((Obstacle(ObstacleType.OTHER, text),))
        obstacles = list(self._own_reservation())
        opens = max([self._now, *(one.until for one in obstacles)])
        likely = self.with_reservations.earliest(opens).allocation or self.ideal_allocation
        obstacles += quotas.reached(candidate, candidate.demand(likely), [n.name for n in likely])
        begin = max([self._now, after, *(one.until for one in obstacles)])
        # If that is not known, what would stand in the way today is still worth saying.
        start = self.with_queue.earliest(opens if begin == UNKNOWN else begin)
        obstacles += NodeObstacles(self).before(opens if begin == UNKNOWN else begin, start)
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
        has_room = self.with_reservations.at(self._now) and self.with_queue.at(self._now)
        return bool(has_room) and self.answer().verdict == StartVerdict.NOW

    def _own_reservation(self) -> Iterator[Obstacle]:
        own = self.candidate.reservation
        if own and "FLEX" not in own.flags and (start := own.starts_at.timestamp()) > self._now:
            text = f"Its reservation {own} opens at {clock(start)}."
            yield Obstacle(ObstacleType.RESERVATION, text, start)

    def _uncertainties(self, start: Start) -> Iterator[Obstacle]:
        """Yields what makes the start time unknown."""
        candidate, view = self.candidate, self._view
        yield from not_modelled.obstacles(candidate, start)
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
        if start.allocation and start.at > self._now and not self.with_queue.at(self._now):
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
