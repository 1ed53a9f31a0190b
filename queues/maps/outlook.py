"""What comes free when, if every job runs to its limit and no other starts."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from queues import visibility, wording
from queues.access import Access
from queues.capacity import BUSY, Resource, Use
from queues.charts.axes import TimeAxis
from queues.maps.colours import free_by
from queues.models import Job, Reservation
from queues.occupancy import NodeView, Share
from queues.vacancies import Rules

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

    @property
    def height(self) -> float:
        return round(100 - self.top, 2)


@dataclass(frozen=True, slots=True)
class Lane:
    title: str
    total: int
    free_now: int
    steps: list[Step]
    shades: list["Span"]  # maintenance of any of its nodes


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
        views: Sequence[NodeView],
        resource: Resource,
        horizon: str,
        now: datetime,
    ) -> None:
        minutes, self._count = _STEPS[horizon]
        self._step, self._now, self._resource = timedelta(minutes=minutes), now, resource
        start = now - timedelta(seconds=now.timestamp() % self._step.total_seconds())
        self.axis = TimeAxis(start, start + self._count * self._step)
        self.step_width = round(100 / self._count, 4)

        every = visibility.visible_reservations(access)
        names = {view.node.name for view in views}
        coming = [
            one
            for one in every
            if one.ends_at > now and one.starts_at < self.axis.end and one.node_names & names
        ]
        self.bands = {one: list(self._spans(one)) for one in coming}
        barring = [one for one in coming if not access.may_use(one)]
        self.lanes = list(self._lanes(views, Rules(access, now), barring))

    def _spans(self, reservation: Reservation) -> Iterator[Span]:
        for start, end in reservation.occurrences(self.axis.end):
            left, right = self.axis.place(start), self.axis.place(end)
            yield Span(start, end, left, round(max(0.3, right - left), 3))

    def _lanes(
        self, views: Sequence[NodeView], rules: Rules, barring: Sequence[Reservation]
    ) -> Iterator[Lane]:
        by_model: defaultdict[str, _Account] = defaultdict(_Account)
        is_open: dict[str, bool] = {}
        start, step_s = self.axis.start.timestamp(), self._step.total_seconds()
        for view in views:
            if (standing := view.tenancy.standing) not in is_open:
                is_open[standing] = rules.is_open(view.node)
            bars = self._bars(view, barring)
            for share in view.load(self._resource).parts:
                account = by_model[share.model]
                account.total += share.amount
                account.free_now += share.amount if share.use == Use.USABLE else 0
                if is_open[standing] and (moment := self._free_at(view, share, bool(bars))):
                    step = max(0, math.ceil((moment.timestamp() - start) / step_s) - 1)
                    account.gains[bars][step] += share.amount
                    if step < self._count:
                        account.ending[step] += share.jobs
        accounts = {self._title(model): account for model, account in by_model.items()}
        for title, account in sorted(accounts.items(), key=lambda pair: (-pair[1].total, pair[0])):
            works = {one for bars in account.gains for one in bars if one.is_maintenance}
            shades = [span for one in works for span in self.bands[one]]
            yield Lane(
                title, account.total, account.free_now, list(self._steps(title, account)), shades
            )

    def _bars(self, view: NodeView, barring: Sequence[Reservation]) -> tuple[Reservation, ...]:
        """A reservation of single cores leaves the node open."""
        name = view.node.name
        return tuple(one for one in barring if name in one.node_names and name not in one.cores_on)

    def _title(self, model: str) -> str:
        if model:
            return wording.model_name(model)
        return "CPUs" if self._resource == Resource.CPU else "Memory"

    def _free_at(self, view: NodeView, share: Share, is_barred: bool) -> datetime | None:
        if share.use in BUSY:
            return free_by(share.jobs)
        if share.use == Use.STRANDED:  # any job that ends gives back both CPUs and memory
            return min(filter(None, (one.job.deadline for one in view.placements)), default=None)
        is_idle = share.use == Use.USABLE or (share.use == Use.RESERVED and is_barred)
        return self._now if is_idle else None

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


def _ending(jobs: Sequence[Job]) -> str:
    if not jobs:
        return ""
    named = ", ".join(job.display_id for job in jobs[:_JOBS_NAMED])
    more = f" and {len(jobs) - _JOBS_NAMED:,} more" if len(jobs) > _JOBS_NAMED else ""
    return f"\nJob {named} ends" if len(jobs) == 1 else f"\nJobs {named}{more} end"
