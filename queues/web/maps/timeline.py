"""This module works out what becomes free when, if each job runs to its limit and none starts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from html import escape
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from queues import formatting
from queues.access import visibility
from queues.capacity.classes import UNTYPED, Resource, Status
from queues.capacity.occupancy import Occupancy
from queues.capacity.segments import Segments, deadlines_s
from queues.models import Reservation
from queues.snapshot.columns import Floats, Ints, Mask, distinct, group_by
from queues.snapshot.tables import Jobs, Snapshot
from queues.web.charts.axes import TimeAxis

# Each horizon has a number of minutes in a step, and a number of steps.
_STEPS = {"6h": (5, 72), "1d": (20, 72), "3d": (60, 72), "7d": (120, 84), "14d": (240, 84)}
_JOBS_NAMED = 3
_MIN_HEIGHT = 5  # This is in percent, so that one GPU of many can be seen.


class Span(NamedTuple):
    """A span is one occurrence of a reservation. Its place and width are in percent."""

    starts_at: datetime
    ends_at: datetime
    at: float
    width: float


class Lane(NamedTuple):
    """A lane is the timeline of one GPU model, or of all CPUs or memory."""

    title: str
    total: int
    free_now: int
    maintenance: list[Span]
    steps: list[str]  # Each is the HTML of a step, less the start of its tag.
    end_steps: Ints  # These two have an entry for each job that ends.
    lead_ids: Ints

    def render(self, listed: Ints) -> SafeString:
        """Returns the SVG. Each step names its listed jobs, so that hovering highlights them."""
        is_listed, ids = np.isin(self.lead_ids, listed), defaultdict(list)
        for step, lead_id in zip(self.end_steps[is_listed], self.lead_ids[is_listed], strict=True):
            ids[int(step)].append(str(lead_id))
        tags = (f'<svg data-job="{" ".join(ids[at])}" {rest}' for at, rest in enumerate(self.steps))
        return SafeString("".join(tags))


class Timeline:
    def __init__(
        self, drawn: Occupancy, resource: Resource, segments: Segments, horizon: str, now: datetime
    ) -> None:
        minutes, self._count = _STEPS[horizon]
        self._step, self._resource = timedelta(minutes=minutes), resource
        start = now - timedelta(seconds=now.timestamp() % self._step.total_seconds())
        self._ends = [start + (step + 1) * self._step for step in range(self._count)]
        self._axis = TimeAxis(start, self._ends[-1])
        self.ticks = self._axis.ticks
        line = '<line class="grid" x1="{0}%" x2="{0}%" y2="100%"/>'
        self.grid = format_html_join("", line, ((tick.at,) for tick in self.ticks))
        names = drawn.snapshot.nodes.name.at(drawn.rows)
        self.reservations = {
            one: list(self._spans(one))
            for one in visibility.visible_reservations(drawn.access)
            if one.ends_at > now and one.starts_at < self._axis.end
            if not one.node_names.isdisjoint(names)
        }
        self.lanes = sorted(self._lanes(drawn, segments), key=lambda one: (-one.total, one.title))

    def _spans(self, reservation: Reservation) -> Iterator[Span]:
        for start, end in reservation.occurrences(self._axis.end):
            left, right = self._axis.place(start), self._axis.place(end)
            yield Span(start, end, left, round(max(0.3, right - left), 3))

    def _lanes(self, drawn: Occupancy, segments: Segments) -> Iterator[Lane]:
        snapshot, jobs, amount = drawn.snapshot, drawn.snapshot.jobs, segments.amount
        since_start_s = _free_by_s(snapshot, segments) - self._axis.start.timestamp()
        step = np.ceil(since_start_s / self._step.total_seconds()) - 1
        step = step.clip(0, self._count).astype(np.int64)
        node_groups, blockers = self._group_nodes(drawn)
        group = node_groups[segments.node]
        # What a reservation keeps now is free in every step that the reservation does not cover.
        step[
            np.array(list(map(bool, blockers)))[group] & (segments.status == Status.RESERVED.code)
        ] = 0
        is_freed = drawn.idle.is_open[segments.node] & (step < self._count)
        is_unblocked = np.array(list(map(self._unblocked_steps, blockers)))

        for title, is_here in self._lane_masks(snapshot, segments):
            freed, gains = is_freed & is_here, np.zeros(is_unblocked.shape, np.int64)
            np.add.at(gains.reshape(-1), (group * self._count + step)[freed], amount[freed])
            free = (gains.cumsum(axis=1) * is_unblocked).sum(axis=0).tolist()
            total = int(amount[is_here].sum())
            free_now = int(amount[is_here & (segments.status == Status.USABLE.code)].sum())
            met = {one for index in np.flatnonzero(gains.any(axis=1)) for one in blockers[index]}
            works = [self.reservations[one] for one in met if one.is_maintenance]

            ends = freed[segments.holder_segment]
            keys = step[segments.holder_segment[ends]] * (len(jobs) + 1) + segments.holder_job[ends]
            end_steps, rows = np.divmod(distinct(keys), len(jobs) + 1)
            ending = np.split(rows, np.searchsorted(end_steps, range(1, self._count)))
            texts = [_ending_text(jobs, some) for some in ending]
            steps = list(self._steps(title, total, [free_now, *free], texts))
            spans = sorted(chain(*works))
            yield Lane(title, total, free_now, spans, steps, end_steps, jobs.lead_id[rows])

    def _group_nodes(self, drawn: Occupancy) -> tuple[Ints, list[list[Reservation]]]:
        """Returns the group of each node, and for each group the reservations that block it."""
        names = drawn.snapshot.nodes.name
        # A reservation of single cores leaves its nodes open.
        masks = {
            one: names.isin(one.node_names) & ~names.isin(one.cores_on)
            for one in self.reservations
            if not drawn.access.may_use(one)
        }
        first_rows, groups = np.zeros(1, np.int64), np.zeros(len(names), np.int64)
        for is_blocked in masks.values():
            first_rows, groups = group_by(groups, is_blocked)
        return groups, [[one for one in masks if masks[one][row]] for row in first_rows]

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

    def _steps(self, title: str, total: int, free: list[int], endings: list[str]) -> Iterator[str]:
        """`free` has what is free now, followed by what is free at the end of each step."""
        figure, clock, width = self._resource.figure, formatting.clocks(), 100 / self._count
        for step, (before, after) in enumerate(pairwise(free)):
            tip = f"{title}: {figure(after)} of {figure(total)} free by {clock(self._ends[step])}"
            top = round(100 - (max(100 * after / total, _MIN_HEIGHT) if after else 0), 2)
            rise = round(max(100 * (after - before) / total, _MIN_HEIGHT), 2)
            bar = f'y="{top:g}%" width="100%"'
            gain = f'<rect class="gain" {bar} height="{rise:g}%"/>' if after > before else ""
            yield (
                f'class="tip step" x="{round(step * width, 3):g}%" width="{round(width, 4):g}%" '
                f'role="img" aria-label="{escape(tip + endings[step])}" tabindex="-1">'
                '<rect class="hit" width="100%" height="100%"/>'
                f'<rect class="free" {bar} height="{100 - top:g}%"/>{gain}</svg>'
            )


def _free_by_s(snapshot: Snapshot, segments: Segments) -> Floats:
    """Returns when each segment will be free. What a hidden job holds never is."""
    placements = snapshot.placements
    # Any job that ends gives back both CPUs and memory, and so frees what was stranded.
    first_end_s = np.full(len(snapshot.nodes), np.inf)
    np.minimum.at(first_end_s, placements.node, deadlines_s(snapshot.jobs, placements.job))
    held_until_s = segments.held_until_s(snapshot.jobs)
    return np.select(
        [
            held_until_s > 0,
            segments.status == Status.USABLE.code,
            segments.status == Status.STRANDED.code,
        ],
        [held_until_s, 0, first_end_s[segments.node]],
        np.inf,
    )


def _ending_text(jobs: Jobs, rows: Ints) -> str:
    """Names the lowest job ids, which are in the last rows."""
    if not len(rows):
        return ""
    named = ", ".join(map(jobs.display_id, rows[::-1][:_JOBS_NAMED]))
    more = f" and {len(rows) - _JOBS_NAMED:,} more" if len(rows) > _JOBS_NAMED else ""
    return f"\nJob {named} ends" if len(rows) == 1 else f"\nJobs {named}{more} end"
