"""This module works out what Slurm will plan for the waiting jobs at its next pass.

The plans that Slurm shows are from its last pass. Each stands unless something has changed on
the nodes that it has or would now get, because Slurm knows more about a job than is told.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from queues.forecast import reservations
from queues.forecast.answer import moment
from queues.forecast.backfill_map import BackfillMap, Period, Plan
from queues.forecast.candidates import REQUEST_FIELDS, Candidate, request_of
from queues.forecast.cluster_view import ClusterView
from queues.forecast.node_timeline import Booking
from queues.limits.demand import A_YEAR_S
from queues.models import Job
from queues.scheduler import hostlist
from queues.snapshot.columns import Ints, Mask

_PLANS_LAST_S = 30
_MAX_ENDED = 2000
# The larger a cluster is, the fewer jobs are planned anew, so that the work stays the same.
_WORK, _MIN_PLANNED = 1_000_000, 20


@dataclass(frozen=True, eq=False)
class Plans:
    """Requests share these, so nothing may change them once they are worked out."""

    bookings: dict[str, tuple[Booking, ...]] = field(default_factory=lambda: defaultdict(tuple))
    rows: set[int] = field(default_factory=set)  # of the jobs that have bookings
    started: set[int] = field(default_factory=set)  # of the jobs that start with all their tasks
    left_out: set[int] = field(default_factory=set)  # of those that there was no time to plan

    def add(self, names: list[str], booking: Booking, row: int) -> None:
        self.rows.add(row)
        for name in names:
            self.bookings[name] += (booking,)


def last_pass(view: ClusterView) -> Plans:
    """Returns the plans that Slurm shows."""

    def read() -> Plans:
        plans, jobs = Plans(), view.snapshot.jobs
        for row in view.queue.all.where(view.queue.is_planned).first():
            if (start := max(jobs.expected_start_s.item(row), view.now)) >= view.now:  # or NaN
                booking = Booking(start, start + _duration_s(view, row), job_row=row)
                plans.add(hostlist.expand(jobs.planned_nodes[row]), booking, row)
        return plans

    return view.shared((last_pass, view.queue, view.now // _PLANS_LAST_S), read)


def next_pass(view: ClusterView) -> Plans:
    """Jobs are planned with the limits that the viewer sees, which matters under PrivateData."""
    identity = view.access.identity
    context = view.cluster.revision, view.now // _PLANS_LAST_S, *view.reservations
    return view.shared((next_pass, context, identity.private and identity), _Pass(view).run)


def changed_since(view: ClusterView) -> float:
    """Returns the time after which a change may have come too late for Slurm's last pass."""
    return view.read_at - 2 * view.cluster.scheduling.backfill.interval_s - 1


def just_freed(view: ClusterView) -> frozenset[str]:
    """Names the nodes that a job has left since then, which every viewer can see happen."""
    names = (name for nodes, _ in _just_ended(view) for name in hostlist.expand(nodes))
    return view.cluster.shared(just_freed, lambda: frozenset(names))


def _just_ended(view: ClusterView) -> list[tuple[str, str]]:
    ended = view.cluster.jobs.filter(over_at__gte=moment(changed_since(view)))
    rows = ended.values_list("nodelist", "account")[:_MAX_ENDED]
    return view.cluster.shared(_just_ended, lambda: list(rows))


def _duration_s(view: ClusterView, row: int) -> float:
    jobs = view.snapshot.jobs
    if (limit := jobs.time_limit_s.item(row)) > 0:
        return float(min(limit, A_YEAR_S))
    partition = view.partitions.get(jobs.partition[row].partition(",")[0])
    return min((partition and partition.max_time_s) or A_YEAR_S, A_YEAR_S)


