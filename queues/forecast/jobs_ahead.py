"""This module finds the nodes that pending jobs of higher priority may take from a job."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from queues import units
from queues.forecast import backfill, quotas, recent_changes
from queues.forecast.answer import UNKNOWN, Obstacle, ObstacleType, name_jobs
from queues.forecast.backfill import Plans
from queues.forecast.candidates import Candidate
from queues.forecast.cluster_view import ClusterView
from queues.forecast.earliest_start import Start
from queues.forecast.node_steps import OVERDUE_S
from queues.forecast.node_table import NodeInfo
from queues.forecast.node_timeline import Booking
from queues.forecast.pending_queue import QueuedJobs
from queues.forecast.preemption import yielding_qos
from queues.limits.demand import A_YEAR_S
from queues.snapshot.tables import Names
from queues.units import counted

_ALWAYS = Booking(0, UNKNOWN)
_OLD_S = 300
_IN_ORDER = "This cluster starts jobs in strict order"


@dataclass(frozen=True, slots=True)
class PlansAhead:
    """This class holds the plans for the jobs that Slurm serves before a given job."""

    plans: Plans
    rows: frozenset[int]
    is_complete: bool  # whether all of those jobs were planned anew
    blocked: frozenset[str]  # the partitions in which the main scheduler stops before the job
    partitions: Names = field(compare=False)  # of each node
    shown: Plans = field(compare=False)  # those of Slurm's last pass

    def on(self, node: NodeInfo) -> list[Booking]:
        """Returns the bookings that keep the candidate off this node.

        Only backfill heeds its own plans, so they count only in partitions where the main scheduler
        has stopped.
        """
        found = self.plans.bookings.get(node.name, ())
        binds = found and not self.blocked.isdisjoint(self.partitions[node.row])
        return [one for one in found if one.job_row in self.rows and (binds or one.part)]

    def shown_on(self, node: NodeInfo) -> list[Booking]:
        """Returns Slurm's last plans for the jobs that still wait, though ours may differ."""
        if self.blocked.isdisjoint(self.partitions[node.row]):
            return []
        found, started = self.shown.bookings.get(node.name, ()), self.plans.started
        return [one for one in found if one.job_row in self.rows and one.job_row not in started]


def with_preemptors(candidate: Candidate, ahead: QueuedJobs) -> QueuedJobs:
    """Under preempt/qos, a job goes before any that it may preempt, whatever their priorities."""
    view, own = candidate.view, candidate.request.qos
    if view.cluster.scheduling.preempt_type != "qos":
        return ahead

    def reorder() -> QueuedJobs:
        qos, rows = view.snapshot.jobs.qos, view.queue.rows
        goes_first = qos.map(lambda name: own in yielding_qos(candidate.changed(qos=name)))[rows]
        yields = qos.isin(yielding_qos(candidate))[rows]
        return replace(ahead, mask=(ahead.mask | goes_first) & ~yields)

    return view.cached((ahead, own), reorder)


def plans(candidate: Candidate, ahead: QueuedJobs, *, has_room: bool) -> PlansAhead:
    """Returns the plans for the jobs ahead.

    The next backfill pass is simulated only if the request has room now, or there is no backfill.
    """
    view = candidate.view
    is_needed = has_room or not view.cluster.scheduling.backfills  # or else Slurm shows no plans
    found = backfill.next_pass(view) if is_needed else backfill.last_pass(view)

    def select() -> PlansAhead:
        rows = ahead.where(view.tested | view.queue.is_planned).first()
        released = [one for one in found.released if view.queue.outranks(one, ahead.place)]
        planned = frozenset(found.rows.intersection([*rows, *released]))
        blocked = view.queue.partitions_of(_waiting(view, ahead, found).mask)
        for row in planned.intersection(released) - found.started:
            blocked.update(view.snapshot.jobs.partition[row].split(","))
        if not (view.cluster.scheduling.backfills and view.sees_all_jobs):
            blocked = set(view.partitions)
        is_complete = view.sees_all_jobs and found.left_out.isdisjoint(rows)
        partitions, shown = view.snapshot.nodes.partitions, backfill.last_pass(view)
        return PlansAhead(found, planned, is_complete, frozenset(blocked), partitions, shown)

    return view.cached((found, ahead), select)


