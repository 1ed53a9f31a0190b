"""Against real Slurm's recorded answers: rows are told by their digest, and not parsed again."""

import re

import pytest

from queues.backends.slurm.text.backend import TextBackend
from queues.collector import cycle, jobs
from tests.support.recordings import MARK, Replay


@pytest.fixture
def replay():
    return Replay("24.11")


@pytest.fixture
def cluster(add_cluster, replay):
    cluster = add_cluster("lab", TextBackend(replay))
    cycle.collect(cluster, ["jobs"])
    return cluster


def rewrite(replay, pattern, replacement):
    (key,) = (key for key in replay.answers if key.startswith("squeue"))
    replay.answers[key], count = re.subn(pattern, replacement, replay.answers[key], flags=re.M)
    assert count


def test_new_priorities_and_run_times_are_stored_without_parsing_a_row(cluster, replay):
    count = cluster.jobs.count()
    rewrite(replay, f"^[0-9]+{MARK}[^~]*{MARK}", f"4242{MARK}9:59{MARK}")
    reading = cluster.settings.backend.jobs(jobs.stored(cluster))
    assert (len(reading.records), len(reading.unchanged)) == (0, count)
    cycle.collect(cluster, ["jobs"])
    assert cluster.jobs.filter(priority=4242, left_queue_at=None).count() == count


def test_a_change_to_anything_else_is_stored(cluster, replay):
    held = set(cluster.jobs.filter(reason="JobHeldUser").values_list("pk"))
    rewrite(replay, "JobHeldUser", "JobHeldAdmin")
    cycle.collect(cluster, ["jobs"])
    assert held <= set(cluster.jobs.filter(reason="JobHeldAdmin").values_list("pk"))
    assert not cluster.jobs.exclude(left_queue_at=None).exists()


def test_rows_whose_digest_was_cleared_are_stored_again(cluster):
    names = sorted(cluster.jobs.values_list("name", flat=True))
    cluster.jobs.update(digest=0, name="")
    cycle.collect(cluster, ["jobs"])
    assert sorted(cluster.jobs.filter(left_queue_at=None).values_list("name", flat=True)) == names


def test_a_controller_that_limits_calls_is_not_asked_job_by_job(replay, monkeypatch):
    monkeypatch.setattr("queues.backends.slurm.text.backend.BY_ID_SHARE", 1)
    replay.edit(
        "scontrol show config", "SlurmctldParameters     = ", "SlurmctldParameters     = rl_enable,"
    )
    backend = TextBackend(replay)
    running = [job for job in backend.jobs().records if job.state == "RUNNING"]
    assert len(backend.placements(running)) == len(running)
    assert replay.asked[-1][-2:] == ["show", "jobs"]
