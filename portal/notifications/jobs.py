"""These functions find the events of a person's jobs and sweeps.

An array, or a sweep's jobs, count as one. A requeued job starts once, and has failed only if its
latest run has.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from urllib.parse import urlencode

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from launcher.models import Run, Sweep
from launcher.results import progress
from portal.models import Topic, User
from portal.notifications import Event
from portal.notifications.causes import Causes
from queues import formatting
from queues.access.identities import identity
from queues.db import bulk
from queues.jobs import listing
from queues.models import Cluster, HistoryCoverage, Job
from queues.scheduler import states

# The first failure of an array is held back this long, to be told with those that follow.
GATHER_FOR = timedelta(minutes=15)

# Records with one id that follow each other within this are runs of one job, not a reuse of the id.
_REQUEUED_WITHIN = timedelta(days=1)
_SAME_ID = Job.objects.filter(cluster=OuterRef("cluster"), job_id=OuterRef("job_id"))
_HAS_RUN_BEFORE = Exists(
    _SAME_ID.filter(
        submitted_at__lt=OuterRef("submitted_at"),
        started_at__isnull=False,
        over_at__gte=OuterRef("submitted_at") - _REQUEUED_WITHIN,
    )
)
_WAS_REQUEUED = Exists(
    _SAME_ID.filter(
        submitted_at__gt=OuterRef("submitted_at"),
        submitted_at__lte=OuterRef("over_at") + _REQUEUED_WITHIN,
    )
)

_JOB_FIELDS = (
    *("cluster", "job_id", "display_id", "array_job_id", "het_job_id", "family", "name", "state"),
    *("submitted_at", "left_queue_at", "over_at", "nodelist", "exit_code", "stuck_on"),
    *("is_exit_code_in_doubt", "exit_signal", "started_at", "ended_at", "directory"),
)

NewKeys = Callable[[Iterable[str]], set[str]]  # It keeps the keys that have no notice yet.


def job_events(
    owner: User, cluster: Cluster, since: Mapping[str, datetime], new_keys: NewKeys, has_mail: bool
) -> Iterator[Event]:
    """Yields the owner's events. `since` has the wanted topics, and from when each is wanted."""
    user = identity(owner, cluster).user
    theirs = cluster.jobs.filter(user=user).order_by("over_at")

    def new_jobs(topic: Topic, *which: Q) -> dict[str, Job]:
        firsts = _first_rows(user, (theirs.filter(one) for one in which))
        wanted = new_keys(f"{topic} {key}" for key in firsts)
        keys = {pk: key for key, pk in firsts.items() if f"{topic} {key}" in wanted}
        found = bulk.in_batches(Job.objects.only(*_JOB_FIELDS).prefetch_related("cluster"), keys)
        new = {keys[job.pk]: job for jobs in found for job in jobs.order_by("over_at")}
        return _without_repeats(cluster, topic, new, new_keys)

    if start := since.get(Topic.JOB_STARTED):
        started = Q(~_HAS_RUN_BEFORE, started_at__gte=start)
        running, over = started & Job.HOLDING, started & Q(over_at__gte=start)
        for key, job in new_jobs(Topic.JOB_STARTED, running, over).items():
            where = f" on {job.nodelist[:80]}" if job.nodelist and not job.array_job_id else ""
            yield _event(Topic.JOB_STARTED, key, job, f"has started{where}")
    if since.get(Topic.JOB_STUCK):
        for key, job in new_jobs(Topic.JOB_STUCK, Job.WAITING & Q(stuck_on__gt="")).items():
            if job.stuck_on:  # It may have been freed since the query.
                yield _event(Topic.JOB_STUCK, key, job, f"cannot start: {job.stuck_on}")
    if start := since.get(Topic.JOB_FAILED):
        is_latest = Q(~_WAS_REQUEUED) & ~Q(task_count=0)
        failed = new_jobs(
            Topic.JOB_FAILED, is_latest & Q(over_at__gte=start, state__in=states.FAILURES)
        )
        families = [job.family for job in failed.values() if job.array_job_id]
        arrays: dict[int, listing.ArraySummary] = {}
        for some in bulk.batches(families):
            arrays |= listing.array_summaries(cluster.jobs.all(), some)
        read_until = _history_read_until(cluster) if arrays else None
        causes = Causes(owner, cluster)
        for key, job in failed.items():
            what = _failure(job, arrays.get(job.family), read_until)
            cause = causes.of(job, arrays.get(job.family)) if what and has_mail else ""
            if what and cause is not None:
                yield _event(Topic.JOB_FAILED, key, job, what)._replace(detail=cause)


def _without_repeats(
    cluster: Cluster, topic: Topic, new: dict[str, Job], new_keys: NewKeys
) -> dict[str, Job]:
    """Drops the jobs whose event was reported for another run of the same requeued job.

    Each run has a key of its own, and the runs can be stored in any order.
    """
    plain = {
        key: job for key, job in new.items() if key == str(job.family) and not job.array_job_id
    }
    runs = defaultdict(list)
    for rows in bulk.in_batches(cluster.jobs.all(), {j.job_id for j in plain.values()}, "job_id"):
        for run in rows.only("cluster", "job_id", "family", "submitted_at", "over_at"):
            runs[run.job_id].append(run)
    keys = {
        key: {
            f"{topic} {run.family}" for run in runs[job.job_id] if _is_same_event(topic, job, run)
        }
        for key, job in plain.items()
    }
    wanted = new_keys(set().union(*keys.values()))
    found, seen = {}, set[str]()
    for key, job in new.items():
        same = keys.get(key, set())
        if same <= wanted and seen.isdisjoint(same):
            found[key] = job
            seen |= same
    return found


