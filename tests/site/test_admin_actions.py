"""An admin acts as themselves on anyone's jobs, on lists of nodes, and on reservations."""

from datetime import timedelta

import pytest

from queues.models import AuditEntry
from queues.scheduler.records import UNLIMITED, ShapeRecord
from tests.support.confirming import JobForm, Question
from tests.support.fake import now
from tests.support.forms import values_of

BASE = "/clusters/alpha"


@pytest.fixture(autouse=True)
def _nodes(slurm, cluster):
    for name in ("n1", "n2"):
        slurm.add_node(name, gpus=4)
    slurm.add_node("a1", gpus=4, model="a100")


def test_anothers_job_is_held_as_the_admin_and_audited(slurm, as_, workers):
    job = slurm.add_job(user="bob", priority=5)
    question = Question.from_list(as_("dana"), workers, "hold", "who=all")
    slurm.acted_as.clear()
    question.confirm()
    assert (slurm.acted, slurm.acted_as) == ([f"hold {job.job_id} by an admin"], [("dana", "")])
    entries = AuditEntry.objects.filter(actor="local:dana", target=f"{job.job_id} of bob")
    assert {one.action for one in entries} == {"ask to hold", "hold"}


def test_extending_twice_by_one_form_extends_once(slurm, as_, workers):
    job = slurm.add_job(on="n1", user="bob")
    form = JobForm(as_("dana"), workers, job.job_id, "adjust")
    for _ in range(2):
        form.send(TimeLimit="+1h30m")
    assert slurm.all_jobs[job.job_id].time_limit_s == 3.5 * 3600
    assert len(slurm.acted) == 1


def test_a_limit_that_would_end_the_job_is_refused_and_kept(slurm, as_, workers):
    hour = timedelta(hours=1)
    job = slurm.add_job(on="n1", user="bob", started_at=now() - hour, ends_by=now() + hour)
    page = JobForm(as_("dana"), workers, job.job_id, "adjust").send(TimeLimit="30m")
    assert "that would end it" in page.text()
    assert (page.attributes("[name=TimeLimit]", "value"), slurm.acted) == (["30m"], [])


def test_draining_a_list_keeps_the_reason_of_a_node_that_is_out(slurm, ask):
    slurm.change_node("n2", flags=("DRAIN",), reason="smoke")
    ask("change/drain", nodes="N[1-2], a*").confirm_ticked(reason="new BIOS")
    assert slurm.acted == ["drain a1,n1 new BIOS"]


@pytest.mark.parametrize(
    ("nodes", "said"), [("n[1-3]", "has no node n3"), ("n[1-", "not a list"), ("x*", "begins like")]
)
def test_a_bad_list_is_named_and_kept(ask, nodes, said):
    page = ask("change/drain", nodes=nodes).page
    assert (said in page.text(), page.attributes("#id_nodes", "value")) == (True, [nodes])


def test_a_plan_shows_whom_it_hits_and_delays(slurm, ask):
    ends = {hours: {"ends_by": now() + timedelta(hours=hours)} for hours in (1, 5, 9)}
    slurm.add_job(on="n1", name="ends before", **ends[1])
    slurm.add_job(on="n2", name="hit", **ends[5])
    slurm.add_job(on="a1", name="elsewhere", **ends[9])
    long = {"time_limit_s": 36_000, "priority": 5, "gpus": 1}
    slurm.add_job(name="needs these", gpu_types=("h100",), **long)
    slurm.add_job(name="any model", **long)
    slurm.add_job(name="other model", gpu_types=("a100",), **long)
    slurm.add_job(name="short", **long | {"time_limit_s": 600})
    page = ask("maintenance", nodes="n*", start="in 2h", duration="4h").page
    assert [page.column("Name", f"#{one}-table") for one in ("hit", "barred", "crowded")] == [
        ["hit"],
        ["needs these"],
        ["any model"],
    ]
    earliest = page.response.context["earliest"]
    assert timedelta() <= earliest - ends[5]["ends_by"] < timedelta(minutes=1)


def test_no_window_is_promised_beside_a_job_without_a_limit(slurm, ask):
    slurm.add_job(on="n1", time_limit_s=UNLIMITED, ends_by=None)
    assert "No window is sure" in ask("maintenance", nodes="n1").page.text("#verdict")


def test_a_job_is_hit_only_with_the_admins_tick(slurm, ask):
    slurm.add_job(on="n1")
    question = ask("maintenance", nodes="n1", start="in 1h", duration="2h30m", name="fans")
    assert "Nothing was sent" in question.confirm_ticked().text()
    for _ in range(2):
        question.confirm_ticked(ignore_jobs="on")
    (sent,) = slurm.acted
    assert sent.startswith("reserve fans StartTime=")
    assert sent.endswith("Nodes=n1 Users=root Flags=MAINT,IGNORE_JOBS")


def test_only_a_maintenance_can_be_deleted(slurm, as_):
    slurm.add_reservation("course", "n1", users=("bob",))
    as_("dana").visit(f"{BASE}/maintenance/delete/?reservation=course", status=404)


