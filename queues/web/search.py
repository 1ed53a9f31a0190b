"""The search box finds jobs, nodes, partitions, reservations and users, by name or id."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import urlencode

from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Length
from django.urls import reverse

from queues import formatting
from queues.access import visibility
from queues.access.identities import Viewer
from queues.access.permissions import Access
from queues.filter_forms import node_matcher
from queues.jobs import listing, search_index
from queues.jobs.filters import JobFilter, latest_first, with_id
from queues.jobs.job_list import JobList
from queues.models import Cluster, Job, Node, Partition, Reservation, SearchTerm
from queues.scheduler import hostlist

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
    """Returns what the viewer may see that matches the text, with exact matches first."""
    accesses = visibility.accesses(viewer)
    jobs = visibility.jobs_on(*accesses).select_related("cluster")
    hits = [
        *_by_id(jobs, text),
        *sorted(_places(accesses, text), key=lambda hit: len(hit.title)),
        *_users(jobs, text),
        *_named(accesses, text),
    ]
    return sorted(hits, key=lambda hit: not hit.is_exact)


def job_list_url(**filters: object) -> str:
    return f"{reverse('jobs')}?{urlencode({'who': 'all', **filters})}"


def _by_id(jobs: QuerySet[Job], text: str) -> Iterator[Hit]:
    """Yields the latest submission with this id on each cluster."""
    text = re.sub(r"^([0-9_+]+)\.\w+$", r"\1", text)  # a step is on its job's page
    matching = jobs.filter(with_id(text))
    for cluster in matching.values_list("cluster", flat=True).distinct():
        job = latest_first(matching.filter(cluster=cluster))[0]
        is_array = text.isdecimal() and job.array_job_id == int(text)
        tasks = listing.array_summaries(jobs, [job.family])[job.family] if is_array else None
        yield _job(job, tasks, is_exact=True)


def _named(accesses: list[Access], text: str) -> Iterator[Hit]:
    named = JobList(accesses, JobFilter(name_part=text))
    page = named.page(size=_EACH, folded=True)
    for row in listing.rows(named, page)[:_EACH]:
        yield _job(row.job, row.tasks, is_exact=False)
    if page.found:
        yield Hit("Jobs", f"All with “{text}” in their name", "", job_list_url(q=text), False)


def _job(job: Job, tasks: listing.ArraySummary | None, *, is_exact: bool) -> Hit:
    whose = f"{job.user}, on {job.cluster}"
    if tasks:
        url = job_list_url(cluster=job.cluster.name, array=job.array_job_id)
        title = f"{job.array_job_id} {job.name}"
        return Hit("Array", title, f"{tasks.size}, {whose}", url, is_exact)
    note = f"{formatting.state_name(job.state).lower()}, {whose}"
    return Hit("Job", f"{job.display_id} {job.name}", note, job.get_absolute_url(), is_exact)


def _places(accesses: list[Access], text: str) -> Iterator[Hit]:
    wanted = text.lower()
    for access in accesses:
        cluster = access.cluster
        nodes = visibility.visible_nodes(access).filter(name__icontains=text)
        if any(mark in text for mark in "[,*") and _names_any(access, wanted):
            url = f"{reverse('nodes', args=[cluster.name])}?{urlencode({'nodes': text})}"
            yield Hit("Nodes", text, f"on {cluster}", url, True)
        kinds: dict[str, Iterable[Cluster | Partition | Node | Reservation]] = {
            "Cluster": [cluster],
            "Partition": visibility.visible_partitions(access),
            "Node": nodes.order_by(Length("name"), "name")[:_EACH],
            "Reservation": visibility.visible_reservations(access),
        }
        for kind, rows in kinds.items():
            matching = (row for row in rows if wanted in row.name.lower())
            for row in sorted(matching, key=lambda row: len(row.name))[:_EACH]:
                note = "" if row is cluster else f"on {cluster}"
                yield Hit(kind, row.name, note, row.get_absolute_url(), row.name.lower() == wanted)


def _names_any(access: Access, pattern: str) -> bool:
    try:
        names = set(hostlist.expand(pattern))
    except ValueError:
        return False
    known = visibility.visible_nodes(access).values_list("name", flat=True)
    return any(map(node_matcher(names), known))


def _users(jobs: QuerySet[Job], text: str) -> Iterator[Hit]:
    alike = (
        search_index.of_kind(SearchTerm.JobField.USER)
        .filter(text__istartswith=text)
        .order_by("text")
    )
    for name in alike.filter(Exists(jobs.filter(user=OuterRef("text"))))[:_EACH]:
        yield Hit("User", name, "their jobs", job_list_url(user=name), name.lower() == text.lower())
