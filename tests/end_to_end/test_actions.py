"""Actions on real Slurm, on jobs that change after they were shown. Only the tests collect."""

from datetime import timedelta

import pytest
from django.utils import timezone

from queues import tasks
from queues.backends.slurm.text import actions
from queues.collector import cycle
from tests.support.confirming import Question
from tests.support.machine import eventually
from tests.support.pages import Page

NAME = "acted-on"
SMALL = ("-J", NAME, "-t", "10", "--mem=100M")


@pytest.fixture
def slurm(lab, tmp_path_factory):
    backend = lab.backend("alice", tmp_path_factory.mktemp("s"))
    yield backend
    lab.run("scancel", f"--name={NAME}")
    backend.disconnect()
    eventually(lambda: not lab.run("squeue", "-h", "-n", NAME))


@pytest.fixture
def collect(cluster):
    def collecting():
        cycle.collect(cluster, ["settings", "partitions", "nodes", "jobs"])
        cluster.refresh_asked_at = timezone.now() + timedelta(hours=1)
        cluster.save()

    return collecting


@pytest.fixture
def ask(collect, web, workers):
    def asking(verb, job_id, state=""):
        collect()
        return Question.from_list(web, workers, verb, f"q={job_id}&state={state}")

    return asking


@pytest.fixture(params=["unseen", "at the last moment"])
def meanwhile(request, monkeypatch):
    """The last moment is after the worker has read the job, so only Slurm can tell."""

    def happen(change):
        if request.param == "unseen":
            return change()
        changes, command = [change], actions.command

        def late(*arguments):
            while changes:
                changes.pop()()
            return command(*arguments)

        return monkeypatch.setattr(actions, "command", late)

    return happen


def queue(lab, job_id, columns="%i %T"):
    return sorted(lab.run("squeue", "-h", "-j", str(job_id), "-o", columns).splitlines())


def running(lab, job_id):
    return [line.split()[0] for line in queue(lab, job_id) if line.endswith("RUNNING")]


def start(lab, job_id):
    lab.run("scontrol", "update", f"JobId={job_id}", "StartTime=now")
    eventually(lambda: running(lab, job_id))


def said(page):
    return page.text("#answers .whole")


def test_cancelling_waiting_tasks_spares_one_that_has_started(lab, ask, meanwhile, collect):
    array = lab.submit("alice", *SMALL, "--array=1-20%2")
    eventually(lambda: len(running(lab, array)) == 2)
    question = ask("cancel", array, "waiting")

    def start_task_3():
        lab.run("scancel", f"{array}_1")
        eventually(lambda: f"{array}_3" in running(lab, array))

    meanwhile(start_task_3)
    answer = question.confirm()
    assert queue(lab, array) == [f"{array}_2 RUNNING", f"{array}_3 RUNNING"]
    assert said(answer) == "Tasks 4-20 were cancelled. Task 3 has started, and was not cancelled."
    collect()
    assert said(question.back()) == said(answer)


def test_a_job_that_has_started_is_not_held(lab, ask, meanwhile):
    job = lab.submit("alice", *SMALL, "--begin=now+1day")
    question = ask("hold", job)
    meanwhile(lambda: start(lab, job))
    answer = question.confirm()
    assert queue(lab, job, "%T %r") == ["RUNNING None"]
    assert said(answer) == "It has started, and was not held."


def test_a_job_that_has_ended_is_not_requeued(lab, ask, meanwhile):
    job = lab.submit("alice", *SMALL, "--requeue", body="trap exit USR1; sleep 600 & wait")
    eventually(lambda: running(lab, job))
    question = ask("requeue", job)

    def end():
        lab.run("scancel", "--full", "--signal=USR1", str(job))
        eventually(lambda: not queue(lab, job))

    meanwhile(end)
    answer = question.confirm()
    assert (queue(lab, job), said(answer)) == ([], "It has ended, and was not requeued.")


def test_back_after_a_cancel_shows_what_was_done(lab, ask, collect):
    question = ask("cancel", lab.submit("alice", *SMALL, "--begin=now+1day"))
    question.confirm()
    collect()
    assert question.back().text("h1") == "Cancel: done"


@pytest.mark.long
def test_one_task_is_requeued_held_released_and_cancelled_by_itself(lab, ask):
    array = lab.submit("alice", *SMALL, "--requeue", "--array=1-2")
    eventually(lambda: len(running(lab, array)) == 2)
    task = f"{array}_2"  # the last one runs under the array's own id
    assert said(ask("requeue", task).confirm()) == "Task 2 was requeued."
    eventually(lambda: f"{task} PENDING" in queue(lab, array))
    for verb, past in (("hold", "held"), ("release", "released"), ("cancel", "cancelled")):
        assert said(ask(verb, array, "waiting").confirm()) == f"Task 2 was {past}."
    assert queue(lab, array) == [f"{array}_1 RUNNING"]


def test_tasks_of_one_range_are_held_and_released_each_as_it_is(lab, ask):
    array = lab.submit("alice", *SMALL, "--begin=now+1day", "--array=1-6")
    lab.run("scontrol", "hold", f"{array}_2", user="alice")
    answer = ask("release", array).confirm()
    assert said(answer) == "Task 2 was released. Tasks 1,3-6 are not held."
    lab.run("scontrol", "hold", f"{array}_2", user="alice")
    assert said(ask("hold", array).confirm()) == "Tasks 1,3-6 were held. Task 2 is already held."
    assert said(ask("cancel", array, "waiting").confirm()) == "Tasks 1-6 were cancelled."
    assert queue(lab, array) == []


def test_a_heterogeneous_job_is_one_but_for_a_change_to_a_component(lab, ask, web, workers):
    job = lab.submit("alice", *SMALL, "--begin=now+1day", ":", *SMALL)
    assert said(ask("hold", job).confirm()) == "It was held."
    with workers():
        web.post(f"/clusters/alpha/jobs/{job}/change/", {"setting": "TimeLimit=5"})
    assert queue(lab, job, "%l %r") == ["10:00 JobHeldUser", "5:00 JobHeldUser"]
    assert said(ask("cancel", job, "waiting").confirm()) == "It was cancelled."
    assert queue(lab, job) == []


def test_an_admin_who_is_none_in_slurm_is_told_what_to_do(collect, web, workers):
    collect()
    answer = Question(web, workers, "/clusters/alpha/change/resume/cpu03/").confirm(reason="ok")
    assert "sacctmgr modify user alice set AdminLevel=Administrator" in answer.text("#answers")


def test_the_log_of_a_job_known_only_from_accounting(lab, cluster, collect, web, visit, wait):
    lab.run("mkdir", "-p", "logs", user="alice")
    job = lab.submit("alice", *SMALL, "--array=3", "-o", "logs/%x_%A_%a.out", body="echo loss 0.3")
    collect()
    cluster.jobs.filter(job_id=job).delete()  # as if the controller had forgotten it
    eventually(lambda: cycle.collect(cluster, ["history"]) and cluster.jobs.filter(job_id=job))
    url, stored = f"/clusters/alpha/jobs/{job}/", cluster.jobs.get(job_id=job)
    web.get(url)
    assert "no such file" not in Page(web.get(url)).text("#output")
    tasks.read_details(stored.pk)
    wait(seconds=2)
    visit(url)
    expected = "did not record" if lab.version == "22.05" else "loss 0.3"
    assert expected in visit(url).text("#output")
