"""After a refusal, "Correct the form" loses nothing, repeats nothing and undoes nothing."""

from dataclasses import replace

import pytest

from queues.models import Cluster
from queues.scheduler.backend import BackendError
from tests.support.confirming import JobForm
from tests.support.forms import values_of
from tests.support.pages import Page

BASE = "/clusters/alpha"


@pytest.fixture(autouse=True)
def _nodes(slurm, cluster):
    for name in ("a1", "n1", "n2"):
        slurm.add_node(name, gpus=4)


@pytest.fixture
def correct(collect):
    """Presses the button on a page of results, once the cluster has been read again."""

    def correcting(web, results):
        collect()
        return web.visit(web.visit(results.response.wsgi_request.get_full_path()).link("#correct"))

    return correcting


def reserve_instead(slurm, nodelist):
    slurm.all_reservations[0] = replace(slurm.all_reservations[0], nodelist=nodelist)


def test_a_refused_change_leads_back_to_what_was_typed(slurm, as_, workers):
    job, bob = slurm.add_job(user="bob", priority=5), as_("bob")
    slurm.failures["act"] = BackendError("Invalid partition name specified")
    refused = JobForm(bob, workers, job.job_id).send(TimeLimit="3h", Partition="nope")
    again = values_of(bob.visit(refused.link("#correct")), "main form")
    assert (again["TimeLimit"], again["Partition"]) == (["3h"], ["nope"])
    assert (again["initial-TimeLimit"], again["initial-Partition"]) == (["2 h"], ["main"])


def test_a_refused_extension_leads_back_to_what_was_typed(slurm, as_, workers):
    job, dana = slurm.add_job(on="n1", user="bob"), as_("dana")
    slurm.failures["act"] = BackendError("Access/permission denied")
    form = JobForm(dana, workers, job.job_id, "adjust")
    again = dana.visit(address := form.send(TimeLimit="+1h").link("#correct"))
    values = {name: each[0] for name, each in values_of(again, "main form").items()}
    assert (values["TimeLimit"], again.all("#problem")) == ("+1h", [])
    del slurm.failures["act"]
    form.send(**values)
    assert slurm.all_jobs[job.job_id].time_limit_s == 3 * 3600
    again = as_("dana").visit(address)
    assert "+1h, so that is not added again" in again.text("#left-out")
    assert values_of(again, "main form")["TimeLimit"] == ["3 h"]


def test_a_refused_drain_leads_back_to_its_ticked_nodes_and_reason(slurm, ask):
    slurm.failures["act"] = BackendError("Invalid node state specified")
    slurm.change_node("a1", flags=("DRAIN",), reason="smoke")  # so that it is not ticked
    question = ask("change/drain", nodes="a1,n[1-2]")
    again = question.web.get(
        question.confirm_ticked(reason="fans & cables").link("#correct")
    ).context
    assert again["form"]["reason"].value() == "fans & cables"
    assert [node.name for node in again["nodes"]] == ["n1", "n2"]


def test_a_partly_done_change_is_corrected_only_once_the_job_has_been_read_again(
    slurm, as_, workers, correct
):
    job, bob = slurm.add_job(user="bob", priority=5, nice=0), as_("bob")
    Cluster.objects.update(refresh_asked_at=job.submitted_at)  # so that no collection follows
    results = JobForm(bob, workers, job.job_id).send(TimeLimit="10m", Nice="5")
    assert results.text("h1") == "Change: partly done"
    assert (results.all("#correct"), len(results.all("#collecting"))) == ([], 1)
    address = results.response.wsgi_request.get_full_path()
    assert bob.get(address, headers={"HX-Request": "true"}).status_code == 200  # It polls on.
    assert values_of(correct(bob, results), "main form")["initial-TimeLimit"] == ["10 min"]


def test_the_correction_of_a_job_that_has_started_says_so(slurm, as_, workers, correct):
    job, bob = slurm.add_job(user="bob", priority=5), as_("bob")
    slurm.failures["act"] = BackendError("No.")
    results = JobForm(bob, workers, job.job_id).send(TimeLimit="10m")
    slurm.change_job(job.job_id, state="RUNNING", nodelist="n1", started_at=job.submitted_at)
    assert "It has started" in correct(bob, results).text("#obstacle")


def test_an_unconfirmed_change_can_be_corrected(slurm, as_, workers, correct):
    job, bob = slurm.add_job(user="bob", priority=5), as_("bob")
    slurm.failures["act"] = BackendError("No.")
    results = JobForm(bob, workers, job.job_id).send(other="Comment=hello")
    assert results.text("h1") == "Change: not confirmed"
    assert correct(bob, results).text("textarea") == "Comment=hello"


def test_time_that_another_component_got_is_not_added_again(slurm, as_, workers):
    for offset in (0, 1):
        slurm.add_job(
            job_id=7 + offset, display_id=f"7+{offset}", het_job_id=7, user="bob", priority=5
        )
    slurm.failures["act"] = BackendError("Access/permission denied")
    form = JobForm(as_("dana"), workers, 7, "adjust")
    address = form.send(TimeLimit="+1h", Nice="-5").link("#correct")
    slurm.change_job(8, time_limit_s=3 * 3600)
    again = as_("dana").visit(address)
    values = values_of(again, "main form")
    assert (values["TimeLimit"], values["Nice"]) == (["2 h"], ["-5"])
    assert "Their time limits are now 2 h, 3 h." in again.text()


def test_a_new_maintenance_keeps_what_was_typed(ask, correct):
    question = ask("maintenance", nodes="n1", start="in 1h", duration="1h", users="dana, nosuch")
    again = correct(question.web, question.confirm_ticked())
    assert values_of(again, "#filters")["users"] == ["dana,nosuch"]


def test_a_corrected_maintenance_keeps_the_nodes_that_another_admin_added(slurm, ask, correct):
    slurm.add_reservation("m", "n1", 5, users=("root",), flags=("MAINT",))
    question = ask("maintenance", reservation="m", duration="5h")
    reserve_instead(slurm, "n[1-2]")
    results = question.confirm_ticked()
    assert "It changed after you were asked" in results.text()
    values = values_of(correct(question.web, results), "#filters")
    assert (values["nodes"], values["duration"]) == (["n[1-2]"], ["5h"])


@pytest.mark.parametrize("is_sent", [False, True])
def test_an_open_maintenance_form_does_not_undo_what_another_admin_changed(
    slurm, ask, collect, is_sent
):
    slurm.add_reservation("m", "n1", 5, users=("root",), flags=("MAINT",))
    question = ask("maintenance", reservation="m", duration="5h")
    reserve_instead(slurm, "n[1-2]")
    collect()
    typed = values_of(question.page, "#filters")
    page = (
        question.confirm_ticked()
        if is_sent
        else Page(question.web.get(f"{BASE}/maintenance/", typed))
    )
    assert (page.all("#confirmation"), slurm.acted) == ([], [])
    assert "now holds n[1-2]" in page.text("#changed")
    values = values_of(question.web.visit(page.link("#changed a")), "#filters")
    assert (values["nodes"], values["duration"]) == (["n[1-2]"], ["5h"])
