import contextlib
import gc
import io
import json
import os
import sqlite3
import time
from datetime import timedelta
from pathlib import Path

import hypothesis
import pytest
import time_machine
from celery.signals import task_failure
from django.core.management import call_command
from django.db import connection
from django.utils import timezone

from portal import celery
from portal.logins import link, people
from queues.backends.settings import ClusterSettings
from queues.collector import cycle
from queues.collector.sources import SOURCES
from queues.models import Cluster
from queues.snapshot import store
from tests.support.collecting import CatchingUp
from tests.support.disk import give_real_files
from tests.support.fake import FakeSlurm
from tests.support.instance import Instance, migrated_database
from tests.support.pages import Page

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# These files start first, so that no worker is left alone with one at the end.
LONGEST = (
    *(
        f"tests/end_to_end/test_{name}.py"
        for name in (
            *("faults", "site", "sweeps", "collection", "benchmark", "install", "fit"),
            *("access_for_all", "backup", "behind_nginx", "identity", "machines", "other_sites"),
        )
    ),
    "tests/upgrade/",
    "tests/site/",
)


@pytest.hookimpl(trylast=True)  # after pytest has grouped the tests by their fixtures
def pytest_collection_modifyitems(items):
    if os.environ.get("NODEGLASS_POSTGRESQL"):  # the others would only repeat themselves
        items[:] = [item for item in items if _uses_the_database(item)]
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST))


def pytest_collection_finish():
    gc.freeze()  # The garbage collector need never go through the modules and tests again.


def _uses_the_database(item):
    return {"db", "transactional_db"} & {*item.fixturenames} or item.get_closest_marker("django_db")


@pytest.fixture(scope="session")
def django_db_modify_db_settings(django_db_modify_db_settings):
    """Fills SQLite's test database, which is in memory, so that no migration is left to run."""
    with contextlib.ExitStack() as stack:
        if connection.vendor == "sqlite":
            source, memory = (
                stack.enter_context(contextlib.closing(sqlite3.connect(uri, uri=True)))
                for uri in (
                    f"{migrated_database().as_uri()}?immutable=1",
                    "file:memorydb_default?mode=memory&cache=shared",
                )
            )
            source.backup(memory)
            # One collection has more statements than the 128 that sqlite3 would keep compiled.
            connection.settings_dict["OPTIONS"]["cached_statements"] = 2000
        yield


@pytest.fixture(autouse=True)
def _steady_clock(monkeypatch):
    """Stops the clock at the present second, so that a busy machine changes no result.

    Each reading by Django moves it on by a microsecond, which keeps events in their order.
    """
    read = timezone.now
    with time_machine.travel(int(time.time()), tick=False) as clock:

        def now():
            clock.shift(timedelta(microseconds=1))
            return read()

        monkeypatch.setattr(timezone, "now", now)
        yield


@pytest.fixture
def add_cluster(db, settings):
    settings.CLUSTERS = {}
    store.forget()  # Rows of another test had the same ids.

    def add(name, backend, **more):
        declared = settings.CLUSTERS[name] = ClusterSettings(name, "a fake", **more)
        vars(declared)["backend"] = backend
        return Cluster.objects.create(name=name)

    return add


@pytest.fixture
def slurm():
    return FakeSlurm()


@pytest.fixture
def cluster(add_cluster, slurm):
    return add_cluster("alpha", slurm)


@pytest.fixture
def sources():
    """What `collect` reads. A folder whose tests need less overrides it."""
    return SOURCES


@pytest.fixture
def collect(cluster, sources):
    return lambda: cycle.collect(cluster, sources)


@pytest.fixture
def catch_up(cluster, sources):
    """Collects only if anything has changed, for a fixture that just needs current rows."""
    return CatchingUp(cluster, sources)


@pytest.fixture
def owner(db):
    return link.owner()


@pytest.fixture
def web(client, owner):
    """A browser that has logged in."""
    client.force_login(owner, people.BACKEND)
    return client


@pytest.fixture
def workers(django_capture_on_commit_callbacks, monkeypatch):
    """When its block ends, the messages sent in it are worked off."""
    monkeypatch.setitem(celery.app.conf, "CELERY_TASK_ALWAYS_EAGER", True)
    failures = []

    def note(exception, **_):
        failures.append(exception)

    task_failure.connect(note)
    yield lambda: django_capture_on_commit_callbacks(execute=True)
    task_failure.disconnect(note)
    assert failures == []


@pytest.fixture
def visit(web, workers):
    def visiting(path, status=200, **headers):
        with workers():
            response = web.get(path, headers=headers)
        assert response.status_code == status
        return Page(response)

    return visiting


@pytest.fixture
def look(visit):
    """Visits a page until the workers that it sends have answered."""

    def looking(path, times=2):
        for _ in range(times - 1):
            visit(path)
        return visit(path)

    return looking


@pytest.fixture
def home(slurm, tmp_path):
    """The home on the fake cluster, with real files."""
    (tmp_path / "home").mkdir()
    return give_real_files(slurm, tmp_path / "home")


@pytest.fixture
def at_once(transactional_db, workers):
    """A worker answers before the page is made, as a quick one would."""


@pytest.fixture
def command(db):
    def run(*arguments):
        output = io.StringIO()
        call_command(*arguments, stdout=output, stderr=output)
        return output.getvalue()

    return run


@pytest.fixture
def show(command):
    return lambda kind, name="alpha": json.loads(command("show", kind, "--cluster", name, "--json"))


@pytest.fixture
def wait(monkeypatch):
    """Moves Django's clock on, by timedelta's keywords."""
    real, ahead = timezone.now, [timedelta()]
    monkeypatch.setattr(timezone, "now", lambda: real() + ahead[0])

    def advance(**span):
        ahead[0] += timedelta(**span)

    return advance


@pytest.fixture
def instance(tmp_path):
    with contextlib.closing(Instance(tmp_path)) as made:
        yield made


@pytest.fixture
def corpus():
    if not os.environ.get("NODEGLASS_CORPUS"):
        pytest.skip("NODEGLASS_CORPUS is not set")
    return Path(os.environ["NODEGLASS_CORPUS"])
