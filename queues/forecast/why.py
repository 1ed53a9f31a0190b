"""This module explains why a job waits. It adds numbers and later obstacles to Slurm's reason."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from queues import formatting
from queues.forecast import blockers, estimates, holds, reasons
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
from queues.forecast.cluster_view import ClusterView
from queues.forecast.estimates import NODE_OBSTACLES, Estimate
from queues.forecast.job_blockers import JobBlockers
from queues.forecast.node_steps import ends_of
from queues.forecast.pending_queue import QueuedJobs
from queues.forecast.start_estimator import StartEstimator
from queues.jobs import priority_factors
from queues.models import Job
from queues.scheduler import hostlist
from queues.units import counted


@dataclass(frozen=True)
class Why:
    view: ClusterView
    job: Job

    @cached_property
    def obstacles(self) -> list[Obstacle]:
        """The list begins with what may block the job for good, or else with what Slurm names."""
        if not self.job.is_waiting:
            state = formatting.state_name(self.job.state).lower()
            return [Obstacle(ObstacleType.OTHER, f"It is not pending: its state is “{state}”.")]
        lasting = self._proven or self._doubts
        found = [*self._proven, *self._doubts, *self._missed_deadline]
        found.sort(key=lambda one: (one not in lasting, not self._matches_reason(one)))
        return [*found, *self._passing]

    @property
    def explanation(self) -> str:
        return self.obstacles[0].text

    @property
    def will_start(self) -> bool | None:
        """Says whether the job will start, or returns None if that is unknown or needs a person."""
        if not self.job.is_waiting:
            return bool(self.job.started_at)
        if self._proven:
            return False
        awaited = (other for one in self._holds for other in one.jobs)
        needs_help = self.job.is_held or self.may_never_start
        needs_help |= any(other.is_held or other.is_stuck for other in awaited)
        needs_help |= any(one.may_stay for one in self._passing)
        is_unmodelled = any(one.not_modelled for one in self.candidates)
        is_unknown = self._reason is None or (is_unmodelled and not self.job.expected_start_at)
        return None if needs_help or is_unknown else True

    @property
    def may_never_start(self) -> bool:
        return bool(self._doubts or self._missed_deadline)

    @cached_property
    def estimate(self) -> Estimate | None:
        """Returns the job's estimated start. No listed obstacle ends later than that."""
        return self._start if self.job.is_waiting and self.will_start else None

    @property
    def why_undated(self) -> str:
        """Says why there is no estimate, although some of the obstacles may have an end."""
        if self._missed_deadline:
            return "None before its deadline."
        if self._doubts:
            return "None, since it may never start."
        if self.job.is_held:
            return "None until it is released."
        if any(one.may_stay for one in self._passing):
            return "None, since a limit may hold it for good."
        if self._answer.verdict == StartVerdict.NOW and self._ours == ():
            return "None. Nodeglass sees room for it now, but Slurm has not started it."
        if any(one.until != UNKNOWN for one in self._passing):
            return "None, since only part of what it waits for has a known end."
        return "None, since what it waits for has no known end."

    @property
    def notes(self) -> list[str]:
        return list(self._notes())

    @property
    def candidates(self) -> list[Candidate]:
        return self._blockers.candidates

    @cached_property
    def estimator(self) -> StartEstimator | None:
        return self._best[0] if self._best else None

    @cached_property
    def rank(self) -> tuple[int, int] | None:
        """Returns the job's rank among the jobs that compete in its partition, and their number."""
        if self.estimator is None or not self.view.queue.is_job(self.job).any():
            return None
        name = self.estimator.candidate.partition.name
        place = self._competing(self.estimator.ahead).in_partition(name).tasks + 1
        return place, max(place, self._competing(self.view.queue.all).in_partition(name).tasks)

    @cached_property
    def priority(self) -> priority_factors.Priority | None:
        partition = self.estimator.candidate.partition.name if self.estimator else ""
        return priority_factors.of(self.job, partition)

    def holder_ids(self, obstacle: Obstacle) -> list[int]:
        """Lists the visible jobs that have to end before the obstacle is gone."""
        snapshot, rows = self.view.snapshot, obstacle.holders
        if obstacle.kind == ObstacleType.RESOURCES:
            is_there = np.isin(snapshot.placements.node, snapshot.nodes.rows(obstacle.nodes))
            rows = np.unique(snapshot.placements.job[is_there])
        if rows is None:
            return []
        rows = rows[ends_of(snapshot.jobs.deadline_s[rows], self.view.now) <= obstacle.until]
        return sorted(snapshot.jobs.job_id[rows].tolist())

    @cached_property
    def _blockers(self) -> JobBlockers:
        return JobBlockers(self.view, self.job)

    @property
    def _reason(self) -> reasons.Reason | None:
        return self._blockers.reason

    @cached_property
    def _holds(self) -> list[Obstacle]:
        return list(holds.of(self.view, self.job))

    @cached_property
    def _proven(self) -> list[Obstacle]:
        if self.job.expected_start_at:
            return []
        own, dead = self._blockers.proven, [one for one in self._holds if one.is_fatal]
        return [*dead, *(one for one in own if not dead or one.kind != ObstacleType.DEPENDENCY)]

    @cached_property
    def _doubts(self) -> list[Obstacle]:
        dead = (one for one in self._holds if one.is_fatal and one not in self._proven)
        return [*(replace(one, is_fatal=False) for one in dead), *self._blockers.suspected]

    @cached_property
    def _passing(self) -> list[Obstacle]:
        """Lists the obstacles that can go away unaided or by a release, Slurm's reason first."""
        found = [one for one in self._holds if not one.is_fatal]
        if self._proven or self._doubts:
            return found
        reason, why_temporary, plan = self._reason, self._blockers.why_temporary, self._plan
        for one in self._ours:
            if not (plan and estimates.is_later(one, plan.until)):
                found.append(one)
        if plan and all(estimates.is_later(plan, one.until) for one in found):
            found.append(plan)
        if reason is None:
            return [Obstacle(ObstacleType.OTHER, f"Slurm says: {self.job.reason}"), *found]
        if why_temporary:
            return [*found, Obstacle(reason.kind, f"{reason.text} {why_temporary}", self.view.now)]
        if not any(map(self._matches_reason, found)):
            found.insert(0, self._reason_as_obstacle(reason))
        return sorted(found, key=lambda one: not self._matches_reason(one))

    @cached_property
    def _ours(self) -> tuple[Obstacle, ...]:
        """Returns the obstacles that our forecast finds.

        There are none if our rules block a job that Slurm lets compete for nodes.
        """
        is_barred = self.estimator and blockers.suspected(self.estimator.candidate)
        if is_barred:
            return ()
        lasting = ObstacleType.LIMIT if self._blockers.is_cleared else None
        return tuple(o for o in self._answer.obstacles if (o.kind, o.until) != (lasting, UNKNOWN))

    @cached_property
    def _plan(self) -> Obstacle | None:
        known = [one for one in self._ours if one.kind != ObstacleType.OTHER]
        return estimates.planned_start(self.view, self.job, [*self._holds, *known])

    @property
    def _end(self) -> float:
        """Returns when the nodes are available, by Slurm's plan or else by our own search."""
        return self._plan.until if self._plan else self._answer.start

    @cached_property
    def _start(self) -> Estimate | None:
        last = max([self._end, *(one.until for one in self._passing)])
        return estimates.of(self.view, self.job, last)

    @cached_property
    def _missed_deadline(self) -> list[Obstacle]:
        start = None if self._proven or self._doubts or not self.job.deadline_at else self._start
        if not start or start.at.timestamp() <= self._latest_start:
            return []
        text = f"It will miss its deadline unless other jobs end early. {self._deadline_rule}"
        return [Obstacle(ObstacleType.OTHER, text)]

    @property
    def _latest_start(self) -> float:
        return estimates.latest_start(self.job, self.job.time_limit_s)

    @property
    def _deadline_rule(self) -> str:
        end = self.job.deadline_at and formatting.clock(self.job.deadline_at)
        return (
            f"To end by {end} it has to start by {clock(self._latest_start)}, or Slurm cancels it."
        )

    def _notes(self) -> Iterator[str]:
        if self._doubts and not self._proven:
            yield (
                "Slurm gives it a start time all the same, as it can for a job that never starts."
                if self.job.expected_start_at
                else "It may start all the same, since Slurm has not confirmed the cause."
            )
        if self._latest_start != UNKNOWN and not self._missed_deadline:
            yield self._deadline_rule
        if not (self._proven or self._doubts):
            yield from self._answer.notes
        if self.view.cluster.enforces_limits and not self.view.submitter(self.job.user).is_known:
            yield "Its owner's limits are hidden from you."

    @cached_property
    def _best(self) -> tuple[StartEstimator, Answer] | None:
        after = max((one.until for one in self._holds), default=0)
        estimators = map(StartEstimator, self._blockers.candidates)
        answers = ((estimator, estimator.answer(after)) for estimator in estimators)
        return min(answers, key=lambda pair: pair[1].rank, default=None)

    @property
    def _answer(self) -> Answer:
        return self._best[1] if self._best else Answer()

    def _competing(self, among: QueuedJobs) -> QueuedJobs:
        """Leaves out the jobs that can never run, even if Slurm has planned their start."""
        jobs, rows = self.view.snapshot.jobs, self.view.queue.rows
        is_barred = jobs.reason.map(lambda code: bool((r := reasons.explain(code)) and r.is_fatal))
        can_start = (jobs.stuck_on.isin([""]) & ~is_barred)[rows] | self.view.queue.is_job(self.job)
        return among.where(can_start)

    @cached_property
    def _lacks_unavailable_nodes(self) -> bool:
        """Slurm also calls nodes unavailable that are merely wanted by a job of a higher tier."""
        _, is_named, text = self.job.reason.partition("UnavailableNodes:")
        if not is_named:
            return False
        try:
            names = frozenset(hostlist.expand(text))
        except ValueError:  # Slurm cuts a long reason short
            return True
        is_set_aside = self.view.snapshot.nodes.condition.map(lambda state: state.is_set_aside)
        in_service = self.view.named(names) & ~self.view.unavailable & ~is_set_aside
        return not names or int(in_service.sum()) < len(names)

    def _matches_reason(self, obstacle: Obstacle) -> bool:
        reason = self._reason
        if reason is None or obstacle.kind == ObstacleType.OTHER:
            return bool(reason and obstacle.text == reason.text)
        if self._lacks_unavailable_nodes and not self._plan:
            return obstacle.kind in (ObstacleType.OUTAGE, ObstacleType.RESERVATION)
        if reason.kind == ObstacleType.RESOURCES or self.job.reason == "Reservation":
            return obstacle.kind in (*NODE_OBSTACLES, ObstacleType.OUTAGE, ObstacleType.SHAPE)
        return reason.names(obstacle)

    @property
    def _may_lack_a_time_limit(self) -> bool:
        """Slurm shows MaxTime for a job that has no time limit of its own."""
        partitions = (one.partition for one in self.candidates)
        limit_s = self.job.time_limit_s
        return any(not one.default_time_s and one.max_time_s == limit_s for one in partitions)

    def _reason_as_obstacle(self, reason: reasons.Reason) -> Obstacle:
        plain = Obstacle(reason.kind, reason.text, resource=reason.resource)
        if reason.kind == ObstacleType.LIMIT and self.estimator:
            # Slurm's count and ours differ, perhaps only in their age.
            named = [one for one in self.estimator.candidate.quotas if reason.names_quota(one)]
            if named and "Mins" in reason.limit and self._may_lack_a_time_limit:
                text = f"{named[0].allowance}. If the job gave no --time, it counts as endless"
                text += " against that, and starts only once it is given a time limit."
                return replace(plain, text=text, quota=named[0], may_stay=True)
            read = (f" {one.allowance}; {one.used_text} is used." for one in named if one.used)
            return replace(plain, text=plain.text + "".join(read), quota=next(iter(named), None))
        if reason.kind != ObstacleType.QUEUE:
            return plain
        plain = replace(plain, until=self._end if self._end > self.view.now else UNKNOWN)
        if self.job.reason != "Priority" or self.estimator is None:
            return plain
        candidate, anywhere = self.estimator.candidate, self._competing(self.estimator.ahead)
        where, ahead = (
            f"partition {candidate.partition}",
            anywhere.in_partition(candidate.partition.name),
        )
        if not ahead.tasks:
            where = "partitions that share its nodes"
            ahead = anywhere.where(self.view.queue.in_partitions(candidate.pool.partitions))
        if not (first := tuple(map(self.view.job, ahead.first(1)))):
            return plain
        text = f"In {where}, {counted(ahead.tasks, 'job')} "
        text += f"of higher priority {'is' if ahead.tasks == 1 else 'are'} ahead of it"
        return replace(plain, text=f"{text}, led by {name_jobs(first)}.", jobs=first)
