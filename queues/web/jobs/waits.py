"""This module says for how long a job waited for each of Slurm's reasons."""

from collections import Counter
from typing import NamedTuple

from django.utils import timezone

from queues.forecast import reasons
from queues.models import Job

_WORTH_TELLING_S = 60
_ROUNDING_S = 5


class Wait(NamedTuple):
    code: str  # Slurm's; blank for time in which the queue was not read
    words: str
    seconds: float
    share: float
    is_present: bool


def of(job: Job) -> list[Wait]:
    """Lists the longest first. A job that hardly waited, or was never seen waiting, has none."""
    end = job.started_at or job.over_at or timezone.now()
    whole_s, by_reason = (end - job.submitted_at).total_seconds(), Counter(dict(job.waits or ()))
    if not job.waits or whole_s < _WORTH_TELLING_S:
        return []
    present = job.waits[-1][0] if job.is_waiting else ""
    by_reason[present] += max(0, round(whole_s) - by_reason.total())
    return [
        Wait(
            code,
            reasons.briefly(code, has_gpus=bool(job.gpus)) if code else "not known",
            min(seconds, whole_s),
            seconds / by_reason.total(),
            job.is_waiting and code == present,
        )
        for code, seconds in by_reason.most_common()
        if seconds > _ROUNDING_S
    ]
