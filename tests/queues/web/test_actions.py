from urllib.parse import urlencode

import pytest

from queues import tasks
from queues.jobs import actions
from queues.models import Action
from queues.scheduler.backend import BackendError, NotConnected, Unreachable

URL = "/jobs/actions/"


@pytest.fixture
def ask(collect, visit):
    """Ticks every box of the list, and presses a button."""

    def asking(verb, status=200):
        collect()
        boxes = visit("/jobs/?who=all").html.select("[form=selection]")
        chosen = "".join(f"&{box['name']}={box['value']}" for box in boxes)
        return visit(f"{URL}?verb={verb}{chosen}", status)

    return asking


def form_of(page):
    form = {}
    for field in page.html.select("main input"):
        form.setdefault(field["name"], []).append(field["value"])
    return form


@pytest.fixture
def confirm(web, workers, visit):
    def confirming(page):
        with workers():
            response = web.post(URL, form_of(page))
        return visit(response.url)

    return confirming


@pytest.mark.parametrize(
    ("verb", "ids"), [("cancel", [1, 2, 3]), ("hold", [2]), ("release", [3]), ("requeue", [1, 4])]
)
def test_each_verb_goes_to_those_of_my_jobs_that_it_fits(slurm, ask, confirm, verb, ids):
    slurm.add_node("n1")
    slurm.add_job(job_id=1, on="n1", priority=5)
    slurm.add_job(job_id=2, priority=5)
    slurm.add_job(job_id=3, reason="JobHeldUser")
    slurm.add_job(job_id=4, on="n1", state="FAILED")
    slurm.add_job(job_id=5, user="bob")
    slurm.add_past_job(job_id=6)
    question = ask(verb)
    assert len(question.all("#skipped li")) == 4 - len(ids)
    assert slurm.acted == []
    assert confirm(question).text("h1") == f"{verb.capitalize()}: done"
    assert sorted(slurm.acted) == [f"{verb} {job_id}" for job_id in ids]


@pytest.mark.parametrize(
    ("verb", "target"), [("cancel", "7"), ("hold", "7_[1-9]"), ("requeue", "7_0")]
)
def test_an_array_is_cancelled_whole_and_otherwise_task_by_task(slurm, ask, confirm, verb, target):
    slurm.add_node("n1")
    slurm.add_task(7, 0, on="n1")
    slurm.add_task(7, "[1-9]", job_id=7, task_count=9, priority=5)
    confirm(ask(verb))
    assert slurm.acted == [f"{verb} {target}"]


def test_a_heterogeneous_job_is_one_target(slurm, ask, confirm):
    for offset in (0, 1):
        slurm.add_job(job_id=1 + offset, het_job_id=1, display_id=f"1+{offset}")
    confirm(ask("cancel"))
    assert slurm.acted == ["cancel 1"]


def test_a_double_click_or_a_repeated_message_sends_once(cluster, slurm, ask, confirm):
    slurm.add_job()
    question = ask("cancel")
    confirm(question)
    confirm(question)
    tasks.send_actions(cluster.pk)
    assert len(slurm.acted) == 1


def test_a_lost_message_is_made_up_for(slurm, ask, web, workers):
    slurm.add_job()
    web.post(URL, form_of(ask("cancel")))
    with workers():
        tasks.recover_lost_work()
    assert Action.objects.get().state == "done"


def test_what_was_not_sent_soon_is_never_sent(slurm, ask, web, workers, wait):
    slurm.add_job()
    web.post(URL, form_of(ask("cancel")))
    wait(minutes=6)
    with workers():
        tasks.recover_lost_work()
    assert (Action.objects.get().state, slurm.acted) == ("expired", [])


def test_slurms_refusal_is_shown_in_its_words(slurm, ask, confirm):
    slurm.add_job()
    slurm.failures["act"] = BackendError("Access/permission denied for job <101>")
    assert "Refused Access/permission denied for job <101>" in confirm(ask("cancel")).text(
        "#answers"
    )


def test_after_a_timeout_it_is_not_repeated_and_the_rest_is_not_tried(slurm, ask, confirm):
    slurm.add_job()
    slurm.add_job()
    slurm.failures["act"] = Unreachable("Socket timed out.")
    assert confirm(ask("cancel")).all("#answers .state") == ["Not confirmed", "Not sent"]
    assert slurm.calls.count("act") == 1


def test_a_job_that_is_not_mine_is_refused(cluster, slurm, collect, web):
    slurm.add_job(user="bob")
    collect()
    response = web.post(URL, {"verb": "cancel", "job": cluster.jobs.get().pk, "batch": "0" * 32})
    assert response.status_code == 400
    assert not Action.objects.exists()


def test_too_many_at_once_are_refused(slurm, ask):
    slurm.add_node("n1")
    for task in range(actions.MAX_AT_ONCE + 1):
        slurm.add_task(7, task, on="n1")
    assert "at most 200 jobs" in ask("requeue", status=400).text()


@pytest.mark.parametrize("query", ["verb=explode", "verb=hold&job=x", "verb=hold&job=" + "9" * 30])
def test_nonsense_gets_a_message(cluster, visit, query):
    assert "Nothing was sent" in visit(f"{URL}?{query}", status=400).text()


def test_back_never_leads_to_another_site(cluster, visit):
    assert visit(f"{URL}?verb=hold&back=//example.org/").link("main a.button") == "/jobs/"


def test_an_array_chosen_under_a_filter_means_only_the_tasks_that_matched(
    slurm, collect, visit, confirm
):
    slurm.add_node("n1")
    slurm.add_task(7, 0, on="n1", state="FAILED")
    slurm.add_task(7, 1, on="n1", name="renamed")
    collect()
    listed = visit("/jobs/?state=unsuccessful")
    assert listed.all(".tasks .state") == ["1 running", "1 failed"]
    fields = listed.html.select("[form=selection], #selection input")
    confirm(
        visit(f"{URL}?verb=requeue&" + urlencode([(one["name"], one["value"]) for one in fields]))
    )
    assert slurm.acted == ["requeue 7_0"]


def test_without_a_connection_it_is_plainly_not_sent(slurm, ask, confirm):
    slurm.add_job()
    slurm.failures["act"] = NotConnected("ssh failed.")
    assert confirm(ask("cancel")).text("#answers").endswith("Not sent ssh failed.")
