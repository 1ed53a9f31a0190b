"""Nodes, partitions and reservations."""

from datetime import timedelta

import pytest

from tests.support.fake import now


def test_a_node_shows_its_jobs_and_its_reason_with_who_and_when(slurm, collect, visit):
    since = now() - timedelta(hours=2, seconds=5)
    slurm.add_node(
        "n1", gpus=2, flags=("DRAIN",), reason="fan", reason_user="dana", reason_at=since
    )
    slurm.add_node("n10")
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0])
    slurm.add_job(job_id=2, on="n10")
    collect()
    page = visit("/clusters/alpha/nodes/n1/")
    assert page.text("#reason").startswith("fanSet by dana, ")
    assert page.text("#reason").endswith("(2 h ago)")
    assert page.column("Job") == visit(page.link("#all-jobs")).column("Job") == ["1"]


def test_a_nodes_history_has_its_outages_and_not_its_everyday(slurm, collect, visit):
    for fields in (
        {},
        {"state": "ALLOCATED"},
        {"flags": ("POWERING_DOWN",)},
        {"flags": ("DRAIN",), "reason": "fan", "reason_user": "dana"},
        {"flags": ("DRAIN",), "reason": "fan", "reason_user": "dana", "state": "MIXED"},
        {"flags": ("DRAIN",), "reason": "fan ordered"},
        {"state": "DOWN", "reason": "Not responding"},
        {},
    ):
        slurm.add_node("n1", **fields)
        collect()
    page = visit("/clusters/alpha/nodes/n1/")
    assert page.column("State", "#event-table") == ["In service", "Down", "Draining", "Draining"]
    assert page.column("Reason", "#event-table") == ["", "Not responding", "fan ordered", "fan"]


def test_the_count_of_broken_nodes_leads_to_those_nodes(slurm, collect, visit):
    slurm.add_node("n1")
    slurm.add_node("n2", state="DOWN")
    slurm.add_node("n3", partitions=())
    collect()
    overview = visit("/")
    assert overview.text("a.reached") == "2 out of service"
    assert visit(overview.link("a.reached")).column("Node", "#node-table") == ["n2", "n3"]


def test_a_partition_shows_each_kind_of_node_who_may_use_it_and_its_queue(slurm, collect, visit):
    slurm.add_partition("big", max_time_s=172800, allow_accounts=("bio",))
    for name, fields in {"g1": {}, "g2": {"state": "DOWN"}, "g3": {"state": "MIXED"}}.items():
        slurm.add_node(name, gpus=8, partitions=("main", "big"), features=("ib",), **fields)
    slurm.add_node("c1", cpus=128, partitions=("big",))
    slurm.add_node("elsewhere")
    slurm.add_job(job_id=1, partition="main,big")
    slurm.add_job(job_id=2)
    collect()
    listed = visit("/clusters/alpha/partitions/")
    assert listed.column("Open to me", "#partition-table") == [
        "Yes",
        "No: only for the account bio",
    ]
    page = visit(listed.attributes("tbody a", "href")[1])
    assert page.text("#node-counts") == "4 nodes: 3 available, 2 idle, 1 out of service"
    assert page.all("#kind-table tbody td") == [
        *("g[1-3]", "3", "2", "1", "32", "256 GiB", "8 H100", "ib"),
        *("c1", "1", "1", "1", "128", "256 GiB", "none", ""),
    ]
    assert "Time limit2 d" in page.text()
    assert "Accountsonly bio" in page.text("#who")
    assert page.column("Job") == ["1"]


def test_a_reservation_says_whom_it_is_for_and_how_to_use_it(slurm, collect, visit):
    slurm.add_node("n1", gpus=2, flags=("RESERVED",))
    slurm.add_reservation("ml course/2", "n1", users=("-bob", "-carol"), accounts=("ml",))
    slurm.add_job(job_id=1, reservation="ml course/2")
    collect()
    listed = visit("/clusters/alpha/reservations/")
    assert listed.column("For", "#reservation-table") == ["any user but bob, carol; account ml"]
    page = visit(listed.link("tbody a"))
    assert "Yes, with --reservation='ml course/2'" in page.text()
    assert "2 of 2 usable now" in page.text()
    assert page.column("Job") == ["1"]


@pytest.mark.parametrize("closed", [{"state": "DOWN"}, {"allow_accounts": ("bio",)}])
def test_a_closed_partition_offers_nothing_even_of_nodes_that_it_shares(
    slurm, collect, visit, closed
):
    slurm.add_partition("other", **closed)
    slurm.add_node("n1", gpus=4, partitions=("main", "other"))
    collect()
    assert visit("/clusters/alpha/partitions/").column("GPUs usable now", "#partition-table") == [
        "4 of 4",
        "0 of 4",
    ]


def test_a_count_stands_apart_from_a_model_that_begins_with_a_digit(slurm, collect, visit):
    slurm.add_node("n1", gpus=4, model="1g.10gb")
    slurm.add_job(on="n1", gpu_indices=[0, 1], gpu_types=("1g.10gb",))
    collect()
    page = visit("/clusters/alpha/nodes/n1/")
    assert "4 × 1g.10gb" in page.all(".facts dd")
    assert page.column("GPUs") == ["2 × 1g.10gb"]


def test_a_node_is_drained_once_its_jobs_have_ended(slurm, collect, visit):
    slurm.add_node("n1", state="IDLE", flags=("DRAIN",))
    slurm.add_node("n2", state="MIXED", flags=("DRAIN",))
    collect()
    assert visit("/clusters/alpha/nodes/").all("#node-table .state") == [
        "Drained",
        "Mixed, draining",
    ]
