"""This report adds up what each user or account holds, waits for and wastes, now or in a period."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any

import numpy as np
from django.db.models import QuerySet
from django.http import QueryDict
from django.utils import timezone

from queues.filter_forms import Choice
from queues.limits import periods
from queues.limits.usage_totals import Owner
from queues.models import Cluster, Phase, Split
from queues.snapshot import store
from queues.snapshot.usage import MeasuredUsage
from queues.web.period_forms import EARLIEST, DaysForm

_PERIODS = {"1d": "Last 24 hours", "7d": "Last week", "30d": "Last 30 days", "365d": "Last year"}

CURRENT_COLUMNS = {
    "gpus": "GPUs held",
    "cpus": "CPUs held",
    "memory_gib": "GiB held",
    "running_jobs": "Running jobs",
    "waiting_jobs": "Pending jobs",
    "gpus_awaited": "GPUs pending",
    "longest_wait_hours": "Longest wait, h",
    "measured_gpus": "GPUs measured",
    "idle_gpus": "Of those, idle",
}
PERIOD_COLUMNS = {
    "gpu_hours": "GPU-hours",
    "cpu_hours": "CPU-hours",
    "jobs_run": "Jobs run",
    "hours_waited": "Hours waited",
    "measured_cpu_hours": "CPU-hours measured",
    "idle_cpu_hours": "Of those, idle",
    "unused_gib_hours": "Unused GiB-hours",
    "measured_gpu_hours": "GPU-hours measured",
    "used_gpu_hours": "Of those, used",
}
_NOW = ("measured_gpus", "idle_gpus")  # the page leaves these out where no GPU is measured
_OF_MEASURED_GPUS = ("measured_gpu_hours", "used_gpu_hours", *_NOW)
_GPU_COLUMNS = ("gpus", "gpus_awaited", "gpu_hours", *_OF_MEASURED_GPUS)
_ONLY_IF_MEASURED = ("measured_cpu_hours", "idle_cpu_hours", "unused_gib_hours", *_OF_MEASURED_GPUS)


class UsageFilter(DaysForm):
    by = Choice(
        "By user",
        {"user": "", "account": "By account", "partition": "By partition", "model": "By GPU model"},
        label="Group",
    )
    period = Choice("Now", _PERIODS, label="Period")
    cluster = Choice("Any cluster", label="Cluster")
    sort = Choice("", CURRENT_COLUMNS | PERIOD_COLUMNS, label="Sort by")

    def __init__(self, query: QueryDict, clusters: QuerySet[Cluster]) -> None:
        super().__init__(query)
        self.offer("cluster", (cluster.name for cluster in clusters))
        if all(cluster.lacks_gpus for cluster in clusters):
            self.withdraw("by", "model")

    @property
    def span(self) -> tuple[datetime, datetime] | None:
        """Returns the chosen period, or None for the present moment.

        Chosen days are in the viewer's time zone and win over a preset period. A preset of more
        than a day begins at midnight UTC, as the days of the usage ledger do.
        """
        now, zone = timezone.now(), timezone.get_current_timezone()
        first, last = self.chosen("first"), self.chosen("last")
        if first or last:
            end = datetime.combine(last + timedelta(days=1), time(), zone) if last else now
            return datetime.combine(first or EARLIEST, time(), zone), min(end, now)
        period = self.chosen("period")
        if not period:
            return None
        start = now - timedelta(days=int(period[:-1]))
        return (start if period == "1d" else periods.midnight(start.date())), now


@dataclass(frozen=True, slots=True)
class Report:
    by: str
    columns: dict[str, str]
    sort: str
    rows: list[tuple[str, str, list[float | None]]]  # cluster, user or account, figures
    totals: list[float | None]

    @property
    def order(self) -> list[int]:
        """Returns the columns' indices in the page's order, with the GPU columns together."""
        keys = list(self.columns)
        shown = (
            at for at, key in enumerate(keys) if key not in _NOW or self.totals[at] is not None
        )
        return sorted(shown, key=lambda at: at > 0 and keys[at] not in _OF_MEASURED_GPUS)


def report(clusters: Iterable[Cluster], options: UsageFilter) -> Report:
    """Adds up all jobs by cluster, since a name means one person only within a cluster."""
    by, span = options.chosen("by") or "user", options.span
    which = [one for one in clusters if options.chosen("cluster") in ("", one.name)]
    names = {one.pk: one.name for one in which}
    sums: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    total: dict[str, float] = {}
    measures = {one.pk: one.withheld.isdisjoint({"usage"}) for one in which}
    by_model, split = by == Split.MODEL, Split.USER if by == "account" else Split(by)
    each = _usage_between(*span, which, split) if span else _current_usage(which, split)
    for (cluster, user, account), figures in each:
        if by_model and not any(figures.get(key) for key in _GPU_COLUMNS):
            continue
        if not measures[cluster]:
            figures = {key: one for key, one in figures.items() if key not in _OF_MEASURED_GPUS}
        for into in (sums[names[cluster], account if by == "account" else user], total):
            for key, value in figures.items():
                so_far = into.get(key, 0)
                into[key] = max(so_far, value) if key.startswith("longest") else so_far + value
    lacking = set(_GPU_COLUMNS if which and all(one.lacks_gpus for one in which) else ())
    lacking |= {"memory_gib"} if which and not any(one.allots_memory for one in which) else set()
    labels = PERIOD_COLUMNS if span else CURRENT_COLUMNS
    lacking |= labels.keys() - _GPU_COLUMNS if by_model else set()
    lacking -= {next(iter(labels))} if by_model else set()
    columns = {key: label for key, label in labels.items() if key not in lacking}
    sort = options.chosen("sort") if options.chosen("sort") in columns else next(iter(columns))
    order = sorted(
        sums, key=lambda key: (*(-sums[key].get(one, 0) for one in (sort, *columns)), key)
    )

    def values(found: dict[str, float]) -> list[float | None]:
        return [found.get(key, None if key in _ONLY_IF_MEASURED else 0) for key in columns]

    return Report(by, columns, sort, [(*key, values(sums[key])) for key in order], values(total))


def _current_usage(which: list[Cluster], by: Split) -> Iterator[tuple[Owner, dict[str, float]]]:
    for cluster in which:
        snapshot = store.get(cluster)
        jobs = snapshot.jobs
        held, waits, gpus = jobs.is_holding, jobs.phase == Phase.WAITING, np.nan_to_num(jobs.gpus)
        amounts = {
            "gpus": held * gpus,
            "cpus": (held & ~jobs.state.isin(["SUSPENDED"])) * jobs.cpus,
            "memory_gib": held * np.nan_to_num(jobs.memory_mib) / 1024,
            "running_jobs": held,
            "waiting_jobs": jobs.waiting_tasks,
            "gpus_awaited": jobs.waiting_tasks * gpus,
        }
        usage = MeasuredUsage(snapshot, timezone.now().timestamp())
        amounts |= {"measured_gpus": usage.measured_gpus, "idle_gpus": usage.idle_gpus}
        owners, groups = periods.group_by_owner(cluster, snapshot, by)
        columns: dict[str, Any] = {key: np.bincount(groups, one) for key, one in amounts.items()}
        waited_h = waits * np.nan_to_num(timezone.now().timestamp() - jobs.eligible_s) / 3600
        columns["longest_wait_hours"] = np.zeros(len(owners))
        np.maximum.at(columns["longest_wait_hours"], groups, waited_h)
        for at in np.unique(groups[held | waits]).tolist():
            unknown = () if columns["measured_gpus"][at] else _OF_MEASURED_GPUS
            yield owners[at], {k: one.item(at) for k, one in columns.items() if k not in unknown}


def _usage_between(
    start: datetime, end: datetime, which: list[Cluster], by: Split
) -> Iterator[tuple[Owner, dict[str, float]]]:
    for owner, one in periods.between(start, end, which, by=by).items():
        figures = {
            "gpu_hours": one.gpu_s / 3600,
            "cpu_hours": one.cpu_s / 3600,
            "jobs_run": one.started + one.carried,
            "hours_waited": one.waited_s / 3600,
        }
        if one.measured_cpu_s:
            figures["measured_cpu_hours"] = one.measured_cpu_s / 3600
            figures["idle_cpu_hours"] = one.idle_cpu_s / 3600
        if one.measured_mib_s:
            figures["unused_gib_hours"] = one.unused_mib_s / 3600 / 1024
        if one.measured_gpu_s:
            figures["measured_gpu_hours"] = one.measured_gpu_s / 3600
            figures["used_gpu_hours"] = one.used_gpu_s / 3600
        if figures["jobs_run"] or one.gpu_s or one.waited_s:
            yield owner, figures
