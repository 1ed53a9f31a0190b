import pytest

from tests.support.telemetry import FakeTelemetry, configure


@pytest.fixture
def telemetry(cluster, slurm):
    slurm.add_node("n1", gpus=4)
    return configure(cluster, FakeTelemetry())


@pytest.fixture
def usage(collect, show):
    """Collects, and returns a job's usage as `show jobs --json` prints it."""

    def of(job_id=1):
        collect()
        return next(job["usage"] for job in show("jobs") if job["job_id"] == job_id)

    return of
