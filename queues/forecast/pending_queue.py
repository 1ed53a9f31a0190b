"""This module selects among the jobs that compete for nodes, which can be too many to load."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from queues.forecast import reasons
from queues.models import Job
from queues.scheduler.settings import BackfillRecord
from queues.snapshot.columns import Categorical, Floats, Ints, Mask, group_by, starts
from queues.snapshot.tables import Jobs

_UNTRIED = ("", "Priority", "SchedDefer")  # with these reasons, Slurm has not yet come to a job
_RESERVED = 1 << 20  # a job in a reservation goes before the highest partition tier


class PendingQueue:
    """The queue holds the jobs that compete for nodes in columns, the highest priority first."""

    def __init__(self, jobs: Jobs, tiers: Mapping[str, int]) -> None:
        is_untried, is_planned = jobs.reason.isin(_UNTRIED), ~jobs.planned_nodes.isin([""])
        # With any other reason a job does not compete, unless Slurm has planned a start for it
        # anyway. It does that even for a job that its partition will never take.
        awaits_room = jobs.reason.map(lambda r: r == "Resources" or r.startswith("Nodes required"))
        wants_nodes = awaits_room | jobs.reason.map(lambda r: r.startswith("ReqNodeNotAvail"))
        is_released = jobs.state.isin(["PENDING"]) & (jobs.priority > 0)
        competes = is_released & (is_untried | is_planned | wants_nodes)
        by_rank = np.empty(len(jobs), np.int64)
        by_rank[jobs.queue_rank] = np.arange(len(jobs))
        self.rows = rows = by_rank[competes[by_rank]]  # in the snapshot's jobs
        is_limited = is_released & jobs.reason.map(_is_checked_with_nodes)
        self._for_backfill = by_rank[(competes | is_limited)[by_rank]]

        self._jobs, self._ids, self._negated_priority = jobs, jobs.id[rows], -jobs.priority[rows]
        self._place_of = np.full(len(jobs), -1, np.int32)
        self._place_of[rows] = np.arange(len(rows))
        self._partition = Categorical(jobs.partition.codes[rows], jobs.partition.values)
        self._reservation = jobs.reservation.codes[rows]
        self.is_planned = is_planned[rows]
        self._awaits_room = (is_untried | awaits_room)[rows]
        self._partition_counts = np.array(
            [1 + one.count(",") for one in jobs.partition.values], int
        )
        self._is_stuck = jobs.stuck_on.codes[rows] != jobs.stuck_on.code("")
        self.task_count = jobs.tasks[rows]
        self._tier_by_name = tiers
        self._tiers = self._tiers_of(rows)
        self._in_partitions: dict[frozenset[str], Mask] = {}

    @property
    def all(self) -> "QueuedJobs":
        return QueuedJobs(self, np.ones(len(self.rows), np.bool_))

    def before(self, priority: float, tier: int, reservation: str, job: Job | None) -> "QueuedJobs":
        """Selects the jobs that Slurm serves first. A new job comes last among its equals."""
        place = np.searchsorted(self._negated_priority, -math.ceil(priority), "right")
        if job:
            first = np.searchsorted(self._negated_priority, -job.priority)
            place = first + np.searchsorted(self._jobs.job_id[self.rows[first:place]], job.job_id)
        own = _RESERVED * bool(reservation) + tier
        is_ahead = np.append(self._tiers[:place] >= own, self._tiers[place:] > own)
        return QueuedJobs(self, is_ahead & ~self.is_job(job) if job else is_ahead, (own, priority))

    def outranks(self, row: int, place: tuple[int, float]) -> bool:
        """Says whether a job, competing or not, would go before this tier and priority."""
        jobs = self._jobs
        tier = _RESERVED * bool(jobs.reservation[row]) + self.tier_of(jobs.partition[row])
        return (tier, jobs.priority.item(row)) >= place

    def tier_of(self, partitions: str) -> int:
        return max(self._tier_by_name.get(name, 0) for name in partitions.split(","))

    def marks(self, rows: Collection[int]) -> Mask:
        """Marks the jobs with these rows of the snapshot."""
        places, found = self._place_of[list(rows)], np.zeros(len(self.rows), np.bool_)
        found[places[places >= 0]] = True
        return found

    def is_job(self, job: Job) -> Mask:
        found: Mask = self._ids == job.pk
        return found

    def competing_in(self, partitions: frozenset[str], reservation: str) -> Mask:
        is_near = self.in_partitions(partitions) & self._in_reservation(reservation)
        found: Mask = is_near & ~self._is_stuck
        return found

    def holds_up(self, rules: BackfillRecord, now: float) -> Mask:
        """Marks the jobs behind which the main scheduler stops, if they find no room."""
        found: Mask = self._awaits_room
        if rules.min_age_reserve_s:
            found = found & ~(now - self._jobs.eligible_s[self.rows] < rules.min_age_reserve_s)
        if rules.min_prio_reserve:
            found = found & (-self._negated_priority >= rules.min_prio_reserve)
        return found

    def work(self, resource: str, longest_s: float) -> Floats:
        """Returns the CPU or GPU seconds that each job asks for."""
        jobs, rows = self._jobs, self.rows
        amounts = np.nan_to_num((jobs.cpus if resource == "cpu" else jobs.gpus)[rows])
        found: Floats = amounts * self.task_count * np.fmin(jobs.time_limit_s[rows], longest_s)
        return found

    def tested(self, rules: BackfillRecord) -> Ints:
        """Returns the rows of the jobs that backfill comes to, also those that a limit holds."""
        jobs, rows = self._jobs, self._for_backfill
        rows = rows[np.argsort(-self._tiers_of(rows), kind="stable")]
        for most, columns in (
            (rules.max_job_user_part, (jobs.user, jobs.partition)),
            (rules.max_job_part, (jobs.partition,)),
            (rules.max_job_assoc, (jobs.user, jobs.account)),
            (rules.max_job_user, (jobs.user,)),
        ):
            if most and len(rows):
                _, groups = group_by(*(column.codes[rows] for column in columns))
                order = np.argsort(groups, kind="stable")
                before = starts(self.turns(rows[order], rules))
                before -= before[np.searchsorted(groups[order], groups[order])]
                rows = rows[np.sort(order[before < most])]
        rows = rows[: rules.max_job_test]
        found: Ints = rows[starts(self.turns(rows, rules)) < rules.max_job_test]
        return found

    def ahead_among(self, rows: Ints, ahead: "QueuedJobs", job: Job | None) -> Ints:
        """Returns the given jobs that are ahead, whether or not they compete for nodes."""
        (tier, priority), jobs, places = ahead.place, self._jobs, self._place_of[rows]
        tiers, priorities = self._tiers_of(rows), jobs.priority[rows]
        is_older = jobs.job_id[rows] < (job.job_id if job else math.inf)
        is_higher = (priorities > priority) | ((priorities == priority) & is_older)
        is_ahead = (tiers > tier) | ((tiers == tier) & is_higher)
        is_ahead[places >= 0] = ahead.mask[places[places >= 0]]
        found: Ints = rows[is_ahead]
        return found

    def turns(self, rows: Ints, rules: BackfillRecord) -> Ints:
        """Counts how often backfill tests these jobs: in each partition, and each task it plans."""
        jobs = self._jobs
        is_planned = jobs.planned_nodes.codes[rows] != jobs.planned_nodes.code("")
        tasks = np.where(is_planned, jobs.tasks[rows].clip(1, max(1, rules.max_job_array_resv)), 1)
        found: Ints = tasks * self._partition_counts[jobs.partition.codes[rows]]
        return found

    def partitions_of(self, which: Mask) -> set[str]:
        codes = np.flatnonzero(np.bincount(self._partition.codes[which])).tolist()
        return {name for code in codes for name in self._partition.values[code].split(",")}

    def _tiers_of(self, rows: Ints) -> Ints:
        jobs = self._jobs
        is_reserved = jobs.reservation.codes[rows] != jobs.reservation.code("")
        found: Ints = _RESERVED * is_reserved + jobs.partition.take(rows).map(self.tier_of, int)
        return found

    def _in_reservation(self, name: str) -> Mask:
        found: Mask = self._reservation == self._jobs.reservation.code(name)
        return found

    def in_partitions(self, wanted: frozenset[str]) -> Mask:
        if wanted not in self._in_partitions:
            found = self._partition.map(lambda names: not wanted.isdisjoint(names.split(",")))
            self._in_partitions[wanted] = found
        return self._in_partitions[wanted]


def _is_checked_with_nodes(code: str) -> bool:
    """Backfill finds a limit on resources only after it has spent a turn on the job's nodes."""
    reason = reasons.explain(code)
    return reason is not None and "TRES" in reason.limit


@dataclass(frozen=True, slots=True, eq=False)
class QueuedJobs:
    """This class selects some of the jobs in the queue."""

    queue: PendingQueue
    mask: Mask
    place: tuple[int, float] = (0, 0)  # the tier and priority of the job that they are ahead of

    def where(self, mask: Mask) -> "QueuedJobs":
        return QueuedJobs(self.queue, self.mask & mask)

    def among(self, rows: Collection[int]) -> "QueuedJobs":
        return self.where(self.queue.marks(rows))

    def without(self, rows: Collection[int]) -> "QueuedJobs":
        return self.where(~self.queue.marks(rows)) if rows else self

    def in_partition(self, name: str) -> "QueuedJobs":
        return self.where(self.queue.in_partitions(frozenset([name])))

    @property
    def tasks(self) -> int:
        return int(self.queue.task_count @ self.mask)

    def first(self, count: int | None = None) -> list[int]:
        """Returns rows of the snapshot's jobs, the highest priority first."""
        rows: list[int] = self.queue.rows[np.flatnonzero(self.mask)[:count]].tolist()
        return rows
