"""This module reads the [history] section."""

from datetime import timedelta

from portal.config.tables import Table
from queues import units
from queues.collector.history_settings import HistorySettings

_SHORTEST, _LONGEST = timedelta(hours=1), timedelta(days=50 * 365)
_PERSONAL_REWIND_MIB = 256  # a home on a login node has a quota


def parse(root: Table, *, personal: bool) -> HistorySettings:
    table = root.table("history")
    table.allow(("backfill", "retention", "rewind_size", "users"))
    users = table.choice("users", ("mine", "all")) or ("mine" if personal else "all")
    if users == "mine" and not personal:
        table.fail("users", 'cannot be "mine" in site mode, which has many users. Remove it.')
    retention = _span(table, "retention", HistorySettings.retention)
    if not retention:
        table.fail("retention", "must be at least 1h.")
    backfill = _span(table, "backfill", retention)
    if backfill > retention:
        table.fail("backfill", "is longer than the retention. Shorten it, or raise retention.")
    return HistorySettings(users == "all", backfill, retention, _rewind_mib(table, personal))


def _rewind_mib(table: Table, personal: bool) -> int:
    if (text := table.text("rewind_size")) is None:
        return _PERSONAL_REWIND_MIB if personal else HistorySettings.rewind_mib
    try:
        return 0 if text.strip() == "0" else units.read_size_mib(text)
    except ValueError as error:
        table.fail("rewind_size", f"is not valid. {error}")


def _span(table: Table, key: str, default: timedelta) -> timedelta:
    seconds = table.duration_s(key)
    if seconds is None:
        return default
    if seconds > _LONGEST.total_seconds():
        table.fail(key, "must be at most 50y.")
    span = timedelta(seconds=seconds)
    if span and span < _SHORTEST:
        table.fail(key, 'is less than an hour (m means minutes). Write it like "90d" or "2y".')
    return span
