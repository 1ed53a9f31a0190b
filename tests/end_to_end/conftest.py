import os

import pytest

from tests.support.lab import VERSIONS, Lab
from tests.support.machine import need, need_program


def pytest_collection_modifyitems(items):
    for item in items:
        if "version" in item.fixturenames:
            item.add_marker(pytest.mark.lab)


@pytest.fixture(scope="session", params=VERSIONS)
def version(request):
    need(os.geteuid() == 0, "the Slurm lab needs root")
    for program in ("debootstrap", "ss", "ssh"):
        need_program(program)
    return request.param


@pytest.fixture(scope="session")
def lab(version):
    """With the sample workload. A test cancels the jobs that it adds."""
    with Lab(f"{version}-test").started() as started:
        started.load()
        yield started


@pytest.fixture(scope="session")
def browser_type_launch_args(browser_type_launch_args):
    quiet = ("background-networking", "component-update", "sync", "quic", "gpu")
    return {
        **browser_type_launch_args,
        "executable_path": need_program("chromium", "chromium-browser", "google-chrome"),
        "args": ["--no-first-run", *(f"--disable-{feature}" for feature in quiet)],
    }


@pytest.fixture
def page(page):
    """A script error fails the test."""
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.set_viewport_size({"width": 1440, "height": 900})
    yield page
    assert not errors
