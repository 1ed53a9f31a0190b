"""This module estimates when a candidate would start, and lists all that stands in its way."""

from collections.abc import Iterator

from queues import units
from queues.forecast import (
    attempts,
    blockers,
    eligibility,
    empty_cluster,
    not_modelled,
    preemption,
    quotas,
    reservations,
)
from queues.forecast.answer import (
    UNKNOWN,
    Answer,
    Obstacle,
    ObstacleType,
    StartVerdict,
    clock,
)
from queues.forecast.earliest_start import Start
from queues.forecast.node_obstacles import NodeObstacles
from queues.forecast.searches import Searches
from queues.scheduler.records import Unreported


class StartEstimator(Searches):
    def answer(self, after: float = 0) -> Answer:
        """Estimates a start no earlier than `after`, when whatever else holds the job is over."""
        answers = [one._answer(after) for one in self._alternatives()]
        # The job as it was written has to be accepted, and so has each reservation that it names.
        judged = answers if self.candidate.request.reservation else answers[-1:]
        barred = (one for one in judged if one.blockers and (one.is_refused or len(judged) == 1))
        return next(barred, None) or min(answers, key=lambda one: one.rank)

    def _alternatives(self) -> "list[StartEstimator]":
        each = reservations.alternatives(self.candidate)
        return [self if one is self.candidate else StartEstimator(one) for one in each]

    def _answer(self, after: float) -> Answer:
        candidate = self.candidate
        if found := blockers.suspected(candidate):
            is_sure = any(one.is_fatal for one in found)
            return Answer(
                (*found, *(() if is_sure else not_modelled.obstacles(candidate, Start())))
            )
        if not empty_cluster.nodes_when_empty(candidate):
            text = f"Some or all of the nodes of partition {candidate.partition} are hidden."
            return Answer((Obstacle(ObstacleType.OTHER, text),))
        closed = reservations.closed(candidate, self._now)
        obstacles = [*filter(None, [closed]), *eligibility.waits(candidate)]
        opens = max([self._now, *(one.until for one in obstacles if one.until != UNKNOWN)])
        likely = self.with_reservations.earliest(opens).allocation or self.ideal_allocation
        obstacles += quotas.reached(candidate, candidate.demand(likely), [n.name for n in likely])
        begin = max([self._now, after, *(one.until for one in obstacles)])
        # If that is not known, what would stand in the way today is still worth saying.
        start = self.with_queue.earliest(opens if begin == UNKNOWN else begin)
        obstacles += NodeObstacles(self).before(opens if begin == UNKNOWN else begin, start)
        start, delays = self.put_off(start)
        obstacles += delays
        start, doubt = self.beyond_doubt(start)
        late = eligibility.past_deadline(candidate, start.at)
        unmodelled = [
            *not_modelled.obstacles(candidate, start),
            *(list(self._default_memory(start)) or self._gpu_defaults(start)),
            *self._hidden_rows(start),
        ]
        uncertainties = [*unmodelled, *filter(None, [doubt, late])]
        is_held = start.at > self._now and not preemption.may_preempt_hidden_jobs(candidate)
        is_held |= not all(one.is_doubtful for one in obstacles)
        return Answer(
            (*obstacles, *uncertainties),
            UNKNOWN if uncertainties or begin == UNKNOWN else start.at,
            tuple(node.name for node in start.allocation),
            start.at <= self._now,
            tuple(self._notes(start)),
            surely_waits=is_held and not unmodelled,
        )

    def starts_now(self) -> bool:
        """Agrees with `answer`, but is quicker where the request does not start now."""
        has_room = any(
            one.with_reservations.at(self._now) and one.with_queue.at(self._now)
            for one in self._alternatives()
        )
        return has_room and self.answer().verdict == StartVerdict.NOW

    def _hidden_rows(self, start: Start) -> Iterator[Obstacle]:
        candidate, timeline = self.candidate, self._view.timeline
        if candidate.job or self._view.sees_all_jobs or start.at <= self._now:
            return
        if self.ideal_start.at > self._now and timeline.may_share_unseen(
            candidate.needs, candidate.pool
        ):
            text = "It may start at once, if it can share the cores of jobs that you cannot see."
            yield Obstacle(ObstacleType.OTHER, text)

    def _default_memory(self, start: Start) -> Iterator[Obstacle]:
        """A default that is not known does not matter if all of the nodes' memory is free then."""
        candidate = self.candidate
        is_untold = Unreported.DEFAULT_MEMORY in self._view.cluster.untold
        if (
            is_untold
            and start.allocation
            and not candidate.job
            and candidate.needs.shape.memory_mib is None
        ):
            greedy = StartEstimator(candidate.reshaped(memory_mib=0, memory_per="node"))
            if not greedy.with_queue.at(start.at):
                text = (
                    "This cluster's default memory is not known, and may be too much. Name --mem."
                )
                yield Obstacle(ObstacleType.OTHER, text)

    def _gpu_defaults(self, start: Start) -> Iterator[Obstacle]:
        """Defaults per GPU that are not known are taken to be at most its share of the node."""
        candidate, asked = self.candidate, self.candidate.request.shape
        is_untold = Unreported.GPU_DEFAULTS in self._view.cluster.untold
        if not (is_untold and asked.gpus and start.allocation) or candidate.job:
            return
        node, most = next(iter(start.allocation)).hardware, dict[str, object]()
        if not (asked.cpus_per_task or asked.cpus_per_gpu or asked.tasks_per_gpu):
            most |= {"cpus_per_gpu": node.cpus // len(node.gpus)}
        if asked.memory_mib is None:
            most |= {"memory_mib": node.memory_mib // len(node.gpus), "memory_per": "gpu"}
        if most and not StartEstimator(candidate.reshaped(**most)).with_queue.at(start.at):
            text = "The default CPUs and memory per GPU are not known, and may be too many. "
            yield Obstacle(ObstacleType.OTHER, text + "Name --cpus-per-task and --mem.")

    def _notes(self, start: Start) -> Iterator[str]:
        candidate, view, cluster = self.candidate, self._view, self._view.cluster
        is_timed = candidate.job or candidate.request.time_s or candidate.partition.default_time_s
        if candidate.time_limit_s and not is_timed:
            limit = units.duration(candidate.time_limit_s)
            yield f"Without --time, its QOS or account gives it a time limit of {limit}."
        flags = {flag for node in start.allocation for flag in node.state.flags}
        if flags & {"POWERED_DOWN", "POWERING_UP"}:
            yield "Its nodes have to boot first."
        if (stop := reservations.stopped_at(candidate, start.at)) < start.at + candidate.duration_s:
            yield f"It would be stopped with its reservation, {clock(stop)}."
        inactive = attempts.needs_reboot(candidate)
        if inactive is not None and any(inactive[node.row] for node in start.allocation):
            yield "Its nodes have to reboot first, to change their features."
        yield from preemption.notes(candidate, start)
        if "reservations" in cluster.withheld:
            yield "Reservations and maintenance that you cannot see may be in its way."
        if start.at <= self._now and view.timeline.shares_cores(candidate.needs, start.allocation):
            turns = " Slurm lets them take turns." if cluster.scheduling.gangs else ""
            yield f"It would share its CPUs with running jobs.{turns}"
        if not view.sees_all_jobs:
            yield "Jobs that you cannot see may be ahead of it."
