"""This module links people to their Unix users, by the `unix_users` rules of each cluster."""

from django.conf import settings
from django.db import transaction

from portal.models import UnlinkedKey, User
from queues.models import Cluster, UnixUser


def link(user: User) -> list[Cluster]:
    """Applies each cluster's rule, and returns the clusters on which the person is newly linked."""
    new = []
    for cluster in Cluster.objects.filter(name__in=settings.CLUSTERS):
        name = cluster.settings.unix_user_of(user.login, user.name)
        rows = UnixUser.objects.filter(person=user, cluster=cluster)
        for unix in rows.exclude(name=name or ""):
            _unlink(unix)
        if name and not rows.exists():
            _link_to(user, cluster, name)
            new.append(cluster)
    return new


@transaction.atomic
def _unlink(unix: UnixUser) -> None:
    if unix.sealed_key:
        key = {"public_key": unix.public_key, "sealed_key": unix.sealed_key}
        UnlinkedKey.objects.update_or_create(
            key, person_id=unix.person_id, cluster=unix.cluster, name=unix.name
        )
    unix.delete()


@transaction.atomic
def _link_to(user: User, cluster: Cluster, name: str) -> None:
    earlier = user.unlinked_keys.filter(cluster=cluster, name=name)
    key = earlier.values("public_key", "sealed_key").first()
    UnixUser.objects.get_or_create(dict(key or {}), person=user, cluster=cluster, name=name)
    earlier.delete()


def link_everyone() -> None:
    """Applies the rules to all, so that a change also holds for those who are logged in."""
    for user in User.objects.iterator():
        link(user)
