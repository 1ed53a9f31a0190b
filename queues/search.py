"""The search box: jobs, nodes, partitions, reservations and users, by name or id."""

from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlencode

from django.db.models import Max, QuerySet
from django.db.models.functions import Length
from django.urls import reverse

from queues import wording
from queues.jobs.options import with_id
from queues.models import Cluster, Job, Node, Partition, Reservation
from queues.visibility import Viewer, visible_clusters, visible_jobs

MAX_LENGTH = 200
_EACH = 5


@dataclass(frozen=True, slots=True)
class Hit:
    kind: str
    title: str
    note: str
    url: str
    is_exact: bool


def find(viewer: Viewer, text: str) -> list[Hit]:
    """Exact matches come first."""
    clusters, jobs = visible_clusters(viewer), visible_jobs(viewer).select_related("cluster")
    hits = [*_by_id(jobs, text), *_places(clusters, text), *_users(jobs, text), *_named(jobs, text)]
    return sorted(hits, key=lambda hit: not hit.is_exact)


def job_list_url(**filters: object) -> str:
    return f"{reverse('jobs')}?{urlencode({'who': 'all', **filters})}"


def _by_id(jobs: QuerySet[Job], text: str) -> Iterator[Hit]:
    """On each cluster, the latest submission that has this id."""
    matching = jobs.filter(with_id(text))
    for latest in matching.values("cluster").annotate(at=Max("submitted_at")):
        there = matching.filter(cluster=latest["cluster"])
        job = there.filter(submitted_at=latest["at"]).order_by("job_id")[0]
        if text.isdecimal() and job.array_job_id == int(text):
            url = job_list_url(cluster=job.cluster.name, array=job.array_job_id)
            yield Hit("Array", f"{job.array_job_id} {job.name}", _note(job), url, True)
        else:
            yield _job(job, is_exact=True)


def _named(jobs: QuerySet[Job], text: str) -> Iterator[Hit]:
    named = jobs.filter(name__icontains=text, array_job_id=None).order_by(
        "-submitted_at", "-job_id"
    )
    found = list(named[:_EACH])
    yield from (_job(job, is_exact=False) for job in found)
    if found or jobs.filter(name__icontains=text).exists():
        yield Hit("Jobs", f"All with “{text}” in their name", "", job_list_url(q=text), False)


def _job(job: Job, *, is_exact: bool) -> Hit:
    note = f"{wording.state_name(job.state).lower()}, {_note(job)}"
    return Hit("Job", f"{job.display_id} {job.name}", note, job.get_absolute_url(), is_exact)


def _note(job: Job) -> str:
    return f"{job.user}, on {job.cluster}"


def _places(clusters: QuerySet[Cluster], text: str) -> Iterator[Hit]:
    for cluster in clusters.filter(name__icontains=text):
        is_exact = cluster.name.lower() == text.lower()
        yield Hit("Cluster", cluster.name, "", cluster.get_absolute_url(), is_exact)
    for model in (Partition, Node, Reservation):
        rows = model.objects.filter(cluster__in=clusters, name__icontains=text)
        for row in rows.select_related("cluster").order_by(Length("name"), "name")[:_EACH]:
            is_exact = row.name.lower() == text.lower()
            yield Hit(
                model.__name__, row.name, f"on {row.cluster}", row.get_absolute_url(), is_exact
            )


def _users(jobs: QuerySet[Job], text: str) -> Iterator[Hit]:
    names = jobs.filter(user__istartswith=text).values_list("user", flat=True).distinct()
    for name in names.order_by("user")[:_EACH]:
        yield Hit("User", name, "their jobs", job_list_url(user=name), name.lower() == text.lower())
