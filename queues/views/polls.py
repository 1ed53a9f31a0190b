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

from queues.digests import digest
from queues.models import Cluster

HEADER = "X-Edition"
# A page is made again after this long regardless, for its clocks and for what is not collected.
LONGEST_S = 60
_BUSY_SHARE = 0.5  # of a process's time that may go to refreshing pages that are not that old

View = Callable[[HttpRequest], HttpResponse]


def edition(request: HttpRequest, revisions: Iterable[int]) -> str:
    viewer = [request.COOKIES.get(name) for name in (settings.SESSION_COOKIE_NAME, "zone")]
    asked = request.path, [(name, values) for name, values in request.GET.lists() if any(values)]
    return f"{digest((viewer, asked, [*revisions])):x}@{timezone.now().timestamp():.0f}"


def unless_unchanged(get_response: View) -> View:
    """Comes before the login is looked at. It tells whoever has a page only that it still holds."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.method == "GET" and (held := request.META.get("HTTP_X_EDITION")):
            clusters = Cluster.objects.filter(name__in=settings.CLUSTERS)
            latest = edition(request, clusters.values_list("revision", flat=True))
            if is_recent(held, latest) and held.partition("@")[0] == latest.partition("@")[0]:
                return HttpResponse(status=204)
        return get_response(request)

    return middleware


def is_recent(held: str, latest: str) -> bool:
    then, now = (text.partition("@")[2] for text in (held, latest))
    return then.isdecimal() and len(then) < 12 and 0 <= int(now) - int(then) < LONGEST_S


class Turns:
    """After a collection every open page wants making again. A crowd has to take turns.

    Whoever gets none keeps their page until the next poll.
    """

    def __init__(self) -> None:
        self._one_at_a_time = threading.Lock()
        self._owed_s, self._at = 0.0, 0.0

    @contextlib.contextmanager
    def taken(self) -> Iterator[bool]:
        if not self._one_at_a_time.acquire(blocking=False):
            yield False
            return
        began = time.monotonic()
        owed_s = max(0, self._owed_s - (began - self._at) * _BUSY_SHARE)
        try:
            yield owed_s < 1  # so that a few tabs are all served at once
        finally:
            self._owed_s, self._at = owed_s + min(1, time.monotonic() - began), began
            self._one_at_a_time.release()


turns = Turns()
