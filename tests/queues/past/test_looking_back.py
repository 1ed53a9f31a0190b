"""A job's waits and neighbours, a node's timeline, and the job list at a time."""

from datetime import timedelta

import pytest
from django.utils import timezone

from queues.collector import cycle
from queues.jobs import suspect_nodes
from queues.web.charts import node_timelines


@pytest.fixture(autouse=True)
def _nodes(slurm):
    for number in range(1, 9):
        slurm.add_node(f"n{number}", gpus=4)


def test_a_wait_is_told_reason_by_reason_and_a_gap_is_not_guessed(
    slurm, cluster, collect, wait, visit
):
    job = slurm.add_job(reason="Priority").job_id
    collect()
    for reason, minutes in (("Priority", 4), ("QOSMaxGRESPerUser", 10), ("Priority", 2)):
        slurm.change_job(job, reason=reason)
        for _ in range(minutes // 2):
            cycle.collect(cluster, ["jobs"])
            wait(minutes=2)
    cycle.collect(cluster, ["jobs"])
    wait(hours=1)
    slurm.change_job(job, state="RUNNING", nodelist="n1", started_at=timezone.now(), reason="")
    collect()
    page = visit(f"/clusters/alpha/jobs/{job}/")
    codes, times = (page.column(one, "#waited-for") for one in ("In Slurm", "Time"))
    assert (
        "since Nodeglass was not reading the queue" in page.column("Waited for", "#waited-for")[0]
    )
    assert codes == ["", "QOSMaxGRESPerUser", "Priority"]
    assert [" ".join(one.split()[:2]) for one in times] == ["1 h", "10 min", "6 min"]


def test_a_job_names_its_neighbours_and_what_befell_its_nodes(slurm, collect, visit):
    job = slurm.add_past_job(hours_ago=30, nodelist="n[1-2]", node_count=2, state="NODE_FAIL")
    slurm.add_past_job(hours_ago=30.1, nodelist="n[2-3]", node_count=2, name="beside", user="bob")
    slurm.add_past_job(hours_ago=30, nodelist="n3", name="elsewhere")
    slurm.add_past_job(hours_ago=29.8, nodelist="n1", name="later")
    slurm.add_event("n2", 30, 3, reason="Not responding")
    slurm.add_event("n1", 10, 3, reason="long after")
    collect()
    page = visit(f"/clusters/alpha/jobs/{job.job_id}/")
    (outage,) = page.all("#node-events li")
    assert outage.startswith("n2 down from")
    assert visit(page.link("#neighbours")).column("Name") == ["beside"]


def test_a_nodes_timeline_has_its_jobs_and_each_outage_once(slurm, collect, visit, wait):
    slurm.add_past_job(hours_ago=30, nodelist="n[1-2]", node_count=2, state="FAILED")
    slurm.add_past_job(hours_ago=20)
    slurm.add_event("n1", 29, 3, reason="PSU")
    collect()
    slurm.change_node("n1", state="DOWN", reason="fan")
    slurm.add_event("n1", 0, 1, reason="fan")
    collect()
    wait(hours=1)
    slurm.change_node("n1", state="IDLE", reason="")
    collect()
    page = visit("/clusters/alpha/nodes/n1/")
    assert [one[-1] for one in page.attributes(".lane a.run", "class")] == ["bad", "ended"]
    tips = page.attributes(".lane .outage", "aria-label")
    assert [tip.splitlines()[0] for tip in tips] == ["Down: PSU", "Down: fan"]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("running_at=30h5m+ago", {"old", "long"}),
        ("running_at=now", {"long"}),
        ("waiting_at=45h+ago", {"long"}),
        ("waiting_at=now", {"new"}),
        ("start=20h+ago", {"long", "new"}),
        ("start=35h+ago&end=25h+ago", {"old", "long"}),
        ("end=40h+ago", {"long"}),
    ],
)
def test_the_job_list_selects_by_time(slurm, collect, visit, query, names):
    now = timezone.now().replace(microsecond=0)
    slurm.add_past_job(hours_ago=30, name="old")
    times = {"submitted_at": now - timedelta(hours=50), "started_at": now - timedelta(hours=40)}
    slurm.add_job(on="n1", name="long", **times)
    slurm.add_job(name="new")
    collect()
    assert set(visit(f"/jobs/?{query}").column("Name")) == names


