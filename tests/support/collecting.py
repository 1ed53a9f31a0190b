"""A whole collection is the largest cost of most tests, so fixtures read no more than they need."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from queues.collector import cycle
from queues.collector.sources import SOURCES
from queues.models import Cluster
from tests.support.fake import FakeSlurm

# These measure usage, or keep the past for trends and reports.
_BOOKKEEPING = {
    *("recording", "diagnostics", "events", "accounts", "suspensions", "retention"),
    *("sstat", "telemetry", "usage", "ledger", "rollups", "suspects"),
}
SCHEDULING = SOURCES.keys() - _BOOKKEEPING

_LOGS = ("calls", "windows", "acted_as")  # The fake notes in these what it was asked.
_A_MOMENT = timedelta(seconds=3)


class CatchingUp:
    """Collects a cluster, unless it did so a moment ago and the fake is still as it was."""

    def __init__(self, cluster, sources):
        self._cluster, self._sources = cluster, sources
        self._state = self._at = None

    def __call__(self, at_least=()):
        is_current = (
            isinstance(self._cluster.settings.backend, FakeSlurm)
            and self._state == self._present_state()
            and self._at <= timezone.now() < self._at + _A_MOMENT
        )
        if not is_current:
            self._at = timezone.now()
        if names := at_least if is_current else self._sources:
            cycle.collect(self._cluster, names)
            self._state = self._present_state()

    def _present_state(self):
        declared, row = self._cluster.settings, Cluster.objects.filter(name=self._cluster.name)
        fake = {name: value for name, value in vars(declared.backend).items() if name not in _LOGS}
        revision = row.values_list("revision").first()
        return repr((fake, revision, declared, settings.PERSONAL, settings.HISTORY))
