"""This module adds up what an account and those below it have used in a period."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime

from queues.access import visibility
from queues.access.identities import Identity, accounts_ever_under
from queues.limits import periods
from queues.limits.usage_totals import Owner, Usage, total
from queues.models import Cluster, Split
from queues.past import coverage


@dataclass(frozen=True, slots=True)
class Line:
    """A line of the report. Whatever was not measured is None."""

    name: str | date
    usage: Usage
    gpu_share: float = 1  # of the account's
    cpu_share: float = 1

    @property
    def gpu_hours(self) -> float:
        return self.usage.gpu_s / 3600

    @property
    def cpu_hours(self) -> float:
        return self.usage.cpu_s / 3600

    @property
    def mean_wait_s(self) -> float | None:
        return _share(self.usage.start_waits_s, self.usage.started)

    @property
    def prompt_share(self) -> float | None:
        return _share(self.usage.prompt_starts, self.usage.started)

    @property
    def gpu_measured_share(self) -> float | None:
        return _share(min(self.usage.measured_gpu_s, self.usage.gpu_s), self.usage.gpu_s)

    @property
    def gpu_used_share(self) -> float | None:
        return _share(self.usage.used_gpu_s, self.usage.measured_gpu_s)

    @property
    def cpu_measured_share(self) -> float | None:
        return _share(min(self.usage.measured_cpu_s, self.usage.cpu_s), self.usage.cpu_s)

    @property
    def cpu_used_share(self) -> float | None:
        return _share(self.usage.measured_cpu_s - self.usage.idle_cpu_s, self.usage.measured_cpu_s)


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def may_see(me: Identity, account: str) -> bool:
    return visibility.sees_account_totals(me, account) and visibility.sees_usage_of(me, "", account)


class AccountReport:
    """The report counts every job of the account, so check `may_see` before showing it."""

    def __init__(self, cluster: Cluster, account: str, start: datetime, end: datetime) -> None:
        self.accounts = below = sorted(accounts_ever_under(cluster, account))
        self.spans = periods.months(start, end)
        self.each_month = periods.in_each(self.spans, cluster, accounts=below)
        everything = [pair for month in self.each_month for pair in month.items()]
        self.total = Line("All", total(usage for _, usage in everything))
        whole_since = coverage.jobs_since(cluster) or end
        self.by_month = [
            self._line(since.date(), total(month.values()))
            for (since, until), month in zip(self.spans, self.each_month, strict=True)
            # Of a month before the history, it is not known that nothing was used.
            if until > whole_since or any(total(month.values()))
        ]
        self.by_member = self._lines(everything, 1)
        self.by_account = self._lines(everything, 2)
        self.by_model, self.by_partition = (
            self._lines(periods.between(start, end, [cluster], accounts=below, by=by).items(), 1)
            for by in (Split.MODEL, Split.PARTITION)
        )

    def _line(self, name: str | date, usage: Usage) -> Line:
        whole = self.total.usage
        return Line(name, usage, usage.gpu_s / (whole.gpu_s or 1), usage.cpu_s / (whole.cpu_s or 1))

    def _lines(self, pairs: Iterable[tuple[Owner, Usage]], part: int) -> list[Line]:
        alike = defaultdict(list)
        for owner, usage in pairs:
            alike[str(owner[part])].append(usage)
        lines = (self._line(name, total(each)) for name, each in alike.items())
        used = (one for one in lines if one.usage.started or one.usage.cpu_s or one.usage.gpu_s)
        return sorted(used, key=lambda one: (-one.usage.gpu_s, -one.usage.cpu_s, one.name))
