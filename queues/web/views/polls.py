"""Answering a page that asks whether it is out of date, without making it again.

A page carries an edition, which says what it was made from and when. Its polls send that back.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from queues.db.digests import digest
from queues.models import Cluster

HEADER = "X-Edition"
# A page is made again after this long regardless, for its clocks and for what is not collected.
LONGEST_S = 60
_BUSY_SHARE = 0.5  # of a process's time that may go to refreshing pages that are not that old
_BURST_S = 2  # so that a few tabs are all served at once

View = Callable[[HttpRequest], HttpResponse]


def edition(request: HttpRequest, revisions: Iterable[int]) -> str:
    return f"{_page(request)}-{_state(revisions)}@{timezone.now().timestamp():.0f}"


def _state(revisions: Iterable[int]) -> str:
    return f"{digest([*revisions]):x}"


def _page(request: HttpRequest) -> str:
    viewer = [request.COOKIES.get(name) for name in (settings.SESSION_COOKIE_NAME, "zone")]
    asked = request.path, [(name, values) for name, values in request.GET.lists() if any(values)]
    return f"{digest((viewer, asked)):x}"


def unless_unchanged(get_response: View) -> View:
    """Comes before the login is looked at. It tells whoever has a page only to keep it."""

    def middleware(request: HttpRequest) -> HttpResponse:
        held, _, made_at = request.META.get("HTTP_X_EDITION", "").partition("@")
        if request.method != "GET" or not held:
            return get_response(request)
        if (state := held.removeprefix(f"{_page(request)}-")) == held:  # of another page
            return get_response(request)
        if _is_recent(made_at) and (turns.are_taken or state == _latest_state()):
            return HttpResponse(status=204)
        with turns.taken():
            return get_response(request)

    return middleware


def _is_recent(at: str) -> bool:
    now = round(timezone.now().timestamp())
    return at.isdecimal() and len(at) < 12 and 0 <= now - int(at) < LONGEST_S


def _latest_state() -> str:
    clusters = Cluster.objects.filter(name__in=settings.CLUSTERS)
    return _state(clusters.values_list("revision", flat=True))


class Turns:
    """After a collection every open page wants making again. A crowd has to take turns.

    Whoever gets none keeps their page until the next poll.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._takers, self._rested_at = 0, 0.0

    @property
    def are_taken(self) -> bool:
        return self._takers > 0 or self._rested_at - time.monotonic() > _BURST_S

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        began = time.monotonic()
        with self._lock:
            self._takers += 1
        try:
            yield
        finally:
            now = time.monotonic()
            with self._lock:
                self._takers -= 1
                rested_at = max(self._rested_at, began) + (now - began) / _BUSY_SHARE
                self._rested_at = min(rested_at, now + 2 * _BURST_S)


turns = Turns()
