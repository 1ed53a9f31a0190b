"""When budgets run out, how grants are marked, and who may learn their use."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from portal.models import Topic
from queues.scheduler.records import UNLIMITED, LimitRecord
from tests.support.api import Api
from tests.support.fake import now
from tests.support.notifying import inbox, mail, subscribe  # noqa: F401

PAGE = "/clusters/alpha/allocations/"


@pytest.fixture
def grant(cluster, slurm):
    slurm.add_node("n1", cpus=256)

    def entering(first=-20, last=100, hours=5000, account="ml", **more):
        first, last = (timezone.now().date() + timedelta(days=day) for day in (first, last))
        return cluster.grants.create(
            account=account, hours=hours, resource="cpu", first_day=first, last_day=last, **more
        )

    return entering


def run(slurm, cpus, hours, user="bob", **more):
    limit = {"time_limit_s": hours * 3600, "ends_by": now() + timedelta(hours=hours)}
    return slurm.add_job(on="n1", user=user, cpus=cpus, **limit | more)


def used(slurm, user, hours, **more):
    start = now() - timedelta(hours=3)
    times = {"submitted_at": start, "started_at": start, "ended_at": start + timedelta(hours=1)}
    return slurm.add_past_job(user=user, cpus=hours, ran_s=3600, **times, **more)


def hours_left(browser):
    (budget,) = Api(browser.user, "read").items("/clusters/alpha/budgets")
    end = budget["runs_out_at"]
    return end and (datetime.fromisoformat(end) - datetime.now(UTC)) / timedelta(hours=1)


def test_a_grant_that_running_jobs_will_exhaust_says_when(grant, slurm, as_):
    grant()
    run(slurm, 80, 147)
    bob = as_("bob")
    page = bob.visit(PAGE)
    assert "lasts to the end" not in page.text("#budgets")
    assert re.search(r"reach their time limits, it runs out .* in 2 d", page.text("#budgets"))
    assert hours_left(bob) == pytest.approx(5000 / 80, abs=0.1)
    assert bob.visit(page.link("#budgets h3 a")).all(".line.ahead")


@pytest.mark.parametrize(
    ("jobs", "left"),
    [
        ([(200, 10), (10, 400)], 300),  # 2,000 hours by the first, and 3,000 by the second
        ([(200, 10), (10, 200)], None),
    ],
)
def test_each_running_job_counts_only_until_its_limit(grant, slurm, as_, jobs, left):
    grant()
    for cpus, hours in jobs:
        run(slurm, cpus, hours)
    assert hours_left(as_("bob")) == pytest.approx(left, abs=0.1)


def test_a_job_without_a_time_limit_is_committed_to_the_end_of_the_grant(grant, slurm, as_):
    grant()
    run(slurm, 50, 1, time_limit_s=UNLIMITED)
    assert hours_left(as_("bob")) == pytest.approx(100, abs=0.1)


def slurms_budget(slurm):
    """Of 5,000 hours, in a QOS that charges double."""
    limit = LimitRecord(
        name="GrpTRESMins", resource="cpu", value=300_000, used=0, committed=720_000
    )
    slurm.associations[0] = replace(slurm.associations[0], limits=(limit,))


def test_a_budget_of_slurms_runs_out_by_its_running_jobs_too(grant, slurm, as_):
    slurms_budget(slurm)
    run(slurm, 40, 150)
    assert hours_left(as_("bob")) == pytest.approx(5000 / 80, abs=0.1)


def test_hidden_jobs_exhaust_a_budget_of_slurms_without_a_date(grant, slurm, as_, make_private):
    make_private("jobs")
    slurms_budget(slurm)
    run(slurm, 40, 150, user="alice")
    assert "reach their time limits, they use it up" in as_("bob").visit(PAGE).text("#budgets")
    assert hours_left(as_("bob")) is None


def test_members_are_mailed_when_running_jobs_will_exhaust_a_grant(grant, slurm, subscribe, mail):  # noqa: F811
    grant(title="Protein folding")
    run(slurm, 80, 147)
    subscribe("bob", [Topic.BUDGET])
    (subject,) = mail()
    assert re.search(r"Protein folding.* of 5,000 CPU-hours left, until about", subject)
    assert mail(hours=2) == []
    (later,) = mail(hours=56)
    assert re.search(r"has \d{3} of 5,000", later)


def test_grants_are_marked_as_ended_or_not_begun_and_have_their_titles(grant, slurm, as_):
    grant(-90, -30, title="Last <year>")
    grant(1, 90, title="Next year")
    grant(title="This year")
    run(slurm, 80, 147)
    page = as_("bob").visit(PAGE)
    assert page.all("#budgets .tag") == ["grant", "grant, not begun", "grant, ended"]
    assert page.all("#budgets bdi") == ["This year", "Next year", "Last <year>"]
    for at, card in enumerate(page.all("#budgets section")):
        assert bool(re.search("runs out|lasts to|six hours", card)) == (at == 0)
    links = page.attributes("#budgets h3 a", "href")
    assert [as_("bob").visit(link).text("#title .tag") for link in links] == page.all(
        "#budgets .tag"
    )
    listed = as_("dana").visit("/admin/manage/queues/grant/")
    assert listed.all("#grant-table .tag") == ["ended", "not begun"]
    told = [one["grant"] for one in Api(as_("bob").user).items("/clusters/alpha/budgets")]
    assert [one["is_current"] for one in told] == [True, False, False]


def test_a_grant_older_than_the_history_promises_nothing(grant, slurm, as_, settings):
    settings.HISTORY = replace(settings.HISTORY, everyone=False)
    grant()
    card = as_("bob").visit(PAGE).text("#budgets")
    assert "Remaining, at most" in card
    assert "lasts to the end" not in card


def test_a_shorter_retention_takes_nothing_off_a_grants_use(grant, slurm, as_, settings):
    grant()
    slurm.add_past_job(hours_ago=72, user="bob", cpus=600)
    bob = as_("bob")
    settings.HISTORY = replace(settings.HISTORY, retention=timedelta(hours=2))
    assert bob.visit(PAGE).all(".amounts dd")[1] == "100"


def all_that_is_shown(browser, grant):
    paths = ["/", PAGE, f"{PAGE}?budgets=all&members=ml", "/clusters/alpha/trends/"]
    paths += [f"/clusters/alpha/budgets/grant/{grant.pk}/", "/benchmarks/custom/?cluster=alpha"]
    paths += [f"/api/v1/clusters/alpha/{kind}" for kind in ("budgets", "allocations")]
    return " ".join(browser.get(path).text for path in paths)


@pytest.mark.parametrize("kind", ["usage", "jobs", "users", "accounts"])
def test_no_total_of_a_grant_tells_a_member_what_another_has_used(
    grant, slurm, as_, make_private, kind
):
    make_private(kind)
    shared = grant(account="physics", hours=9000)
    used(slurm, "carol", 111, account="physics")
    used(slurm, "sam", 4321, account="physics")
    used(slurm, "bob", 5000, account="ml")  # Anyone may know how busy the whole cluster was.
    run(slurm, 7, 101, user="sam", account="physics")
    totals = r"\b(4,?321|4,?432|4,?568|3,?861|707|706\.9+\d*)\b"
    carol = as_("carol")
    assert not re.search(totals, all_that_is_shown(carol, shared))
    assert re.search(totals, all_that_is_shown(as_("dana"), shared))
    assert carol.visit(PAGE).all(".amounts div") == ["Total9,000", "Used by me111"]
    (budget,) = Api(carol.user).items("/clusters/alpha/budgets")
    assert [budget[name] for name in ("used", "committed", "remaining")] == [None] * 3
    preview = carol.visit("/benchmarks/custom/?cluster=alpha").text("#preview")
    assert "left to account physics" not in preview


@pytest.mark.parametrize(("private", "who"), [((), "bob"), (("jobs", "usage"), "alice")])
def test_the_total_is_shown_to_whom_slurm_tells_it(grant, slurm, as_, make_private, private, who):
    make_private(*private)
    grant()
    used(slurm, "alice", 100)
    used(slurm, "bob", 200)
    assert as_(who).visit(PAGE).all(".amounts dd") == ["5,000", "300", "0", "4,700"]


def test_no_mail_tells_a_member_what_another_has_used(grant, slurm, make_private, subscribe, mail):  # noqa: F811
    make_private("usage")
    grant()
    used(slurm, "alice", 4800)
    subscribe("bob", [Topic.BUDGET])
    assert mail() == []
    subscribe("alice", [Topic.BUDGET])
    (subject,) = mail()
    assert "200 of 5,000" in subject


def test_a_qos_budget_lists_no_member_whose_use_is_private(grant, slurm, as_, make_private):
    make_private("usage")
    limit = LimitRecord(name="GrpTRESMins", resource="cpu", value=60_000, used=18_000)
    slurm.qos = [replace(slurm.qos[0], limits=(limit,))]
    used(slurm, "bob", 200, qos="normal")
    used(slurm, "carol", 100, qos="normal", account="physics")
    page = "/clusters/alpha/budgets/qos/normal/cpu/"
    assert as_("carol").visit(page).all("#members li") == ["carol100"]
    assert as_("alice").visit(page).all("#members li") == ["bob200"]


def test_a_personal_instance_that_cannot_see_others_jobs_gives_no_total(
    grant, slurm, collect, settings, make_private, visit
):
    settings.PERSONAL = True
    make_private("jobs")
    slurm.add_association("ml", user="portal")
    grant()
    used(slurm, "portal", 100)
    collect()
    assert visit(PAGE).all(".amounts div") == ["Total5,000", "Used by me100"]
    assert "budget_used_seconds{" not in visit("/metrics").response.text


def test_an_accounts_report_shows_its_grant_only_to_its_members(grant, as_):
    grant()
    shown = {name: as_(name).visit("/clusters/alpha/accounts/ml/") for name in ("bob", "carol")}
    assert [len(page.all("#budgets")) for page in shown.values()] == [1, 0]
