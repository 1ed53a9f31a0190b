"""This module compares an account's allocated GPU-hours with its measured usage."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from queues.access.permissions import Access
from queues.limits import account_report, periods
from queues.limits.usage_totals import Owner, Usage
from queues.models import Split

DAYS = 30
_MAX_ROWS = 50


@dataclass(frozen=True, slots=True)
class GpuHours:
    name: str  # of a user or a model
    held: float
    measured: float
    used: float

    @property
    def measured_share(self) -> float:
        return min(1, self.measured / self.held)

    @property
    def used_share(self) -> float | None:
        """Returns the share that was used, counting only the hours that were measured."""
        return self.used / self.measured if self.measured else None


def of_account(access: Access, account: str) -> tuple[list[GpuHours], list[GpuHours]]:
    """Returns the last days by user and by model. Where use is private, only the viewer's own."""
    cluster, me, now = access.cluster, access.identity, timezone.now()
    start = periods.midnight((now - timedelta(days=DAYS)).date())

    def read(by: Split) -> list[GpuHours]:
        return _rows(periods.between(start, now, [cluster], accounts=[account], by=by))

    by_user = cluster.shared((GpuHours, account), lambda: read(Split.USER))
    if not account_report.may_see(me, account):
        return [one for one in by_user if me.user and one.name == me.user], []
    by_model = cluster.shared((GpuHours, account, "models"), lambda: read(Split.MODEL))
    return by_user[:_MAX_ROWS], by_model


def _rows(found: Mapping[Owner, Usage]) -> list[GpuHours]:
    sums = defaultdict[str, Usage](Usage)
    for (_, name, _), usage in found.items():
        sums[name] = sums[name].plus(usage)
    rows = (
        GpuHours(name, one.gpu_s / 3600, one.measured_gpu_s / 3600, one.used_gpu_s / 3600)
        for name, one in sums.items()
        if one.gpu_s
    )
    return sorted(rows, key=lambda one: (-one.held, one.name))
