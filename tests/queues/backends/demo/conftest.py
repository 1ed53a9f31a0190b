from pathlib import Path
from types import SimpleNamespace

import pytest

from queues.backends.demo.backend import DemoBackend


@pytest.fixture
def clock():
    return SimpleNamespace(now=1_800_000_000)


@pytest.fixture
def backend(tmp_path, clock):
    return DemoBackend(state_dir=tmp_path, run_jobs=True, clock=lambda: clock.now)


@pytest.fixture
def project(backend):
    return Path(backend.describe().login_home, "language-model")
