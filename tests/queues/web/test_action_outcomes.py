"""An action meets the jobs as they are when it runs, and its page says what came of it."""

import uuid
from dataclasses import replace
from datetime import timedelta

import pytest

from queues.backends.demo.backend import DemoBackend
from queues.collector import cycle
from queues.models import Action, AuditEntry
from queues.scheduler.backend import BackendError, Denied, Unreachable
from queues.scheduler.records import ShapeRecord
from tests.support.api import Api
from tests.support.confirming import URL, Question
from tests.support.fake import now


@pytest.fixture(autouse=True)
def nodes(slurm):
    slurm.add_node("n1")
    slurm.add_node("n2")


@pytest.fixture
def ask(collect, web, workers):
    def asking(verb, query=""):
        collect()
        return Question.from_list(web, workers, verb, query)

    return asking


@pytest.fixture(params=["unseen", "collected", "at the last moment"])
def meanwhile(request, slurm, collect):
    """Each of the times at which a job can change between the question and the command."""

    def happen(change):
        if request.param == "at the last moment":
            slurm.at_the_last_moment.append(change)
        else:
            change()
        if request.param == "collected":
            collect()

    return happen


def start(slurm, job_id, **fields):
    slurm.change_job(job_id, state="RUNNING", started_at=now(), nodelist="n1", **fields)


def finish(slurm, job_id):
    slurm.change_job(job_id, state="COMPLETED", ended_at=now())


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


def states(slurm):
    return {job.display_id: job.state for job in slurm.all_jobs.values()}


def said(page):
    return page.text("#answers .whole")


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


@pytest.mark.parametrize(("query", "state"), [("state=waiting", "RUNNING"), ("", "CANCELLED")])
def test_a_plain_job_that_starts_is_spared_if_waiting_ones_were_meant(
    slurm, ask, meanwhile, query, state
):
    slurm.add_job(job_id=1, priority=5)
    question = ask("cancel", query)
    assert ("running by then is stopped" in question.page.text()) == (state == "CANCELLED")
    meanwhile(lambda: start(slurm, 1))
    question.confirm()
    assert states(slurm) == {"1": state}


def test_cancelling_what_runs_spares_a_job_that_was_requeued(slurm, ask, meanwhile):
    slurm.add_job(job_id=1, on="n1")
    question = ask("cancel", "state=running")
    meanwhile(lambda: slurm.requeue(1))
    assert said(question.confirm()) == "It is no longer running, and was not cancelled."
    assert states(slurm) == {"1": "PENDING"}


def test_a_job_that_was_requeued_is_still_the_job_to_cancel(slurm, ask, meanwhile):
    slurm.add_job(job_id=1, on="n1")
    question = ask("cancel")
    meanwhile(lambda: slurm.requeue(1))
    assert (question.confirm().text("h1"), states(slurm)) == ("Cancel: done", {"1": "CANCELLED"})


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


def test_a_job_that_has_started_is_not_held(slurm, ask, meanwhile):
    slurm.add_job(job_id=1, priority=5)
    question = ask("hold")
    meanwhile(lambda: start(slurm, 1))
    answer = question.confirm()
    assert (answer.text("h1"), said(answer)) == (
        "Hold: not done",
        "It has started, and was not held.",
    )
    assert slurm.all_jobs[1].priority > 0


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


def test_a_job_that_has_finished_is_not_run_again(slurm, ask, meanwhile):
    slurm.add_job(job_id=1, on="n1")
    question = ask("requeue")
    meanwhile(lambda: finish(slurm, 1))
    assert said(question.confirm()) == "It has ended, and was not requeued."
    assert states(slurm) == {"1": "COMPLETED"}


def test_a_job_that_has_finished_is_not_said_to_be_cancelled(slurm, ask, meanwhile):
    slurm.add_job(job_id=1, on="n1")
    question = ask("cancel")
    meanwhile(lambda: finish(slurm, 1))
    assert said(question.confirm()) == "It has ended, and was not cancelled."


def test_the_next_run_of_a_job_is_not_requeued(slurm, ask):
    slurm.add_job(job_id=1, on="n1")
    question = ask("requeue")
    slurm.requeue(1)
    start(slurm, 1)
    assert (said(question.confirm()), slurm.acted) == ("It has already been requeued.", [])


@pytest.mark.parametrize("verb", ["cancel", "hold"])
@pytest.mark.parametrize("other", [{"user": "bob"}, {"submitted_at": now() + timedelta(days=1)}])
def test_a_job_that_has_taken_over_the_id_is_left_alone(slurm, ask, verb, other):
    slurm.add_job(job_id=1, priority=5)
    question = ask(verb)
    slurm.change_job(1, **other)
    assert said(question.confirm()).startswith("Its id is now another job’s")
    assert slurm.acted == []


