"""These are the results of a forecast, and the helpers that put them into words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum

from queues import formatting
from queues.limits.descriptions import Quota
from queues.models import Job
from queues.snapshot.columns import Ints

UNKNOWN = math.inf


class ObstacleType(StrEnum):
    """Job lists show these words for a stuck job, and `Job.stuck_on` stores them."""

    HOLD = "held"
    BEGIN = "a later start"
    DEPENDENCY = "what it waits for cannot happen"
    THROTTLE = "its array's throttle"
    ACCESS = "not allowed there"
    PARTITION = "its partition is closed"
    LIMIT = "over a limit"
    LICENSE = "too few licences"
    SHAPE = "no such nodes"
    OUTAGE = "its nodes are out of service"
    RESERVATION = "its reservation"
    RESOURCES = "busy nodes"
    QUEUE = "jobs ahead"
    OTHER = "see Slurm's reason"


class StartVerdict(StrEnum):
    NOW = "now"
    LATER = "later"
    UNKNOWN = "unknown"
    NEVER = "never"  # as things stand


@dataclass(frozen=True, slots=True)
class Obstacle:
    kind: ObstacleType
    text: str
    until: float = UNKNOWN  # when it is gone at the latest
    is_fatal: bool = False  # it stays, whatever else ends
    jobs: tuple[Job, ...] = ()  # those that the text names
    resource: str = ""  # what a limit is on, such as gres/gpu
    quota: Quota | None = None
    holders: Ints | None = field(default=None, compare=False)  # rows of the jobs that fill it
    nodes: tuple[str, ...] = ()  # those that it has to wait for
    reservation: str = ""
    is_refusal: bool = False  # sbatch would not take the job
    is_doubtful: bool = False  # it may not be in the way at all
    may_stay: bool = False  # it may be in the way whatever else ends


@dataclass(frozen=True, slots=True)
class Answer:
    obstacles: tuple[Obstacle, ...] = ()
    start: float = UNKNOWN
    nodes: tuple[str, ...] = ()
    is_now: bool = False
    notes: tuple[str, ...] = ()
    surely_waits: bool = False

    @property
    def verdict(self) -> StartVerdict:
        if self.blockers:
            return StartVerdict.NEVER
        if self.start == UNKNOWN:
            return StartVerdict.UNKNOWN
        return StartVerdict.NOW if self.is_now else StartVerdict.LATER

    @property
    def waits(self) -> bool | None:
        """Says whether it does not start now, which may be known even if its start is not."""
        if self.verdict == StartVerdict.UNKNOWN:
            return self.surely_waits or None
        return self.verdict != StartVerdict.NOW

    @property
    def blockers(self) -> list[Obstacle]:
        return [one for one in self.obstacles if one.is_fatal]

    @property
    def is_refused(self) -> bool:
        return any(one.is_refusal for one in self.obstacles)

    @property
    def starts_by(self) -> datetime | None:
        return moment(self.start) if self.verdict == StartVerdict.LATER else None

    @property
    def headline(self) -> str:
        if self.is_refused:
            return "sbatch refuses it" if self.blockers else "sbatch refuses it for now"
        words = {
            StartVerdict.NOW: "Fits now",
            StartVerdict.UNKNOWN: "Waits, not known how long" if self.waits else "Not known when",
            StartVerdict.NEVER: "Cannot start",
        }
        return words.get(self.verdict) or f"By about {clock(self.start)}"

    @property
    def explanation(self) -> str:
        return " ".join(one.text for one in self.blockers or self.obstacles)

    @property
    def rank(self) -> tuple[int, float]:
        """A job that has room, and may start at once, goes before one that surely waits."""
        if self.verdict == StartVerdict.UNKNOWN and self.is_now and not self.surely_waits:
            return list(StartVerdict).index(StartVerdict.NOW), UNKNOWN
        return list(StartVerdict).index(self.verdict), self.start


def fatal(kind: ObstacleType, text: str, resource: str = "") -> Obstacle:
    return Obstacle(kind, text, is_fatal=True, resource=resource)


def refusal(kind: ObstacleType, text: str, resource: str = "") -> Obstacle:
    return Obstacle(kind, text, is_fatal=True, resource=resource, is_refusal=True)


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def clock(seconds: float) -> str:
    return formatting.clock(moment(seconds))


def name_jobs(jobs: Sequence[Job], more: int = 0) -> str:
    """Returns words like "jobs 7, 8, 9 and 4 more"."""
    ids = [job.display_id for job in jobs] + [f"{more:,} more"] * bool(more)
    return f"job {ids[0]}" if len(ids) == 1 else f"jobs {', '.join(ids[:-1])} and {ids[-1]}"
