"""An action on an array or a heterogeneous job reaches only the parts that were meant."""

import uuid
from dataclasses import replace

import pytest

from queues.models import Action
from queues.scheduler.records import ShapeRecord
from tests.queues.web.action_outcomes.steps import finish, said, start, states
from tests.support.api import Api
from tests.support.confirming import URL, Question
from tests.support.fake import now


def array(slurm):
    """Array 7, of which tasks 1 and 2 run and 3 to 20 wait."""
    at = now()
    slurm.add_task(7, 1, job_id=8, on="n1", submitted_at=at, priority=5)
    slurm.add_task(7, 2, job_id=9, on="n2", submitted_at=at, priority=5)
    return slurm.add_task(7, "[3-20%2]", job_id=7, task_count=18, submitted_at=at, priority=5)


def start_task_3(slurm):
    slurm.add_task(
        7, 3, job_id=10, on="n1", submitted_at=slurm.all_jobs[7].submitted_at, priority=5
    )
    slurm.change_job(7, display_id="7_[4-20%2]", task_count=17)


@pytest.mark.parametrize("query", ["state=waiting", "state=pending", "array=7&q=7_[3-20%252]"])
def test_cancelling_waiting_tasks_spares_one_that_has_started(slurm, ask, meanwhile, query):
    array(slurm)
    question = ask("cancel", query)
    assert "only if it is still waiting" in question.page.text()
    meanwhile(lambda: start_task_3(slurm))
    answer = question.confirm()
    running = dict.fromkeys(("7_1", "7_2", "7_3"), "RUNNING")
    assert states(slurm) == {**running, "7_[4-20%2]": "CANCELLED"}
    assert answer.text("h1") == "Cancel: partly done"
    assert said(answer) == "Tasks 4-20 were cancelled. Task 3 has started, and was not cancelled."


def test_the_last_task_is_spared_though_it_runs_under_the_arrays_own_id(slurm, ask, meanwhile):
    slurm.add_task(7, "[20%2]", job_id=7, priority=5)
    question = ask("cancel", "array=7")
    meanwhile(lambda: start(slurm, 7, display_id="7_20"))
    assert said(question.confirm()) == "Task 20 has started, and was not cancelled."
    assert states(slurm) == {"7_20": "RUNNING"}


def test_a_waiting_task_that_was_unticked_is_spared(slurm, ask):
    slurm.add_task(7, 0, submitted_at=array(slurm).submitted_at, priority=5)
    question = ask("cancel", "state=waiting")
    question.page.html.select_one("[aria-label='Include 7_0']").decompose()
    question.confirm()
    assert (slurm.acted, states(slurm)["7_0"]) == (["cancel 7_[3-20]"], "PENDING")


def test_an_array_under_any_filter_means_the_tasks_that_match(slurm, ask):
    array(slurm)
    ask("cancel", "node=n2").confirm()
    assert slurm.acted == ["cancel 7_2"]


def test_an_array_whose_tasks_all_match_is_cancelled_whole(slurm, ask, meanwhile):
    array(slurm)
    question = ask("cancel", "q=train&state=live")
    meanwhile(lambda: start_task_3(slurm))
    assert question.confirm().text("h1") == "Cancel: done"
    assert set(states(slurm).values()) == {"CANCELLED"}


def test_an_array_of_which_tasks_went_unseen_is_still_the_same_array(slurm, ask, collect):
    slurm.about = replace(slurm.about, has_accounting=False)
    array(slurm)
    collect()
    slurm.change_job(7, display_id="7_[9-20%2]", task_count=12)
    assert ask("cancel").confirm().text("h1") == "Cancel: done"


def test_tasks_that_still_wait_are_held(slurm, ask, meanwhile):
    array(slurm)
    question = ask("hold")
    meanwhile(lambda: start_task_3(slurm))
    assert said(question.confirm()) == "Tasks 4-20 were held. Task 3 has started, and was not held."
    assert [job.job_id for job in slurm.all_jobs.values() if not job.priority] == [7]