class _Pass:
    def __init__(self, view: ClusterView) -> None:
        self._view, self._now, self._plans = view, view.now, Plans()
        self._rules = view.cluster.scheduling.backfill
        self._tasks_started = Counter[int]()
        self._planned_in = Counter[str]()
        self._closed: set[str] = set()  # without backfill: the partitions in which a job waits

    def run(self) -> Plans:
        view, jobs = self._view, self._view.snapshot.jobs
        entries = list(self._entries())
        most = max(_MIN_PLANNED, _WORK // (len(view.nodes) + len(view.snapshot.placements) + 1000))
        pks = jobs.id[[row for row, _ in entries[:most]]].tolist()
        loaded = view.jobs.only(*REQUEST_FIELDS, "user").in_bulk(pks)
        for row, partition in entries[:most]:
            job = loaded.get(jobs.id.item(row))  # it may be gone since the snapshot was taken
            if job and row not in self._plans.started and partition not in self._closed:
                self._consider(row, self._candidate(job, partition))
        for row in dict.fromkeys(row for row, _ in entries[most:]):
            if row not in self._plans.rows:
                self._plans.left_out.add(row)
                if start := self._shown_start(row):
                    booking = Booking(start, start + _duration_s(view, row), job_row=row)
                    self._plans.add(hostlist.expand(jobs.planned_nodes[row]), booking, row)
        return self._plans

    def _entries(self) -> Iterator[tuple[int, str]]:
        """Yields each job once for each of its partitions, in the order that Slurm tries them."""
        view, queue, jobs = self._view, self._view.queue, self._view.snapshot.jobs
        entries = [
            (not jobs.reservation[row], -view.partitions[name].priority_tier, rank, row, name)
            for row in queue.all.where(view.tested | queue.is_planned).first()
            for rank in [jobs.queue_rank.item(row)]
            for name in jobs.partition[row].split(",")
            if name in view.partitions
        ]
        return (entry[3:] for entry in sorted(entries))

    def _candidate(self, job: Job, partition: str) -> Candidate:
        view = self._view
        is_personal = any("MAGNETIC" in one.flags for one in view.reservations.values())
        submitter = view.submitter(job.user) if is_personal else view.viewer
        return Candidate(view, submitter, request_of(job, partition), job)

    def _consider(self, row: int, other: Candidate) -> None:
        """Starts as many of a job's tasks as fit now, and books nodes for the next."""
        view, rules, jobs = self._view, self._rules, self._view.snapshot.jobs
        duration_s, pool = _duration_s(view, row), other.pool.available
        tasks = self._runnable_tasks(row) - self._tasks_started[row]
        shown = self._shown_plan(row, pool)
        is_odd = other.not_modelled or other.licenses or not np.isnan(jobs.het_job_id[row])
        if shown and (is_odd or (tasks == 1 and not self._is_changed[pool].any())):
            self._book(row, other, shown, duration_s)
            return
        # Slurm has had time to plan this job, and may have had its reasons not to.
        is_passed_over = jobs.eligible_s[row] < changed_since(view) and view.knows_plans
        is_passed_over &= not jobs.planned_nodes[row]
        gaps = self._map.gaps(let_in := reservations.open_to(other), lambda: self._reserved(let_in))
        room, booked = self._map.room(other.needs, pool), 0
        for _ in range(min(tasks, len(pool) * 64)):
            latest = self._now + rules.window_s * self._may_book(row, other)
            plan = self._map.plan(room, gaps, duration_s, latest)
            rows = np.concatenate([one.rows for one in (plan, shown) if one] or [pool[:0]])
            if not self._is_changed[rows].any():
                if shown and tasks == 1:
                    plan = shown
                elif plan and plan.at > self._now and is_passed_over:
                    plan = None
            elif not (plan and shown and _is_same(plan, shown, rules.resolution_s)):
                self._is_changed[rows] = True
            if plan and plan.at <= self._now and plan is not shown:
                self._start(row, other, plan, duration_s)
                room = self._map.room(other.needs, pool)
                continue
            if not view.cluster.scheduling.backfills:
                self._closed |= other.pool.partitions
            if plan:
                self._book(row, other, plan, duration_s)
            if not plan or (booked := booked + 1) >= rules.max_job_array_resv:
                return
        if not booked:
            self._plans.started.add(row)

    def _start(self, row: int, other: Candidate, plan: Plan, duration_s: float) -> None:
        self._tasks_started[row] += 1
        self._is_changed[plan.rows] = True
        parts = self._map.start(other.needs, plan, duration_s)
        for name, part in zip(self._view.snapshot.nodes.name.at(plan.rows), parts, strict=True):
            booking = Booking(self._now, self._now + duration_s, job_row=row, part=part)
            self._plans.add([name], booking, row)

    def _book(self, row: int, other: Candidate, plan: Plan, duration_s: float) -> None:
        self._planned_in[other.partition.name] += 1
        booking = Booking(*self._map.book(plan.rows, plan.at, duration_s), job_row=row)
        self._plans.add(self._view.snapshot.nodes.name.at(plan.rows), booking, row)

    def _may_book(self, row: int, other: Candidate) -> bool:
        view, rules, jobs = self._view, self._rules, self._view.snapshot.jobs
        qos = view.viewer.limits.qos_named(other.request.qos)
        return view.cluster.scheduling.backfills and not (
            (qos and "NoReserve" in qos.flags)
            or jobs.priority[row] < rules.min_prio_reserve
            or self._now - jobs.eligible_s[row] < rules.min_age_reserve_s
            or 0 < rules.job_part_count_reserve <= self._planned_in[other.partition.name]
            or (rules.one_resv_per_job and row in self._plans.rows and jobs.tasks[row] == 1)
        )

    def _runnable_tasks(self, row: int) -> int:
        jobs = self._view.snapshot.jobs
        if not (throttle := re.search(r"%([1-9][0-9]*)\]", jobs.display_id(row))):
            return int(jobs.tasks[row])
        running = np.count_nonzero(jobs.is_holding & (jobs.array_job_id == jobs.array_job_id[row]))
        return int(min(jobs.tasks[row], int(throttle[1]) - running))

    def _shown_start(self, row: int) -> float | None:
        start = self._view.snapshot.jobs.expected_start_s.item(row)
        return None if np.isnan(start) else float(max(start, self._now))

    def _shown_plan(self, row: int, pool: Ints) -> Plan | None:
        """Slurm shows one plan of a job, which is that of the partition where it is soonest."""
        jobs, name = self._view.snapshot.jobs, self._view.snapshot.nodes.name
        rows = np.flatnonzero(name.isin(hostlist.expand(jobs.planned_nodes[row])))
        start = self._shown_start(row)
        is_here = "," not in jobs.partition[row] or np.isin(rows, pool).all()
        return Plan(start, rows, rows[:0]) if start and len(rows) and is_here else None

    def _reserved(self, let_in: frozenset[str]) -> list[Period]:
        view, horizon = self._view, self._now + self._rules.window_s + A_YEAR_S
        return [
            (np.flatnonzero(view.named(one.node_names.difference(one.cores_on))), *period)
            for name, one in view.reservations.items()
            if name not in let_in
            for period in ((b.start, b.end) for b in view.occurrences[name] if b.start < horizon)
        ]

    @cached_property
    def _map(self) -> BackfillMap:
        view = self._view
        return BackfillMap(view.nodes, view.steps, view.gpu_models, view.now, self._rules)

    @cached_property
    def _is_changed(self) -> Mask:
        """Marks the nodes that are not as they were at this point of the last pass."""
        view, jobs = self._view, self._view.snapshot.jobs
        if not view.sees_all_jobs:
            return np.zeros(len(view.nodes), np.bool_)
        if any(not nodes for nodes, _ in _just_ended(view)):  # a job was cancelled as it waited
            return np.ones(len(view.nodes), np.bool_)
        placements, found = (
            view.snapshot.placements,
            view.snapshot.nodes.name.isin(just_freed(view)),
        )
        found[placements.node[jobs.started_s[placements.job] >= changed_since(view)]] = True
        return found


def _is_same(one: Plan, other: Plan, within_s: float) -> bool:
    return abs(one.at - other.at) < within_s and np.array_equal(np.sort(one.rows), other.rows)
