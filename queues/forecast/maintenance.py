"""This module works out what taking some nodes away for a window would do to the jobs."""

import math
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from queues.access import visibility
from queues.access.permissions import Access
from queues.models import Job, Phase, Reservation
from queues.scheduler import hostlist
from queues.snapshot.columns import Floats, Ints, Mask, group_by


class Maintenance:
    """Jobs are given as rows of the snapshot. Each is taken to run to its time limit."""

    def __init__(
        self, access: Access, nodes: Collection[str], start: datetime, end: datetime, name: str = ""
    ) -> None:
        self._access, self._nodes, self._name = access, frozenset(nodes), name
        self.snapshot, self.start, self.end = visibility.visible_snapshot(access), start, end
        self._now_s = access.now.timestamp()

    @cached_property
    def _running(self) -> tuple[Ints, Floats]:
        """Returns the jobs on the nodes, the last to end first, and by when each ends."""
        jobs, cluster = self.snapshot.jobs, self._access.cluster
        rows = np.flatnonzero(jobs.is_holding)
        lists = jobs.nodelist.take(rows)
        rows = rows[lists.map(lambda text: not self._nodes.isdisjoint(hostlist.expand(text)))]
        own = {one.name: one.policy.over_time_s for one in self._access.partitions}
        usual = cluster.scheduling.policy.over_time_s or 0
        over_s = jobs.partition.take(rows).map(
            lambda name: usual if own.get(name) is None else own[name], np.float64
        )
        ends_s = np.nan_to_num(jobs.deadline_s[rows], nan=np.inf) + over_s
        order = np.argsort(-ends_s, kind="stable")
        return rows[order], ends_s[order]

    @property
    def hit(self) -> Ints:
        """Returns the running jobs that may still run when the window begins."""
        rows, ends_s = self._running
        return rows[ends_s > self.start.timestamp()]

    @property
    def endless(self) -> Ints:
        """Returns the running jobs that have no time limit or are suspended."""
        rows, ends_s = self._running
        return rows[np.isinf(ends_s)]

    @property
    def earliest_start(self) -> datetime | None:
        """Returns the first whole minute at which no job that runs now is hit, if there is one."""
        last_s = float(self._running[1].max(initial=self._now_s))
        return None if math.isinf(last_s) else datetime.fromtimestamp(-(-last_s // 60) * 60, UTC)

    @cached_property
    def _waiting(self) -> tuple[Ints, Mask]:
        """Returns the jobs that it may delay, and which of them have too few other nodes."""
        jobs = self.snapshot.jobs
        could_start = (jobs.phase == Phase.WAITING) & jobs.stuck_on.isin([""]) & (jobs.priority > 0)
        soonest_s = np.fmax(self._now_s, jobs.eligible_s)
        limit_s = np.nan_to_num(jobs.time_limit_s, nan=np.inf, posinf=np.inf)
        start_s, end_s = self.start.timestamp(), self.end.timestamp()
        must_cross = (soonest_s + limit_s > start_s) & (soonest_s < end_s)
        expected_s = jobs.expected_start_s
        would_cross = (expected_s + limit_s > start_s) & (expected_s < end_s)
        rows = np.flatnonzero(could_start & (must_cross | would_cross))
        inside, outside = self._suited(rows)
        for at, named in self._named_nodes(rows):
            if not self._nodes.isdisjoint(named):
                inside[at], outside[at] = 1, 0
            elif len(named) >= jobs.node_count[rows[at]]:
                inside[at] = 0
        is_barred = must_cross[rows] & (outside < jobs.node_count[rows])
        order = np.flatnonzero(inside > 0)
        order = order[np.argsort(jobs.queue_rank[rows[order]])]
        return rows[order], is_barred[order]

    def _named_nodes(self, rows: Ints) -> Iterator[tuple[int, list[str]]]:
        """Yields the place among the rows, and the nodes, of each job that has a --nodelist."""
        place = dict(zip(self.snapshot.jobs.id[rows].tolist(), range(len(rows)), strict=True))
        waiting = self._access.cluster.jobs.filter(Job.ACTIVE, phase=Phase.WAITING)
        for pk, shape in waiting.filter(shape__has_key="nodelist").values_list("pk", "shape"):
            if pk in place and shape:
                yield place[pk], hostlist.expand(shape.nodelist)

    def _suited(self, rows: Ints) -> tuple[Ints, Ints]:
        """Counts, for each job, the chosen and the other working nodes that could take it."""
        jobs, nodes, gpus = self.snapshot.jobs, self.snapshot.nodes, self.snapshot.gpus
        is_chosen = nodes.name.isin(self._nodes)
        is_out = nodes.condition.map(lambda one: one.is_down or one.is_withdrawn)
        needs_gpus = jobs.gpus[rows] > 0
        firsts, groups = group_by(
            jobs.partition.codes[rows], jobs.gpu_types.codes[rows], needs_gpus
        )
        counts = np.zeros((len(firsts), 2), np.int64)
        for group, at in enumerate(firsts.tolist()):
            names = frozenset(jobs.partition[rows[at]].split(","))
            is_suited = ~is_out & ~nodes.partitions.map(names.isdisjoint)
            if needs_gpus[at]:
                wanted = {model.lower() for model in jobs.gpu_types[rows[at]]}
                fits = gpus.model.recode(str.lower).isin(wanted) | (not wanted)
                is_suited &= np.bincount(gpus.node[fits], minlength=len(nodes)) > 0
            counts[group] = (is_suited & is_chosen).sum(), (is_suited & ~is_chosen).sum()
        return counts[groups, 0], counts[groups, 1]

    @property
    def barred(self) -> Ints:
        """Returns the waiting jobs that could not start until the window has ended."""
        rows, is_barred = self._waiting
        return rows[is_barred]

    @property
    def crowded(self) -> Ints:
        """Returns the waiting jobs that would lose these nodes, but may start on others."""
        rows, is_barred = self._waiting
        return rows[~is_barred]

    @property
    def overlapping(self) -> list[Reservation]:
        return [
            one
            for one in visibility.visible_reservations(self._access)
            if one.name != self._name and not self._nodes.isdisjoint(one.node_names)
            if any(
                since < self.end and self.start < until
                for since, until in one.occurrences(self.end)
            )
        ]
