"""A moment from before Nodeglass was there shows what accounting knows, and no more."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.core.management import CommandError

from tests.support.api import Api
from tests.support.fake import now

THEN = timedelta(hours=30, minutes=5)  # within the past jobs of `ran`


@pytest.fixture
def ran(slurm):
    for name in ("n1", "n2"):
        slurm.add_node(name, gpus=4)

    def adding(nodelist="n1", gpus=0, **fields):
        fields = {"node_count": 2 if "[" in nodelist else 1, "tres": f"gres/gpu={gpus}", **fields}
        return slurm.add_past_job(hours_ago=30, nodelist=nodelist, gpus=gpus, **fields).job_id

    return adding


def statuses(node):
    return [gpu["status"] for gpu in node["gpus"]]


def test_it_is_known_how_many_gpus_a_job_held_but_not_which(ran, collect, nodes_at, visit):
    job = ran(gpus=3)
    collect()
    node = nodes_at(THEN)["n1"]
    assert [(gpu["index"], gpu["job_id"]) for gpu in node["gpus"]] == [
        *[(None, job)] * 3,
        (None, None),
    ]
    assert (node["cpus_allocated"], node["state"], node["schedulable"]) == (4, None, None)
    assert statuses(nodes_at(THEN)["n2"]) == statuses(nodes_at(2 * THEN)["n1"]) == ["unheld"] * 4
    page = visit("/clusters/alpha/?at=30h5m+ago")
    assert "rebuilt from accounting" in page.text("#then")
    assert "which is not known" in page.attributes("#node-n1 a.cell", "aria-label")[0]


@pytest.mark.parametrize(
    ("gpus", "each"),
    [(8, ["allocated"] * 4), (7, ["allocated"] * 3), (4, ["allocated"]), (2, ["allocated"])],
)
def test_of_a_wide_job_only_what_each_node_must_have_held_is_shown(
    ran, collect, nodes_at, gpus, each
):
    ran("n[1-2]", gpus=gpus)
    collect()
    rest = "unheld" if 2 * len(each) == gpus else "unknown"
    for node in nodes_at(THEN).values():
        assert statuses(node) == each + [rest] * (4 - len(each))
        assert node["cpus_allocated"] is None


def test_outages_come_from_accountings_events(slurm, ran, collect, nodes_at):
    slurm.add_event("n1", 31, 2, reason="PSU", reason_user="dana")
    slurm.add_event("n2", 31, 2, state="IDLE", flags=("POWERED_DOWN",), reason="asleep")
    collect()
    down, asleep = nodes_at(THEN).values()
    assert (down["state"], down["reason"], down["reason_user"]) == ("DOWN", "PSU", "dana")
    assert (asleep["reason"], statuses(asleep)[0]) == (None, "powered_down")
    assert nodes_at(timedelta(hours=28))["n1"]["reason"] is None


def test_a_node_that_was_added_since_is_left_out(slurm, ran, collect, nodes_at):
    slurm.add_event("n1", 90, 70, type="cluster", state="")
    slurm.add_event("n[1-2]", 20, type="cluster", state="")
    collect()
    assert [list(nodes_at(ago)) for ago in (THEN, timedelta(hours=2))] == [["n1"], ["n1", "n2"]]


def test_without_everyones_history_nothing_is_called_idle(ran, collect, nodes_at, settings):
    settings.HISTORY = replace(settings.HISTORY, everyone=False)
    ran(gpus=1)
    ran("n2", gpus=4, user="bob")
    collect()
    mine, others = nodes_at(THEN).values()
    assert statuses(mine) + statuses(others) == ["allocated"] + ["unknown"] * 7


def test_before_the_history_nothing_is_called_idle(ran, collect, nodes_at, visit):
    collect()
    assert statuses(nodes_at(timedelta(days=11))["n1"]) == ["unknown"] * 4
    assert "Jobs may be missing" in visit("/clusters/alpha/?at=11d+ago").text("#then")


def test_events_that_accounting_keeps_private_are_said_to_be_missing(slurm, ran, collect, visit):
    slurm.all_events = None
    collect()
    assert "Which nodes were down is not known" in visit("/clusters/alpha/?at=2h+ago").text("#then")


def test_the_api_gives_what_the_command_gives(ran, collect, nodes_at, owner):
    ran(gpus=3)
    collect()
    found = Api(owner).items("/clusters/alpha/nodes?at=30h5m+ago")
    assert found == list(nodes_at(THEN).values())


@pytest.mark.parametrize(("text", "said"), [("in 2h", "future"), ("teatime", "not a time")])
def test_a_bad_time_is_named_and_kept(ran, collect, visit, command, text, said):
    collect()
    page = visit(f"/clusters/alpha/?at={text}")
    assert (said in page.text(), page.attributes("#rewind-at", "value")) == (True, [text])
    with pytest.raises(CommandError, match=said):
        command("show", "nodes", "--at", text)


def test_time_whose_jobs_accounting_has_purged_is_not_called_idle(slurm, ran, collect, nodes_at):
    slurm.add_event("n[1-2]", 9000, type="cluster", state="")
    ran()
    collect()
    assert statuses(nodes_at(timedelta(hours=40))["n1"]) == ["unknown"] * 4
    assert statuses(nodes_at(timedelta(hours=20))["n1"]) == ["unheld"] * 4


def test_gpus_are_not_called_idle_while_accounting_did_not_count_them(
    slurm, ran, collect, nodes_at
):
    slurm.add_event("n[1-2]", 90, 70, type="cluster", state="", tres="cpu=64")
    slurm.add_event("n[1-2]", 20, type="cluster", state="", tres="cpu=64,gres/gpu=8")
    ran(tres="cpu=4")
    collect()
    assert [statuses(one)[0] for one in nodes_at(THEN).values()] == ["unknown", "unheld"]


def test_no_job_is_shown_long_after_the_last_reading(slurm, ran, collect, nodes_at, wait):
    slurm.add_job(on="n1", gpu_indices=[0])
    collect()
    wait(days=2)
    assert statuses(nodes_at(timedelta(hours=1))["n1"]) == ["unknown"] * 4


def test_the_cpus_of_a_job_that_was_suspended_for_a_while_are_not_known(
    slurm, ran, collect, nodes_at
):
    slurm.add_job(on="n1", **dict.fromkeys(("submitted_at", "started_at"), now() - THEN))
    collect()
    assert nodes_at(timedelta(hours=1))["n1"]["cpus_allocated"] is None
