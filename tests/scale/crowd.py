"""Many viewers with a page open, against all of `nodeglass up`."""

import asyncio
import collections
import math
import socket
import statistics
import time
from typing import NamedTuple

from django.db.models import Count
from django.utils import timezone

from queues.collector.sources import SOURCES
from queues.models import Cluster
from queues.web.views import polls
from tests.scale import site
from tests.scale.serving import whole_instance
from tests.scale.urls import RandomUrls
from tests.support.machine import eventually

_PAGES = {"totals": 20, "map": 35, "job_list": 30, "node_page": 10, "why": 5}
_EVERY_S = 5


class Poll(NamedTuple):
    status: int | str  # or the name of what went wrong
    ms: float
    polls_behind: int  # how many in a row have left the viewer without a newer revision
    lag_s: float  # how long the revision after the viewer's had been visible


class Revisions:
    """Notes when each of the cluster's revisions became visible, to a tenth of a second."""

    def __init__(self):
        self.seen_at = {}

    async def watch(self, until):
        while (now := time.monotonic()) < until:
            self.seen_at.setdefault(Cluster.objects.values_list("revision").get()[0], now)
            await asyncio.sleep(0.1)

    def outdated_at(self, etag):
        held = int(etag.split()[1]) if etag else math.inf
        return next((at for newer, at in self.seen_at.items() if newer > held), math.inf)


class Viewer:
    def __init__(self, port, path, cookie):
        self.port, self.path, self.cookie, self.etag = port, path, cookie, ""

    async def ask(self):
        lines = [f"{name}: {v}\r\n" for name, v in site.headers(self.cookie, self.etag).items()]
        try:
            async with asyncio.timeout(20):
                answer = await self._send(f"GET {self.path} HTTP/1.0\r\n{''.join(lines)}\r\n")
            head = answer.partition(b"\r\n\r\n")[0].decode()
            status = int(head.split()[1])
        except (OSError, IndexError) as error:
            return type(error).__name__
        self.etag = head.partition(f"{polls.HEADER}: ")[2].partition("\r")[0] or self.etag
        return status

    async def _send(self, request):
        """It uses a bare socket, since the viewers share the cores with what they measure."""
        loop, answer = asyncio.get_running_loop(), b""
        with socket.socket() as connection:
            connection.setblocking(False)
            await loop.sock_connect(connection, ("127.0.0.1", self.port))
            await loop.sock_sendall(connection, request.encode())
            while part := await loop.sock_recv(connection, 1 << 16):
                answer += part
        return answer

    async def watch(self, revisions, opens_at, counted_from, until):
        """Each poll is timed from when it was due, so that a slow server cannot thin them out."""
        due, behind, seen = opens_at, 0, []
        while due < until:
            await asyncio.sleep(due - time.monotonic())
            etag, sent_at = self.etag, time.monotonic()
            status, now = await self.ask(), time.monotonic()
            behind = behind + 1 if revisions.outdated_at(self.etag) < sent_at else 0
            if due >= counted_from:
                lag_s = max(0, now - revisions.outdated_at(etag))
                seen.append(Poll(status, 1000 * (now - due), behind, lag_s))
            due += _EVERY_S
        return seen


async def _watch(viewers, arriving_s, seconds):
    revisions, now = Revisions(), time.monotonic()
    span = now + arriving_s, now + arriving_s + seconds
    watching = (
        viewer.watch(revisions, now + arriving_s * number / len(viewers), *span)
        for number, viewer in enumerate(viewers)
    )
    _, *each = await asyncio.gather(revisions.watch(span[1]), *watching)
    return [poll for seen in each for poll in seen]


def measure(count, seconds):
    cluster = site.warm_cluster()
    yield from site.sum_up_the_year(cluster)
    urls = RandomUrls(cluster)
    kinds = urls.draw.choices(list(_PAGES), list(_PAGES.values()), k=count)
    users = urls.draw.choices(urls.world.work.users, k=count)
    pages = [
        (getattr(urls, k)(), site.log_in(cluster, u)) for k, u in zip(kinds, users, strict=True)
    ]
    del urls, vars(cluster.settings)["backend"]  # the collector makes its own
    with whole_instance("--web-processes=2") as port:
        up_at = timezone.now()
        eventually(lambda: cluster.sources.filter(name="jobs", read_at__gt=up_at).exists(), 120)
        for _ in range(6):  # so that each web process has loaded its templates
            site.get(port, "/clusters/big/", pages[0][1])
        began = timezone.now()
        seen = asyncio.run(_watch([Viewer(port, *page) for page in pages], seconds / 5, seconds))
        span_s = (timezone.now() - began).total_seconds()
        calls = cluster.calls.filter(at__gte=began).values_list("command").annotate(n=Count("pk"))
        calls = dict(calls)
    statuses = collections.Counter(poll.status for poll in seen)
    errors = sum(n for status, n in statuses.items() if status not in (200, 204))
    p95_ms, behind = site.p95([poll.ms for poll in seen]), [poll.polls_behind for poll in seen]
    lags = [poll.lag_s for poll in seen if poll.status == 200]
    yield f"{count} viewers for {seconds} s", f"{p95_ms:.0f} ms, {errors} errors"
    yield "Their polls, and those answered with a page", f"{len(seen):,}, {statuses[200]:,}"
    yield "The most polls that one fell behind", str(max(behind))
    yield "Polls that left one behind", f"{sum(map(bool, behind)) / len(seen):.0%}"
    yield (
        "From a new revision to its page: median, p95, longest",
        f"{statistics.median(lags):.1f} s, {site.p95(lags):.1f} s, {max(lags):.1f} s",
    )
    yield "Collections meanwhile", f"{calls['jobs']} in {span_s:.0f} s"
    yield "Calls beyond the schedule", str(_unscheduled(calls, span_s))


def _unscheduled(calls, span_s):
    sources = {"describe": "settings", "unix_users": "users", "accounting_private_data": "privacy"}
    sources |= {"recall": "history", "clock": "history"}
    allowed = {
        name: span_s // (kind.every_s - 2.5 if kind.every_s else 12.5) + 1
        for name, kind in SOURCES.items()
    }
    return int(sum(max(0, n - allowed.get(sources.get(c, c), 0)) for c, n in calls.items()))
