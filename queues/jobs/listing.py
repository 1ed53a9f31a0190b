"""Jobs as the rows of a list: an array folds into one, and a heterogeneous job stays together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.conf import settings
from django.core.paginator import Page, Paginator
from django.db.models import Case, Exists, F, Max, Min, OuterRef, Q, QuerySet, Sum, When
from django.db.models.functions import Coalesce

from queues.jobs.columns import COLUMNS
from queues.models import Job
from queues.slurm.values import states

PER_PAGE = 50

_PHASE = Case(When(state__in=states.WAITING, then=1), When(state__in=Job.OVER, then=2), default=0)
# A task that has started knows what each is given.
_LEAD = Coalesce(Min("pk", filter=Q(started_at__isnull=False)), Min("pk"))
_LATEST = Coalesce("ended_at", "left_queue_at", "submitted_at")


@dataclass
class Tasks:
    """All of an array, whatever the list is filtered by."""

    counts: Counter[str] = field(default_factory=Counter)  # by state
    submitted_at: datetime | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None  # once all have
    reason: str = ""  # of those that wait
    stuck_on: str = ""
    is_queued: bool = False

    @property
    def total(self) -> int:
        return self.counts.total()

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
    tasks: Tasks | None = None  # if it stands for an array
    continues: bool = False  # a further part of a heterogeneous job

    @property
    def may_lack_tasks(self) -> bool:
        """Those that ended before we looked are known only from history."""
        cluster = self.job.cluster
        is_kept = settings.HISTORY.everyone or self.job.user == cluster.login_user
        return not (cluster.has_accounting and is_kept)


def _keys(sort: str) -> list[tuple[Any, bool]]:
    """Each expression to sort by, and whether it descends. By default, live jobs come first."""
    if not sort:
        return [(_PHASE, False), (_LATEST, True), (F("job_id"), True)]
    return [(COLUMNS[sort.lstrip("-")].sort, sort.startswith("-")), (F("job_id"), True)]


def _directed(expression: Any, descends: bool) -> Any:
    return expression.desc(nulls_last=True) if descends else expression.asc(nulls_last=True)


def in_order(jobs: QuerySet[Job], sort: str) -> QuerySet[Job]:
    return jobs.select_related("cluster").order_by(*(_directed(*key) for key in _keys(sort)), "pk")


def unfolded(jobs: QuerySet[Job], sort: str, number: str | None) -> tuple[Page[Any], list[Row]]:
    page = Paginator(in_order(jobs, sort), PER_PAGE).get_page(number)
    return page, [Row(job) for job in page]


def folded(
    jobs: QuerySet[Job],
    among: QuerySet[Job],
    sort: str = "",
    number: str | None = None,
    per_page: int = PER_PAGE,
) -> tuple[Page[Any], list[Row]]:
    """Pages through whole submissions. Their other parts are looked up `among` these jobs."""
    keys = {f"key{n}": key for n, key in enumerate(_keys(sort))}
    extremes = {name: Max(key) if down else Min(key) for name, (key, down) in keys.items()}
    families = (
        jobs.values("family")
        .annotate(lead=_LEAD, **extremes)
        .order_by(*(_directed(F(name), down) for name, (_, down) in keys.items()), "family")
    )
    page = Paginator(families, per_page).get_page(number)
    found = among.select_related("cluster").in_bulk([family["lead"] for family in page])
    leads = [found[family["lead"]] for family in page]
    arrays = tasks_of(among, [job.family for job in leads if job.array_job_id])
    parts = defaultdict(list)
    split = among.filter(family__in=[job.family for job in leads if job.het_job_id])
    for job in split.select_related("cluster").order_by("-restarts", "job_id", "-submitted_at"):
        parts[job.family].append(job)
    return page, list(_rows(leads, arrays, parts))


def _rows(
    leads: Iterable[Job], arrays: Mapping[int, Tasks], parts: Mapping[int, Sequence[Job]]
) -> Iterator[Row]:
    for lead in leads:
        if lead.het_job_id:
            yield from (Row(job, continues=at > 0) for at, job in enumerate(parts[lead.family]))
        else:
            yield Row(lead, arrays.get(lead.family))


def tasks_of(jobs: QuerySet[Job], families: Sequence[int]) -> dict[int, Tasks]:
    """A task that was requeued counts once, by its latest record."""
    later = Job.objects.filter(
        cluster=OuterRef("cluster"),
        job_id=OuterRef("job_id"),
        family=OuterRef("family"),
        submitted_at__gt=OuterRef("submitted_at"),
    )
    tallies = (
        jobs.filter(~Exists(later), family__in=families)
        .values("family", "state")
        .annotate(
            tasks=Sum(Coalesce("task_count", 1)),
            submitted=Min("submitted_at"),
            started=Min("started_at"),
            ended=Max("ended_at"),
            why=Max("reason"),
            stuck=Max("stuck_on", filter=Q(state__in=states.WAITING)),
            queued=Max("pk", filter=Q(left_queue_at=None)),
        )
    )
    by_family = defaultdict(list)
    for tally in tallies:
        by_family[tally["family"]].append(tally)
    return {family: _tasks(found) for family, found in by_family.items()}


def _tasks(tallies: Sequence[Mapping[str, Any]]) -> Tasks:
    def known(key: str) -> list[Any]:
        return [tally[key] for tally in tallies if tally[key]]

    all_ended = all(tally["state"] in Job.OVER for tally in tallies)
    return Tasks(
        counts=Counter({tally["state"]: tally["tasks"] for tally in tallies}),
        submitted_at=min(known("submitted")),
        started_at=min(known("started"), default=None),
        ended_at=max(known("ended"), default=None) if all_ended else None,
        reason=next((tally["why"] for tally in tallies if tally["state"] in states.WAITING), ""),
        stuck_on=max(known("stuck"), default=""),
        is_queued=bool(known("queued")),
    )
