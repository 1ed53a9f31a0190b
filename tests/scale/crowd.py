"""Many viewers with a page open, against all of `nodeglass up`."""

import asyncio
import collections
import time

from django.db.models import Count
from django.utils import timezone

from queues.collector.sources import SOURCES
from tests.scale import site
from tests.scale.asking import Asking
from tests.scale.serving import whole_instance
from tests.support.machine import eventually

_PAGES = {"totals": 20, "map": 35, "job_list": 30, "node_page": 10, "why": 5}
_EVERY_S = 5


class Viewer:
    def __init__(self, port, path, cookie):
        self.port, self.path, self.cookie, self.edition = port, path, cookie, ""

    async def ask(self):
        """Returns the status, or the name of what went wrong."""
        lines = [f"{name}: {v}\r\n" for name, v in site.headers(self.cookie, self.edition).items()]
        try:
            async with asyncio.timeout(20):
                reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
                writer.write(f"GET {self.path} HTTP/1.0\r\n{''.join(lines)}\r\n".encode())
                head = (await reader.read()).partition(b"\r\n\r\n")[0].decode()
                writer.close()
            status = int(head.split()[1])
        except (OSError, IndexError) as error:
            return type(error).__name__
        self.edition = head.partition("X-Edition: ")[2].partition("\r")[0] or self.edition
        return status

    async def watch(self, opens_at, counted_from, until, seen):
        """Each poll is timed from when it was due, so that a slow server cannot thin them out."""
        due = made = opens_at
        while due < until:
            await asyncio.sleep(due - time.monotonic())
            status, now = await self.ask(), time.monotonic()
            if due >= counted_from:
                seen.append((status, 1000 * (now - due), now - made))
            made, due = now if status == 200 else made, due + _EVERY_S


async def _watch(viewers, arriving_s, seconds):
    seen, now = [], time.monotonic()
    starts = (now + arriving_s * number / len(viewers) for number in range(len(viewers)))
    span = now + arriving_s, now + arriving_s + seconds
    await asyncio.gather(*(v.watch(at, *span, seen) for v, at in zip(viewers, starts, strict=True)))
    return seen


def measure(count, seconds):
    cluster = site.warm_cluster()
    asking = Asking(cluster)
    kinds = asking.draw.choices(list(_PAGES), list(_PAGES.values()), k=count)
    users = asking.draw.choices(asking.world.work.users, k=count)
    pages = [
        (getattr(asking, k)(), site.log_in(cluster, u)) for k, u in zip(kinds, users, strict=True)
    ]
    del asking, vars(cluster.settings)["backend"]  # the collector makes its own
    with whole_instance("--web-processes=2") as port:
        up_at = timezone.now()
        eventually(lambda: cluster.sources.filter(name="jobs", read_at__gt=up_at).exists(), 120)
        for _ in range(6):  # each web process reads the nodes once
            site.get(port, "/clusters/big/", pages[0][1])
        began = timezone.now()
        seen = asyncio.run(_watch([Viewer(port, *page) for page in pages], seconds / 5, seconds))
        span_s = (timezone.now() - began).total_seconds()
        calls = cluster.calls.filter(at__gte=began).values_list("command").annotate(n=Count("pk"))
        calls = dict(calls)
    statuses = collections.Counter(status for status, _, _ in seen)
    errors = sum(n for status, n in statuses.items() if status not in (200, 204))
    times, ages = [ms for _, ms, _ in seen], [age for _, _, age in seen]
    yield f"{count} viewers for {seconds} s", f"{site.p95(times):.0f} ms, {errors} errors"
    yield "Their polls, and those answered with a page", f"{len(seen):,}, {statuses[200]:,}"
    yield "How long they kept a page (p95)", f"{site.p95(ages):.0f} s"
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
