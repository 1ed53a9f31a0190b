"""These filters give templates the facts that depend on who is viewing."""

from collections.abc import Iterable

from django import template

from queues.access import visibility
from queues.access.identities import Identity, Viewer, identity
from queues.access.permissions import Access
from queues.models import Cluster, Reservation

register = template.Library()


@register.filter
def maintenance_for(cluster: Cluster, viewer: Viewer) -> list[Reservation]:
    return visibility.visible_maintenance(Access(cluster, identity(viewer, cluster)))


@register.filter
def may_have_gpus(clusters: Iterable[Cluster]) -> bool:
    return not all(one.lacks_gpus for one in clusters)


@register.filter
def identity_on(viewer: Viewer, cluster: Cluster) -> Identity:
    return identity(viewer, cluster)