@pytest.mark.parametrize("typed", ["+1h", "3h"])
def test_a_job_that_was_extended_meanwhile_is_never_shortened(slurm, as_, workers, typed):
    job = slurm.add_job(on="n1", user="bob")
    form = JobForm(as_("dana"), workers, job.job_id, "adjust")
    slurm.change_job(job.job_id, time_limit_s=72_000)
    assert "has changed meanwhile, and is now 20 h" in form.send(TimeLimit=typed).text()
    assert slurm.acted == []


@pytest.mark.parametrize(("who", "verb"), [("dana", "adjust"), ("bob", "change")])
def test_an_old_page_replaces_a_newer_limit_only_when_sent_again(slurm, as_, workers, who, verb):
    job = slurm.add_job(user="bob", priority=5)
    form = JobForm(as_(who), workers, job.job_id, verb)
    slurm.change_job(job.job_id, time_limit_s=72_000)
    as_(who)
    page = form.send(TimeLimit="3h")
    assert ("changed to “20 h” meanwhile" in page.text(), slurm.acted) == (True, [])
    form.send(**{name: values[0] for name, values in values_of(page, "main form").items()})
    assert slurm.all_jobs[job.job_id].time_limit_s == 3 * 3600


def test_a_job_that_has_started_since_the_form_was_shown_is_not_changed(slurm, as_, workers):
    job = slurm.add_job(user="bob", priority=5)
    form = JobForm(as_("dana"), workers, job.job_id, "adjust")
    slurm.change_job(job.job_id, state="RUNNING", started_at=now(), nodelist="n1")
    as_("dana")
    assert "It is running now" in form.send(TimeLimit="5m", Nice="-100").text("#problem")
    assert slurm.acted == []


def test_the_tick_covers_no_job_that_started_since(slurm, ask, collect):
    slurm.add_job(on="n1")
    question = ask("maintenance", nodes="n*", start="in 1h", duration="1h")
    slurm.add_job(on="n2")
    collect()
    assert "Nothing was sent" in question.confirm_ticked(ignore_jobs="on").text()
    assert slurm.acted == []


def test_delays_heed_named_nodes_and_nodes_that_are_out(slurm, ask):
    long = {"time_limit_s": 36_000, "priority": 5}
    for name in ("n1", "a1"):
        slurm.add_job(name=f"on {name}", shape=ShapeRecord(nodelist=name), **long)
    slurm.add_job(name="h100", gpus=1, gpu_types=("h100",), shape=ShapeRecord(), **long)
    slurm.change_node("n2", state="DOWN")
    page = ask("maintenance", nodes="n1", start="in 2h", duration="4h").page
    assert (page.column("Name", "#barred-table"), page.all("#crowded")) == (["on n1", "h100"], [])


def test_an_unknown_user_is_named(slurm, ask):
    question = ask("maintenance", nodes="n1", start="in 1h", duration="1h", users="dana, nosuch")
    refused = question.confirm_ticked()
    assert "alpha has no user nosuch" in refused.text()
    assert "You last confirmed this" in question.back().text("#earlier")


@pytest.mark.parametrize("flag", ["DAILY", "TIME_FLOAT"])
def test_an_unusual_maintenance_is_not_planned_as_one_window_but_can_be_deleted(slurm, ask, flag):
    slurm.add_reservation("m", "n1", 5, users=("root",), flags=("MAINT", flag))
    assert "cannot be changed here" in ask("maintenance", reservation="m").page.text("h1")
    question = ask("maintenance/delete", reservation="m")
    if flag == "TIME_FLOAT":
        slurm.all_reservations.clear()
        slurm.add_reservation("m", "n1", 6, users=("root",), flags=("MAINT", flag))
    question.confirm_ticked()
    assert slurm.acted == ["unreserve m"]


def test_an_admin_is_not_offered_the_changes_that_only_the_owner_can_send(slurm, as_):
    job = slurm.add_job(
        user="bob", reason="DependencyNeverSatisfied", dependency="afterok:9(failed)"
    )
    offers = f"form[action$='/{job.job_id}/change/']"
    pages = (as_(name).visit(f"{BASE}/jobs/{job.job_id}/") for name in ("bob", "dana"))
    assert [bool(page.all(offers)) for page in pages] == [True, False]


def test_only_an_admin_is_offered_to_release_what_an_admin_holds(slurm, as_):
    slurm.add_job(job_id=7, user="bob", reason="JobHeldAdmin", priority=0)
    for name, count in (("bob", 0), ("dana", 1)):
        assert len(as_(name).visit("/clusters/alpha/jobs/7/").all("#verb-release")) == count


def test_an_admins_hold_replaces_the_owners(slurm, as_, workers):
    for job_id, reason in ((7, "JobHeldUser"), (8, "JobHeldAdmin")):
        slurm.add_job(job_id=job_id, user="bob", reason=reason, priority=0)
    slurm.add_job(job_id=9, user="dana", reason="JobHeldUser", priority=0)
    offered = [
        (name, job_id)
        for name, job_id in (("bob", 7), ("dana", 7), ("dana", 8), ("dana", 9))
        if as_(name).visit(f"{BASE}/jobs/{job_id}/").all("#verb-hold")
    ]
    assert offered == [("dana", 7)]
    answers = Question.from_list(as_("dana"), workers, "hold", "who=all").confirm()
    assert (slurm.acted, answers.all("#answers .whole")) == (
        ["hold 7 by an admin"],
        ["It was held."],
    )
