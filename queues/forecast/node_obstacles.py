"""This module says in words which jobs and reservations keep a candidate off its nodes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from queues import units
from queues.forecast import (
    attempts,
    node_table,
    preemption,
    shortages,
)
from queues.forecast.answer import (
    UNKNOWN,
    Obstacle,
    ObstacleType,
    clock,
    name_jobs,
)
from queues.forecast.earliest_start import Search, Start
from queues.forecast.node_table import NodeInfo
from queues.forecast.node_timeline import Booking
from queues.forecast.searches import Searches
from queues.models import Job
from queues.scheduler import hostlist


class NodeObstacles:
    """Each search that finds a later start than the one before it gives an obstacle."""

    def __init__(self, searches: Searches) -> None:
        self._searches, self.candidate = searches, searches.candidate
        self._view, self._now = self.candidate.view, self.candidate.view.now

    def before(self, begin: float, start: Start) -> Iterator[Obstacle]:
        if (ideal := self._searches.ideal_start).at > self._now:
            unreserved = self._searches.with_reservations.earliest(self._now)
            yield self._busy_nodes(unreserved if unreserved.at == ideal.at else ideal)
        free = self._searches.with_running_jobs.earliest(begin)
        if free.at == start.at or not free.allocation:
            return
        unreserved = self._searches.with_reservations.earliest(begin)
        if unreserved.at > free.at:
            yield from self._booked_nodes(self._searches.with_reservations, free, unreserved)
        if start.at > unreserved.at:
            yield from self._booked_nodes(self._searches.with_queue, unreserved, start)

    def _busy_nodes(self, start: Start) -> Obstacle:
        view, needs, pool = self._view, self.candidate.needs, self.candidate.pool
        describe = partial(shortages.of_busy_nodes, needs, pool, view.timeline)
        text = view.cached(("shortage", pool, needs), describe)
        text = " ".join(filter(None, (text, *attempts.restrictions(self.candidate))))
        if preemption.description(self.candidate, start):
            last: tuple[Job, ...] = ()
            text += f" There is room by {clock(start.at)}, once Slurm has preempted jobs for it."
        elif last := self._job_ending_at(start):
            rows = sorted(node.row for node in start.allocation)
            nodes = hostlist.compress(view.nodes[row].name for row in rows)
            where = f" on {nodes}" if len(nodes) < 60 else ""
            text += f" There is room{where} when {name_jobs(last)} ends, by {clock(start.at)}."
        elif start.allocation:
            text += f" There is room by {clock(start.at)}."
        else:
            text += " The jobs that hold them have no time limit, or are hidden from you."
        found = Obstacle(ObstacleType.RESOURCES, text, start.at, jobs=last, nodes=_names(start))
        if preemption.may_preempt_hidden_jobs(self.candidate):
            text += " Slurm may preempt hidden jobs for it."
            return replace(found, text=text, is_doubtful=True)
        return found

    def _job_ending_at(self, start: Start) -> tuple[Job, ...]:
        """Returns one job whose end frees the start's nodes, or none."""
        timeline = self._view.timeline
        rows = [row for node in start.allocation for row in timeline.jobs_ending(node, start.at)]
        return tuple(map(self._view.job, rows[:1]))

    def _booked_nodes(self, search: Search, wanted: Start, later: Start) -> Iterator[Obstacle]:
        """Yields the bookings on the nodes that the job would have had, and on those it gets."""
        duration_s, for_jobs = (
            self.candidate.duration_s,
            search is not self._searches.with_reservations,
        )
        in_the_way = [
            (booking, node)
            for node in wanted.allocation
            for booking in search.bookings(node)
            if booking.overlaps(wanted.at, duration_s) and for_jobs == (booking.job_row is not None)
        ]
        decisive = [
            (booking, node)
            for node in later.allocation
            for booking in search.bookings(node)
            if booking.end == later.at
        ]
        if not in_the_way:
            return
        last, node = min(decisive or in_the_way, key=lambda pair: pair[0].start)
        first, first_node = min(in_the_way, key=lambda pair: pair[0].start)
        text = self._describe(last, node)
        is_another = (first.reservation, first.job_row) != (last.reservation, last.job_row)
        if first.start < last.start and is_another:
            text = f"{self._describe(first, first_node)} {text}"
        if fits_s := self._searches.longest_time_s(wanted.at):
            then = "now" if wanted.at <= self._now else f"at {clock(wanted.at)}"
            text += f" A time limit of {units.duration(fits_s)} would fit {then}"
            has_limit = self.candidate.time_s == duration_s
            text += f"; it has {units.duration(duration_s)}." if has_limit else "."
        kind = ObstacleType.RESERVATION if last.job_row is None else ObstacleType.QUEUE
        jobs = (self._view.job(one.job_row) for one in (first, last) if one.job_row is not None)
        nodes = tuple(dict.fromkeys(node.name for _, node in in_the_way))
        name = last.reservation.name if last.reservation else ""
        yield Obstacle(kind, text, later.at, jobs=tuple(jobs), nodes=nodes, reservation=name)
        if not decisive and (ending := self._job_ending_at(later)):
            text = f"The next room is when {name_jobs(ending)} ends, by {clock(later.at)}."
            yield Obstacle(ObstacleType.RESOURCES, text, later.at, jobs=ending, nodes=_names(later))

    def _describe(self, booking: Booking, node: NodeInfo) -> str:
        has_begun, reservation = booking.start <= self._now, booking.reservation
        if booking.job_row is not None:
            when = "" if has_begun else f" from {clock(booking.start)}"
            job = name_jobs([self._view.job(booking.job_row)])
            if not self._view.cluster.scheduling.backfills:
                return f"This cluster starts jobs in strict order, and {job} goes first."
            return f"Slurm keeps {node}{when} for {job}, which is ahead of it."
        if reservation is None and booking.end != UNKNOWN:
            return f"{node} is out of service until {clock(booking.end)}."
        if reservation is None:
            return f"{node} {_why_absent(node)}."
        name = "Maintenance" if reservation.is_maintenance else f"Reservation {reservation}"
        until = "" if booking.end == UNKNOWN else f" until {clock(booking.end)}"
        if "TIME_FLOAT" in reservation.flags:
            ahead = units.duration(max(0, booking.start - self._now))
            return f"{name} keeps {node} for jobs that end within {ahead}."
        cores = reservation.cores_on.get(node.name)
        what = f"{units.counted(cores, 'core')} of {node}" if cores else str(node)
        if has_begun:
            return f"{name} holds {what}{until}."
        repeats = f" and {reservation.repeats}" if reservation.repeats else ""
        return f"{name} takes {what} from {clock(booking.start)}{until}{repeats}."


def _names(start: Start) -> tuple[str, ...]:
    return tuple(node.name for node in start.allocation)


def _why_absent(node: NodeInfo) -> str:
    if node_table.is_restarting(node.state):
        return "is restarting"
    if node_table.is_away(node.state):
        return "does not respond at the moment"
    return "is set aside for others"
