"""What a person may see, and who they are on a cluster. Every page starts here."""

from dataclasses import dataclass

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser
from django.db.models import F, Q, QuerySet

from queues.models import Cluster, Job

Viewer = AbstractBaseUser | AnonymousUser


@dataclass(frozen=True, slots=True)
class Identity:
    """A Unix user. The name is blank for a person who has none on that cluster."""

    user: str = ""
    groups: tuple[str, ...] = ()


def identity(viewer: Viewer, cluster: Cluster) -> Identity:
    """In site mode the collector's login is a service account, which is nobody's own."""
    if settings.PERSONAL and viewer.is_authenticated:
        return Identity(cluster.login_user, cluster.login_groups)
    return Identity()


def visible_clusters(viewer: Viewer) -> QuerySet[Cluster]:
    return Cluster.objects.filter(name__in=settings.CLUSTERS if viewer.is_authenticated else ())


def visible_jobs(viewer: Viewer) -> QuerySet[Job]:
    return Job.objects.filter(cluster__in=visible_clusters(viewer))


def owned_by(viewer: Viewer) -> Q:
    """Selects the viewer's own jobs, on whichever cluster."""
    return Q(user=F("cluster__login_user")) if settings.PERSONAL else Q(pk__in=())
