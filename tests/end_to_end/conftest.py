import contextlib
import os

import pytest
from playwright.sync_api import expect

from tests.support.instance import Instance
from tests.support.lab import VERSIONS, Lab
from tests.support.machine import eventually, need, need_program

# A change takes up to a collection and a refresh to show.
expect.set_options(timeout=60_000)
# The shell has no toolbar to draw for each test, so it needs far less CPU than a whole browser.
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


def pytest_collection_modifyitems(items):
    for item in items:
        if "version" in item.fixturenames:
            item.add_marker(pytest.mark.lab)


@pytest.fixture
def _steady_clock():
    """Leaves the clock running, as Slurm's does."""


@pytest.fixture(scope="session", params=VERSIONS)
def version(request):
    need(os.geteuid() == 0, "the Slurm lab needs root")
    for program in ("debootstrap", "ss", "ssh"):
        need_program(program)
    return request.param


@pytest.fixture(scope="session")
def lab(version, worker_id):
    """With the sample workload. A test cancels the jobs that it adds."""
    with Lab(f"{version}-test{worker_id}").started() as started:
        started.load()
        yield started


@pytest.fixture(scope="module")
def alices(lab, tmp_path_factory, request):
    """Alice's running instance, with the lab and, if the module sets WITH_DEMO, the demo."""
    demo = ["--demo"] if getattr(request.module, "WITH_DEMO", False) else []
    with contextlib.closing(Instance(tmp_path_factory.mktemp("alice"))) as instance:
        instance.offer(need_program("redis-server"))
        instance.configure('[history]\nbackfill = "3d"\n' + lab.over_ssh("alice")).up(*demo)
        eventually(lambda: instance.get("/jobs/").count("reaches back to") > len(demo), 60)
        yield instance


@pytest.fixture(scope="module")
def ready_to_submit(tmp_path_factory):
    """Starts an instance for a module that has a lab of its own, and waits for its forms."""
    with contextlib.closing(Instance(tmp_path_factory.mktemp("own-lab"))) as instance:

        def starting(settings):
            instance.offer(need_program("redis-server"))
            instance.configure(settings).up()
            eventually(lambda: "#SBATCH --qos" in instance.get("/benchmarks/node-check/"))
            return instance

        yield starting


@pytest.fixture(scope="session")
def browser_type_launch_args(browser_type_launch_args):
    quiet = ("background-networking", "component-update", "sync", "quic", "gpu")
    return {
        **browser_type_launch_args,
        "executable_path": need_program(*BROWSERS),
        "args": ["--no-first-run", *(f"--disable-{feature}" for feature in quiet)],
    }


@pytest.fixture
def page(page):
    """A script error fails the test, and so does anything that the CSP had to block."""
    errors = []
    page.on(
        "console", lambda said: "Content Security Policy" in said.text and errors.append(said.text)
    )
    page.on("pageerror", lambda error: errors.append(error))
    page.set_viewport_size({"width": 1440, "height": 900})
    yield page
    assert not errors


@pytest.fixture
def go(page, alices):
    """Opens a path of Alice's instance, logged in."""
    page.request.get(alices.link, max_redirects=0)
    return lambda path: page.goto(alices.url + path)
