"""Whether and when a case would start, and all that stands in its way until then."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from queues import units
from queues.cache import Memo
from queues.forecast import blockers, jobs_ahead, priority, quotas, shortages
from queues.forecast.answer import UNKNOWN, Answer, Obstacle, ObstacleType, clock, named
from queues.forecast.candidates import Candidate
from queues.forecast.earliest_start import Search, Start
from queues.forecast.node_timeline import Booking, NodeTimeline
from queues.forecast.pending_queue import QueueFront
from queues.scheduler import hostlist
from queues.scheduler.records import Unreported
from queues.snapshot.census import natural_order
from queues.units import counted


class StartEstimator:
    """It searches three times: among running jobs, then with reservations, then with the queue.

    Whichever step puts the start off is a hindrance.
    """

    def __init__(self, candidate: Candidate) -> None:
        self.candidate, self._now = candidate, candidate.view.now
        self._let_in = jobs_ahead.open_to(candidate)
        self._bare = self._search("bare")

    def answer(self, after: float = 0) -> Answer:
        """`after` is when whatever else holds the job has passed."""
        candidate = self.candidate
        if found := blockers.of(candidate):
            # An option such as --time-min or --overcommit may be just what gets it by.
            is_sure = not any(one.startswith("--") for one in candidate.unread)
            if is_sure or any(
                one.kind not in (ObstacleType.LIMIT, ObstacleType.SHAPE) for one in found
            ):
                return Answer(tuple(found))
            return Answer(
                (*(replace(one, is_fatal=False) for one in found), *self._doubts(Start()))
            )
        if not blockers.placed(candidate):
            text = f"Some or all of the nodes of partition {candidate.partition} are hidden."
            return Answer((Obstacle(ObstacleType.OTHER, text),))
        held = list(self._own_reservation())
        opens = max([self._now, *(one.until for one in held)])
        likely = (
            self._reserved.earliest(opens).given or self._free.given or blockers.placed(candidate)
        )
        held += quotas.full(
            candidate, candidate.demand(likely), [slot.node.name for slot in likely]
        )
        begin = max([self._now, after, *(one.until for one in held)])
        # If that is not known, what would stand in the way today is still worth saying.
        start = self._full.earliest(opens if begin == UNKNOWN else begin)
        held += self._on_the_nodes(opens if begin == UNKNOWN else begin, start)
        doubts = list(self._doubts(start))
        return Answer(
            (*held, *doubts),
            UNKNOWN if doubts or begin == UNKNOWN else start.at,
            tuple(slot.node.name for slot in start.given),
            start.at <= self._now,
            tuple(self._notes(start)),
        )

    def starts_now(self) -> bool:
        """The same as its answer would say, but quickly where it does not."""
        return bool(self._reserved.at(self._now)) and self.answer().verdict == "now"

    def longest_time_s(self, start: float | None = None) -> int:
        """The longest time limit, in whole minutes, with which nothing is planned in its way."""
        at = self._now if start is None else start

        def is_too_long(minutes: int) -> bool:
            return not replace(self._full, duration_s=60 * minutes).at(at)

        minutes = range(1, int(self.candidate.duration_s // 60) + 1)
        return 60 * bisect.bisect_left(minutes, True, key=is_too_long)

    def _search(self, *differing: object, **more: Any) -> Search:
        """Cases that differ only in account, QOS or time have most answers in common."""
        candidate = self.candidate
        memo = candidate.view.memo(
            (candidate.needs, candidate.request.reservation, *differing), Memo
        )
        usual = (
            candidate.needs,
            candidate.pool,
            self._now,
            candidate.duration_s,
            candidate.most_cpus,
        )
        return Search(*usual, memo=memo, **more)

    @cached_property
    def _reserved(self) -> Search:
        blocks = partial(jobs_ahead.reserved, self.candidate.view, self._let_in)
        closures = jobs_ahead.closures(self.candidate, self._let_in)
        return self._search(self._let_in, blocks=blocks, closures=closures)

    @cached_property
    def _full(self) -> Search:
        plans, reserved = jobs_ahead.plans(self.candidate, self.ahead), self._reserved

        def blocks(slot: NodeTimeline) -> Sequence[Booking]:
            planned = plans.get(slot.node.name)
            return [*reserved.blocks(slot), *planned] if planned else reserved.blocks(slot)

        return self._search(self._let_in, id(plans), blocks=blocks, closures=reserved.closures)

    @cached_property
    def ahead(self) -> QueueFront:
        return priority.ahead(
            self.candidate,
            self.candidate.demand(self._free.given or blockers.placed(self.candidate)),
        )

    @cached_property
    def _free(self) -> Start:
        return self._bare.earliest(self._now)

    def _own_reservation(self) -> Iterator[Obstacle]:
        held = self.candidate.reservation
        if held and "FLEX" not in held.flags and (start := held.starts_at.timestamp()) > self._now:
            yield Obstacle(
                ObstacleType.RESERVATION, f"Its reservation {held} opens at {clock(start)}.", start
            )

    def _on_the_nodes(self, begin: float, start: Start) -> Iterator[Obstacle]:
        if self._free.at > self._now:
            yield self._busy(self._free)
        free = self._bare.earliest(begin)
        if free.at == start.at or not free.given:
            return
        clear = self._reserved.earliest(begin)
        if clear.at > free.at:
            yield from self._kept(self._reserved, free, clear)
        if start.at > clear.at:
            yield from self._kept(self._full, clear, start)

    def _busy(self, start: Start) -> Obstacle:
        needs, pool = self.candidate.needs, self.candidate.pool
        alike = pool.memo(
            ("free", needs.model),
            lambda: shortages.alike(pool.slots, lambda s: (s.size, s.rooms(needs.model)[0])),
        )
        describe = partial(
            shortages.describe, needs, alike, lambda s: s.rooms(needs.model)[0], " free"
        )
        text = self._bare.memo("shortfall", describe)
        last = [p.job for slot in start.given for end, p in slot.holders if end == start.at][:1]
        if last:
            names = sorted((slot.node.name for slot in start.given), key=natural_order)
            nodes = hostlist.compress(names)
            where = f" on {nodes}" if len(nodes) < 60 else ""
            text += f" There is room{where} when {named(last)} ends, by {clock(start.at)}."
        else:
            text += " The jobs that hold them have no time limit, or are hidden from you."
        return Obstacle(ObstacleType.RESOURCES, text, start.at, jobs=tuple(last))

    def _kept(self, search: Search, wanted: Start, later: Start) -> Iterator[Obstacle]:
        """What keeps the nodes that it would otherwise have had, and then keeps the others."""
        duration_s = self.candidate.duration_s
        blocks = [
            (block, slot)
            for slot in wanted.given
            for block in search.blocks(slot)
            if block.meets(wanted.at, duration_s) and (search is self._reserved) != bool(block.job)
        ]
        decisive = [
            (block, slot)
            for slot in later.given
            for block in search.blocks(slot)
            if block.end == later.at
        ]
        if not blocks:
            return
        block, slot = min(decisive or blocks, key=lambda pair: pair[0].start)
        text = _keeps(block, slot, self._now)
        first, its_slot = min(blocks, key=lambda pair: pair[0].start)
        if first.start < block.start and (first.reservation or first.job) != (
            block.reservation or block.job
        ):
            text = f"{_keeps(first, its_slot, self._now)} {text}"
        if fits_s := self.longest_time_s(wanted.at):
            then = "now" if wanted.at <= self._now else f"at {clock(wanted.at)}"
            text += f" A time limit of {units.duration(fits_s)} would fit {then}"
            text += (
                f"; it has {units.duration(duration_s)}."
                if self.candidate.time_s == duration_s
                else "."
            )
        kind = ObstacleType.QUEUE if block.job else ObstacleType.RESERVATION
        yield Obstacle(kind, text, later.at, jobs=tuple(filter(None, (first.job, block.job))))
        ending = [p.job for slot in later.given for end, p in slot.holders if end == later.at]
        if ending and not decisive:
            text = f"After that there is room when {named(ending[:1])} ends, by {clock(later.at)}."
            yield Obstacle(ObstacleType.RESOURCES, text, later.at, jobs=(ending[0],))

    def _doubts(self, start: Start) -> Iterator[Obstacle]:
        candidate, view = self.candidate, self.candidate.view
        if candidate.unread:
            yield Obstacle(
                ObstacleType.OTHER, f"Nodeglass cannot judge {', '.join(candidate.unread)}."
            )
        if start.at > self._now:
            return
        if any("PLANNED" in slot.node.flags for slot in start.given) and not view.knows_plans:
            text = "There is room, but Slurm keeps it for a waiting job. A short job may still fit."
            yield Obstacle(ObstacleType.QUEUE, text)
        if view.cluster.scheduling.backfills:
            return
        if first := (loose := jobs_ahead.unplanned(candidate, self.ahead)).first(3):
            who = named(first, loose.tasks)
            text = f"This cluster starts jobs in strict order, and {who} would go first."
            yield Obstacle(ObstacleType.QUEUE, text, jobs=tuple(first))

    def _notes(self, start: Start) -> Iterator[str]:
        candidate, view = self.candidate, self.candidate.view
        if any("POWERED_DOWN" in slot.node.flags for slot in start.given):
            yield "Its nodes have to boot first."
        held = candidate.reservation
        if held and start.given and start.at + candidate.duration_s > held.ends_at.timestamp():
            yield f"It would be stopped with its reservation, {clock(held.ends_at.timestamp())}."
        if start.given and start.at > self._now and not self._full.at(self._now):
            if count := jobs_ahead.unplanned(candidate, self.ahead).tasks:
                yield f"{counted(count, 'job')} ahead without a planned start could make it later."
            if view.cluster.scheduling.preempts:
                yield "Preemption could make it sooner."
        if "reservations" in view.access.identity.private:
            yield "Reservations and maintenance that you cannot see may be in its way."
        if (
            Unreported.DEFAULT_MEMORY in view.cluster.untold
            and candidate.needs.shape.memory_mib is None
        ):
            yield "This cluster's default memory is not known, so none is counted."
        if not view.sees_all_jobs:
            yield "Jobs that you cannot see may be ahead of it."
        own = (
            one
            for one in candidate.submitter.access.associations
            if one.account == candidate.request.account
        )
        if (
            any(map(candidate.submitter.limits.has_hidden_parents, own))
            and view.cluster.enforces_limits
        ):
            yield "The limits of the accounts above are hidden from you."


def _keeps(block: Booking, slot: NodeTimeline, now: float) -> str:
    held, until = block.reservation, "" if block.end == UNKNOWN else f" until {clock(block.end)}"
    if block.job:
        when = "" if block.start <= now else f" from {clock(block.start)}"
        return f"Slurm keeps {slot.node}{when} for {named([block.job])}, which is ahead of it."
    if held is None:
        return f"{slot.node} {_absence(slot)}."
    name = "Maintenance" if held.is_maintenance else f"Reservation {held}"
    if block.start <= now:
        return f"{name} holds {slot.node}{until}."
    turns = f" and {held.repeats}" if held.repeats else ""
    return f"{name} takes {slot.node} from {clock(block.start)}{until}{turns}."


def _absence(slot: NodeTimeline) -> str:
    if slot.is_restarting:
        return "is restarting"
    return "does not respond at the moment" if slot.is_away else "is set aside for others"
