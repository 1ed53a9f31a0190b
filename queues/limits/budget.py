"""A budget tracks the hours used of an allocation, and predicts when it runs out."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

from queues.limits import descriptions
from queues.limits.charges import Commitment
from queues.models import Grant

PACE_OVER = timedelta(days=14)
SOON, LOW_SHARE = timedelta(days=14), 0.1
_LEAST_FOR_A_PACE = timedelta(hours=6)
_HORIZON_S = timedelta(days=3650).total_seconds()

Point = tuple[datetime, float]  # a time, and the hours used by then
Interval = tuple[float, float]  # a number of seconds, and the hours used in each


@dataclass(frozen=True)
class Budget:
    """All amounts of a budget are hours of its resource, such as GPU-hours."""

    key: str
    owner: str
    resource: str
    allocated: float
    used: float
    committed: float  # what running jobs may still use
    history: Sequence[Point] = ()  # the hours used at past times, ending with now
    half_life_s: int = 0
    reset: str = ""  # how often its use starts again from zero
    account: str = ""  # set if the budget belongs to a whole account
    grant: Grant | None = None
    by_user: Counter[str] = field(default_factory=Counter)  # seconds used; only for a grant
    held: int = 0  # how much of the resource its running jobs have
    known_since: datetime | None = None  # set if a grant began before the stored history
    commitments: Sequence[Commitment] = ()  # one for each running job, if those are visible
    is_private: bool = False  # if so, only the viewer's own jobs are counted

    @property
    def unit(self) -> str:
        return f"{descriptions.unit_of(self.resource).removesuffix(' unit')}-hours"

    @property
    def remaining(self) -> float:
        return max(0, self.allocated - self.used - self.committed)

    @property
    def is_spent(self) -> bool:
        return self.used >= self.allocated

    @property
    def is_overcommitted(self) -> bool:
        return self.used + self.committed >= self.allocated

    @property
    def is_current(self) -> bool:
        return not self.grant or self.grant.is_current

    @property
    def is_low(self) -> bool:
        return self.allocated - self.used <= LOW_SHARE * self.allocated

    def is_running_out(self, now: datetime) -> bool:
        if not self.is_current or self.is_private or not self.allocated:
            return False
        end = self.runs_out_at
        return self.is_low or (end - now < SOON if end else self.ends_by_running_jobs)

    @property
    def what_is_left(self) -> str:
        left = max(0, self.allocated - self.used)
        title = f" ({self.grant.title})" if self.grant and self.grant.title else ""
        amount = f"{'at most ' if self.known_since else ''}{left:,.0f} of {self.allocated:,.0f}"
        text = f"{self.owner}{title} has {amount} {self.unit} left"
        if end := self.runs_out_at:
            text += f", until about {end.day} {end:%B}"
        if left and self.ends_by_running_jobs:
            text += f"; its running jobs may use {self.committed:,.0f}"
        return text

    @property
    def has_pace(self) -> bool:
        return self._pace is not None

    @cached_property
    def _pace(self) -> float | None:
        """Returns the hours used per second lately, or None if too little is known.

        Decay is added back, and readings from before a usage reset are ignored.
        """
        recent = [point for point in self.history if point[0] >= self.history[-1][0] - PACE_OVER]
        spent = seconds = 0.0
        for (before, was), (after, used) in itertools.pairwise(recent):
            span_s = (after - before).total_seconds()
            new = used - was * self._left_after(span_s)
            if new < -0.01 * was - 1:
                spent = seconds = 0
            else:
                spent, seconds = spent + new, seconds + self._weighted(span_s)
        is_enough = seconds >= self._weighted(_LEAST_FOR_A_PACE.total_seconds())
        return max(0, spent / seconds) if is_enough else None

    def _left_after(self, seconds: float) -> float:
        return 0.5 ** (seconds / self.half_life_s) if self.half_life_s else 1

    def _weighted(self, seconds: float) -> float:
        """Returns the decayed usage after this many seconds at a steady rate of one."""
        if not self.half_life_s:
            return seconds
        return (1 - self._left_after(seconds)) * self.half_life_s / math.log(2)

    def used_after(self, seconds: float) -> float:
        """Predicts the hours used by then, from the recent pace or the running jobs if more."""
        used = self.used
        for span_s, pace in self._intervals(seconds):
            used = self._grown(used, span_s, pace)
        return max(used, self._grown(self.used, seconds, self._pace or 0))

    def _grown(self, used: float, seconds: float, pace: float) -> float:
        return used * self._left_after(seconds) + pace * self._weighted(seconds)

    def _intervals(self, seconds: float) -> Iterator[Interval]:
        """Divides the coming seconds wherever a running job reaches its time limit."""
        held, passed = sum(one.amount for one in self.commitments), 0.0
        for one in itertools.takewhile(lambda one: one.seconds < seconds, self.commitments):
            yield one.seconds - passed, held / 3600
            held, passed = held - one.amount, one.seconds
        yield seconds - passed, held / 3600

    @cached_property
    def runs_out_at(self) -> datetime | None:
        """Predicts the end from the recent pace, or from the running jobs if that is sooner.

        It is None if the budget never runs out, or if a grant's period ends first.
        """
        by_pace = self._end([(_HORIZON_S, self._pace or 0)])
        return min(filter(None, (by_pace, self._end_by_running_jobs)), default=None)

    @property
    def ends_by_running_jobs(self) -> bool:
        """Returns whether the jobs that are running decide when the budget runs out.

        For hidden jobs Slurm tells only their sum, so this can be true without a date.
        """
        if self.runs_out_at is None:
            return self.is_overcommitted and not self.commitments
        return self.runs_out_at == self._end_by_running_jobs

    @cached_property
    def _end_by_running_jobs(self) -> datetime | None:
        return self._end(self._intervals(_HORIZON_S))

    @cached_property
    def would_run_out_at(self) -> datetime | None:
        """Guesses the end from what running jobs hold now, for use until a pace is known."""
        return self._end([(_HORIZON_S, self.held / 3600)])

    def _end(self, intervals: Iterable[Interval]) -> datetime | None:
        if self.is_spent or self.is_private or not self.is_current:
            return None
        used, start = self.used, self.history[-1][0]
        for span_s, pace in intervals:
            if self._grown(used, span_s, pace) >= self.allocated:
                moment = start + timedelta(seconds=self._seconds_to_spend(used, span_s, pace))
                return None if self.grant and moment >= self.grant.period[1] else moment
            used, start = self._grown(used, span_s, pace), start + timedelta(seconds=span_s)
        return None

    def _seconds_to_spend(self, used: float, most_s: float, pace: float) -> float:
        low, high = 0.0, most_s
        while high - low > 60:
            middle = (low + high) / 2
            is_out = self._grown(used, middle, pace) >= self.allocated
            low, high = (low, middle) if is_out else (middle, high)
        return high