def test_a_heterogeneous_job_that_has_started_is_not_held(slurm, ask, meanwhile):
    for offset in (0, 1):
        slurm.add_job(job_id=1 + offset, het_job_id=1, display_id=f"1+{offset}", priority=5)
    question = ask("hold")
    meanwhile(lambda: (start(slurm, 1), start(slurm, 2)))
    assert said(question.confirm()) == "It has started, and was not held."
    assert all(job.priority for job in slurm.all_jobs.values())


def change(web, workers, visit, job_id, **fields):
    with workers():
        response = web.post(
            f"/clusters/alpha/jobs/{job_id}/change/", {"setting": "TimeLimit=5", **fields}
        )
    return visit(response.url)


def test_the_time_limit_of_a_task_that_has_started_is_not_lowered(
    slurm, collect, web, workers, visit
):
    array(slurm)
    collect()
    start_task_3(slurm)
    answer = change(web, workers, visit, 7, id="7_[3-20%2]")
    assert said(answer) == (
        "Tasks 4-20 were changed. Task 3 has started, and was not changed. "
        "Time limit: 5 min (was 2 h)."
    )
    assert slurm.acted == ["change 7_[4-20] TimeLimit=5"]


def test_a_change_to_one_component_is_sent_once_and_leaves_the_others(
    slurm, collect, web, workers, visit
):
    for offset in (0, 1):
        slurm.add_job(job_id=1 + offset, het_job_id=1, display_id=f"1+{offset}", priority=5)
    collect()
    for _ in range(2):  # a double click
        change(web, workers, visit, 1, batch="of the page")
    assert slurm.acted == ["change 1+0 TimeLimit=5"]


def test_the_command_to_copy_names_only_the_waiting_tasks(cluster, slurm, collect, visit):
    vars(cluster.settings)["read_only"] = True
    waits = {"reason": "DependencyNeverSatisfied", "dependency": "afterok:1(failed)", "priority": 5}
    slurm.add_task(7, "[3-9:3%2]", job_id=7, task_count=3, shape=ShapeRecord(), **waits)
    collect()
    command = visit("/clusters/alpha/jobs/7/").text("code.copy")
    assert command == "scontrol update JobId='7_[3,6,9]' Dependency="


def test_the_api_spares_a_task_that_has_started(slurm, collect, owner, workers):
    array(slurm)
    collect()
    start_task_3(slurm)
    api = Api(owner)
    with workers():
        action = api.post("/clusters/alpha/jobs/7/cancel", 202)
    assert (api.get(f"/actions/{action['id']}")["state"], states(slurm)["7_3"]) == (
        "partial",
        "RUNNING",
    )


@pytest.mark.parametrize("shown", ["8_[1-9]", "7", "--me", "7_[1-9\0]"])
def test_a_form_cannot_name_anything_but_tasks_of_its_own_record(
    cluster, slurm, collect, web, shown
):
    array(slurm)
    collect()
    pk = cluster.jobs.get(job_id=7).pk
    sent = {"verb": "cancel", "job": pk, "batch": uuid.uuid4(), f"only-{pk}": "x"}
    web.post(URL, {**sent, f"id-{pk}": shown})
    assert Action.objects.values_list("target", "only").get() == ("7_[3-20%2]", "waiting")


@pytest.mark.parametrize("verb", ["cancel", "hold"])
@pytest.mark.parametrize("has_others", [True, False])
def test_a_record_with_only_its_arrays_id_does_not_take_the_array_along(
    slurm, cluster, collect, web, workers, verb, has_others
):
    """Slurm leaves one when a range is cancelled by naming its tasks, and then requeued."""
    array(slurm)
    collect()
    slurm.change_job(7, display_id="7", array_job_id=None, task_count=1)
    slurm.requeue(7)
    if not has_others:
        finish(slurm, 8)
        finish(slurm, 9)
    collect()
    row = cluster.jobs.get(job_id=7, left_queue_at=None)
    page = Question(web, workers, f"{URL}?verb={verb}&job={row.pk}").confirm()
    if has_others:
        assert slurm.acted == []
        assert "would reach its other tasks too" in page.text("#answers")
    else:
        assert slurm.acted == [f"{verb} 7"]
