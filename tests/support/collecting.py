"""A whole collection is the largest cost of most tests, so some folders read only a part."""

from queues.collector.sources import SOURCES

# These measure usage, or keep the past for trends and reports.
_BOOKKEEPING = {
    *("recording", "diagnostics", "events", "accounts", "suspensions", "retention"),
    *("sstat", "telemetry", "usage", "ledger", "rollups", "suspects"),
}
SCHEDULING = SOURCES.keys() - _BOOKKEEPING
