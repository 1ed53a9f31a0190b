"""This package notifies people of events. It finds them in the stored state, so none is lost."""

from typing import NamedTuple

from portal.models import Topic


class Event(NamedTuple):
    topic: Topic
    key: str  # It stays the same for one event, whoever is told of it.
    text: str
    path: str
    detail: str = ""  # It comes from a log, so it goes to no webhook, whose channel others read.