def _is_same_event(topic: Topic, job: Job, run: Job) -> bool:
    """A job that was requeued after it failed can fail again. A resized one has two records."""
    if topic == Topic.JOB_FAILED:
        return run.over_at == job.over_at
    earlier, later = sorted((job, run), key=lambda one: one.submitted_at)
    return not earlier.over_at or later.submitted_at <= earlier.over_at + _REQUEUED_WITHIN


def _history_read_until(cluster: Cluster) -> datetime | None:
    """Returns how far accounting has been read, or None if no more can be expected of it."""
    if (
        not cluster.has_accounting
        or cluster.sources.filter(name="history", failures__gt=0).exists()
    ):
        return None
    return HistoryCoverage.objects.filter(cluster=cluster).values_list("until", flat=True).first()


def _first_rows(user: str, lists: Iterable[QuerySet[Job]]) -> dict[str, int]:
    """Returns the primary key of the first job of each submission or sweep, by event key."""
    by_family: dict[int, tuple[int, str]] = {}
    for jobs in lists:
        for family, pk, name in jobs.values_list("family", "pk", "name"):
            if family not in by_family:
                by_family[family] = pk, name.rpartition("-")[2][-20:]
    sweeps: dict[str, int] = {}
    tags = {tag for _, tag in by_family.values()}
    for runs in bulk.in_batches(Run.objects.filter(unix_user=user), tags, "tag"):
        sweeps.update(runs.values_list("tag", "sweep"))
    found: dict[str, int] = {}
    for family, (pk, tag) in by_family.items():
        found.setdefault(f"sweep {sweeps[tag]}" if tag in sweeps else str(family), pk)
    return found


def _failure(job: Job, tasks: listing.ArraySummary | None, read_until: datetime | None) -> str:
    if tasks is None:
        code = f" with exit code {job.exit_code}" if job.exit_code else ""
        if job.other_exit_code:
            code = f" with exit code {job.exit_code} or {job.other_exit_code}"
        how = formatting.state_name(job.state).lower()
        return f"has failed{code}" if job.state == "FAILED" else f"has failed: {how}"
    is_over = Job.OVER.issuperset(tasks.counts)
    gathered_at = (job.over_at or job.submitted_at) + GATHER_FOR
    if not is_over and timezone.now() < gathered_at:
        return ""
    # Tasks that were purged before the queue was read are counted only once history has them.
    if read_until and read_until < (
        (tasks.ended_at or job.submitted_at) if is_over else gathered_at
    ):
        return ""
    failures = [(state, count) for state, count in tasks.by_state if state in states.FAILURES]
    how = ", ".join(
        f"{count:,} {formatting.state_name(state).lower()}" for state, count in failures
    )
    return how and f"has, of {tasks.size}, {how}{'' if is_over else ' so far'}"


def _event(topic: Topic, key: str, job: Job, what: str) -> Event:
    subject, path = f"Job {job.display_id} ({job.name[:80]})", job.get_absolute_url()
    if job.array_job_id:
        subject = f"Array {job.array_job_id} ({job.name[:80]})"
        query = urlencode({"cluster": job.cluster.name, "array": job.array_job_id})
        path = f"{reverse('jobs')}?{query}"
    elif key.startswith("sweep"):
        subject = f"Job {job.display_id} of {key}"
    return Event(topic, f"{topic} {key}", f"{job.cluster}: {subject} {what}", path)


def sweep_events(owner: User, since: Mapping[str, datetime]) -> Iterator[Event]:
    """Yields ended sweeps. One that regressed is reported once, under either wanted topic."""
    wanted: Collection[Topic] = (Topic.SWEEP_REGRESSED, Topic.SWEEP_ENDED)
    starts = {topic: since[topic] for topic in wanted if topic in since}
    if not starts:
        return
    ended = Sweep.objects.filter(
        owner=owner, is_import=False, finished_at__gte=min(starts.values()), regressions__gte=0
    )
    sweeps = list(ended.annotate(at=F("finished_at")).only("title", "regressions", "misses"))
    parts = progress.of(sweeps)
    for sweep in sweeps:
        counts = ", ".join(f"{one.count:,} {one.name.lower()}" for one in parts.get(sweep.pk, ()))
        worse = f". Configurations that regressed: {sweep.regressions}" if sweep.regressions else ""
        missed = f". Configurations that missed a target: {sweep.misses}" if sweep.misses else ""
        for topic, start in starts.items():
            if sweep.at >= start and (worse or topic == Topic.SWEEP_ENDED):
                key = f"sweep {sweep.pk} {sweep.at.timestamp()}{' regressed' if worse else ''}"
                text = f"Sweep {sweep.pk} ({sweep.title}) has ended: {counts}{worse}{missed}"
                yield Event(topic, key, text, sweep.get_absolute_url())
                break
