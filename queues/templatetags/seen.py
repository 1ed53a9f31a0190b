"""What parts of pages may show their viewer."""

from django import template

from queues import visibility
from queues.access import Access
from queues.identities import Identity, Viewer, identity
from queues.models import Cluster, Reservation

register = template.Library()


@register.filter
def maintenance_for(cluster: Cluster, viewer: Viewer) -> list[Reservation]:
    return visibility.visible_maintenance(Access(cluster, identity(viewer, cluster)))


@register.filter
def identity_on(viewer: Viewer, cluster: Cluster) -> Identity:
    return identity(viewer, cluster)
