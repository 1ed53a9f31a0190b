"""The smaller sources: Unix users, measured use, and the calls that we made."""

from collections.abc import Sequence
from datetime import timedelta

from django.utils import timezone

from queues.db import sync
from queues.limits import ledger
from queues.models import Cluster, Job, SlurmCall, UnixUser
from queues.scheduler.backend import Backend, BackendError
from queues.scheduler.records import UNKNOWN_UID, UnixUserRecord, UsageRecord

USERS_PER_CALL = 200
JOBS_PER_CALL = 500
_TOO_MANY_TO_VANISH = 5
CALLS_KEPT = timedelta(hours=1)
_SETTLED_AFTER = timedelta(seconds=30)  # by then accounting has a job's last step


def users_to_check(cluster: Cluster) -> list[UnixUser]:
    """The new ones first; otherwise some that were missing, and those checked longest ago."""
    linked = cluster.unix_users.filter(person__is_active=True)
    new = list(linked.filter(checked_at=None)[:USERS_PER_CALL])
    oldest = linked.order_by("checked_at")
    missing = oldest.filter(uid=None)[: USERS_PER_CALL // 4]
    return new or [*missing, *oldest.exclude(uid=None)[:USERS_PER_CALL]]


def look_up(backend: Backend, asked: Sequence[UnixUser]) -> Sequence[UnixUserRecord]:
    """A name service that is down says of everyone that they do not exist."""
    found = backend.unix_users(sorted({unix.name for unix in asked})) if asked else []
    known = {unix.name for unix in asked if unix.uid is not None}
    if len(known) >= _TOO_MANY_TO_VANISH and known.isdisjoint(one.name for one in found):
        raise BackendError(
            f"The name service knows none of {len(known)} users that it knew before."
        )
    return found


def known_to_slurm(
    cluster: Cluster, backend: Backend, asked: Sequence[UnixUser]
) -> Sequence[UnixUserRecord]:
    """Without a name service, a user exists if accounting knows them or they have had a job."""
    found = look_up(backend, asked) if cluster.has_accounting else []
    missing = {unix.name for unix in asked} - {one.name for one in found}
    with_jobs = (name for name in missing if cluster.jobs.filter(user=name).exists())
    return [
        *found,
        *(UnixUserRecord(name=name, uid=UNKNOWN_UID, groups=(), home="") for name in with_jobs),
    ]


def store_users(asked: Sequence[UnixUser], found: Sequence[UnixUserRecord]) -> None:
    by_name = {record.name: sync.fields_of(record) for record in found}
    for unix in asked:
        fields = by_name.get(unix.name, {"uid": None, "groups": (), "home": ""})
        # By name too, since it may have been linked to another meanwhile.
        row = UnixUser.objects.filter(pk=unix.pk, name=unix.name)
        row.update(**fields, checked_at=timezone.now())


def unmeasured(cluster: Cluster) -> list[Job]:
    """The latest first."""
    ended = cluster.jobs.filter(usage_asked=False, ended_at__lt=timezone.now() - _SETTLED_AFTER)
    return list(
        ended.order_by("-ended_at").only("job_id", "submitted_at", "cluster")[:JOBS_PER_CALL]
    )


def store_usage(asked: Sequence[Job], found: Sequence[UsageRecord]) -> None:
    by_key = {(record.job_id, record.submitted_at): record for record in found}
    rows = Job.objects.filter(pk__in=[job.pk for job in asked])
    ledger.withdraw(rows)
    rows.update(usage_asked=True)
    for job in asked:
        if record := by_key.get((job.job_id, job.submitted_at)):
            Job.objects.filter(pk=job.pk).update(
                cpu_time_s=record.cpu_time_s, peak_memory_mib=record.peak_memory_mib
            )


def store_calls(cluster: Cluster) -> None:
    if calls := cluster.settings.backend.take_calls():
        SlurmCall.objects.bulk_create(
            SlurmCall(cluster=cluster, **sync.fields_of(call)) for call in calls
        )
        cluster.calls.filter(at__lt=timezone.now() - CALLS_KEPT).delete()
