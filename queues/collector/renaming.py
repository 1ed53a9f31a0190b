"""This module gives a stored cluster another name, with all its history."""

from django.conf import settings
from django.db import transaction
from django.dispatch import Signal

from queues.access import audit
from queues.backends.settings import ClusterSettings
from queues.clusters import identity_check
from queues.models import Cluster
from queues.scheduler.records import IdentityRecord

# This tells other apps that store a cluster's name. It sends `cluster` and `old_name`.
renamed = Signal()


def is_new(cluster: Cluster) -> bool:
    """Says whether the cluster has been declared, but never read."""
    return cluster.slurm_identity is None and not cluster.sources.exclude(read_at=None).exists()


def predecessor(new: Cluster, found: IdentityRecord) -> Cluster | None:
    """Finds the stored cluster that is this same one, but whose name is gone or given away."""
    declared = new.settings
    others = Cluster.not_forgotten().exclude(pk=new.pk)
    if not (left := [old for old in others.order_by("-pk") if _has_lost_its_name(old, declared)]):
        return None
    user = declared.backend.describe().login_user
    candidates = [old for old in left if old.login_user == user]
    if not declared.name_file:  # to --cluster, another login is another cluster
        addresses = {one.address for one in settings.CLUSTERS.values() if one.name != new.name}
        candidates += [o for o in left if o.login_user != user and o.address not in addresses]
    same = (
        old for old in candidates if identity_check.is_same(old, found, declared, in_doubt=False)
    )
    return next(same, None)


def _has_lost_its_name(old: Cluster, successor: ClusterSettings) -> bool:
    if old.name not in settings.CLUSTERS:
        return True
    return bool(old.slurm_identity) and old.settings.address != old.address == successor.address


@transaction.atomic
def rename(cluster: Cluster, name: str, actor: str) -> None:
    """A cluster that already has this name must never have been read, and is replaced."""
    if new := Cluster.objects.filter(name=name).first():
        links = cluster.unix_users
        for unix in new.unix_users.all():
            links.filter(person=unix.person).exclude(name=unix.name).delete()
            links.get_or_create(person=unix.person, name=unix.name)
        new.grants.update(cluster=cluster)
        cluster.watched_at = new.watched_at
        new.delete()
    if cluster.mismatch:  # whose advice has now been taken
        cluster.sources.filter(error=cluster.mismatch).update(error="", failures=0)
    old_name, cluster.name, cluster.mismatch = cluster.name, name, ""
    cluster.save(update_fields=["name", "mismatch", "watched_at"])
    cluster.sources.update(tried_at=None)
    if old_name in settings.CLUSTERS:
        Cluster.objects.get_or_create(name=old_name)
    renamed.send(Cluster, cluster=cluster, old_name=old_name)
    audit.note(actor, "rename cluster", old_name, f"to {name}", cluster=cluster)
