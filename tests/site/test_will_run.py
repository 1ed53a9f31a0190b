"""A person can ask Slurm itself about a script, as their own user and not too often."""

from dataclasses import replace
from urllib.parse import urlencode

import pytest

from queues import tasks
from queues.jobs import will_run
from queues.models import AuditEntry, WillRunTest
from queues.scheduler.backend import Unreachable
from queues.scheduler.settings import SchedulingRecord
from queues.scheduler.submissions import WillRunRecord
from tests.support.api import Api
from tests.support.pages import Page

ROUTE, FORM = "/clusters/alpha/test-only", "/benchmarks/custom/"
REFUSAL = WillRunRecord(is_accepted=False, message="sbatch: error: Name a <b>project</b>.")


@pytest.fixture
def bob(slurm, as_):
    slurm.add_node("n1", gpus=4)
    rules = SchedulingRecord(submit_plugins=("job_submit/lua",))
    slurm.about = replace(slurm.about, scheduling=rules)
    return as_("bob")


def test_a_preview_shows_the_refusal_word_for_word(bob, slurm):
    assert "rules of its own (job_submit/lua)" in bob.visit(FORM).text()
    slurm.will_run_answer = REFUSAL
    assert "Asking Slurm…" in Page(bob.send(FORM, action="ask")).text()
    ((script, flags),) = slurm.tested
    assert "#SBATCH --partition=main" in script
    assert "--export=NONE" in flags
    assert (slurm.acted_as, slurm.submissions) == ([("bob", "")], [])
    for path in (FORM, f"/test-only/{WillRunTest.objects.get().pk}/"):
        assert REFUSAL.message in bob.visit(path).text(".will-run")
    assert REFUSAL.message not in bob.visit(f"{FORM}?cpus_per_task=3").text()
    assert AuditEntry.objects.get(action="test a script").unix_user == "bob"


def test_nobody_else_sees_the_answer(bob, slurm, as_):
    slurm.will_run_answer = REFUSAL
    bob.send(FORM, action="ask")
    assert REFUSAL.message not in as_("alice").visit(FORM).text()


def test_a_double_click_asks_once_and_the_script_is_not_kept(bob, slurm, wait):
    for _ in range(2):
        bob.send(FORM, action="ask")
    assert (len(slurm.tested), WillRunTest.objects.get().script) == (1, "")
    wait(seconds=20)
    bob.send(FORM, action="ask")
    assert len(slurm.tested) == 2


def test_a_person_may_ask_six_times_a_minute(bob, slurm, wait):
    for cpus in range(1, 8):
        page = Page(bob.send(FORM, action="ask", cpus_per_task=cpus))
    assert len(slurm.tested) == 6
    assert "You can ask Slurm 6 times a minute" in page.text()
    assert "6 times" in Api(bob.user).post(ROUTE, 429, {})["detail"]
    wait(seconds=61)
    Api(bob.user).post(ROUTE, 202, {})


def test_a_cluster_has_a_limit_for_all_its_users(bob, as_, monkeypatch):
    monkeypatch.setattr(will_run, "PER_CLUSTER", 1)
    Api(bob.user).post(ROUTE, 202, {})
    assert "Many people" in Api(as_("alice").user).post(ROUTE, 429, {})["detail"]


def test_one_who_may_only_look_cannot_ask(bob, slurm, as_):
    assert "Ask Slurm" not in as_("sam").visit(FORM).text()
    as_("sam").send(FORM, action="ask")
    assert slurm.tested == []


def test_an_outage_is_not_a_refusal(bob, slurm, workers):
    slurm.failures["will_run"] = Unreachable("The controller does not answer.")
    api = Api(bob.user)
    with workers():
        api.post(ROUTE, 202, {})
    answer = api.post(ROUTE, 200, {})
    assert (answer["is_accepted"], answer["message"]) == (None, "The controller does not answer.")


def test_a_lost_message_is_sent_again_and_an_old_test_is_forgotten(bob, slurm, workers, wait):
    asked = {"script": "#!/bin/sh\r\ntrue\r\n", "flags": ["--time=5"]}
    Api(bob.user).post(ROUTE, 202, asked)
    for _ in range(2):
        with workers():
            tasks.recover_lost_work()
    assert slurm.tested == [("#!/bin/sh\ntrue\n", ("--time=5",))]
    wait(seconds=601)
    tasks.recover_lost_work()
    assert not WillRunTest.objects.exists()


def test_a_test_that_no_worker_takes_ends(bob, wait):
    Api(bob.user).post(ROUTE, 202, {})
    wait(seconds=200)
    will_run.expire()
    assert Api(bob.user).post(ROUTE, 200, {})["message"] == "No worker brought an answer."


@pytest.mark.parametrize("flag", ["job.sh", ":", "--", "-t5", "--comment=\0"])
def test_only_whole_options_are_passed_on(bob, flag):
    assert "flags" in Api(bob.user).post(ROUTE, 422, {"flags": [flag]})["errors"]


def test_fit_asks_about_the_flags_and_header_that_it_offers(bob, slurm):
    fit = "/fit/?" + urlencode(
        {"sbatch": "sbatch -J x\n#!/bin/sh\n#SBATCH -t 5 --comment='a b'\nsecret"}
    )
    page = bob.visit(fit)
    assert page.text(".verdict") == "Fits now"
    assert "rules of its own" in page.text()
    (address,) = page.attributes("#places form", "hx-post")
    fields = {one["name"]: one["value"] for one in page.html.select("#places form input")}
    slurm.will_run_answer = REFUSAL
    assert "Asking Slurm" in bob.send(address, **fields).text
    ((script, flags),) = slurm.tested
    assert script == "#!/bin/bash\n#SBATCH -t 5 --comment='a b'\n"
    assert set(flags) == {*page.text("#flags-1").split(), "--comment=a b", "--job-name=x"}
    page = bob.visit(fit)
    assert page.text(".verdict") == "Slurm’s test refuses it"
    assert page.text(".will-run samp") == REFUSAL.message
    assert bob.send(address, flags="--comment='open").status_code == 400


def test_the_plugin_that_requires_a_time_limit_is_heeded(bob, slurm, collect):
    rules = SchedulingRecord(submit_plugins=("job_submit/require_timelimit",))
    slurm.about = replace(slurm.about, scheduling=rules)
    collect()
    lines = "-c1", "-t0", "-t5"
    found = [Api(bob.user).items("/fit", sbatch=line)[0] for line in lines]
    assert [one["is_refused"] for one in found] == [True, True, False]
    assert found[0]["submit_plugins"] == ["job_submit/require_timelimit"]