def doubts(
    candidate: Candidate, known: PlansAhead, node: NodeInfo
) -> Iterator[tuple[Booking, Obstacle]]:
    """Yields the bookings that may take a free node before Slurm reaches the candidate."""
    view, flags = candidate.view, node.state.flags

    def because(text: str, *rows: int) -> Obstacle:
        jobs = tuple(map(view.job, rows))
        text = text.format(node=node, job=jobs and name_jobs(jobs))
        return Obstacle(ObstacleType.QUEUE, text, jobs=jobs, nodes=(node.name,))

    if "PLANNED" in flags and not view.knows_plans:
        text = "There is room on {node}, but Slurm plans to give it to a pending job. "
        text += "This starts at once if it outranks that job, or would end before that starts."
        yield _ALWAYS, because(text)
    if _may_be_planned_unseen(view, node):
        text = "There is room on {node}, but this Slurm does not show if it keeps that for others."
        yield _ALWAYS, because(text)
    if _has_a_job_that_asked_to_share(candidate, node):
        text = "A job on {node} has --oversubscribe, for which this Slurm may keep others off it."
        yield _ALWAYS, because(text)
    if "COMPLETING" in flags:
        yield _ALWAYS, because("{node} is still clearing up after a job, and takes none till then.")
    if not known.is_complete and node.name in recent_changes.just_freed(view):
        text = "{node} has just come free. Slurm's next pass may give it to a job that is ahead."
        yield _ALWAYS, because(text)
    for one in known.on(node):
        if one.start > view.now and one.job_row is not None:
            sooner = one.start - view.cluster.scheduling.backfill.interval_s
            text = "It fits on {node} before {job} only if Slurm comes to it within seconds."
            yield replace(one, start=sooner), because(text, one.job_row)
    for one in known.shown_on(node):
        text = "Slurm's last pass kept {node} for {job}, and its next one may do so too."
        yield one, because(text, one.job_row or 0)
    for one in () if candidate.job else known.plans.bookings.get(node.name, ()):
        is_behind = one.job_row not in known.rows
        if is_behind and one.part and one.start <= view.now and one.job_row is not None:
            text = "There is room on {node}, but Slurm's next pass can start {job} there."
            yield one, because(text, one.job_row)


def _may_be_planned_unseen(view: ClusterView, node: NodeInfo) -> bool:
    """Before 24.11, only idle nodes get the flag PLANNED."""
    is_blind = not view.sees_all_jobs and view.cluster.version < "24.11"
    return is_blind and bool(view.snapshot.nodes.cpus_allocated[node.row])


def _has_a_job_that_asked_to_share(candidate: Candidate, node: NodeInfo) -> bool:
    """Says whether a job on the node asked to share it.

    In 24.11 that can keep other jobs off the node, even in a partition without OverSubscribe.
    """
    view, sharing = candidate.view, candidate.needs.oversubscription
    if not (sharing and view.cluster.version.startswith("24.11")):
        return False
    on_node = slice(*view.steps.first_placement[node.row : node.row + 2])
    has_asked = view.snapshot.placements.oversubscribe[on_node].any()
    return bool(has_asked) and sharing.partition not in sharing.allowing


def unforeseeable(candidate: Candidate, ahead: QueuedJobs, known: PlansAhead) -> Obstacle | None:
    """Says why the queue may take the room, whichever nodes that is on."""
    view, competitors = candidate.view, _competing_ahead(candidate, ahead)
    if view.now - view.read_at > _OLD_S and competitors.tasks:
        age = units.duration(view.now - view.read_at)
        return Obstacle(ObstacleType.QUEUE, f"There was room {age} ago, but other jobs wait too.")
    is_blind = not (view.cluster.scheduling.backfills or view.sees_all_jobs)
    if is_blind and view.snapshot.nodes.cpus_allocated[candidate.pool.rows].any():
        return Obstacle(ObstacleType.QUEUE, f"{_IN_ORDER}, and you cannot see who is ahead.")
    if not known.plans.untried:
        return None
    untried = competitors.among(known.plans.untried)
    return _behind(view, untried, "There is room, but Slurm has yet to try {}, ahead of it.")


def racing_for_limits(candidate: Candidate, known: PlansAhead, start: Start) -> Obstacle | None:
    """Says which jobs that the next pass starts would use up a limit's room for a new job."""
    if candidate.job or not known.plans.starting:
        return None
    found = quotas.filled_by(candidate, candidate.demand(start.allocation), known.plans.starting)
    if not found:
        return None
    jobs = tuple(map(candidate.view.job, found[1][:3]))
    text = f"{found[0].allowance}, and Slurm's next pass can give what is left to "
    text += f"{name_jobs(jobs, len(found[1]) - len(jobs))}."
    return Obstacle(ObstacleType.QUEUE, text, jobs=jobs)


def held_up(
    candidate: Candidate, ahead: QueuedJobs, known: PlansAhead, start: float
) -> Obstacle | None:
    """Returns an obstacle if backfill will not reach the job, which must then wait its turn."""
    view = candidate.view
    if start > view.now or not (cause := _why_not_backfilled(candidate, ahead)):
        return None

    def describe() -> Obstacle | None:
        waiting = _waiting(view, competitors, known.plans)
        planned = view.queue.rows[waiting.mask & view.queue.is_planned]
        last = np.fmax.reduce(view.snapshot.jobs.expected_start_s[planned], initial=0)
        until = max(float(last), view.now + OVERDUE_S) if last else UNKNOWN
        return _behind(view, waiting, cause + ", and {} would go first.", until)

    competitors = _competing_ahead(candidate, ahead)
    return view.cached((competitors, known.plans, cause), describe)