def test_each_job_of_a_selection_gets_its_own_answer(slurm, ask, collect):
    for job_id in (1, 2, 3):
        slurm.add_job(job_id=job_id, reason="JobHeldUser")
    question = ask("release")
    slurm.change_job(2, priority=5, reason="")
    slurm.forget_job(3)
    collect()
    answer = question.confirm()
    assert answer.text("h1") == "Release: 1 of 3 done"
    assert sorted(answer.all("#answers .whole")) == [
        "It has left the queue, and was not released.",
        "It is not held.",
        "It was released.",
    ]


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
    assert said(answer) == "Tasks 4-20 were changed. Task 3 has started, and was not changed."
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


def test_nothing_is_sent_if_the_job_cannot_be_read_first(slurm, ask):
    slurm.add_job()
    question = ask("cancel")
    slurm.failures["queued"] = Unreachable("Socket timed out.")
    assert (question.confirm().text("h1"), slurm.acted) == ("Cancel: not sent", [])


def test_it_is_not_confirmed_if_the_job_cannot_be_read_afterwards(slurm, ask):
    slurm.add_job(priority=5)
    question = ask("hold")
    slurm.at_the_last_moment.append(lambda: slurm.failures.update(queued=BackendError("No.")))
    assert question.confirm().text("h1") == "Hold: not confirmed"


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


@pytest.mark.parametrize("since", ["nothing", "collected", "forgotten"])
def test_back_shows_what_was_done(cluster, slurm, ask, collect, since):
    slurm.add_job(job_id=1)
    question = ask("cancel")
    cluster.refresh_asked_at = now()
    cluster.save()
    question.confirm()
    if since == "collected":
        collect()
    elif since == "forgotten":
        cluster.jobs.all().delete()
    for page in (question.back(), question.confirm()):
        assert (page.response.status_code, page.text("h1")) == (200, "Cancel: done")
    assert slurm.acted == ["cancel 1"]
    assert AuditEntry.objects.filter(action="ask to cancel").count() == 1


def test_the_same_thing_can_be_asked_for_again_once_it_applies_again(slurm, ask):
    slurm.add_job(job_id=1, priority=5)
    ask("hold").confirm()
    ask("release").confirm()
    question = ask("hold")
    assert question.page.text("#earlier").endswith("Hold: done")
    question.confirm()
    assert slurm.acted == ["hold 1", "release 1", "hold 1"]


def test_what_was_refused_can_be_tried_again(slurm, ask):
    slurm.add_job(job_id=1)
    slurm.failures["act"] = BackendError("No.")
    ask("cancel").confirm()
    slurm.come_back()
    question = ask("cancel")
    assert question.page.text("#earlier").endswith("Cancel: refused")
    assert question.confirm().text("h1") == "Cancel: done"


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


@pytest.fixture
def resuming(slurm, collect, web, workers):
    slurm.add_node("n1", flags=("DRAIN",), reason="fan  2")
    collect()
    return Question(web, workers, "/clusters/alpha/change/resume/n1/")


def test_an_admin_who_is_none_in_slurm_is_told_what_to_do(slurm, resuming):
    slurm.failures["act"] = Denied("slurm_update error: Invalid user id")
    assert said(resuming.confirm(reason="fixed")).endswith(
        "sacctmgr modify user ines set AdminLevel=Administrator"
    )


def test_a_node_that_has_a_new_fault_is_not_resumed(slurm, resuming, collect):
    slurm.all_nodes["n1"] = replace(slurm.all_nodes["n1"], reason="ECC errors")
    collect()
    assert said(resuming.confirm(reason="fan fixed")).endswith("The reason is now: ECC errors")
    assert slurm.acted == []


def test_draining_does_not_overwrite_a_reason_that_was_not_shown(slurm, collect, web, workers):
    collect()
    question = Question(web, workers, "/clusters/alpha/change/drain/n1/")
    slurm.add_node("n1", flags=("DRAIN",), reason="ECC errors")
    assert (question.confirm(reason="slow").text("h1"), slurm.acted) == ("Drain: not done", [])


def test_a_node_that_another_has_resumed_is_said_to_be_in_service(slurm, resuming):
    slurm.add_node("n1")
    assert said(resuming.confirm(reason="fixed")) == "It is already in service."


def test_back_after_resuming_shows_what_was_done(slurm, resuming, collect):
    resuming.confirm(reason="fixed")
    slurm.add_node("n1")
    collect()
    assert (resuming.back().text("h1"), slurm.acted) == ("Resume: done", ["resume n1 fixed"])


def test_every_verb_works_on_the_demo(add_cluster, tmp_path, web, workers):
    backend = DemoBackend(state_dir=tmp_path, run_jobs=False, seed=1, clock=lambda: 1_800_000_000)
    demo = add_cluster("demo", backend)
    for verb, state in (
        *(("hold", "waiting"), ("release", "waiting")),
        *(("cancel", "waiting"), ("requeue", "running")),
    ):
        cycle.collect(demo, ["settings", "partitions", "nodes", "jobs"])
        answer = Question.from_list(web, workers, verb, f"state={state}").confirm()
        assert answer.text("h1") == f"{verb.capitalize()}: done"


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
