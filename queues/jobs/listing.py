"""This module turns a page of jobs into rows, with one row for each whole array."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import Count, Max, Min, Q, QuerySet, Sum
from django.db.models.functions import Coalesce

from queues import units
from queues.access import visibility
from queues.jobs.filters import JobFilter
from queues.jobs.job_list import JobList, Page
from queues.models import Cluster, Job
from queues.scheduler import states


@dataclass
class ArraySummary:
    """A summary covers all tasks of an array, whatever the list is filtered by."""

    counts: Counter[str] = field(default_factory=Counter)  # by state
    submitted_at: datetime | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None  # once all have
    reason: str = ""  # of those that wait
    stuck_on: str = ""
    is_queued: bool = False
    lead: int = 0  # the row of its first task to have started, or else of its first
    is_complete: bool = True  # False if it may have tasks that are not stored
    idle_gpus: int = 0  # of the tasks whose usage the viewer may see

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def size(self) -> str:
        """Returns the number of tasks, in the words that every page and message uses."""
        return ("" if self.is_complete else "at least ") + units.counted(self.total, "task")

    @property
    def is_running(self) -> bool:
        return not states.HOLDING.isdisjoint(self.counts)

    @property
    def by_state(self) -> list[tuple[str, int]]:
        def rank(state: str) -> tuple[bool, bool, bool, str]:
            return state in Job.OVER, state in states.WAITING, state != "COMPLETED", state

        return [(state, self.counts[state]) for state in sorted(self.counts, key=rank)]


@dataclass(frozen=True, slots=True)
class Row:
    job: Job
    tasks: ArraySummary | None = None  # if it stands for an array
    continues: bool = False  # a further part of a heterogeneous job
    cause: str = ""  # of its failure, if the viewer may read its log


def rows(jobs: JobList, page: Page) -> list[Row]:
    """Reads the page's jobs. If it is folded, it adds their visible tasks and components."""
    if not page.pks:
        return []
    on_page = {job.pk: job for job in _read(jobs, Job.objects.filter(pk__in=page.pks))}
    leads = [on_page[pk] for pk in page.pks]
    if not page.is_folded:
        return [Row(job) for job in leads]
    families = [job.family for job in leads if job.array_job_id]
    arrays = array_summaries(jobs.visible, families) if families else {}
    if running := {family: one for family, one in arrays.items() if one.is_running}:
        _count_idle_gpus(jobs, running)
    # A task that has started knows what each is given.
    unstarted = (arrays[job.family] for job in leads if job.family in arrays and not job.started_at)
    if pks := {tasks.lead for tasks in unstarted} - set(page.pks):
        started = {job.family: job for job in _read(jobs, Job.objects.filter(pk__in=pks))}
        leads = [started.get(job.family, job) for job in leads]
    components: defaultdict[int, list[Row]] = defaultdict(list)
    if families := [job.family for job in leads if job.het_job_id]:
        related = jobs.visible.filter(family__in=families)
        for job in _read(jobs, related.order_by("-restarts", "job_id", "-submitted_at")):
            components[job.family].append(Row(job, continues=bool(components[job.family])))
    return [
        row for job in leads for row in components[job.family] or [Row(job, arrays.get(job.family))]
    ]


def _count_idle_gpus(jobs: JobList, arrays: Mapping[int, ArraySummary]) -> None:
    tasks = jobs.visible.filter(
        visibility.usage_q(*jobs.accesses), JobFilter(state="idle").q(), family__in=arrays
    )
    for family, count in tasks.values_list("family").annotate(Sum("usage__idle_gpus")).order_by():
        arrays[family].idle_gpus = count


def _read(jobs: JobList, selected: QuerySet[Job]) -> list[Job]:
    found, clusters = list(selected), {one.cluster.pk: one.cluster for one in jobs.accesses}
    for job in found:
        job.cluster = clusters[job.cluster_id]
    visibility.attach_usage(jobs.accesses, found)
    return found


def array_summaries(jobs: QuerySet[Job], families: Sequence[int]) -> dict[int, ArraySummary]:
    """Returns a summary by family. The collector counts each task in one row's `task_count`."""
    tallies = (
        jobs.filter(family__in=families)
        .values("family", "state", "cluster", "user")
        .annotate(
            tasks=Sum(Coalesce("task_count", 1)),
            unnamed=Count("pk", filter=Q(task_count=None)),
            submitted=Min("submitted_at"),
            started=Min("started_at"),
            ended=Max("ended_at"),
            why=Max("reason"),
            stuck=Max("stuck_on", filter=Q(state__in=states.WAITING)),
            queued=Max("pk", filter=Q(left_queue_at=None)),
            first=Min("pk"),
            first_started=Min("pk", filter=Q(started_at__isnull=False)),
        )
    )
    by_family = defaultdict(list)
    for tally in tallies:
        by_family[tally["family"]].append(tally)
    named = {found[0]["cluster"] for found in by_family.values()}
    read = Cluster.objects.filter(pk__in=named, has_accounting=True, historycoverage__isnull=False)
    covered = {
        pk: (user, since)
        for pk, user, since in read.values_list(
            "pk", "historycoverage__user", "historycoverage__since"
        )
    }
    return {family: _summary(found, covered) for family, found in by_family.items()}


def _summary(
    tallies: Sequence[Mapping[str, Any]], covered: Mapping[int, tuple[str, datetime]]
) -> ArraySummary:
    """Sums up one array. `covered` says, by cluster, whose history is stored and since when."""

    def known(key: str) -> list[Any]:
        return [tally[key] for tally in tallies if tally[key]]

    all_ended = all(tally["state"] in Job.OVER for tally in tallies)
    counts = Counter[str]()
    for tally in tallies:
        counts[tally["state"]] += tally["tasks"]
    submitted_at = min(known("submitted"))
    # Tasks that ended before we looked are known only from history.
    whose, since = covered.get(tallies[0]["cluster"], (None, submitted_at))
    is_in_history = whose in ("", *known("user")) and since <= submitted_at
    return ArraySummary(
        counts=+counts,
        is_complete=is_in_history and not known("unnamed"),
        submitted_at=submitted_at,
        started_at=min(known("started"), default=None),
        ended_at=max(known("ended"), default=None) if all_ended else None,
        reason=next((tally["why"] for tally in tallies if tally["state"] in states.WAITING), ""),
        stuck_on=max(known("stuck"), default=""),
        is_queued=bool(known("queued")),
        lead=min(known("first_started") or known("first")),
    )
