"""This module answers the poll of a page that is still current with a 204, without rendering it.

A page carries an ETag, which says whose page it is, which revisions it shows and when it was
rendered. Its polls send that back. The header is not HTTP's own, since no page may be cached.
"""

import re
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
RENDERED_AT_ONCE = 2
_ETAG = re.compile(r"(?P<page>\S+) (?P<revision>\S+) (?P<at>[0-9]{1,11})(?P<late> late)?")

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
    as late, and a late poll is never put off, so no page falls more than one poll behind.
    """
    rendering: set[HttpRequest] = set()

    def middleware(request: HttpRequest) -> HttpResponse:
        sent = _ETAG.fullmatch(request.META.get("HTTP_X_REVISION", ""))
        if request.method != "GET" or not sent or sent["page"] != _page(request):
            return get_response(request)
        if not sent["late"]:
            if _is_current(sent["revision"], int(sent["at"])):
                return HttpResponse(status=204)
            if len(rendering) >= RENDERED_AT_ONCE:
                return HttpResponse(status=204, headers={HEADER: f"{sent[0]} late"})
        rendering.add(request)
        try:
            return get_response(request)
        finally:
            rendering.remove(request)

    return middleware


def _is_current(revision: str, rendered_at: int) -> bool:
    with connection.cursor() as cursor:  # A queryset would take most of such a request's time.
        cursor.execute("SELECT name, revision FROM queues_cluster")
        latest = sum(one for name, one in cursor.fetchall() if name in settings.CLUSTERS)
    is_recent = 0 <= timezone.now().timestamp() - rendered_at < MAX_AGE_S
    return is_recent and revision == str(latest)
