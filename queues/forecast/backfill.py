"""This module works out what Slurm will plan for the waiting jobs at its next pass.

The plans that Slurm shows are from its last pass. Each stands unless something has changed on
the nodes that it has or would now get, because Slurm knows more about a job than is told.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from queues.forecast import blockers, preemption, quotas, reservations
from queues.forecast.backfill_map import BackfillMap, Period, Plan, Units
from queues.forecast.best_fit import BestFit
from queues.forecast.candidates import REQUEST_FIELDS, Candidate, request_of
from queues.forecast.cluster_view import ClusterView
from queues.forecast.node_table import Capacity
from queues.forecast.node_timeline import Booking
from queues.forecast.recent_changes import Changes, is_a_limit
from queues.limits.demand import A_YEAR_S, Demand
from queues.models import Job
from queues.scheduler import hostlist
from queues.scheduler.sbatch_options import Request
from queues.snapshot.columns import Ints

_PLANS_LAST_S = 30
# The larger a cluster is, the fewer jobs are planned anew, so that the work stays the same.
_WORK, _MIN_TURNS = 1_000_000, 20


@dataclass(frozen=True, eq=False)
class Plans:
    """Plans hold the backfill scheduler's bookings. They are shared, so never change them."""

    bookings: dict[str, tuple[Booking, ...]] = field(default_factory=lambda: defaultdict(tuple))
    rows: set[int] = field(default_factory=set)  # of the jobs that have bookings
    started: set[int] = field(default_factory=set)  # of the jobs that start with all their tasks
    left_out: set[int] = field(default_factory=set)  # of those that there was no time to plan
    untried: set[int] = field(default_factory=set)  # of those left out that may yet start at once
    released: set[int] = field(default_factory=set)  # of those that a limit may no longer hold
    starting: list[tuple[int, Demand]] = field(default_factory=list)  # each task that starts now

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
    """Simulates the next backfill pass.

    Jobs are planned with the limits that the viewer sees, which matters under PrivateData.
    """
    identity = view.access.identity
    context = view.cluster.revision, view.now // _PLANS_LAST_S, *view.reservations
    key = next_pass, context, identity.private and identity
    return view.shared(key, lambda: _Pass(view).run())


def _duration_s(view: ClusterView, row: int) -> float:
    jobs = view.snapshot.jobs
    if (limit := jobs.time_limit_s.item(row)) > 0:
        return float(min(limit, A_YEAR_S))
    partition = view.partitions.get(jobs.partition[row].partition(",")[0])
    return min((partition and partition.max_time_s) or A_YEAR_S, A_YEAR_S)


