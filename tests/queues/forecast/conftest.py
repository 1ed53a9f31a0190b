import json
from datetime import timedelta

import pytest

from queues.scheduler.records import LimitRecord, QosRecord
from tests.support.collecting import SCHEDULING
from tests.support.fake import now


@pytest.fixture
def sources():
    return SCHEDULING


@pytest.fixture
def fit(command, catch_up):
    """The options for an sbatch line, the best first."""

    def asking(line, *more):
        catch_up()
        return json.loads(command("fit", f"--sbatch={line}", "--json", *more))

    return asking


@pytest.fixture
def why(command, catch_up):
    def asking(job):
        catch_up()
        return json.loads(command("why", str(getattr(job, "job_id", job)), "--json"))

    return asking


@pytest.fixture
def limit(slurm):
    """Sets one more on the QOS `normal`."""

    def setting(name, value, resource="", **more):
        record = LimitRecord(name=name, resource=resource, value=value, **more)
        slurm.qos[0] = QosRecord(name="normal", limits=(*slurm.qos[0].limits, record))

    return setting


@pytest.fixture
def hold(slurm):
    """Starts a job that ends in so many hours."""

    def holding(node, hours=2, gpus=(), **fields):
        usual = {"qos": "normal", "ends_by": now() + timedelta(hours=hours), "user": "bob"}
        return slurm.add_job(on=node, gpu_indices=list(gpus), **{**usual, **fields})

    return holding
