"""This module answers the poll of a page that is still current with a 204, without rendering it.

A page carries an ETag, which says whose page it is, which revisions it shows and when it was
rendered. Its polls send that back. The header is not HTTP's own, since no page may be cached.
"""

import re
import threading
import time
from collections.abc import Callable, Iterable

from django.conf import settings
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from queues.db.digests import digest
from queues.models import Cluster

HEADER = "X-Revision"
# An older page is rendered again in any case, for its clocks and for what is not collected.
MAX_AGE_S = 60
TAKEN_AT_ONCE = 3  # A process is busy while it has this many polls to render.
OVERLOADED_AFTER_S = 5.0  # It is overloaded once it has been busy for a whole round of polls.
WAITS_FOR_TURN_S = 0.5  # After that a poll goes ahead, so that a slow page holds up no other.
_ETAG = re.compile(r"(?P<etag>(?P<page>\S+) (?P<revision>\S+) (?P<at>[0-9]{1,11}))(?P<late> late)?")

View = Callable[[HttpRequest], HttpResponse]


def etag(request: HttpRequest, clusters: Iterable[Cluster]) -> str:
    """The clusters' revisions only grow, so their sum stands for them all."""
    revision = sum(cluster.revision for cluster in clusters)
    return f"{_page(request)} {revision} {int(timezone.now().timestamp())}"


def _page(request: HttpRequest) -> str:
    viewer = [request.COOKIES.get(name) for name in (settings.SESSION_COOKIE_NAME, "zone")]
    query = [(name, values) for name, values in request.GET.lists() if any(values)]
    return f"{digest((viewer, request.path, query)):x}"


def answer_polls(get_response: View) -> View:
    """This middleware runs before the login is checked, as a 204 shows nothing.

    A collection outdates every open page at once. To spread that work over two rounds of polls, a
    poll that arrives while this process is busy with others is put off. Its ETag is then marked
    as late. A late poll is put off again only if the process has too many viewers to serve, since
    the queue of polls would then grow without end, and every click would wait in it.
    """
    taken: set[HttpRequest] = set()
    had_room_at, overloaded_until = time.monotonic(), 0.0
    turn = threading.Lock()  # Threads that render side by side need a third more CPU time.

    def middleware(request: HttpRequest) -> HttpResponse:
        nonlocal had_room_at, overloaded_until
        sent = _ETAG.fullmatch(request.META.get("HTTP_X_REVISION", ""))
        if request.method != "GET" or not sent or sent["page"] != _page(request):
            return get_response(request)
        if not sent["late"] and _is_current(sent["revision"], int(sent["at"])):
            return HttpResponse(status=204)
        now = time.monotonic()
        if len(taken) < TAKEN_AT_ONCE:
            had_room_at = now
        elif not sent["late"]:
            return _put_off(sent["etag"])
        elif now - had_room_at > OVERLOADED_AFTER_S or now < overloaded_until:
            overloaded_until = now + OVERLOADED_AFTER_S  # A moment's room does not end an overload.
            return _put_off(sent["etag"])
        taken.add(request)
        has_turn = turn.acquire(timeout=WAITS_FOR_TURN_S)
        try:
            return get_response(request)
        finally:
            taken.remove(request)
            if has_turn:
                turn.release()

    return middleware


def _put_off(etag: str) -> HttpResponse:
    return HttpResponse(status=204, headers={HEADER: f"{etag} late"})


def _is_current(revision: str, rendered_at: int) -> bool:
    with connection.cursor() as cursor:  # A queryset would take most of such a request's time.
        cursor.execute("SELECT name, revision FROM queues_cluster")
        latest = sum(one for name, one in cursor.fetchall() if name in settings.CLUSTERS)
    is_recent = 0 <= timezone.now().timestamp() - rendered_at < MAX_AGE_S
    return is_recent and revision == str(latest)
