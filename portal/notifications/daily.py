"""This module sends the lines of the admin's Today page, once each morning."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, time

from django.conf import settings
from django.urls import reverse
from django.utils import timezone

from portal import today
from portal.models import Topic
from portal.notifications import Event
from queues.access.permissions import Access

SENT_AT = time(7)  # in the server's zone


def events(
    accesses: Iterable[Access], since: datetime, new_keys: Callable[[Iterable[str]], set[str]]
) -> Iterator[Event]:
    """All lines go at once, and the first one's key stands for the day."""
    zone = settings.LOCAL_TIME_ZONE
    now = timezone.now().astimezone(zone)
    due_at, key = datetime.combine(now.date(), SENT_AT, zone), f"today {now.date()}"
    if not (since <= due_at <= now and new_keys([key])):
        return
    with timezone.override(zone):
        found = [(access.cluster, one) for access in accesses for one in today.items(access)]
    found.sort(key=lambda pair: pair[1].urgency)
    count = sum(one.urgency != today.Urgency.NEWS for _, one in found)
    heading = f"{count:,} thing{'s need' if count > 1 else ' needs'}" if count else "Nothing needs"
    yield Event(
        Topic.TODAY, key, f"{heading} a hand on {now:%A} {now.day} {now:%B}", reverse("today")
    )
    for number, (cluster, item) in enumerate(found):
        yield Event(Topic.TODAY, f"{key} {number}", f"{cluster}: {item.text}", item.path)
