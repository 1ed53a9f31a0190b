"""This module lists when nodes were out of service: as Nodeglass saw it, and else by accounting."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

from django.db.models import QuerySet

from queues.models import AccountingEvent, NodeEvent
from queues.scheduler.events import EventType

Service = NodeEvent.Service
_SOON = timedelta(minutes=1)


class Outage(NamedTuple):
    """A node stayed as this event left it, and not in service, until then."""

    event: NodeEvent
    until: datetime | None


def by_node(
    seen: QuerySet[NodeEvent], accounted: QuerySet[AccountingEvent]
) -> dict[str, list[NodeEvent]]:
    """Returns each node's events in order. Those from accounting have no id."""
    found = defaultdict(list)
    for event in seen.order_by("pk"):
        found[event.node].append(event)
    # An outage that lasts is one that Nodeglass sees for itself.
    past = accounted.filter(type=EventType.NODE, is_outage=True).exclude(ended_at=None)
    for node, own in itertools.groupby(
        past.order_by("nodelist", "started_at"), attrgetter("nodelist")
    ):
        listed = list(own)
        returns = [one for seen in outages(found[node]) for one in _unseen_return(seen, listed)]
        known = list(outages(sorted([*found[node], *returns], key=attrgetter("at"))))
        unseen = [one for one in listed if not any(_overlap(one, other) for other in known)]
        if unseen or returns:
            found[node] = sorted([*returns, *_as_seen(unseen), *found[node]], key=attrgetter("at"))
    return dict(found)


def _unseen_return(outage: Outage, events: list[AccountingEvent]) -> Iterator[NodeEvent]:
    """An outage seems to last until Nodeglass next looks, but accounting knows its end."""
    end = None
    for event in (one for one in events if _overlap(one, outage)):
        if end and event.started_at > end + _SOON:
            break
        end = event.ended_at
    if end and outage.until and outage.event.at < end < outage.until - _SOON:
        same = {"cluster_id": outage.event.cluster_id, "node": outage.event.node}
        yield NodeEvent(**same, at=end, service=Service.IN_SERVICE)


def _overlap(event: AccountingEvent, outage: Outage) -> bool:
    is_over = outage.until and outage.until <= event.started_at
    return not is_over and outage.event.at <= (event.ended_at or event.started_at)


def _as_seen(events: list[AccountingEvent]) -> Iterator[NodeEvent]:
    for event, following in itertools.zip_longest(events, events[1:]):
        same = {"cluster_id": event.cluster_id, "node": event.nodelist}
        yield NodeEvent(
            **same,
            at=event.started_at,
            service=Service.DOWN if event.condition.is_down else Service.DRAINING,
            state=str(event.condition),
            reason=event.reason,
            reason_user=event.reason_user,
        )
        ended_at = event.ended_at or event.started_at
        if following is None or following.started_at > ended_at:
            yield NodeEvent(**same, at=ended_at, service=Service.IN_SERVICE)


def outages(events: Iterable[NodeEvent]) -> Iterator[Outage]:
    listed = list(events)
    for event, following in itertools.zip_longest(listed, listed[1:]):
        if event.service != Service.IN_SERVICE:
            yield Outage(event, following.at if following else None)
