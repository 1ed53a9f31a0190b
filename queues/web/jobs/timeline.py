"""A job's timeline shows when it was submitted, became eligible, started and ended."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from queues.models import Job

_ROUNDING_S = 2
_LEAST_SHARE = 3  # percent of the time line, so that a short phase can be seen


@dataclass(frozen=True, slots=True)
class Segment:
    """A segment is the part of the timeline between two events, placed in percent."""

    style: str
    label: str
    seconds: float
    at: float
    width: float


def moments(job: Job) -> Iterator[tuple[str, datetime]]:
    yield "Submitted", job.submitted_at
    if eligible_at := _eligible_later(job):
        yield "Eligible", eligible_at
    for label, moment in (
        ("Started", job.started_at),
        ("Ends by", job.deadline),
        ("Ended", job.ended_at),
        ("Gone by", None if job.ended_at else job.left_queue_at),
    ):
        if moment:
            yield label, moment


def _eligible_later(job: Job) -> datetime | None:
    is_later = job.eligible_at and (job.eligible_at - job.submitted_at).total_seconds() > 1
    return job.eligible_at if is_later else None


def phases(job: Job) -> list[Segment]:
    last = job.ended_at or job.left_queue_at or timezone.now()
    queued_until = job.started_at or last
    never_eligible = not job.eligible_at and not job.started_at
    eligible_at = min(_eligible_later(job) or job.submitted_at, queued_until)
    eligible_at = queued_until if never_eligible else eligible_at
    placed_s = (last - queued_until).total_seconds()
    ran_s = placed_s if job.elapsed_s is None else min(placed_s, job.elapsed_s)
    suspended_s = placed_s - ran_s if placed_s - ran_s > _ROUNDING_S else 0
    spans = [
        ("blocked", "not eligible for", (eligible_at - job.submitted_at).total_seconds()),
        ("waiting", "waited", (queued_until - eligible_at).total_seconds()),
        ("running", "ran", placed_s - suspended_s),
        ("blocked", "suspended, in all", suspended_s),
        ("ahead", "time left", ((job.deadline or last) - last).total_seconds()),
    ]
    lengths = [span for span in spans if span[2] > 0]
    total = sum(seconds for _, _, seconds in lengths)
    shares = [max(_LEAST_SHARE, 100 * seconds / total) for _, _, seconds in lengths]
    found, at = [], 0.0
    for length, share in zip(lengths, shares, strict=True):
        width = 100 * share / sum(shares)
        found.append(Segment(*length, round(at, 2), round(width, 2)))
        at += width
    return found
