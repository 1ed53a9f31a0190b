"""An array is told of as one job, with the counts of its tasks."""

from dataclasses import replace

from django.utils import timezone

from portal import tasks
from portal.models import Topic
from queues.collector import cycle
from tests.support.notifying import fail


def test_an_array_of_a_thousand_makes_one_message(subscribe, slurm, mail):
    subscribe("bob", [Topic.JOB_FAILED])
    rest = slurm.add_task(5, "[400-999]", user="bob", task_count=600)
    for task in range(400):
        fail(slurm, array_job_id=5, display_id=f"5_{task}")
    assert mail() == []
    del slurm.all_jobs[rest.job_id]
    slurm.forgotten.append(replace(rest, state="CANCELLED", ended_at=timezone.now(), task_count=0))
    for task in range(400, 1000):
        fail(
            slurm,
            array_job_id=5,
            display_id=f"5_{task}",
            state="TIMEOUT" if task % 2 else "COMPLETED",
        )
    assert mail() == ["alpha: Array 5 (train) has, of 1,000 tasks, 400 failed, 300 timed out"]
    assert mail(hours=1) == []


def test_the_failure_of_an_array_counts_the_tasks_that_were_cancelled(subscribe, slurm, mail):
    subscribe("bob", [Topic.JOB_FAILED])
    rest = slurm.add_task(5, "[2-20%2]", job_id=5, user="bob", task_count=19)
    assert mail() == []
    fail(slurm, array_job_id=5, display_id="5_1", submitted_at=rest.submitted_at)
    plain = {"display_id": "5", "array_job_id": None, "task_count": 1}
    slurm.change_job(5, state="CANCELLED", ended_at=timezone.now(), **plain)
    assert mail() == ["alpha: Array 5 (train) has, of 20 tasks, 1 failed"]


def test_a_task_that_waits_again_after_its_node_failed_is_no_failure(subscribe, slurm, mail):
    subscribe("bob", [Topic.JOB_FAILED])
    slurm.add_task(5, "[1-9]", job_id=5, user="bob", task_count=9)
    fail(slurm, array_job_id=5, display_id="5_1", state="NODE_FAIL")
    assert mail(minutes=20) == []


def test_the_failure_of_an_array_waits_for_its_purged_tasks(
    subscribe, cluster, slurm, mail, wait, inbox
):
    subscribe("bob", [Topic.JOB_FAILED])
    wait(minutes=1)
    fail(slurm, array_job_id=5, display_id="5_1", ended_at=timezone.now())
    slurm.add_task(5, 2, user="bob", state="FAILED", ended_at=timezone.now())
    cycle.collect(cluster, ["jobs"])
    tasks.notify()
    assert not inbox
    assert mail() == ["alpha: Array 5 (train) has, of 2 tasks, 2 failed"]


def test_a_long_array_is_told_of_while_it_runs_and_not_again(subscribe, slurm, mail):
    subscribe("bob")
    slurm.add_task(5, "[3-9]", user="bob", task_count=7)
    slurm.add_task(5, 1, user="bob", on="n1")
    fail(slurm, array_job_id=5, display_id="5_0")
    assert mail() == ["alpha: Array 5 (train) has started"]
    assert mail(minutes=15) == ["alpha: Array 5 (train) has, of 9 tasks, 1 failed so far"]
    slurm.add_task(5, 2, user="bob", on="n1", started_at=timezone.now())
    fail(slurm, array_job_id=5, display_id="5_3", ended_at=timezone.now())
    assert mail(minutes=20) == []
