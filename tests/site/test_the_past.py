"""The past is under the same visibility as the present."""

from dataclasses import replace

import pytest

from queues.scheduler.records import PRIVATE_KINDS
from tests.support.api import Api

MAP = "/clusters/alpha/"
MOMENTS = ["now", "30h5m+ago"]  # one is recorded, and the other rebuilt


@pytest.fixture(autouse=True)
def _past(slurm, cluster):
    slurm.add_node("n1", gpus=4)
    slurm.add_node("n2", gpus=4, state="DOWN", reason="smoke")
    his = {"user": "bob", "name": "s3cret", "gpus": 2}
    slurm.add_job(job_id=987654, on="n1", gpu_indices=[0, 1], **his)
    slurm.add_past_job(job_id=987655, hours_ago=30, tres="gres/gpu=2", **his)
    slurm.add_event("n2", 40, 20, reason="smoke")
    slurm.add_reservation("hush", "n1", starts_in_h=5, users=("bob",))
    slurm.add_event("n1", 31, 2, type="reservation", state="", reason="hush")


def all_that_is_shown(browser, at):
    paths = [f"{MAP}?at={at}", f"{MAP}nodes/n1/", f"{MAP}nodes/n2/?period=week"]
    paths += [f"/api/v1{MAP}nodes?at={at}", f"/jobs/?who=all&running_at={at}"]
    return " ".join(browser.get(path).text for path in paths[: 1 if at == "now" else None])


@pytest.mark.parametrize("at", MOMENTS)
@pytest.mark.parametrize(
    ("kind", "secret"),
    [("jobs", "s3cret"), ("jobs", "bob"), ("nodes", "smoke"), ("reservations", "hush")],
)
def test_what_is_private_now_is_private_then(as_, make_private, at, kind, secret):
    assert secret in all_that_is_shown(as_("carol"), at)
    make_private(kind)
    assert secret not in all_that_is_shown(as_("carol"), at)
    assert secret in all_that_is_shown(as_("sam"), at)


@pytest.mark.parametrize("at", MOMENTS)
def test_private_events_hide_past_states_and_call_nothing_usable(as_, make_private, at):
    make_private("events")
    carol = as_("carol")
    _, down = Api(carol.user).items(f"{MAP}nodes?at={at}")
    assert (down["state"], down["reason"]) == (None, None)
    assert {gpu["status"] for gpu in down["gpus"]} == {"unheld"}


@pytest.mark.parametrize("at", MOMENTS)
def test_a_hidden_job_still_occupies_its_cells(as_, make_private, at):
    make_private("jobs")
    assert "Others’ 2" in as_("carol").visit(f"{MAP}?at={at}").all("#classes li")
    assert "Mine 2" in as_("bob").visit(f"{MAP}?at={at}").all("#classes li")


@pytest.mark.parametrize("kind", sorted(PRIVATE_KINDS))
def test_trends_name_nobody_whose_use_is_private(as_, make_private, kind):
    make_private(kind)
    text = as_("carol").get(f"{MAP}trends/?period=week&by=user").text
    assert ("bob" in text) == (kind not in ("jobs", "usage", "users", "accounts"))


def test_an_admin_without_a_slurm_account_sees_what_is_free(slurm, as_):
    slurm.associations = [one for one in slurm.associations if one.user not in ("dana", "carol")]
    slurm.all_partitions["main"] = replace(slurm.all_partitions["main"], allow_accounts=("ml",))
    page = as_("dana").visit(MAP)
    assert "Usable now 2" in page.all("#classes li")
    assert page.all("#onlooker")
    assert "Usable now 2" not in as_("carol").visit(MAP).all("#classes li")
