"""These functions find the events of a cluster, its nodes and its budgets."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.urls import reverse
from django.utils import timezone

from portal.models import Topic
from portal.notifications import Event
from queues import units
from queues.access.permissions import Access
from queues.collector import schedule
from queues.collector.freshness import freshness
from queues.db import bulk
from queues.limits import budgets
from queues.models import Cluster, NodeEvent

STALE_AFTER = timedelta(minutes=10)
# These formats name a budget's current period, by how often its use is reset.
_PERIODS = {"daily": "%F", "weekly": "%Y %U", "monthly": "%Y-%m", "yearly": "%Y"}


def budget_events(access: Access) -> Iterator[Event]:
    cluster, now = access.cluster, timezone.now()
    for budget in budgets.visible(access, only_mine=True):
        if budget.is_running_out(now):
            # Jobs often end early, so a warning about them must not take the place of a later one.
            cause = " running jobs" if budget.ends_by_running_jobs and not budget.is_low else ""
            period = (now.year, (now.month - 1) // 3) if budget.reset == "quarterly" else ""
            period = now.strftime(_PERIODS.get(budget.reset, "")) or period
            yield Event(
                Topic.BUDGET,
                f"budget {cluster} {budget.key} {budget.allocated} {period}{cause}",
                f"{cluster}: {budget.what_is_left}",
                reverse("budget", args=[cluster.name, budget.key]),
            )


def node_events(cluster: Cluster, since: datetime) -> Iterator[tuple[datetime, Event]]:
    """Yields the nodes that are down, with the start of each outage. A new reason starts none."""
    lately = cluster.node_events.filter(at__gte=since, service=NodeEvent.Service.DOWN)
    for nodes in bulk.in_batches(
        cluster.nodes.all(), set(lately.values_list("node", flat=True)), "name"
    ):
        down = {n.name: n for n in nodes if n.condition.is_down and not n.condition.is_only_silent}
        firsts: dict[str, NodeEvent] = {}
        for event in cluster.node_events.filter(node__in=down).order_by("pk"):
            if event.service == NodeEvent.Service.DOWN:
                firsts.setdefault(event.node, event)
            else:
                firsts.pop(event.node, None)
        for name, event in firsts.items():
            text = f"{cluster}: Node {name} is down: {down[name].reason[:200] or event.state}"
            yield (
                event.at,
                Event(Topic.NODE_DOWN, f"node {event.pk}", text, down[name].get_absolute_url()),
            )


def staleness_events(cluster: Cluster) -> Iterator[Event]:
    """Reports a cluster that is not being read. An unwatched personal one is slow by design."""
    state = freshness(cluster)
    patience_s = STALE_AFTER.total_seconds() + (
        schedule.UNWATCHED_EVERY_S if settings.PERSONAL else 0
    )
    if state.is_stale and state.read_at and (age_s := state.age_s or 0) > patience_s:
        why = state.error[:300] or "No worker is reading it."
        yield Event(
            Topic.STALE,
            f"stale {cluster} {state.read_at.timestamp()}",
            f"{cluster}: It has not been read for {units.duration(age_s)}. {why}",
            reverse("health"),
        )
