"""This module adds up how much of a limit or a licence some jobs hold, now and as they end."""

import bisect
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from queues.forecast.answer import UNKNOWN, clock, name_jobs
from queues.forecast.cluster_view import ClusterView
from queues.forecast.node_steps import ends_of
from queues.limits.demand import A_YEAR_S
from queues.models import Job
from queues.scheduler import hostlist, states, tres
from queues.scheduler.records import LimitRecord
from queues.snapshot.columns import Floats, Ints, Mask
from queues.snapshot.tables import Jobs


class Usage:
    """This class adds up how much of a limit some jobs fill, now and as they end."""

    def __init__(self, jobs: Jobs, rows: Ints, amounts: Floats, now: float) -> None:
        self._jobs, self._now = jobs, now
        self.rows, self._amounts = rows[amounts != 0], amounts[amounts != 0]
        self._ends = ends_of(jobs.deadline_s[self.rows], now)

    @cached_property
    def total(self) -> float:
        return self._count(np.arange(len(self.rows)), self._now)

    def falls_to(self, most: float) -> tuple[float, list[int]]:
        """Returns when enough of the jobs have ended, and the row of the one that ends then."""
        order = np.argsort(self._ends, kind="stable")

        def has_room(ended: int) -> bool:
            return self._count(order[ended + 1 :], self._ends[order[ended]]) <= most

        known = range(np.count_nonzero(self._ends != UNKNOWN))
        if (at := bisect.bisect_left(known, True, key=has_room)) not in known:
            return UNKNOWN, []
        return self._ends.item(order[at]), [self.rows.item(order[at])]

    def _count(self, which: Ints, at: float) -> float:
        return float(self._amounts[which].sum())


class _RunMinutesUsage(Usage):
    def _count(self, which: Ints, at: float) -> float:
        return float(self._amounts[which] @ (self._ends[which] - at).clip(max=A_YEAR_S)) / 60


class NodeUsage(Usage):
    """A node counts once, however many of the jobs run on it."""

    @cached_property
    def _hosts(self) -> list[list[str]]:
        return list(map(hostlist.expand, self._jobs.nodelist.at(self.rows)))

    @cached_property
    def names(self) -> set[str]:
        return set().union(*self._hosts)

    def _count(self, which: Ints, at: float) -> float:
        return len(set().union(*map(self._hosts.__getitem__, which.tolist())))


def of_limit(view: ClusterView, jobs: Jobs, limit: LimitRecord, counts: Mask) -> Usage:
    rows = oldest_first(jobs, counts & jobs.is_holding)
    if "Submit" in limit.name:
        rows = np.append(rows, oldest_first(jobs, counts & jobs.state.isin(states.WAITING)))
    if "Jobs" in limit.name:
        return Usage(jobs, rows, jobs.tasks[rows].astype(float), view.now)
    if limit.resource == "node" and "RunMins" not in limit.name:
        has_nodes = jobs.nodelist.codes[rows] != jobs.nodelist.code("")
        return NodeUsage(jobs, rows, has_nodes.astype(float), view.now)
    columns = {"cpu": jobs.cpus, "mem": jobs.memory_mib, "gres/gpu": jobs.gpus}
    column = {**columns, "node": jobs.node_count}.get(limit.resource)
    recorded = jobs.tres.take(rows)
    amounts = np.where(
        recorded.isin([""]),
        0 if column is None else np.nan_to_num(column[rows]),
        recorded.map(lambda text: tres.amounts(text).get(limit.resource, 0), float),
    )
    if "RunMins" not in limit.name:
        return Usage(jobs, rows, amounts, view.now)
    factors = jobs.qos.take(rows).map(view.viewer.limits.usage_factor, float)
    return _RunMinutesUsage(jobs, rows, amounts * factors, view.now)


def oldest_first(jobs: Jobs, which: Mask) -> Ints:
    rows = np.flatnonzero(which)
    return rows[np.argsort(jobs.id[rows])]


def holders(view: ClusterView, usage: Usage, most: float) -> tuple[float, list[Job], list[Job]]:
    """Returns when the use falls to this much, the job that ends then, and the first few jobs."""
    until, last = view.cached((usage, most), lambda: usage.falls_to(most))
    return until, list(map(view.job, last)), list(map(view.job, usage.rows[:3].tolist()))


def when_there_is_room(last: Sequence[Job], until: float) -> str:
    return f" There is room when {name_jobs(last)} ends, by {clock(until)}." if last else ""
