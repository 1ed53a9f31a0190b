"""This module finds what has changed since Slurm's last backfill pass, or may have."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from queues.forecast import reasons
from queues.forecast.answer import ObstacleType, moment
from queues.forecast.cluster_view import ClusterView
from queues.scheduler import hostlist
from queues.snapshot.columns import Mask

_MAX_ENDED, _MAX_RELEASED = 2000, 50


class _Ended(NamedTuple):
    nodelist: str
    account: str
    partition: str
    priority: int


def just_freed(view: ClusterView) -> frozenset[str]:
    """Names the nodes that a job has just left, which every viewer can see happen."""
    names = (name for one in _just_ended(view) for name in hostlist.expand(one.nodelist))
    return view.cluster.shared(just_freed, lambda: frozenset(names))


def is_a_limit(code: str) -> bool:
    reason = reasons.explain(code)
    return reason is not None and reason.kind in (ObstacleType.LIMIT, ObstacleType.THROTTLE)


class Changes:
    """A pass marks further nodes as it goes. Jobs that the viewer cannot see change nothing."""

    def __init__(self, view: ClusterView) -> None:
        self._view, self._jobs, self.since = view, view.snapshot.jobs, _since(view)
        self._ended = _just_ended(view) if view.sees_all_jobs else []

    @cached_property
    def is_freed(self) -> Mask:
        """Marks the nodes that have more room than at this point of the last pass."""
        return self._view.snapshot.nodes.name.isin(just_freed(self._view) if self._ended else ())

    @cached_property
    def is_taken(self) -> Mask:
        """Marks the nodes on which a job has started since this point of the last pass."""
        placements = self._view.snapshot.placements
        is_new = self._jobs.started_s[placements.job] >= self.since
        return np.bincount(placements.node[is_new], minlength=len(self._view.nodes)).astype(bool)

    @cached_property
    def released(self) -> set[int]:
        """Returns the first jobs that wait for a limit under which another job has just ended."""
        jobs = self._jobs
        if not self._ended:
            return set()
        is_own = jobs.reason.map(is_a_limit) & jobs.account.isin({o.account for o in self._ended})
        is_shared = jobs.reason.map(lambda reason: reason.startswith(("QOSGrp", "Licenses")))
        rows = np.flatnonzero((is_own | is_shared) & jobs.stuck_on.isin([""]) & (jobs.priority > 0))
        return set(rows[np.argsort(jobs.queue_rank[rows])[:_MAX_RELEASED]].tolist())

    def follows_a_cancelled(self, row: int) -> bool:
        """Says whether the job is behind one that was just cancelled while it was pending.

        It is not known which nodes Slurm had reserved for that job.
        """
        return self._cancelled is not None and not self._view.queue.outranks(row, self._cancelled)

    def was_passed_over(self, row: int) -> bool:
        """Says whether Slurm has had time to plan a job, and for some reason has not."""
        view, jobs = self._view, self._jobs
        if jobs.planned_nodes[row] or row in self.released:
            return False
        shows_plans = view.knows_plans and view.cluster.scheduling.backfills
        return shows_plans and jobs.eligible_s.item(row) < self.since

    @cached_property
    def _cancelled(self) -> tuple[int, float] | None:
        """Returns the highest tier and priority at which a pending job was just cancelled."""
        tier_of, cancelled = self._view.queue.tier_of, (o for o in self._ended if not o.nodelist)
        return max(((tier_of(one.partition), one.priority + 1) for one in cancelled), default=None)


def _since(view: ClusterView) -> float:
    """Returns the time after which a change may have come too late for Slurm's last pass."""
    return view.read_at - 2 * view.cluster.scheduling.backfill.interval_s - 1


def _just_ended(view: ClusterView) -> list[_Ended]:
    def read() -> list[_Ended]:
        ended = view.cluster.jobs.filter(over_at__gte=moment(_since(view)))
        return list(map(_Ended._make, ended.values_list(*_Ended._fields)[:_MAX_ENDED]))

    return view.cluster.shared(_just_ended, read)
