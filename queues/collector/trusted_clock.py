"""This module keeps the time by which history ages.

A clock that has jumped ahead looks the same as a machine that was switched off for as long, and
Slurm may share that clock. So the trusted time moves on only as fast as collections see time pass.
It makes up for a gap once a week of collections has gone by without the clock being set back.
"""

from datetime import datetime, timedelta

from queues.models import Retention

# An unwatched personal instance reads every 15 minutes.
LONGEST_STEP = timedelta(minutes=20)
BELIEVED_AFTER = timedelta(days=7)


def advance(retention: Retention, now: datetime) -> None:
    step = min(max(now - retention.read_at, timedelta()), LONGEST_STEP)
    retention.read_at = now
    retention.trusted_at = min(retention.trusted_at + step, now)
    retention.proposed_at = min(retention.proposed_at + step, now)
    retention.proposed_for_s += step.total_seconds()
    if retention.proposed_for_s >= BELIEVED_AFTER.total_seconds():
        retention.trusted_at = retention.proposed_at
        retention.proposed_at, retention.proposed_for_s = now, 0
