"""The generated site: its people, their sessions, and the requests that they make."""

import gzip
import http.client
import statistics
import time
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.db import connection
from django.test import Client
from django.utils import timezone

from portal.logins import people
from portal.models import User
from queues.collector import cycle
from queues.db import bulk
from queues.limits import ledger
from queues.models import Cluster, HistoryCoverage, Job, UnixUser
from queues.web.views import polls
from tests.scale.cluster import FIRST_ID


class Response(NamedTuple):
    status: int
    ms: float
    size: int  # on the wire
    etag: str
    text: str


def start_afresh():
    """Replaces the queue of an earlier run, which has grown old."""
    cluster = Cluster.objects.get(name="big")
    earlier = list(Job.objects.filter(job_id__gte=FIRST_ID).values_list("pk", flat=True))
    for jobs in bulk.in_batches(Job.objects.only("pk"), earlier):
        ledger.withdraw(jobs)
        jobs.delete()
    cycle.collect(cluster)
    errors = list(cluster.sources.exclude(error="").values_list("name", "error"))
    assert not errors, errors
    return ()


def sum_up_the_year(cluster):
    """Does what a new instance does once. The generated jobs ended before they were stored."""
    coverage, now = HistoryCoverage.objects.filter(cluster=cluster), timezone.now()
    coverage.update(since=now - settings.HISTORY.backfill, until=now, check_before=None)
    began, reached = time.monotonic(), []
    # It is done once two collections in a row have summed up no further day.
    while (since := coverage.get().summed_since) not in reached[-2:-1]:
        reached.append(since)
        cycle.collect(cluster, ("events", "rollups"))
    if len(set(reached)) > 2:  # A kept folder has it already.
        yield "Summing up a year", f"{time.monotonic() - began:.0f} s"


def warm_cluster():
    cluster = Cluster.objects.get(name="big")
    cluster.settings.backend.describe()
    _warm()
    return cluster


def _warm():
    """Reads the database into memory, as on a server that has been up for a while."""
    if connection.vendor == "sqlite":
        connection.close()  # closing the file below would drop its locks
        with Path(connection.settings_dict["NAME"]).open("rb") as file:
            while file.read(1 << 24):
                pass
        return
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")
        cursor.execute("CREATE EXTENSION IF NOT EXISTS pg_prewarm")
        ours = "relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')"
        cursor.execute(f"SELECT pg_prewarm(oid, 'read') FROM pg_class WHERE {ours}")


def log_in(cluster, name, role="user"):
    """Returns the cookie of a new session."""
    user, _ = User.objects.update_or_create(username=f"local:{name}", defaults={"role": role})
    known = {"name": name, "uid": 5000, "checked_at": timezone.now()}
    UnixUser.objects.update_or_create(person=user, cluster=cluster, defaults=known)
    client, cookie = Client(), settings.SESSION_COOKIE_NAME
    client.force_login(user, people.BACKEND)
    return f"{cookie}={client.cookies[cookie].value}"


def headers(cookie, etag=None):
    """Returns the headers of a poll if an ETag is given, even a blank one."""
    usual = {"Host": "localhost", "Cookie": cookie, "Accept-Encoding": "gzip"}
    return usual if etag is None else usual | {"HX-Request": "true", polls.HEADER: etag}


def get(port, path, cookie, etag=None):
    web = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    began = time.perf_counter()
    web.request("GET", path, headers=headers(cookie, etag))
    response = web.getresponse()
    body = response.read()
    ms = 1000 * (time.perf_counter() - began)
    web.close()
    text = gzip.decompress(body) if response.getheader("Content-Encoding") else body
    assert response.status < 400, (path, response.status)
    return Response(response.status, ms, len(body), response.getheader(polls.HEADER), text.decode())


def p95(values):
    return statistics.quantiles(values, n=20, method="inclusive")[-1]