class _Pass:
    def __init__(self, view: ClusterView) -> None:
        self._view, self._now, self._changes = view, view.now, Changes(view)
        self._plans = Plans(released=self._changes.released)
        self._rules = view.cluster.scheduling.backfill
        size = len(view.nodes) + len(view.snapshot.placements)
        self._turns_left = max(_MIN_TURNS, _WORK // (size + 1000))
        self._tasks_started = Counter[int]()
        self._starts_of = Counter[str]()  # by user
        self._planned_in = Counter[str]()

    def run(self) -> Plans:
        view, jobs = self._view, self._view.snapshot.jobs
        entries = list(self._entries())
        pks = jobs.id[[row for row, _ in entries[: self._turns_left]]].tolist()
        loaded = view.jobs.only(*REQUEST_FIELDS, "user").in_bulk(pks)
        has_magnetic = any("MAGNETIC" in one.flags for one in view.reservations.values())
        for row, partition in entries:
            if row in self._plans.started:
                continue
            if self._turns_left <= 0 or not (job := loaded.get(jobs.id.item(row))):
                self._leave_out(row)
                continue
            other = Candidate(view, view.viewer, self._request(job, row, partition), job)
            for one in reservations.alternatives(self._as_owner(other) if has_magnetic else other):
                if row not in self._plans.started and not reservations.closed(one, self._now):
                    self._consider(row, one)
        return self._plans

    def _request(self, job: Job, row: int, partition: str) -> Request:
        """Slurm does not tell if a job may take more nodes than it counts, but it may show that."""
        request, planned = request_of(job, partition), self._view.snapshot.jobs.planned_nodes[row]
        shape, most = request.shape, request.shape.max_nodes or 0
        if shape.may_spread and (shape.min_nodes == 1 < most or hostlist.count(planned) > most):
            return replace(request, shape=replace(shape, max_nodes=None))
        return request

    def _leave_out(self, row: int) -> None:
        view, jobs, plans = self._view, self._view.snapshot.jobs, self._plans
        if row in plans.rows or row in plans.released:
            return
        plans.left_out.add(row)
        if (start := self._shown_start(row)) and jobs.planned_nodes[row]:
            booking = Booking(start, start + _duration_s(view, row), job_row=row)
            plans.add(hostlist.expand(jobs.planned_nodes[row]), booking, row)
        elif jobs.eligible_s[row] >= self._changes.since:
            plans.untried.add(row)

    def _entries(self) -> Iterator[tuple[int, str]]:
        """Yields each job once for each of its partitions, in the order that Slurm tries them."""
        view, queue, jobs = self._view, self._view.queue, self._view.snapshot.jobs
        entries = [
            (not jobs.reservation[row], -view.partitions[name].priority_tier, rank, row, name)
            for row in {
                *queue.all.where(view.tested | queue.is_planned).first(),
                *self._plans.released,
            }
            for rank in [jobs.queue_rank.item(row)]
            for name in jobs.partition[row].split(",")
            if name in view.partitions
        ]
        return (entry[3:] for entry in sorted(entries))

    def _consider(self, row: int, other: Candidate) -> None:
        """Starts as many of a job's tasks as fit now, and books nodes for the next."""
        view, jobs, changes = self._view, self._view.snapshot.jobs, self._changes
        pool, duration_s = other.pool.available, _duration_s(view, row)
        if view.cluster.scheduling.backfills:
            duration_s = min(duration_s, other.request.min_time_s or duration_s)
        tasks = self._runnable_tasks(row) - self._tasks_started[row]
        shown = self._shown_plan(row, pool)
        if not shown and "," in jobs.partition[row] and blockers.of(self._as_owner(other)):
            return
        gaps = self._map.gaps(let_in := reservations.open_to(other), lambda: self._reserved(let_in))
        stands = shown and (gaps.free(shown.at, duration_s) & ~changes.is_taken)[shown.rows].all()
        is_quiet = not (changes.is_freed[pool].any() or changes.follows_a_cancelled(row))
        is_sure = stands and is_quiet and tasks == 1 and not is_a_limit(jobs.reason[row])
        is_sure = is_sure or (shown and _counts_on_preempting(other, shown))
        if shown and (is_sure or _is_beyond_the_map(other, jobs.het_job_id[row])):
            self._book(row, other, shown, duration_s)
            return
        if is_quiet and tasks == 1 and changes.was_passed_over(row):
            return
        room, booked = self._units(other), 0
        for _ in range(tasks):
            if self._turns_left <= 0:
                self._plans.untried.update([] if booked else [row])
                return
            self._turns_left -= 1
            if not view.cluster.scheduling.backfills:
                if self._go_in_turn(row, other, self._map.first_fit(room, gaps, duration_s)):
                    room = self._units(other)
                    continue
                return
            latest = self._now + self._rules.window_s * self._may_book(row, other)
            plan = self._map.plan(room, gaps, duration_s, latest)
            if plan and self._is_over_a_limit(row, other, plan):
                return
            # Slurm shows only one plan for all the tasks and partitions of a job.
            if tasks == 1 and bool(shown) == bool(jobs.planned_nodes[row]):
                # Any job's end changes which nodes Slurm takes, but only room makes a start sooner.
                is_redone = plan and shown and not is_quiet and plan.at >= shown.at
                is_redone = is_redone and not other.selection.topology
                if (stands or not shown) and not (is_redone or self._is_new(row, plan)):
                    plan = shown
                elif shown and not (plan and _is_same(plan, shown, self._rules.resolution_s)):
                    changes.is_freed[shown.rows] = True
            if plan and plan is not shown and plan.at <= self._now:
                self._start(row, other, plan, duration_s)
                room = self._units(other)
                continue
            if plan:
                self._book(row, other, plan, duration_s)
            if not plan or (booked := booked + 1) >= self._rules.max_job_array_resv:
                return
        if not booked:
            self._plans.started.add(row)

    def _go_in_turn(self, row: int, other: Candidate, plan: Plan | None) -> bool:
        """Schedules a job as Slurm does without backfill.

        A job that has to wait then blocks its partition's nodes, or else the nodes that it names.
        """
        view = self._view
        if plan is None or (plan.at <= self._now and self._is_over_a_limit(row, other, plan)):
            return False
        if plan.at > self._now:
            names_all = len(other.needs.required) >= other.needs.min_nodes
            is_passed = view.snapshot.jobs.reason[row].startswith("ReqNodeNotAvail")
            rows = plan.rows if names_all or is_passed else view.pool(other.partition.name).rows
            self._map.keep(rows, 0, plan.at)
            self._plans.add(
                view.snapshot.nodes.name.at(rows), Booking(0, plan.at, job_row=row), row
            )
        self._start(row, other, plan, _duration_s(view, row))
        return True

    def _is_new(self, row: int, plan: Plan | None) -> bool:
        """Says whether this plan may have become possible only after Slurm's last pass."""
        changes = self._changes
        if plan is None:
            return False
        is_known = self._view.snapshot.jobs.planned_nodes[row] or changes.was_passed_over(row)
        is_freed = bool(changes.is_freed[plan.rows].any())
        return not is_known or is_freed or changes.follows_a_cancelled(row)

    def _units(self, other: Candidate) -> Units:
        needs, pool, timeline, ready = other.needs, other.pool.available, self._view.timeline, None
        if timeline.free(needs)[0] is not self._view.steps.cpus:  # it needs more than the map has
            ready = timeline.first_free(pool, Capacity(1, 0, 0), needs)
        return self._map.units(BestFit(other), pool, ready)

    def _is_over_a_limit(self, row: int, other: Candidate, plan: Plan) -> bool:
        """Says whether a limit holds the job back.

        Slurm reserves no nodes for such a job, although its reason may not name the limit.
        """
        view, jobs = self._view, self._view.snapshot.jobs
        user, is_in_doubt = jobs.user[row], is_a_limit(jobs.reason[row]) or plan.at <= self._now
        is_in_doubt = is_in_doubt or not jobs.planned_nodes[row] or self._starts_of[user] > 0
        if not (is_in_doubt and (view.cluster.enforces_limits or other.licenses)):
            return False
        other = self._as_owner(other)
        return quotas.headroom(other, self._demand(other, plan)) <= self._starts_of[user]

    def _demand(self, other: Candidate, plan: Plan) -> Demand:
        nodes = map(self._view.nodes.__getitem__, plan.rows.tolist())
        return other.demand(dict(zip(nodes, plan.shares(other.needs), strict=True)))

    def _as_owner(self, other: Candidate) -> Candidate:
        """Returns the candidate with its owner's limits, which are slow to read for every job."""
        user = other.job.user if other.job else other.submitter.user
        return replace(other, submitter=self._view.submitter(user))

    def _start(self, row: int, other: Candidate, plan: Plan, duration_s: float) -> None:
        self._tasks_started[row] += 1
        if plan.at <= self._now and self._view.cluster.enforces_limits:
            self._plans.starting.append((row, self._demand(other, plan)))
        self._starts_of[self._view.snapshot.jobs.user[row]] += 1
        self._changes.is_taken[plan.rows] = True
        parts = self._map.start(other.needs, plan, duration_s)
        for name, part in zip(self._view.snapshot.nodes.name.at(plan.rows), parts, strict=True):
            booking = Booking(plan.at, plan.at + duration_s, job_row=row, part=part)
            self._plans.add([name], booking, row)

    def _book(self, row: int, other: Candidate, plan: Plan, duration_s: float) -> None:
        self._planned_in[other.partition.name] += 1
        booking = Booking(*self._map.book(plan.rows, plan.at, duration_s), job_row=row)
        self._plans.add(self._view.snapshot.nodes.name.at(plan.rows), booking, row)

    def _may_book(self, row: int, other: Candidate) -> bool:
        view, rules, jobs = self._view, self._rules, self._view.snapshot.jobs
        qos = view.viewer.limits.qos_named(other.request.qos)
        return not (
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


def _is_beyond_the_map(other: Candidate, het_job_id: float) -> bool:
    """Says whether the job's placement depends on something that the backfill map ignores."""
    selection, rule = other.selection, other.selection.topology
    is_bound = selection.is_contiguous or selection.counts or (rule and rule.segment)
    return bool(is_bound or other.not_modelled or other.licenses or not np.isnan(het_job_id))


def _counts_on_preempting(other: Candidate, shown: Plan) -> bool:
    """Says whether Slurm has planned a job for nodes that will not have come free by then."""
    if not preemption.preemptees(other):
        return False
    view, needs = other.view, other.needs
    least = needs.takes(view.nodes.hardware(shown.rows.item(0)), needs.least)
    return bool(view.timeline.first_free(shown.rows, least, needs).max() > shown.at + 60)


def _is_same(one: Plan, other: Plan, within_s: float) -> bool:
    return abs(one.at - other.at) < within_s and np.array_equal(np.sort(one.rows), other.rows)
