"""Giving a stored cluster another name, with all its history."""

from django.conf import settings
from django.db import transaction
from django.dispatch import Signal

from queues.collector import recognition
from queues.models import Cluster
from queues.people import audit
from queues.slurm.records import IdentityRecord

# For the apps above this one that store a cluster's name. It gives `cluster` and `old_name`.
renamed = Signal()


def is_new(cluster: Cluster) -> bool:
    """Whether it has been declared, but never read."""
    return cluster.slurm_identity is None and not cluster.sources.exclude(read_at=None).exists()


def predecessor(new: Cluster, found: IdentityRecord) -> Cluster | None:
    """The stored cluster, no longer declared, that was this same one under the same login."""
    declared = new.settings
    undeclared = Cluster.objects.exclude(name__in=settings.CLUSTERS)
    if not undeclared.exists():
        return None
    for old in undeclared.filter(login_user=declared.backend.describe().login_user).order_by("-pk"):
        if recognition.is_same(old, found, declared, in_doubt=False):
            return old
    return None


@transaction.atomic
def rename(cluster: Cluster, name: str, actor: str) -> None:
    """A cluster that has this name already must be new, and gives way."""
    if new := Cluster.objects.filter(name=name).first():
        links = cluster.unix_users
        for unix in new.unix_users.all():
            links.filter(person=unix.person).exclude(name=unix.name).delete()
            links.get_or_create(person=unix.person, name=unix.name)
        new.grants.update(cluster=cluster)
        cluster.watched_at = new.watched_at
        new.delete()
    old_name, cluster.name, cluster.mismatch = cluster.name, name, ""
    cluster.save(update_fields=["name", "mismatch", "watched_at"])
    cluster.sources.update(tried_at=None)
    renamed.send(Cluster, cluster=cluster, old_name=old_name)
    audit.note(actor, "rename cluster", old_name, f"to {name}", cluster=cluster)
