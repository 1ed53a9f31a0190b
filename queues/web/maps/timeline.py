"""This module works out what becomes free when, if each job runs to its limit and none starts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from html import escape

import numpy as np
from django.utils.safestring import SafeString

from queues import formatting
from queues.access import visibility
from queues.capacity.classes import UNTYPED, Resource, Use
from queues.capacity.occupancy import Occupancy
from queues.capacity.segments import Segments, deadlines_s
from queues.models import Reservation
from queues.snapshot.columns import Floats, Ints, Mask, group_by
from queues.snapshot.tables import Jobs, Snapshot
from queues.web.charts.axes import TimeAxis

# Each horizon has a number of minutes in a step, and a number of steps.
_STEPS = {"6h": (5, 72), "1d": (20, 72), "3d": (60, 72), "7d": (120, 84), "14d": (240, 84)}
_JOBS_NAMED, _JOBS_HIGHLIGHTED = 3, 50
_MIN_HEIGHT = 5  # This is in percent, so that one GPU of many can be seen.


@dataclass(frozen=True, slots=True)
class Span:
    """A span is one occurrence of a reservation. Its place and width are in percent."""

    starts_at: datetime
    ends_at: datetime
    at: float
    width: float


@dataclass(frozen=True)
class Lane:
    """A lane is the timeline of one GPU model, or of all CPUs or memory."""

    title: str
    total: int
    free_now: int
    steps: list[tuple[str, str]]  # Each has its HTML before and after the ids of its jobs.
    ending: Ints  # Each row has a step, and the lead id of a job that ends in it.
    maintenance: list[Span]

    def render(self, listed: Sequence[int]) -> SafeString:
        """Pointing at a step highlights its jobs, so it names those that are on the page."""
        ids = defaultdict(list)
        for step, lead_id in self.ending[np.isin(self.ending[:, 1], listed)].tolist():
            ids[step].append(str(lead_id))
        steps = (start + " ".join(ids[step]) + end for step, (start, end) in enumerate(self.steps))
        return SafeString("".join(steps))


class Timeline:
    def __init__(
        self,
        occupancy: Occupancy,
        resource: Resource,
        segments: Segments,
        entries: Ints,
        horizon: str,
        now: datetime,
    ) -> None:
        """`entries` index the segments' holder arrays, in the order in which the map draws them."""
        minutes, self._count = _STEPS[horizon]
        self._step, self._resource = timedelta(minutes=minutes), resource
        start = now - timedelta(seconds=now.timestamp() % self._step.total_seconds())
        self.axis = TimeAxis(start, start + self._count * self._step)
        self.ticks = self.axis.ticks
        self._ends = [start + (step + 1) * self._step for step in range(self._count)]
        self._end_texts = list(map(formatting.clocks(), self._ends))

        snapshot, access = occupancy.snapshot, occupancy.access
        names = snapshot.nodes.name
        self.reservations = {
            one: list(self._spans(one))
            for one in visibility.visible_reservations(access)
            if one.ends_at > now and one.starts_at < self.axis.end
            if not one.node_names.isdisjoint(names.at(occupancy.rows))
        }
        # A reservation of single cores leaves its nodes open.
        blocking = {
            one: names.isin(one.node_names) & ~names.isin(one.cores_on)
            for one in self.reservations
            if not access.may_use(one)
        }
        self.lanes = sorted(
            self._lanes(occupancy, segments, entries, blocking),
            key=lambda lane: (-lane.total, lane.title),
        )

    def _spans(self, reservation: Reservation) -> Iterator[Span]:
        for start, end in reservation.occurrences(self.axis.end):
            left, right = self.axis.place(start), self.axis.place(end)
            yield Span(start, end, left, round(max(0.3, right - left), 3))

    def _lanes(
        self,
        occupancy: Occupancy,
        segments: Segments,
        entries: Ints,
        blocking: dict[Reservation, Mask],
    ) -> Iterator[Lane]:
        snapshot, node, amount = occupancy.snapshot, segments.node, segments.amount
        since_start_s = _free_by_s(snapshot, segments) - self.axis.start.timestamp()
        step = np.ceil(since_start_s / self._step.total_seconds()) - 1
        step = step.clip(0, self._count).astype(np.int64)
        group, blockers = _group_nodes(len(snapshot.nodes), blocking)
        # What a reservation keeps now is free in every step that the reservation does not cover.
        has_blocker = np.array(list(map(bool, blockers)), bool)[group]
        step[has_blocker[node] & (segments.use == Use.RESERVED.code)] = 0
        is_freed = occupancy.idle.is_open[node] & (step < self._count)
        is_unblocked = np.array(list(map(self._unblocked_steps, blockers)))
        cell = group[node] * self._count + step

        for title, is_here in self._lane_masks(snapshot, segments):
            freed = is_freed & is_here
            gains = np.bincount(cell[freed], amount[freed], is_unblocked.size)
            gains = gains.reshape(is_unblocked.shape)
            free = (gains.cumsum(axis=1) * is_unblocked).sum(axis=0).astype(np.int64).tolist()
            total = int(amount[is_here].sum())
            free_now = int(amount[is_here & (segments.use == Use.USABLE.code)].sum())
            ending = entries[freed[segments.holder_segment[entries]]]
            jobs = self._by_step(segments.holder_job[ending], step[segments.holder_segment[ending]])
            met = {one for index in np.flatnonzero(gains.any(axis=1)) for one in blockers[index]}
            works = (one for one in blocking if one in met and one.is_maintenance)
            steps = self._steps(title, total, [free_now, *free], snapshot.jobs, jobs)
            spans = [span for one in works for span in self.reservations[one]]
            yield Lane(title, total, free_now, list(steps), _lead_ids(snapshot.jobs, jobs), spans)

    def _unblocked_steps(self, blockers: Sequence[Reservation]) -> list[bool]:
        spans = [span for one in blockers for span in self.reservations[one]]
        return [not any(one.starts_at < end <= one.ends_at for one in spans) for end in self._ends]

    def _lane_masks(self, snapshot: Snapshot, segments: Segments) -> Iterator[tuple[str, Mask]]:
        """Yields each lane's title, and a mask of its segments."""
        if self._resource == Resource.GPU:
            titles = snapshot.gpus.model.recode(lambda one: formatting.model_name(one or UNTYPED))
            codes = titles.codes[segments.gpu]
            for code in np.flatnonzero(np.bincount(codes)):
                yield titles.values[code], codes == code
        elif len(segments.node):
            title = "CPUs" if self._resource == Resource.CPU else "Memory"
            yield title, np.ones(len(segments.node), bool)

    def _by_step(self, jobs: Ints, steps: Ints) -> list[Ints]:
        """Returns the distinct jobs of each step, in the order in which they were given."""
        is_new = (np.diff(jobs, prepend=-1) != 0) | (np.diff(steps, prepend=-1) != 0)
        jobs, steps = jobs[is_new], steps[is_new]  # This leaves much less to sort.
        firsts = np.sort(group_by(steps, jobs)[0])
        firsts = firsts[np.argsort(steps[firsts], kind="stable")]
        return np.split(jobs[firsts], np.searchsorted(steps[firsts], range(1, self._count)))

    def _steps(
        self, title: str, total: int, free: list[int], jobs: Jobs, ending: list[Ints]
    ) -> Iterator[tuple[str, str]]:
        """`free` has what is free now, followed by what is free at the end of each step."""
        figure, width = self._resource.figure, 100 / self._count
        for step, end in enumerate(self._end_texts):
            before, after, rows = free[step], free[step + 1], ending[step]
            tip = f"{title}: {figure(after)} of {figure(total)} free by {end}"
            top = round(100 - (max(100 * after / total, _MIN_HEIGHT) if after else 0), 2)
            rise = round(max(100 * (after - before) / total, _MIN_HEIGHT), 2)
            bar = f'y="{top:g}%" width="100%"'
            gain = f'<rect class="gain" {bar} height="{rise:g}%"/>' if after > before else ""
            place = f'x="{round(step * width, 3):g}%" width="{round(width, 4):g}%"'
            yield (
                f'<svg class="tip step" {place} role="img" '
                f'aria-label="{escape(tip + _ending_text(jobs, rows))}" data-job="',
                '" tabindex="-1"><rect class="hit" width="100%" height="100%"/>'
                f'<rect class="free" {bar} height="{100 - top:g}%"/>{gain}</svg>',
            )