@pytest.fixture
def suspects(slurm, cluster, collect):
    """Five users run twelve jobs on each node."""

    def finding(fails):
        for node in slurm.all_nodes:
            for number in range(60):
                user = f"u{number % 5}"
                state = "FAILED" if fails(node, user, number) else "COMPLETED"
                slurm.add_past_job(nodelist=node, user=user, state=state)
        collect()
        return {one.node: one.evidence for one in suspect_nodes.find(cluster)}

    return finding


def test_a_node_that_fails_several_users_is_pointed_out_with_evidence(suspects, visit):
    found = suspects(lambda node, user, number: number < (30 if node == "n3" else 3))
    assert list(found) == ["n3"]
    assert found["n3"].startswith("30 of 60 jobs failed, of 5 users, where about 3")
    assert found["n3"] in visit("/clusters/alpha/nodes/n3/").text()
    assert found["n3"] in visit("/admin/today/").text("#needs-a-hand")


@pytest.mark.parametrize(
    "fails",
    [
        lambda node, user, number: (node, user) == ("n3", "u0") or number < 3,
        lambda node, user, number: user < "u3",
        lambda node, user, number: True,
    ],
    ids=["one user's burst", "three who fail everywhere", "all fail everywhere"],
)
def test_failures_that_are_not_the_nodes_cast_no_suspicion(suspects, fails):
    assert suspects(fails) == {}


def test_a_silence_does_not_count_for_the_reason_at_both_its_ends(slurm, collect, wait, visit):
    job = slurm.add_job(reason="Priority").job_id
    for minutes in (0, 15, 540, 5):
        wait(minutes=minutes)
        collect()
    page = visit(f"/clusters/alpha/jobs/{job}/")
    assert page.column("In Slurm", "#waited-for")[1] == "Priority"
    assert [one[:3] for one in page.column("Time", "#waited-for")] == ["9 h", "20 "]


def test_an_outage_ends_when_accounting_says_and_not_when_we_next_looked(
    slurm, collect, wait, visit
):
    slurm.change_node("n1", state="DOWN", reason="PSU")
    slurm.add_event("n1", 0, 0.2, reason="PSU")
    slurm.add_event("n1", -6, 0.2, reason="panic")
    job = slurm.add_past_job(hours_ago=-3)
    collect()
    wait(hours=8)
    slurm.change_node("n1", state="IDLE", reason="")
    collect()
    assert not visit(f"/clusters/alpha/jobs/{job.job_id}/").all("#node-events")
    tips = visit("/clusters/alpha/nodes/n1/").attributes(".lane .outage", "aria-label")
    assert [tip.splitlines()[0] for tip in tips] == ["Down: PSU", "Down: panic"]


def test_later_jobs_do_not_crowd_out_a_neighbour(slurm, collect, visit, monkeypatch):
    monkeypatch.setattr(node_timelines, "MAX_JOBS", 2)
    job = slurm.add_past_job(hours_ago=30)
    slurm.add_past_job(hours_ago=30.1, name="beside")
    for _ in range(3):
        slurm.add_past_job(hours_ago=29.8)
    collect()
    page = visit(f"/clusters/alpha/jobs/{job.job_id}/nodes/")
    assert (page.column("Name"), len(page.all("a.run.chosen"))) == (["beside"], 1)


def test_a_node_that_was_drained_and_resumed_begins_afresh(slurm, suspects, cluster, collect):
    assert suspects(lambda node, user, number: number < (30 if node == "n3" else 3))
    for flags in (("DRAIN",), ()):
        slurm.change_node("n3", flags=flags)
        collect()
    assert suspect_nodes.find(cluster) == []
