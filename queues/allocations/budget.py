"""One budget, and when it runs out."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

from queues.allocations import limits
from queues.models import Grant

PACE_OVER = timedelta(days=14)
_LEAST_FOR_A_PACE = timedelta(hours=6)
_FORESIGHT = timedelta(days=3650)

Point = tuple[datetime, float]  # a time, and the hours used by then


@dataclass(frozen=True)
class Budget:
    """All amounts are hours of its resource."""

    key: str
    owner: str
    resource: str
    allocated: float
    used: float
    committed: float  # what running jobs may still use
    course: Sequence[Point] = ()  # up to now
    half_life_s: int = 0
    reset: str = ""  # how often its use starts again from zero
    account: str = ""  # if its members are those of an account
    grant: Grant | None = None
    by_user: Counter[str] = field(default_factory=Counter)  # of a grant, in seconds
    held: int = 0  # how much of the resource its running jobs have
    known_since: datetime | None = None  # of a grant that is older than the history

    @property
    def unit(self) -> str:
        return f"{limits.unit_of(self.resource).removesuffix(' unit')}-hours"

    @property
    def remaining(self) -> float:
        return max(0, self.allocated - self.used - self.committed)

    @property
    def is_spent(self) -> bool:
        return self.used >= self.allocated

    @property
    def has_pace(self) -> bool:
        return self._pace is not None

    @cached_property
    def _pace(self) -> float | None:
        """New use per second, lately. Decay hides some of it, and a reset all before it."""
        recent = [point for point in self.course if point[0] >= self.course[-1][0] - PACE_OVER]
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
        """What is left, at the end of this time, of steady use at a rate of one."""
        if not self.half_life_s:
            return seconds
        return (1 - self._left_after(seconds)) * self.half_life_s / math.log(2)

    def used_after(self, seconds: float) -> float:
        return self._used_after(seconds, self._pace or 0)

    def _used_after(self, seconds: float, pace: float) -> float:
        return self.used * self._left_after(seconds) + pace * self._weighted(seconds)

    @cached_property
    def runs_out_at(self) -> datetime | None:
        """At the recent pace. None if it never does, or a grant's period ends first."""
        return self._end(self._pace or 0)

    @cached_property
    def would_run_out_at(self) -> datetime | None:
        """If as much were held from now on as is now: a first guess, until there is a pace."""
        return self._end(self.held / 3600)

    def _end(self, pace: float) -> datetime | None:
        low, high = 0.0, _FORESIGHT.total_seconds()
        if self.is_spent or not pace or self._used_after(high, pace) < self.allocated:
            return None
        while high - low > 60:
            middle = (low + high) / 2
            is_out = self._used_after(middle, pace) >= self.allocated
            low, high = (low, middle) if is_out else (middle, high)
        moment = self.course[-1][0] + timedelta(seconds=high)
        return None if self.grant and moment >= self.grant.period[1] else moment
