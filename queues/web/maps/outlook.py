"""What comes free when, if every job runs to its limit and no other starts."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from html import escape

import numpy as np
from django.utils.safestring import SafeString

from queues import formatting
from queues.access import visibility
from queues.access.permissions import Access
from queues.capacity.classes import Resource, Use
from queues.capacity.loads import Holdings
from queues.capacity.occupancy import NodeView, Panorama
from queues.models import Job, Reservation
from queues.snapshot.frames import Mask
from queues.web.charts.axes import TimeAxis

# For each horizon: the minutes in a step, and the number of steps.
_STEPS = {"6h": (5, 72), "1d": (20, 72), "3d": (60, 72), "7d": (120, 84), "14d": (240, 84)}
_JOBS_NAMED, _JOBS_LIT = 3, 50
_LEAST_HEIGHT = 5  # percent, so that one GPU of many can be seen

Bars = tuple[Reservation, ...]


@dataclass(frozen=True, slots=True)
class Step:
    at: float
    top: float  # of its bar, in percent from the lane's top
    rise: float  # how much of that bar is new
    tip: str
    job_ids: str

    def drawn(self, width: float) -> str:
        bar = f'y="{self.top:g}%" width="100%"'
        gain = f'<rect class="gain" {bar} height="{self.rise:g}%"/>' if self.rise else ""
        return (
            f'<svg class="tip step" x="{self.at:g}%" width="{width:g}%" role="img" '
            f'aria-label="{escape(self.tip)}" data-job="{self.job_ids}" tabindex="-1">'
            '<rect class="hit" width="100%" height="100%"/>'
            f'<rect class="free" {bar} height="{100 - self.top:g}%"/>{gain}</svg>'
        )


@dataclass(frozen=True)
class Lane:
    title: str
    total: int
    free_now: int
    steps: list[Step]
    shades: list["Span"]  # maintenance of any of its nodes

    @cached_property
    def drawn(self) -> SafeString:
        """Without a template, since there are hundreds of steps."""
        width = round(100 / len(self.steps), 4)
        return SafeString("".join(step.drawn(width) for step in self.steps))


@dataclass(frozen=True, slots=True)
class Span:
    starts_at: datetime
    ends_at: datetime
    at: float
    width: float


@dataclass
class _Account:
    """What one lane gains at each step, apart for each set of reservations that can bar it."""

    total: int = 0
    free_now: int = 0
    gains: defaultdict[Bars, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    ending: dict[int, tuple[int, list[Job]]] = field(default_factory=dict)  # how many, and some


class Outlook:
    def __init__(
        self,
        access: Access,
        panorama: Panorama,
        views: Sequence[NodeView],
        holdings: Holdings,  # of those
        resource: Resource,
        horizon: str,
        now: datetime,
    ) -> None:
        minutes, self._count = _STEPS[horizon]
        self._step, self._now, self._resource = timedelta(minutes=minutes), now, resource
        start = now - timedelta(seconds=now.timestamp() % self._step.total_seconds())
        self.axis = TimeAxis(start, start + self._count * self._step)

        every = visibility.visible_reservations(access)
        names = [view.node.name for view in views]
        coming = [
            one
            for one in every
            if one.ends_at > now
            and one.starts_at < self.axis.end
            and not one.node_names.isdisjoint(names)
        ]
        self.bands = {one: list(self._spans(one)) for one in coming}
        barring = [one for one in coming if not access.may_use(one)]
        is_open = np.array([panorama.is_open[view.tenancy.standing] for view in views], np.bool_)
        self.lanes = list(self._lanes(self._accounts(holdings, _by_bars(names, is_open, barring))))

    def _spans(self, reservation: Reservation) -> Iterator[Span]:
        for start, end in reservation.occurrences(self.axis.end):
            left, right = self.axis.place(start), self.axis.place(end)
            yield Span(start, end, left, round(max(0.3, right - left), 3))

    def _accounts(self, holdings: Holdings, by_bars: Mapping[Bars, Mask]) -> dict[str, _Account]:
        """By model."""
        accounts: defaultdict[str, _Account] = defaultdict(_Account)
        for (model, use), amount in holdings.amounts("model", "use").items():
            accounts[model].total += amount
            accounts[model].free_now += amount if use == Use.USABLE else 0
        frame, step_s = holdings.frame, self._step.total_seconds()
        steps = np.ceil((frame["free_by_s"] - self.axis.start.timestamp()) / step_s) - 1
        is_counted = np.zeros(len(frame), np.bool_)
        for bars, nodes in by_bars.items():
            is_here = nodes[frame["node"]]
            steps[is_here & holdings.are(Use.RESERVED) & bool(bars)] = 0
            is_counted |= (is_here := is_here & (steps < self._count))
            here = frame.having(step=steps.clip(0, self._count)).take(is_here)
            for (model, step), (gain,) in here.sums(("model", "step"), here["amount"]):
                accounts[model].gains[bars][step] = round(gain)
        ending = frame.having(step=steps.clip(0, self._count))
        for (model, step), rows in ending.take(is_counted & (frame["job_id"] > 0)).by(
            "model", "step"
        ):
            places = dict(zip(rows.values("job_id"), rows.values("at"), strict=True))
            first = [holdings.holders[at][0] for at in itertools.islice(places.values(), _JOBS_LIT)]
            accounts[model].ending[step] = len(places), first
        return accounts

    def _lanes(self, by_model: dict[str, _Account]) -> Iterator[Lane]:
        accounts = {self._title(model): account for model, account in by_model.items()}
        for title, account in sorted(accounts.items(), key=lambda pair: (-pair[1].total, pair[0])):
            works = {
                one
                for bars, gains in account.gains.items()
                if gains
                for one in bars
                if one.is_maintenance
            }
            shades = [span for one in works for span in self.bands[one]]
            yield Lane(
                title, account.total, account.free_now, list(self._steps(title, account)), shades
            )

    def _title(self, model: str) -> str:
        if model:
            return formatting.model_name(model)
        return "CPUs" if self._resource == Resource.CPU else "Memory"

    def _steps(self, title: str, account: _Account) -> Iterator[Step]:
        totals = {
            bars: list(itertools.accumulate(gains[step] for step in range(self._count)))
            for bars, gains in account.gains.items()
        }
        before = account.free_now
        for step in range(self._count):
            start = self.axis.start + step * self._step
            end = start + self._step
            free = sum(
                amounts[step]
                for bars, amounts in totals.items()
                if not any(
                    span.starts_at < end <= span.ends_at for one in bars for span in self.bands[one]
                )
            )
            count, jobs = account.ending.get(step, (0, []))
            figures = f"{self._resource.figure(free)} of {self._resource.figure(account.total)}"
            height = max(100 * free / account.total, _LEAST_HEIGHT) if free else 0
            rise = max(100 * (free - before) / account.total, _LEAST_HEIGHT) if free > before else 0
            before = free
            yield Step(
                at=self.axis.place(start),
                top=round(100 - height, 2),
                rise=round(rise, 2),
                tip=f"{title}: {figures} free by {formatting.clock(end)}{_ending(jobs, count)}",
                job_ids=" ".join(dict.fromkeys(str(job.lead_id) for job in jobs)),
            )


def _by_bars(names: Sequence[str], among: Mask, barring: Sequence[Reservation]) -> dict[Bars, Mask]:
    """Divides the nodes. A reservation of single cores leaves a node open."""
    groups: dict[Bars, Mask] = {(): among}
    for one in barring:
        whole = one.node_names - one.cores_on.keys() if one.cores_on else one.node_names
        is_in = np.fromiter(map(whole.__contains__, names), np.bool_, len(names))
        groups = {
            key: some
            for bars, nodes in groups.items()
            for key, some in (((*bars, one), nodes & is_in), (bars, nodes & ~is_in))
            if some.any()
        }
    return groups


def _ending(jobs: Sequence[Job], count: int) -> str:
    if not jobs:
        return ""
    named = ", ".join(job.display_id for job in jobs[:_JOBS_NAMED])
    more = f" and {count - _JOBS_NAMED:,} more" if count > _JOBS_NAMED else ""
    return f"\nJob {named} ends" if count == 1 else f"\nJobs {named}{more} end"