def _free_by_s(snapshot: Snapshot, segments: Segments) -> Floats:
    """Returns when each segment will be free. What a hidden job holds never is."""
    placements = snapshot.placements
    # Any job that ends gives back both CPUs and memory, and so frees what was stranded.
    first_end_s = np.full(len(snapshot.nodes), np.inf)
    np.minimum.at(first_end_s, placements.node, deadlines_s(snapshot.jobs, placements.job))
    held_until_s = segments.held_until_s(snapshot.jobs)
    return np.select(
        [held_until_s > 0, segments.use == Use.USABLE.code, segments.use == Use.STRANDED.code],
        [held_until_s, 0, first_end_s[segments.node]],
        np.inf,
    )


def _group_nodes(
    count: int, reservations: dict[Reservation, Mask]
) -> tuple[Ints, list[list[Reservation]]]:
    """Groups nodes by reservations. Returns each node's group, and those of each group."""
    first_rows, group = np.zeros(1, np.int64), np.zeros(count, np.int64)
    for is_reserved in reservations.values():
        first_rows, group = group_by(group, is_reserved)
    return group, [[one for one, mask in reservations.items() if mask[row]] for row in first_rows]


def _lead_ids(jobs: Jobs, by_step: Sequence[Ints]) -> Ints:
    pairs = [
        (step, lead_id)
        for step, rows in enumerate(by_step)
        for lead_id in dict.fromkeys(jobs.lead_id[rows[:_JOBS_HIGHLIGHTED]].tolist())
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)


def _ending_text(jobs: Jobs, rows: Ints) -> str:
    if not len(rows):
        return ""
    named = ", ".join(map(jobs.display_id, rows[:_JOBS_NAMED]))
    more = f" and {len(rows) - _JOBS_NAMED:,} more" if len(rows) > _JOBS_NAMED else ""
    return f"\nJob {named} ends" if len(rows) == 1 else f"\nJobs {named}{more} end"
