"""How long the map of a past moment and a year's reports take, and what recordings weigh."""

import statistics
import time
from dataclasses import replace
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from queues import moments
from queues.collector import cycle
from queues.past import recording
from queues.web.charts.shares import LABELS
from tests.scale import site, workload
from tests.scale.serving import web_server
from tests.scale.urls import RandomUrls

READINGS, ASKED = 130, 20
LIVE = ("jobs", "nodes", "placements")


def measure():
    cluster = site.warm_cluster()
    urls, admin = RandomUrls(cluster), site.log_in(cluster, "admin", "admin")
    yield from site.sum_up_the_year(cluster)
    yield from _record(cluster)
    read = list(cluster.recordings.order_by("pk").values_list("at", flat=True))
    draw, now, base = urls.draw, timezone.now(), "/clusters/big/"

    def days():
        return f"first={now.date() - timedelta(days=draw.randrange(330, 365))}"

    def long_ago():
        return moments.write(now - timedelta(hours=draw.uniform(2, 30 * 24)))

    pages = {
        "The map at a recorded moment": lambda: f"{base}?at={moments.write(draw.choice(read))}",
        "The map at a moment that is rebuilt": lambda: f"{base}?at={long_ago()}",
        "Jobs running at a moment": lambda: f"/jobs/?who=all&running_at={long_ago()}",
        "A year of an account": lambda: (
            f"{base}accounts/{workload.accounts_of(urls.user())[0]}/?{days()}"
        ),
        "A year of a tenth of all accounts": lambda: (
            f"{base}accounts/dept{draw.randrange(10)}/?{days()}"
        ),
        "A year's capacity": lambda: f"/admin/capacity/?{days()}",
        "A year's trends, split": lambda: f"{base}trends/?period=year&by={urls.pick([*LABELS])}",
        "Today": lambda: "/admin/today/",
    }
    with web_server() as port:
        for title, url in pages.items():
            site.get(port, url(), admin)
            times = []
            for number in range(ASKED):
                if number % 4 == 0:  # so that little is answered from a cache
                    cycle.collect(cluster, ("partitions",))
                times.append(site.get(port, url(), admin).ms)
            yield title, f"{site.p95(times):.0f} ms ({statistics.median(times):.0f})"


def _record(cluster):
    settings.HISTORY = replace(settings.HISTORY, rewind_mib=1 << 20)
    cluster.recordings.all().delete()
    times = []
    for _ in range(READINGS):
        cycle.collect(cluster, LIVE)
        began = time.perf_counter()
        recording.record(cluster)
        times.append(1000 * (time.perf_counter() - began))
    whole = cluster.recordings.filter(is_last=True).count()
    first, *others = map(len, cluster.recordings.order_by("pk").values_list("changes", flat=True))
    yield "Recording a reading", f"{statistics.median(times):.0f} ms"
    yield (
        "A whole recording, and a reading's changes",
        f"{first >> 10} KiB, {min(others) >> 10} KiB",
    )
    yield "The readings, and how many were whole", f"{READINGS}, {whole}"
    sizes = cluster.recordings.filter(is_last=True).values_list("chain_bytes", flat=True)
    yield "All their recordings", f"{sum(sizes) >> 10} KiB"