def backlog(
    candidate: Candidate, ahead: QueuedJobs, known: PlansAhead, start: float
) -> Obstacle | None:
    """Puts off a start that Slurm would not plan, by the work ahead that it has not planned."""
    view = candidate.view
    is_near = start <= view.now + view.cluster.scheduling.backfill.window_s
    if start <= view.now or (is_near and not _why_not_backfilled(candidate, ahead)):
        return None
    competitors = _competing_ahead(candidate, ahead)
    resource = "gres/gpu" if candidate.needs.shape.gpus else "cpu"
    key = competitors, known, candidate.partition.name, resource
    found = view.cached(key, lambda: _unplanned_work(candidate, competitors, known, resource))
    return found and replace(found, until=start + found.until)


def _unplanned_work(
    candidate: Candidate, competitors: QueuedJobs, known: PlansAhead, resource: str
) -> Obstacle | None:
    """The obstacle's end is counted from 0."""
    view, name = candidate.view, candidate.partition.name
    unplanned = competitors.in_partition(name).without(known.rows)
    each = resource, min(candidate.partition.max_time_s or A_YEAR_S, A_YEAR_S)
    work = view.shared((view.queue, each), lambda: view.queue.work(*each)).sum(where=unplanned.mask)
    if (delay_s := float(work) / max(1, view.pool(name).totals[resource])) < 60:
        return None
    text = f"Slurm has yet to plan {counted(unplanned.tasks, 'job')} ahead of it, enough to keep "
    text += f"partition {name} busy for {units.duration(delay_s)} more."
    first = tuple(map(view.job, unplanned.first(3)))
    return Obstacle(ObstacleType.QUEUE, text, delay_s, jobs=first)


def _waiting(view: ClusterView, jobs: QueuedJobs, plans: Plans) -> QueuedJobs:
    """Selects the jobs at which the main scheduler stops, because they cannot start yet."""
    rules = view.cluster.scheduling.backfill
    holds_up = view.cached("holds up", lambda: view.queue.holds_up(rules, view.now))
    return jobs.where(holds_up).without(plans.started)


def _behind(
    view: ClusterView, others: QueuedJobs, text: str, until: float = UNKNOWN
) -> Obstacle | None:
    if not (first := tuple(map(view.job, others.first(3)))):
        return None
    who = name_jobs(first, others.tasks - sum(job.task_count or 1 for job in first))
    return Obstacle(ObstacleType.QUEUE, text.format(who), until, jobs=first)


def _competing_ahead(candidate: Candidate, ahead: QueuedJobs) -> QueuedJobs:
    """Selects the jobs ahead that could want the same nodes."""
    view, place = candidate.view, (candidate.pool.partitions, candidate.request.reservation)
    competing = view.shared((view.queue, place), lambda: view.queue.competing_in(*place))
    return view.cached((ahead, place), lambda: ahead.where(competing))


def _why_not_backfilled(candidate: Candidate, ahead: QueuedJobs) -> str:
    """Says why the backfill scheduler would not come to the candidate, if it would not."""
    key = ahead, candidate.submitter, candidate.request.partition, candidate.request.account
    return candidate.view.cached(key, lambda: _depth_reached(candidate, ahead))


def _depth_reached(candidate: Candidate, ahead: QueuedJobs) -> str:
    view, request, user = candidate.view, candidate.request, candidate.submitter.user
    if not view.cluster.scheduling.backfills:
        return _IN_ORDER
    rules, jobs = view.cluster.scheduling.backfill, view.snapshot.jobs
    rows = view.cached(
        ("tested", ahead), lambda: view.queue.ahead_among(view.tested_rows, ahead, candidate.job)
    )
    is_own = jobs.user.codes[rows] == jobs.user.code(user)
    is_here = jobs.partition.codes[rows] == jobs.partition.code(request.partition)
    is_charged = is_own & (jobs.account.codes[rows] == jobs.account.code(request.account))
    turns = view.queue.turns(rows, rules)
    for most, which, whose in (
        (rules.max_job_user_part, is_own & is_here, " of a user in a partition"),
        (rules.max_job_part, is_here, " of a partition"),
        (rules.max_job_assoc, is_charged, " of a user in an account"),
        (rules.max_job_user, is_own, " of a user"),
        (rules.max_job_test, True, ""),
    ):
        if 0 < most <= (turns * which).sum():
            return f"Slurm looks for gaps only for the first {counted(most, 'job')}{whose}"
    return ""
