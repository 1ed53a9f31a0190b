"""The search index holds the distinct names, users, accounts and partitions of jobs.

There are far fewer of them than jobs. So a search for part of a name, or in any letter case, looks
here, and then finds the jobs by a database index.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from django.db.models import Exists, OuterRef, Q, QuerySet

from queues.db import bulk
from queues.db.digests import digest
from queues.models import Job, SearchTerm
from queues.scheduler.records import JobRecord

JobField = SearchTerm.JobField

# With more matching names than this, the latest jobs soon yield a page of them.
_MOST_NAMES = 5000


@lru_cache(maxsize=1024)
def name_key(name: str) -> int:
    return digest(("name", name.lower()))


def add(jobs: Sequence[JobRecord]) -> None:
    rows = [{"key": key, "kind": k, "text": text} for key, (k, text) in _terms_of(jobs).items()]
    bulk.insert(SearchTerm, rows, ["key"])


def forget_unused(deleted: Iterable[Job]) -> None:
    for terms in bulk.in_batches(SearchTerm.objects.all(), _terms_of(list(deleted))):
        # Partitions are few, and have no index of all their jobs.
        for kind in (JobField.NAME, JobField.USER, JobField.ACCOUNT):
            field, own = ("name_key", "key") if kind == JobField.NAME else (kind.value, "text")
            use = {field: OuterRef(own)}
            terms.filter(~Exists(Job.objects.filter(**use)), kind=kind).delete()


def _terms_of(jobs: Sequence[Job | JobRecord]) -> dict[int, tuple[str, str]]:
    found = {name_key(name): ("name", name.lower()) for name in {job.name for job in jobs}}
    for kind in ("user", "account", "partition"):
        found |= {digest(pair): pair for pair in {(kind, getattr(job, kind)) for job in jobs}}
    return dict(sorted(found.items()))


def of_kind(kind: JobField) -> QuerySet[SearchTerm, str]:
    """Returns all users, accounts or partitions. Excluding names lets it use a partial index."""
    terms = SearchTerm.objects.exclude(kind=JobField.NAME).filter(kind=kind)
    return terms.values_list("text", flat=True)


def equal_to(kind: JobField, text: str) -> Q:
    """Selects the jobs of this user or account, in any letter case.

    Python compares them, because each database folds letters outside ASCII in its own way.
    """
    folded = text.lower()
    return Q(**{f"{kind}__in": [one for one in of_kind(kind) if one.lower() == folded]})


def in_partition(name: str) -> Q:
    """Selects the jobs in this partition, including those that wait in several."""
    lists = of_kind(JobField.PARTITION)
    return Q(partition__in=[names for names in lists if name in names.split(",")])


def name_contains(text: str) -> Q:
    names = SearchTerm.objects.filter(kind=JobField.NAME, text__contains=text.lower())
    keys = list(names.values_list("key", flat=True)[:_MOST_NAMES])
    if len(keys) < _MOST_NAMES:
        return Q(name_key__in=keys)
    # This is five times quicker. Databases fold case as Python does for ASCII, except that some
    # other letters turn into i, k or s.
    if text.isascii() and set(text.lower()).isdisjoint("iks"):
        return Q(name__icontains=text)
    return Q(Exists(names.filter(key=OuterRef("name_key"))))
