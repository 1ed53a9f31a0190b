import pytest

from launcher import progress
from launcher.models import Run

FORM = "/benchmarks/node-check/"


@pytest.fixture
def post(web, slurm, collect):
    """Sends the form of a collected cluster, with these values changed."""
    slurm.add_node("n1")

    def send(**changes):
        collect()
        usual = {"cluster": "alpha", "partition": "main", "account": "ml", "qos": "normal"}
        usual |= {"cpus": "2", "memory": "1 GB", "time": "5m", "seconds": "1", "disk_mib": "8 MB"}
        return web.post(FORM, {"token": "t", **usual, **changes})

    return send


@pytest.fixture
def run(post):
    post()
    return Run.objects.get()


@pytest.fixture
def advance(run, collect, wait):
    """Lets time pass, the collector run, and a worker look at the run."""

    def step(**span):
        wait(**(span or {"seconds": 16}))
        collect()
        progress.advance(run.pk)
        run.refresh_from_db()
        return run.state

    return step
