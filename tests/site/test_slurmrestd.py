"""A cluster that has only slurmrestd, for one person and on a site."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from queues.access import acting
from queues.access.identities import identity
from queues.collector import cycle, history
from queues.models import Job
from tests.support.slurmrestd import NOT_FOUND, Replies, backend_on, jwt

TABS = ("", "nodes/", "nodes/gpu01/", "partitions/", "partitions/gpu/", "reservations/")
PAGES = [
    *("/", "/jobs/", "/fit/?gpus=1", "/admin/", "/admin/idle/", "/benchmarks/node-check/"),
    *(f"/clusters/alpha/{path}" for path in (*TABS, "allocations/", "trends/")),
]


@pytest.fixture
def replies(request):
    return Replies.of(getattr(request, "param", "24.11"))


@pytest.fixture
def private_data():
    return None


@pytest.fixture
def cluster(add_cluster, replies, private_data, settings, offer):
    settings.PERSONAL = False
    settings.HISTORY = replace(settings.HISTORY, everyone=True, backfill=timedelta())
    offer()
    backend = backend_on(replies, jwt("portal"), private_data=private_data)
    return add_cluster("alpha", backend, read_only=True, unix_users={"local": "{user}"})


@pytest.fixture
def carols(cluster, replies, settings):
    """In personal mode."""
    settings.PERSONAL = True
    vars(cluster.settings)["backend"] = backend_on(replies)
    cycle.collect(cluster)
    assert [
        one.error + one.warning for one in cluster.sources.all() if one.error or one.warning
    ] == []
    return cluster


def page_of(name):
    return Job.objects.filter(name=name).first().get_absolute_url()


@pytest.mark.parametrize("replies", ["22.05", "26.05"], indirect=True)
def test_every_page_opens_without_an_error(carols, visit):
    for path in (*PAGES, page_of("gpu-uneven-cpus"), page_of("pending-qos-user-limit")):
        assert not visit(path).all(".notice.bad")


def test_pages_say_that_it_is_read_only_and_what_is_unknown(carols, visit):
    own = visit(page_of("gpu-mig"))
    assert (own.all("#verbs"), own.all("#read-only")) == ([], ["read-only"])
    assert "actions need a local or ssh route" in own.text()
    assert "local or ssh route" in visit("/clusters/alpha/change/drain/gpu01/").text()
    limits = visit("/clusters/alpha/allocations/")
    assert "does not tell how much of a limit is in use" in limits.text("#untold")
    assert "unknown" in limits.text("#topic-gpus")
    assert "0 of" not in limits.text("#qos-table") + limits.text("#topic-gpus")
    assert "Switch unknown" in visit("/clusters/alpha/?group=switch").text()


def test_fit_and_why_answer(carols, command):
    def answer(*arguments):
        return json.loads(command(*arguments, "--cluster", "alpha", "--json"))

    asked = "fit", "--user", "bob", "--gpus", "h100:1", "--time", "10"
    assert "default memory is not known" in answer(*asked)[0]["explanation"]
    fits = answer(*asked, "--mem", "4G")
    assert {row["partition"] for row in fits if row["fits_now"]} == {"gpu", "h100"}
    why = answer("why", str(Job.objects.get(name="pending-qos-user-limit").job_id))
    assert "onegpu allows 1 GPU per user, with 1 in use" in why["explanation"]


@pytest.mark.parametrize("replies", ["22.05"], indirect=True)
def test_a_budget_whose_use_is_not_told_does_not_look_unspent(carols, visit):
    assert not visit("/clusters/alpha/allocations/?budgets=all").all("#budgets")
    assert not carols.budget_readings.exists()


@pytest.mark.parametrize("replies", ["22.05"], indirect=True)
def test_accounting_does_not_erase_the_exit_code_that_the_queue_told(carols, replies, settings):
    settings.HISTORY = replace(settings.HISTORY, everyone=True)
    replies.edit("slurm/jobs", lambda reply: reply["jobs"].clear())
    cycle.collect(carols, ["jobs"])
    history.store(carols, carols.settings.backend.history(*[timezone.now()] * 2, None).records)
    assert Job.objects.get(name="ends-failed").exit_code == 3


def test_until_it_is_told_what_is_private_a_user_sees_only_their_own(as_):
    bob = as_("bob")
    assert set(bob.visit("/jobs/?who=all").column("User")) == {"bob"}
    nodes = bob.visit("/clusters/alpha/nodes/").text()
    assert ("has not been told what alpha keeps private" in nodes, "gpu01" in nodes) == (
        True,
        False,
    )
    assert "gpu01" in as_("dana").visit("/clusters/alpha/nodes/").text()


@pytest.mark.parametrize(
    ("replies", "private_data", "hidden"),
    [
        ("24.11", (), set()),
        ("24.11", ("jobs",), {"jobs"}),
        ("26.05", None, {"accounts", "events", "jobs", "reservations", "usage", "users"}),
    ],
    indirect=["replies"],
)
def test_what_is_hidden_is_what_the_site_or_slurm_names(as_, cluster, hidden):
    assert identity(as_("bob").user, cluster).private == hidden


@pytest.mark.parametrize("private_data", [()])
def test_a_partition_for_a_group_stays_closed_and_a_stranger_sees_nothing(as_):
    alice = as_("alice")
    names = alice.visit("/clusters/alpha/partitions/").all("tbody th a")
    assert ("gpu" in names, "bench" in names) == (True, False)
    assert alice.visit("/profile/").all("dd")[1] == "unknown"
    page = as_("mallory").visit("/clusters/alpha/nodes/").text()
    assert ("knows no account or job of mallory" in page, "gpu01" in page) == (True, False)


@pytest.mark.parametrize("private_data", [("reservations",)])
def test_a_reservation_whose_audience_is_not_told_is_nobodys(as_, replies):
    def for_a_qos(reply):
        next(one for one in reply["reservations"] if one["name"] == "alice_now").update(users="")

    replies.edit("slurm/reservations", for_a_qos)
    assert "alice_now" not in as_("bob").visit("/clusters/alpha/reservations/").text()
    assert "(not told)" in as_("dana").visit("/clusters/alpha/reservations/").text()


def test_a_group_that_all_are_said_to_be_in_opens_its_partition(as_, cluster, replies):
    (bench,) = (one for one in backend_on(replies).partitions().records if one.name == "bench")
    vars(cluster.settings)["backend"] = backend_on(
        replies, private_data=(), groups=bench.allow_groups
    )
    assert "bench" in as_("alice").visit("/clusters/alpha/partitions/").all("tbody th a")


def test_without_accounting_a_user_is_known_by_their_jobs(as_, cluster, replies):
    replies.say("slurmdb/qos", NOT_FOUND)
    bob, dana = as_("bob"), as_("dana")
    assert [identity(one.user, cluster).user for one in (bob, dana)] == ["bob", ""]
    assert "offers no accounting" in dana.visit("/clusters/alpha/allocations/").text()


def test_a_user_whose_number_is_unknown_is_never_acted_for(as_, cluster):
    bob = as_("bob").user
    vars(cluster.settings).update(read_only=False, options={"act_as": "sudo"})
    assert "looking up bob" in acting.why_denied(bob, cluster)
