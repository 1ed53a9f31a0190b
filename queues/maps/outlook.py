"""What comes free when, if every job runs to its limit and no other starts."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from html import escape

from django.utils.safestring import SafeString

from queues import occupancy, visibility, wording
from queues.access import Access
from queues.capacity import Resource, Use
from queues.charts.axes import TimeAxis
from queues.maps.groups import Group
from queues.models import Job, Reservation
from queues.occupancy import Load, NodeView, Survey

# For each horizon: the minutes in a step, and the number of steps.
_STEPS = {"6h": (5, 72), "1d": (20, 72), "3d": (60, 72), "7d": (120, 84), "14d": (240, 84)}
_JOBS_NAMED, _JOBS_LIT = 3, 50
_LEAST_HEIGHT = 5  # percent, so that one GPU of many can be seen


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
    gains: defaultdict[tuple[Reservation, ...], Counter[int]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    ending: defaultdict[int, list[Job]] = field(default_factory=lambda: defaultdict(list))


class Outlook:
    def __init__(
        self,
        access: Access,
        survey: Survey,
        sections: Sequence[Group],
        resource: Resource,
        horizon: str,
        now: datetime,
    ) -> None:
        minutes, self._count = _STEPS[horizon]
        self._step, self._now, self._resource = timedelta(minutes=minutes), now, resource
        start = now - timedelta(seconds=now.timestamp() % self._step.total_seconds())
        self.axis = TimeAxis(start, start + self._count * self._step)

        every = visibility.visible_reservations(access)
        nodes = [pair for one in sections for pair in zip(one.views, one.loads, strict=True)]
        names = [view.node.name for view, _ in nodes]
        coming = [
            one
            for one in every
            if one.ends_at > now
            and one.starts_at < self.axis.end
            and not one.node_names.isdisjoint(names)
        ]
        self.bands = {one: list(self._spans(one)) for one in coming}
        barring = [one for one in coming if not access.may_use(one)]
        self.lanes = list(self._lanes(self._accounts(nodes, survey, barring)))

    def _spans(self, reservation: Reservation) -> Iterator[Span]:
        for start, end in reservation.occurrences(self.axis.end):
            left, right = self.axis.place(start), self.axis.place(end)
            yield Span(start, end, left, round(max(0.3, right - left), 3))

    def _accounts(
        self, nodes: Sequence[tuple[NodeView, Load]], survey: Survey, barring: Sequence[Reservation]
    ) -> dict[str, _Account]:
        """By model."""
        accounts: defaultdict[str, _Account] = defaultdict(_Account)
        everything = occupancy.parts_of(load for _, load in nodes)
        for (model, use), amount in occupancy.added_up(everything, "model", "use").items():
            accounts[model].total += amount
            accounts[model].free_now += amount if use == Use.USABLE else 0
        start_s, step_s, end_s = (
            self.axis.start.timestamp(),
            self._step.total_seconds(),
            self.axis.end.timestamp(),
        )
        open_nodes = [pair for pair in nodes if survey.is_open[pair[0].tenancy.standing]]
        for bars, alike in _by_bars(open_nodes, barring):
            gains = {model: account.gains[bars] for model, account in accounts.items()}
            for view, load in alike:
                for use, model, amount, jobs, _, _, _, at_s in load.parts:
                    at_s = at_s if jobs else _idle_from_s(view, use, bool(bars))
                    if at_s <= end_s:
                        step = max(0, math.ceil((at_s - start_s) / step_s) - 1)
                        gains[model][step] += amount
                        accounts[model].ending[step] += jobs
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
            return wording.model_name(model)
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
            jobs = list({job.job_id: job for job in account.ending[step]}.values())
            figures = f"{self._resource.figure(free)} of {self._resource.figure(account.total)}"
            height = max(100 * free / account.total, _LEAST_HEIGHT) if free else 0
            rise = max(100 * (free - before) / account.total, _LEAST_HEIGHT) if free > before else 0
            before = free
            yield Step(
                at=self.axis.place(start),
                top=round(100 - height, 2),
                rise=round(rise, 2),
                tip=f"{title}: {figures} free by {wording.clock(end)}{_ending(jobs)}",
                job_ids=" ".join(dict.fromkeys(str(job.lead_id) for job in jobs[:_JOBS_LIT])),
            )


def _by_bars(
    nodes: list[tuple[NodeView, Load]], barring: Sequence[Reservation]
) -> list[tuple[tuple[Reservation, ...], list[tuple[NodeView, Load]]]]:
    """A reservation of single cores leaves the node open."""
    groups: list[tuple[tuple[Reservation, ...], list[tuple[NodeView, Load]]]] = [((), nodes)]
    for one in barring:
        whole, split = one.node_names - one.cores_on.keys(), []
        for bars, alike in groups:
            split.append(((*bars, one), [pair for pair in alike if pair[0].node.name in whole]))
            split.append((bars, [pair for pair in alike if pair[0].node.name not in whole]))
        groups = [group for group in split if group[1]]
    return groups


def _idle_from_s(view: NodeView, use: Use, is_barred: bool) -> float:
    """Of a part that no job that we can see holds."""
    if use == Use.STRANDED:  # any job that ends gives back both CPUs and memory
        return min((occupancy.free_by_s([one.job]) for one in view.placements), default=math.inf)
    return 0 if use == Use.USABLE or (use == Use.RESERVED and is_barred) else math.inf


def _ending(jobs: Sequence[Job]) -> str:
    if not jobs:
        return ""
    named = ", ".join(job.display_id for job in jobs[:_JOBS_NAMED])
    more = f" and {len(jobs) - _JOBS_NAMED:,} more" if len(jobs) > _JOBS_NAMED else ""
    return f"\nJob {named} ends" if len(jobs) == 1 else f"\nJobs {named}{more} end"
