"""Each thing that happens to a job is told to its owner once."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from portal import tasks
from portal.models import Notice, Topic
from tests.support.notifying import fail


def test_each_thing_about_my_job_is_told_once(subscribe, slurm, mail, inbox):
    slurm.add_past_job(user="bob", state="FAILED")  # before he asked
    subscribe("bob")
    slurm.add_job(user="carol", account="physics", on="n1")
    job = slurm.add_job(user="bob", on="n1", job_id=7)
    assert mail() == ["alpha: Job 7 (train) has started on n1"]
    assert inbox[-1]["To"] == "bob@example.org"
    assert "https://hpc.example.org/clusters/alpha/jobs/7/" in inbox[-1].get_content()
    slurm.change_job(job.job_id, state="OUT_OF_MEMORY", ended_at=timezone.now())
    assert mail() == ["alpha: Job 7 (train) has failed: out of memory"]
    slurm.add_job(
        user="bob",
        job_id=8,
        node_count=1,
        time_limit_s=60,
        partition="main",
        reason="DependencyNeverSatisfied",
    )
    assert mail() == ["alpha: Job 8 (train) cannot start: what it waits for cannot happen"]
    assert mail(hours=30) == []


def requeue(slurm, accounted_as, **fields):
    slurm.forget_job(7, state=accounted_as, ended_at=timezone.now())
    slurm.add_job(user="bob", job_id=7, restarts=1, submitted_at=timezone.now(), **fields)


@pytest.mark.parametrize("accounted_as", ["WAS_REQUEUED", "NODE_FAIL", "PREEMPTED"])
def test_a_requeued_job_neither_starts_again_nor_fails(subscribe, slurm, mail, accounted_as):
    subscribe("bob")
    slurm.add_job(user="bob", on="n1", job_id=7)
    assert mail() == ["alpha: Job 7 (train) has started on n1"]
    requeue(slurm, accounted_as, on="n1")
    assert mail(minutes=2) == []


def test_a_failed_job_that_is_requeued_and_fails_again_is_told_again(subscribe, slurm, mail):
    subscribe("bob", [Topic.JOB_FAILED])
    slurm.add_job(user="bob", job_id=7, state="FAILED", exit_code=1, ended_at=timezone.now())
    assert mail() == ["alpha: Job 7 (train) has failed with exit code 1"]
    requeue(slurm, "FAILED", state="FAILED", exit_code=2, ended_at=timezone.now())
    assert mail() == ["alpha: Job 7 (train) has failed with exit code 2"]


def test_a_requeued_job_starts_once_though_its_first_run_is_stored_last(subscribe, slurm, mail):
    subscribe("bob")
    first = timezone.now()
    second = first + timedelta(seconds=1)
    slurm.add_job(user="bob", on="n1", job_id=7, restarts=1, submitted_at=second, started_at=second)
    assert mail() == ["alpha: Job 7 (train) has started on n1"]
    run = {"submitted_at": first, "started_at": first, "ended_at": second}
    slurm.forgotten.append(replace(slurm.all_jobs[7], state="WAS_REQUEUED", **run))
    assert mail() == []


def test_a_requeued_job_starts_once_though_its_first_record_lost_its_start(subscribe, slurm, mail):
    slurm.about = replace(slurm.about, has_accounting=False)
    subscribe("bob")
    slurm.add_job(user="bob", on="n1", job_id=7)
    assert mail() == ["alpha: Job 7 (train) has started on n1"]
    slurm.change_job(7, state="REQUEUED", started_at=None, nodelist="")
    assert mail() == []
    requeue(slurm, "WAS_REQUEUED", on="n1")
    assert mail() == []


def test_a_requeued_job_that_cannot_start_is_told_of_once(subscribe, slurm, mail):
    subscribe("bob", [Topic.JOB_STUCK])
    stuck = {"reason": "DependencyNeverSatisfied", "priority": 5}
    slurm.add_job(user="bob", job_id=7, **stuck)
    assert len(mail()) == 1
    requeue(slurm, "WAS_REQUEUED", **stuck)
    assert mail() == []


def test_a_resized_job_fails_once(subscribe, slurm, mail):
    subscribe("bob", [Topic.JOB_FAILED])
    job = slurm.add_job(user="bob", job_id=7, state="FAILED", ended_at=timezone.now())
    assert mail() == ["alpha: Job 7 (train) has failed"]
    slurm.forgotten.append(replace(job, submitted_at=job.submitted_at + timedelta(seconds=1)))
    assert mail() == []


def test_a_new_job_with_an_old_id_is_news(subscribe, slurm, mail):
    slurm.add_past_job(48, user="bob", job_id=7)
    subscribe("bob")
    assert mail() == []
    slurm.add_job(user="bob", on="n1", job_id=7)
    assert mail() == ["alpha: Job 7 (train) has started on n1"]


def test_many_things_at_once_make_one_message(subscribe, slurm, mail, inbox):
    subscribe("bob")
    for _ in range(40):
        fail(slurm)
    assert mail() == ["40 jobs failed"]
    assert "And 10 more." in inbox[-1].get_content()


def test_jobs_that_were_told_are_not_loaded_again(subscribe, slurm, mail, wait):
    subscribe("bob")
    fail(slurm)
    fail(slurm, array_job_id=5, display_id="5_0")
    assert mail() != []
    wait(seconds=31)
    with CaptureQueriesContext(connection) as queries:
        tasks.notify()
    assert not [one for one in queries if re.search(r"display_id|SUM\(", one["sql"])]


def test_a_cause_goes_by_mail_and_to_no_shared_channel(
    subscribe, slurm, mail, inbox, chat, workers
):
    subscribe("bob", channels=("mail", "webhook:chat"))
    slurm.files["/p/slurm-7.out"] = "ModuleNotFoundError: No module named 'hush'\n"
    fail(slurm, job_id=7, directory="/p")
    with workers():
        assert mail() == []
    assert mail() == ["alpha: Job 7 (train) has failed with exit code 2"]
    assert "exit code 2. The Python module hush is not installed." in inbox[-1].get_content()
    assert "has failed" in str(chat)
    assert "hush" not in f"{chat} {list(Notice.objects.values())}"


def test_a_mail_does_not_wait_for_ever_for_a_log(subscribe, slurm, mail):
    subscribe("bob")
    fail(slurm, job_id=7, directory="/p")
    assert (len(mail()), len(mail(minutes=2))) == (0, 1)


def test_mail_names_both_codes_that_sacct_may_mean(subscribe, slurm, mail):
    subscribe("bob", [Topic.JOB_FAILED])
    cut = {"state": "FAILED", "exit_code": 9, "is_exit_code_in_doubt": True}
    slurm.add_past_job(job_id=7, user="bob", ended_at=timezone.now(), **cut)
    assert mail() == ["alpha: Job 7 (train) has failed with exit code 9 or 137"]
