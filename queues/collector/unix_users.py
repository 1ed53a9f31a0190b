"""This module checks that people's linked Unix users exist, and stores their groups."""

from collections.abc import Sequence

from django.utils import timezone

from queues.db import sync
from queues.models import Cluster, UnixUser
from queues.scheduler.backend import Backend, BackendError
from queues.scheduler.records import UNKNOWN_UID, UnixUserRecord

USERS_PER_CALL = 200
_TOO_MANY_TO_VANISH = 5


def to_check(cluster: Cluster) -> list[UnixUser]:
    """Returns the new users, or else some that were missing and those checked longest ago."""
    linked = cluster.unix_users.filter(person__is_active=True)
    new = list(linked.filter(checked_at=None)[:USERS_PER_CALL])
    oldest = linked.order_by("checked_at")
    missing = oldest.filter(uid=None)[: USERS_PER_CALL // 4]
    return new or [*missing, *oldest.exclude(uid=None)[:USERS_PER_CALL]]


def look_up(backend: Backend, asked: Sequence[UnixUser]) -> Sequence[UnixUserRecord]:
    """Raises if all known users have vanished, which is how a failed name service answers."""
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


def store(asked: Sequence[UnixUser], found: Sequence[UnixUserRecord]) -> None:
    by_name = {record.name: sync.fields_of(record) for record in found}
    for unix in asked:
        fields = by_name.get(unix.name, {"uid": None, "groups": (), "home": ""})
        # By name too, since it may have been linked to another meanwhile.
        row = UnixUser.objects.filter(pk=unix.pk, name=unix.name)
        row.update(**fields, checked_at=timezone.now())
