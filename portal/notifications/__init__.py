"""Telling people what has happened. The stored state is looked through, so no event can be lost."""

from typing import NamedTuple

from portal.models import Topic


class Event(NamedTuple):
    topic: Topic
    key: str  # the same for as long as it is the same event, and for all who are told of it
    text: str
    path: str
