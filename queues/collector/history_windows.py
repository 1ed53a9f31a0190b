"""This module tracks which periods have been read from accounting, and chooses the next."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from queues.collector.history_settings import HistorySettings
from queues.models import Cluster, HistoryCoverage

OVERLAP = timedelta(minutes=10)  # records reach accounting late
MIN_WINDOW_S, FIRST_WINDOW_S, MAX_WINDOW_S = 60, 3600, 7 * 86400
JOBS_PER_WINDOW = 5_000  # what the window's length is tuned to


def coverage_of(cluster: Cluster, now: datetime) -> HistoryCoverage:
    user = "" if cluster.keeps_all_jobs else cluster.login_user
    known = HistoryCoverage.objects.filter(cluster=cluster, user=user, since__lt=now).first()
    if known is None:
        start = now - timedelta(seconds=1)
        return HistoryCoverage(
            cluster=cluster, user=user, since=start, until=start, window_s=FIRST_WINDOW_S
        )
    if known.until > now + OVERLAP:  # the clock was ahead, and nobody knows since when
        known.check_before, known.reread_from = now, None
    if known.check_before and known.check_before <= known.since:
        known.check_before = None
    known.until = min(max(known.since, known.until, now - _longest_gap()), now)
    return known


def reopen(cluster: Cluster) -> None:
    """Has the whole covered period read again."""
    HistoryCoverage.objects.filter(cluster=cluster).update(check_before=F("until"))


def _longest_gap() -> timedelta:
    """Returns at least the default retention, since a shorter one may be a typo."""
    return max(settings.HISTORY.retention, HistorySettings.retention)


def plan_second_reading(cluster: Cluster, coverage: HistoryCoverage, now: datetime) -> None:
    """Plans to read a gap twice, since accounting itself may still be catching up on it."""
    if coverage.reread_from and coverage.reread_at and coverage.reread_at <= now:
        coverage.until, coverage.reread_from = min(coverage.until, coverage.reread_from), None
    last = cluster.sources.filter(name="history").values_list("read_at", flat=True).first()
    if last and (silence := timezone.now() - last) > OVERLAP / 2:
        coverage.reread_from = max(coverage.since, coverage.reread_from or now - silence)
        coverage.reread_at = now + OVERLAP


def next_window(coverage: HistoryCoverage, now: datetime) -> tuple[datetime, datetime] | None:
    length, oldest = timedelta(seconds=coverage.window_s), now - settings.HISTORY.backfill
    if coverage.until < now:
        end = min(now, coverage.until + length)
        # Only the present needs reading twice, and an overlap would swamp a short window.
        return coverage.until - (OVERLAP if length > OVERLAP or end == now else length), end
    if coverage.since > oldest:
        return max(oldest, coverage.since - length), coverage.since
    if coverage.check_before:
        return max(coverage.since, coverage.check_before - length), coverage.check_before
    return None


def advance(coverage: HistoryCoverage, start: datetime, end: datetime, found: int) -> None:
    coverage.since, coverage.until = min(coverage.since, start), max(coverage.until, end)
    if coverage.check_before and start <= coverage.check_before <= end:
        coverage.check_before = start if start > coverage.since else None
    if found > JOBS_PER_WINDOW:
        coverage.window_s = max(MIN_WINDOW_S, coverage.window_s // 2)
    elif found < JOBS_PER_WINDOW / 4 and (end - start).total_seconds() >= coverage.window_s:
        coverage.window_s = min(MAX_WINDOW_S, coverage.window_s * 4)
