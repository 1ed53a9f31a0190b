"""What a waiting job asks for, read from what each version of squeue really printed."""

from datetime import UTC, datetime

import pytest

from queues.backends.slurm.text.backend import TextBackend
from queues.backends.slurm.values import gres
from queues.scheduler.records import GresRequest
from tests.support.recordings import REQUESTS, VERSIONS, Replay

EXPECTED = (
    {"min_nodes": 1, "may_spread": True, "tasks": None, "gpus": 10, "gpus_per": "job"},
    {"max_nodes": 1, "may_spread": True, "tasks": 60, "cpus_per_task": None},
    {
        "min_nodes": 1,
        "max_nodes": 2,
        "cpus_per_task": 3,
        "exclusive_to": "user",
        "threads_per_core": 1,
    },
    {"gres": (GresRequest(name="shard", count=2),), "min_cpus_per_node": 4, "switches": 1},
    {"may_spread": False, "max_nodes": 1, "exclusive": False, "oversubscribe": False},
)


@pytest.fixture(scope="module", params=VERSIONS)
def jobs(request):
    return {job.name: job for job in TextBackend(Replay(request.param)).jobs().records}


def test_a_waiting_job_has_the_shape_that_it_asked_for(jobs):
    for options, expected in zip(REQUESTS, EXPECTED, strict=True):
        assert {name: getattr(jobs[options].shape, name) for name in expected} == expected


def test_only_a_job_that_gave_them_has_a_least_time_and_a_deadline(jobs):
    told = {(job.name, job.min_time_s, job.deadline_at) for job in jobs.values()}
    expected = REQUESTS[-1], 600, datetime(2037, 1, 1, tzinfo=UTC)
    assert {one for one in told if any(one[1:])} == {expected}


def test_an_empty_gres_option_asks_for_nothing():
    assert gres.parse("gres/gpu:2,gres/") == gres.parse("gres/gpu:2")
