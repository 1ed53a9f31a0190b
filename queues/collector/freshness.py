"""This module works out how old a cluster's stored state is, and which warnings a page shows."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from queues.collector import schedule
from queues.collector.sources import LIVE, SOURCES
from queues.models import Cluster

_MISSED_READS = 4
_MINOR = {name for name, source in SOURCES.items() if source.is_minor}


@dataclass(frozen=True, slots=True)
class Freshness:
    cluster: Cluster
    read_at: datetime | None  # of the oldest source; None if one was never read
    error: str
    overdue: bool
    warnings: tuple[str, ...]
    failing: str  # which sources, unless the queue itself cannot be read
    retention: str  # why the configured one is not in force

    @property
    def age_s(self) -> int | None:
        return int((timezone.now() - self.read_at).total_seconds()) if self.read_at else None

    @property
    def is_stale(self) -> bool:
        return bool(self.error) or self.overdue


def freshness(cluster: Cluster, needs: Collection[str] = LIVE) -> Freshness:
    """Judges the sources that a page needs. A failure of any other is only a warning."""
    now, sources = timezone.now(), cluster.source_statuses
    needed = [source for source in sources if source.name in needs]
    times = [source.read_at for source in needed if source.read_at]
    error = next((source.error for source in needed if source.error), "")
    warnings = [source.warning for source in needed if source.warning]
    if not error:
        failed = defaultdict(list)
        for source in (source for source in sources if source.error and source.name not in _MINOR):
            failed[source.error].append(source.name)
        warnings += [
            f"Its {' and '.join(names)} could not be read. {why}" for why, names in failed.items()
        ]
    overdue = any(
        (now - source.read_at).total_seconds() > _MISSED_READS * schedule.usual_interval_s(source)
        for source in needed
        if source.read_at
    )
    read_at = min(times) if len(times) == len(needs) else None
    is_down = any(source.error for source in sources if source.name in LIVE)
    failing = "" if is_down else " and ".join(source.name for source in needed if source.error)
    retention = "".join(source.warning for source in sources if source.name == "retention")
    return Freshness(cluster, read_at, error, overdue, tuple(warnings), failing, retention)
