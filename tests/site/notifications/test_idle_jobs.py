"""A job that leaves GPUs idle is told of once, and never on a guess."""

import uuid

import numpy as np
import pytest

from portal.models import Topic
from queues.models import AuditEntry
from tests.support.telemetry import FakeTelemetry, configure, started

WRITE = "/admin/idle/alpha/1/message/"


@pytest.fixture
def telemetry(cluster, slurm, inbox):
    slurm.add_node("n1", gpus=2)
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0, 1], user="bob", **started(30))
    source = configure(cluster, FakeTelemetry())
    source.set_gpus("n1", 0, 90)
    return source


def test_the_owner_and_the_staff_are_told_once_after_the_set_time(
    telemetry, subscribe, mail, slurm
):
    subscribe("bob", [Topic.JOB_IDLE])
    subscribe("carol", [Topic.JOB_IDLE])
    subscribe("sam", [Topic.ANY_JOB_IDLE])
    assert mail(minutes=20) == []
    assert [subject.partition(" for 1 h")[0] for subject in sorted(mail(minutes=15))] == [
        "alpha: Job 1 (train) has left 1 of its 2 GPUs idle",
        "alpha: Job 1 (train) of bob has left 1 of its 2 GPUs idle",
    ]
    telemetry.set_gpus("n1", 0, 0)
    assert mail(hours=2) == []
    assert slurm.acted == []


def test_silence_is_not_mailed_as_idleness(telemetry, subscribe, mail):
    subscribe("bob", [Topic.JOB_IDLE])
    telemetry.set_gpus("n1", np.nan, 90)
    assert mail(hours=2) == []


def test_an_admin_writes_to_the_owner(telemetry, subscribe, as_, inbox, chat):
    bob, dana = subscribe("bob", [Topic.JOB_FAILED], ("mail", "webhook:chat")), as_("dana")
    assert dana.visit("/admin/idle/").link("#held-idle-alpha .button") == WRITE
    assert "has left 1 of its 2 GPUs idle" in dana.visit(WRITE).text("textarea")
    assert "required" in dana.send(WRITE, key=uuid.uuid4(), text=" ").text
    key = uuid.uuid4()
    for _ in range(2):
        dana.send(WRITE, key=key, text="Please <b>free</b> it.")
    ((sent,), (posted,)) = inbox, chat
    assert ("Please <b>free</b> it." in sent.get_content(), "Please" in posted) == (True, False)
    assert bob.visit("/clusters/alpha/jobs/1/").text(".message").endswith("Please <b>free</b> it.")
    assert as_("carol").visit("/clusters/alpha/jobs/1/").all(".message") == []
    assert AuditEntry.objects.filter(action="write to owner").count() == 1
