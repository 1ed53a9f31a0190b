"""This module explains why a job waits. It adds numbers and later obstacles to Slurm's reason."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np

from queues import formatting
from queues.forecast import blockers, holds, priority, reasons
from queues.forecast.answer import UNKNOWN, Answer, Obstacle, ObstacleType, fatal, name_jobs
from queues.forecast.candidates import Candidate, request_of
from queues.forecast.cluster_view import ClusterView
from queues.forecast.node_timeline import ends_of
from queues.forecast.start_estimator import StartEstimator
from queues.models import Job
from queues.units import counted

_NODE_OBSTACLES = (
    ObstacleType.RESOURCES,
    ObstacleType.RESERVATION,
    ObstacleType.QUEUE,
    ObstacleType.OUTAGE,
    ObstacleType.SHAPE,
)


def candidates_of(view: ClusterView, job: Job) -> list[Candidate]:
    known = (n for n in job.partition.split(",") if n in view.partitions and job.is_waiting)
    return [Candidate(view, view.submitter(job.user), request_of(job, name), job) for name in known]


def blockers_of(view: ClusterView, job: Job) -> list[Obstacle]:
    """Returns what keeps a job from ever starting, without following its dependencies.

    Our rules do not apply to a job that Slurm has planned, since an admin may have let it by.
    """
    each = [] if job.planned_nodes else [blockers.of(one) for one in candidates_of(view, job)]
    if each and all(each):
        return min(each, key=len)
    reason = reasons.explain(job.reason)
    if not (reason and reason.is_fatal):
        return []
    # In several partitions, its reason is only that of the last one tried.
    if "," in job.partition and reason.kind != ObstacleType.DEPENDENCY:
        return []
    return [fatal(reason.kind, reason.text, reason.resource)]


@dataclass(frozen=True)
class Why:
    view: ClusterView
    job: Job

    @cached_property
    def obstacles(self) -> list[Obstacle]:
        """The list begins with what blocks the job for good, or else with what Slurm names."""
        if not self.job.is_waiting:
            state = formatting.state_name(self.job.state).lower()
            return [Obstacle(ObstacleType.OTHER, f"It is not waiting: its state is “{state}”.")]
        reason, found = self._reason, [*self._holds, *self._answer.obstacles]
        if not (blocked := blockers_of(self.view, self.job)):
            found = [o for o in found if not o.is_fatal or o.kind == ObstacleType.DEPENDENCY]
        elif not any(one.is_fatal for one in found):
            found = [*blocked, *found]
        if reason is None:
            found.insert(0, Obstacle(ObstacleType.OTHER, f"Slurm says: {self.job.reason}"))
        elif not any(one.is_fatal or self._matches_reason(one) for one in found):
            found.insert(0, self._reason_as_obstacle(reason))
        return sorted(
            found,
            key=lambda one: (
                not one.is_fatal,
                not self._matches_reason(one),
                one.kind != ObstacleType.OTHER or bool(reason),
            ),
        )

    @property
    def explanation(self) -> str:
        return self.obstacles[0].text

    @property
    def will_start(self) -> bool | None:
        """This is None where somebody has to act first, or where we cannot tell."""
        if not self.job.is_waiting:
            return bool(self.job.started_at)
        if any(one.is_fatal for one in self.obstacles):
            return False
        awaits_a_held_job = any(other.is_held for one in self._holds for other in one.jobs)
        return None if self.job.is_held or awaits_a_held_job or self._reason is None else True

    @property
    def starts_by(self) -> datetime | None:
        """This assumes that jobs take their whole limits, and needs an end for Slurm's reason."""
        is_dated = self.will_start and self.obstacles[0].until != UNKNOWN
        return self._answer.starts_by if is_dated else None

    @property
    def notes(self) -> Sequence[str]:
        if self.view.cluster.enforces_limits and not self.view.submitter(self.job.user).is_known:
            return *self._answer.notes, "Its owner's limits are hidden from you."
        return self._answer.notes

    @cached_property
    def estimator(self) -> StartEstimator | None:
        return self._best[0] if self._best else None

    @cached_property
    def rank(self) -> tuple[int, int] | None:
        """This is the job's place among those that compete in its partition, and their number."""
        if self.estimator is None or not self.view.queue.is_job(self.job).any():
            return None
        name, everyone = self.estimator.candidate.partition.name, self.view.queue.all
        return self.estimator.ahead.in_partition(name).tasks + 1, everyone.in_partition(name).tasks

    @cached_property
    def factors(self) -> list[tuple[str, int]]:
        """The factors add up to the job's priority. If ours are far from it, none are given."""
        job = self.job
        demand, wanted = priority.demand_of(job), job.priority + job.nice
        each = filter(None, (priority.factors(c, demand) for c in candidates_of(self.view, job)))
        closest = min(each, key=lambda one: abs(sum(one.values()) - wanted), default={})
        found = [(priority.LABELS[name], int(value)) for name, value in closest.items()]
        rest = wanted - sum(value for _, value in found)
        if not found or job.is_held or abs(rest) > max(5, 0.1 * wanted):
            return []
        found.sort(key=lambda pair: -pair[1])
        return [*found, *((label, n) for label, n in (("Nice", -job.nice), ("Other", rest)) if n)]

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
    def _reason(self) -> reasons.Reason | None:
        return reasons.explain(self.job.reason)

    @cached_property
    def _holds(self) -> list[Obstacle]:
        return list(holds.of(self.view, self.job, lambda job: bool(blockers_of(self.view, job))))

    @cached_property
    def _best(self) -> tuple[StartEstimator, Answer] | None:
        after = max((one.until for one in self._holds), default=0)
        estimators = map(StartEstimator, candidates_of(self.view, self.job))
        answers = ((estimator, estimator.answer(after)) for estimator in estimators)
        return min(answers, key=lambda pair: pair[1].rank, default=None)

    @property
    def _answer(self) -> Answer:
        return self._best[1] if self._best else Answer()

    def _matches_reason(self, obstacle: Obstacle) -> bool:
        reason = self._reason
        if reason is None or obstacle.kind == ObstacleType.OTHER:
            return bool(reason and obstacle.text == reason.text)
        if reason.kind == ObstacleType.RESOURCES or self.job.reason == "Reservation":
            return obstacle.kind in _NODE_OBSTACLES
        return obstacle.kind == reason.kind and obstacle.resource.startswith(reason.resource)

    def _reason_as_obstacle(self, reason: reasons.Reason) -> Obstacle:
        plain = Obstacle(reason.kind, reason.text, resource=reason.resource)
        if reason.kind == ObstacleType.LIMIT and reason.resource and self.estimator:
            # Slurm's count and ours differ, perhaps only in their age.
            is_by_time = "minutes" in self.job.reason.lower()
            read = (
                f" {one.allowance}; {one.used_text} is used."
                for one in self.estimator.candidate.quotas
                if one.used and one.limit.resource.startswith(reason.resource)
                if ("Mins" in one.limit.name) == is_by_time
            )
            return replace(plain, text=plain.text + "".join(read))
        if self.job.reason != "Priority" or self.estimator is None or not self.rank:
            return plain
        name, (place, _) = self.estimator.candidate.partition.name, self.rank
        ahead = tuple(map(self.view.job, self.estimator.ahead.in_partition(name).first(1)))
        if not ahead:
            return plain
        text = f"In partition {name}, {counted(place - 1, 'job')} of higher priority "
        text += f"{'is' if place == 2 else 'are'} ahead of it, led by {name_jobs(ahead)}."
        return replace(plain, text=text, jobs=ahead)
