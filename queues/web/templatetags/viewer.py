"""These filters give templates the facts that depend on who is viewing."""

from collections.abc import Iterable
from typing import Any

from django import template

from queues.access import acting, visibility
from queues.access.identities import Identity, Viewer, identity
from queues.access.permissions import Access
from queues.collector import progress
from queues.limits import account_report
from queues.models import Cluster, Person
from queues.past import coverage

_BANNERS = 3

register = template.Library()
register.filter("history_progress", progress.of_history)
register.filter("gpus_since", coverage.gpus_since)
register.filter("rollup_progress", progress.of_rollups)


@register.filter
def maintenance_for(cluster: Cluster, viewer: Viewer) -> dict[str, Any]:
    """Returns the windows of the next day, and of the later ones the first and the widest."""
    windows = visibility.visible_maintenance(Access(cluster, identity(viewer, cluster)))
    near = [one for one in windows if one.is_within_a_day]
    later = [one for one in windows if not one.is_within_a_day]
    banners = sorted(near, key=lambda one: -len(one.node_names))[:_BANNERS]
    widest = max(later, key=lambda one: len(one.node_names), default=None)
    named = [one for one in later if one in (later[0], widest)]
    return {
        "first": windows[:1],
        "near": [one for one in near if one in banners],
        "more_near": len(near) - len(banners),
        "later": named,
        "more_later": len(later) - len(named),
    }


@register.filter
def may_have_gpus(clusters: Iterable[Cluster]) -> bool:
    return not all(one.lacks_gpus for one in clusters)


@register.filter
def identity_on(viewer: Viewer, cluster: Cluster) -> Identity:
    return identity(viewer, cluster)


@register.filter
def may_see_account(me: Identity, account: str) -> bool:
    return account_report.may_see(me, account)


@register.filter
def administers(viewer: Person, cluster: Cluster) -> bool:
    return acting.may_administer(viewer, cluster)
