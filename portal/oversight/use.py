"""Who holds, who waits and who wastes: now, or over a period."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from django import forms
from django.db.models import QuerySet
from django.http import QueryDict
from django.utils import timezone

from queues.allocations import charges
from queues.filtering import Choice, Options
from queues.models import Cluster, Job

_PERIODS = {"1d": "Last day", "7d": "Last week", "30d": "Last 30 days", "365d": "Last year"}
_EARLIEST, _LATEST = date(2000, 1, 1), date(2999, 1, 1)

NOW = {
    "gpus": "GPUs held",
    "cpus": "CPUs held",
    "memory_gib": "GiB held",
    "running_jobs": "Running jobs",
    "waiting_jobs": "Waiting jobs",
    "gpus_awaited": "GPUs awaited",
    "longest_wait_hours": "Longest wait, h",
}
OVER_TIME = {
    "gpu_hours": "GPU-hours",
    "cpu_hours": "CPU-hours",
    "jobs_run": "Jobs run",
    "hours_waited": "Hours waited",
    "measured_cpu_hours": "CPU-hours measured",
    "idle_cpu_hours": "Of those, idle",
    "unused_gib_hours": "Unused GiB-hours",
}
_ONLY_IF_MEASURED = ("measured_cpu_hours", "idle_cpu_hours", "unused_gib_hours")


def _day(label: str) -> forms.DateField:
    widget = forms.DateInput({"type": "date", "aria-label": label})
    return forms.DateField(label=label, required=False, widget=widget, input_formats=["%Y-%m-%d"])


class UseOptions(Options):
    by = Choice("By user", {"user": "", "account": "By account"}, label="Group")
    period = Choice("Now", _PERIODS, label="Period")
    first = _day("First day")
    last = _day("Last day")
    cluster = Choice("All clusters", label="Cluster")
    sort = Choice("", NOW | OVER_TIME, label="Sort by")

    def __init__(self, query: QueryDict, clusters: QuerySet[Cluster]) -> None:
        super().__init__(query)
        self.offer("cluster", (cluster.name for cluster in clusters))

    def clean(self) -> None:
        for name in ("first", "last"):
            if (day := self.cleaned_data.get(name)) and not _EARLIEST <= day < _LATEST:
                self.add_error(name, "Choose a day from the year 2000 on.")
        first, last = self.cleaned_data.get("first"), self.cleaned_data.get("last")
        if first and last and last < first:
            self.add_error("last", "It is before the first day.")

    @property
    def span(self) -> tuple[datetime, datetime] | None:
        """None for now. Days are the viewer's, and win over a period."""
        now, zone = timezone.now(), timezone.get_current_timezone()
        first, last = self.chosen("first"), self.chosen("last")
        if first or last:
            end = datetime.combine(last + timedelta(days=1), time(), zone) if last else now
            return datetime.combine(first or _EARLIEST, time(), zone), min(end, now)
        period = self.chosen("period")
        return (now - timedelta(days=int(period[:-1])), now) if period else None


@dataclass(frozen=True, slots=True)
class Report:
    by: str
    columns: dict[str, str]
    sort: str
    rows: list[tuple[str, str, list[float | None]]]  # cluster, user or account, figures
    totals: list[float | None]


def report(jobs: QuerySet[Job], options: UseOptions) -> Report:
    """A name is the same person only within one cluster, so clusters stay apart."""
    by, span, now = options.chosen("by") or "user", options.span, timezone.now()
    if options.chosen("cluster"):
        jobs = jobs.filter(cluster__name=options.chosen("cluster"))
    names = dict(Cluster.objects.values_list("pk", "name"))
    sums: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    total: dict[str, float] = {}
    for job in charges.present_between(jobs, *(span or (now, now + timedelta(days=1)))):
        figures = _over_time(job, *span, now) if span else _now(job, now)
        for into in (sums[names[job.cluster_id], getattr(job, by)], total) if figures else ():
            for key, value in figures.items():
                so_far = into.get(key, 0)
                into[key] = max(so_far, value) if key.startswith("longest") else so_far + value
    columns = OVER_TIME if span else NOW
    sort = options.chosen("sort") if options.chosen("sort") in columns else next(iter(columns))
    order = sorted(
        sums, key=lambda key: (*(-sums[key].get(one, 0) for one in (sort, *columns)), key)
    )

    def values(found: dict[str, float]) -> list[float | None]:
        return [found.get(key, None if key in _ONLY_IF_MEASURED else 0) for key in columns]

    return Report(by, columns, sort, [(*key, values(sums[key])) for key in order], values(total))


def _now(job: Job, now: datetime) -> dict[str, float]:
    if job.is_holding:
        cpus = 0 if job.state == "SUSPENDED" else job.cpus
        memory = charges.amount(job, "mem")
        return {"gpus": job.gpus or 0, "cpus": cpus, "memory_gib": memory, "running_jobs": 1}
    if not job.is_waiting:
        return {}
    tasks = job.task_count or 1
    waited = max(0, (now - (job.eligible_at or now)).total_seconds()) / 3600
    return {
        "waiting_jobs": tasks,
        "gpus_awaited": tasks * (job.gpus or 0),
        "longest_wait_hours": waited,
    }


def _over_time(job: Job, start: datetime, end: datetime, now: datetime) -> dict[str, float]:
    hours, waited = (
        charges.hours_run(job, start, end, now),
        charges.hours_waited(job, start, end, now),
    )
    ran = bool(job.started_at and job.started_at < end)
    figures = {
        "gpu_hours": hours * (job.gpus or 0),
        "cpu_hours": hours * job.cpus,
        "jobs_run": ran,
        "hours_waited": waited,
    }
    if hours and job.cpu_time_s is not None and job.ran_s and job.cpus:
        busy = min(1, job.cpu_time_s / (job.ran_s * job.cpus))
        figures |= {
            "measured_cpu_hours": hours * job.cpus,
            "idle_cpu_hours": hours * job.cpus * (1 - busy),
        }
    if hours and job.peak_memory_mib is not None and job.memory_mib:
        figures["unused_gib_hours"] = hours * max(0, job.memory_mib - job.peak_memory_mib) / 1024
    return figures if ran or waited else {}
