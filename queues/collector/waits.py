"""This module adds up, as the queue is read, how long each job has waited for which reason.

`Job.waits` lists each reason once, with its seconds. While the job waits, the last entry is its
present reason, and has yet to get the time since all the entries ran out. A blank reason stands
for time in which the queue was not read.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from queues.models import Cluster, Job, Phase
from queues.past.coverage import LONGEST_SILENCE
from queues.past.recording import READING_LASTS
from queues.scheduler import states
from queues.scheduler.records import JobRecord

Waits = tuple[tuple[str, int], ...]


def last_read_at(cluster: Cluster) -> datetime | None:
    """Returns when the queue was read before the reading that is being stored."""
    return cluster.sources.filter(name="jobs").values_list("read_at", flat=True).first()


def updated(
    cluster: Cluster, records: Sequence[JobRecord], read_at: datetime | None
) -> list[Waits | None]:
    """Returns the waits of each record. Call it before they are stored."""
    ids = {one for job in records for one in (job.job_id, job.array_job_id) if one}
    rows = cluster.jobs.filter(job_id__in=ids).values_list(*Job.KEY, "phase", "waits")
    stored = {(job_id, at): (phase, waits) for job_id, at, phase, waits in rows}
    now, found = timezone.now(), list[Waits | None]()
    for job in records:
        # A task that has just left its array's range has waited as that has.
        of_range = stored.get((job.array_job_id or 0, job.submitted_at), (None, None))
        of_range = of_range if of_range[0] == Phase.WAITING else (None, None)
        phase, waits = stored.get((job.job_id, job.submitted_at), of_range)
        # What follows a colon lists nodes, which change.
        reason = job.reason.partition(":")[0][:100] or "None"
        was_waiting = phase == Phase.WAITING and waits
        if job.state not in states.WAITING:
            end = job.started_at or job.ended_at or now
            waits = _closed(waits, job.submitted_at, end, read_at) if was_waiting else waits
        elif not was_waiting:
            unseen_s = (now - _counted_until(waits or (), job.submitted_at)).total_seconds()
            if unseen_s > READING_LASTS.total_seconds():
                waits = _added(waits or (), "", unseen_s)
            waits = _added(waits or (), reason, 0)
        elif waits[-1][0] != reason:
            waits = _added(_closed(waits, job.submitted_at, now, read_at), reason, 0)
        found.append(waits)
    return found


def close(departed: QuerySet[Job], read_at: datetime | None) -> None:
    """Counts the last reason of jobs that have left the queue, up to when they were last in it."""
    jobs = list(departed.filter(phase=Phase.WAITING).only("waits", "submitted_at"))
    for job in jobs:
        if job.waits and read_at:
            job.waits = _closed(job.waits, job.submitted_at, read_at, read_at)
    Job.objects.bulk_update(jobs, ["waits"])


def note_gap(cluster: Cluster, read_at: datetime | None) -> None:
    """Keeps a long silence from counting for the reason that a job had before and after it."""
    now = timezone.now()
    if read_at is None or now - read_at <= LONGEST_SILENCE:
        return
    waiting = cluster.jobs.filter(Job.ACTIVE, phase=Phase.WAITING, submitted_at__lt=read_at)
    jobs = list(waiting.only("waits", "submitted_at"))
    for job in jobs:
        if waits := job.waits:
            job.waits = _added(_closed(waits, job.submitted_at, now, read_at), waits[-1][0], 0)
    Job.objects.bulk_update(jobs, ["waits"], 500)


def _closed(waits: Waits, submitted_at: datetime, end: datetime, read_at: datetime | None) -> Waits:
    since = _counted_until(waits, submitted_at)
    seen_until = end if read_at and end - read_at <= READING_LASTS else max(since, read_at or since)
    waits = _added(waits, waits[-1][0], (seen_until - since).total_seconds())
    return _added(waits, "", (end - seen_until).total_seconds()) if end > seen_until else waits


def _counted_until(waits: Waits, submitted_at: datetime) -> datetime:
    return submitted_at + timedelta(seconds=sum(seconds for _, seconds in waits))


def _added(waits: Waits, reason: str, seconds: float) -> Waits:
    others = dict(waits)
    total = others.pop(reason, 0) + max(0, round(seconds))
    return (*others.items(), (reason, total))
