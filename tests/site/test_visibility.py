import re
from dataclasses import replace
from datetime import date

import pytest

from portal.models import User
from queues.access.visibility import visible_jobs
from queues.collector import cycle
from queues.models import Job
from queues.scheduler.backend import NoAccounting
from queues.scheduler.records import LimitRecord
from tests.support.fake import FakeSlurm


@pytest.fixture
def names(slurm, as_):
    slurm.add_job(name="bobs", user="bob", account="ml")
    slurm.add_job(name="below ml", user="eve", account="vision")
    slurm.add_job(name="carols", user="carol", account="physics")
    return lambda who: set(as_(who).visit("/jobs/?who=all&columns=name").all("#job-table bdi"))


def test_where_slurm_hides_nothing_nothing_is_hidden(names):
    assert names("carol") == {"bobs", "below ml", "carols"}


def test_a_login_without_a_unix_user_sees_nothing(slurm, names, as_):
    slurm.add_node("n1")
    assert names("visitor") == set()
    for path in ("", "nodes/", "partitions/", "allocations/", "trends/"):
        assert not as_("visitor").visit(f"/clusters/alpha/{path}").all("table, .node, .chart")


@pytest.mark.parametrize("by", ["slurm.conf", "slurmdbd.conf", "the site", "not knowing"])
def test_jobs_are_made_private(slurm, settings, make_private, names, by):
    if by == "slurm.conf":
        make_private("jobs")
    elif by == "slurmdbd.conf":
        slurm.private_in_accounting = ("jobs",)
    elif by == "the site":
        settings.PRIVATE_DATA = ("jobs",)
    else:
        slurm.failures["accounting_private_data"] = NoAccounting("down")
    assert names("carol") == {"carols"}
    assert names("alice") == {"bobs", "below ml"}
    assert names("nobody") == set()


def test_a_namesake_on_another_cluster_is_somebody_else(add_cluster, make_private, names):
    make_private("jobs")
    other = FakeSlurm()
    other.add_job(name="another carols", user="carol")
    cycle.collect(add_cluster("beta", other))
    assert Job.objects.filter(name="another carols").exists()
    assert names("carol") == {"carols"}
    carol = User.objects.get(username="local:carol")
    assert [job.name for job in visible_jobs(carol)] == ["carols"]


def test_a_user_sees_the_partitions_that_all_rules_together_let_them_use(slurm, as_):
    slurm.add_user("carol", groups=("bench",))
    rules = {
        "for-ml": {"allow_accounts": ("ml",)},
        "not-physics": {"deny_accounts": ("physics",)},
        "by-group": {"allow_groups": ("bench",)},
        "both": {"allow_groups": ("bench",), "allow_accounts": ("ml",)},
        "by-qos": {"allow_qos": ("high",)},
    }
    for name, rule in rules.items():
        slurm.add_partition(name, **rule)
    slurm.add_node("n1", gpus=1, partitions=("main", *rules))

    def seen(who):
        browser = as_(who)
        paths = ("nodes/", "nodes/n1/", "partitions/", "?group=partition", "allocations/")
        pages = [*(f"/clusters/alpha/{path}" for path in paths), "/jobs/", "/search/?q=-"]
        text = " ".join(browser.get(path, follow=True).content.decode() for path in pages)
        return {name for name in rules if name in text}

    assert seen("carol") == {"by-group"}
    assert seen("bob") == {"for-ml", "not-physics"}
    assert seen("dana") == set(rules)
    as_("carol").visit("/clusters/alpha/partitions/for-ml/", status=404)


@pytest.mark.parametrize(
    ("kind", "word"),
    [
        ("nodes", "node7"),
        ("reservations", "visitors"),
        ("events", "old fault"),
        ("partitions", "roomy"),
    ],
)
def test_each_other_kind_of_private_data_is_kept_from_users(
    slurm, collect, as_, make_private, kind, word
):
    slurm.add_partition("roomy")
    slurm.add_node("node7", state="DOWN", reason="old fault")
    collect()
    slurm.add_node("node7", gpus=1, flags=("RESERVED",), partitions=("roomy",))
    slurm.add_reservation(
        "visitors", "" if kind == "nodes" else "node7", users=("root",), flags=("MAINT",)
    )

    def is_seen(who):
        browser = as_(who)
        paths = ("", "nodes/", "nodes/node7/", "partitions/", "reservations/", "allocations/")
        urls = [
            "/",
            "/jobs/",
            f"/search/?q={word[1:]}",
            *(f"/clusters/alpha/{path}" for path in paths),
        ]
        return any(word in browser.get(url, follow=True).content.decode() for url in urls)

    assert is_seen("carol")
    make_private(kind)
    assert (is_seen("carol"), is_seen("sam")) == (False, True)


def test_private_jobs_leave_the_queue_out_of_the_trends(slurm, as_, make_private):
    slurm.add_node("n1")
    make_private("jobs")
    assert as_("carol").visit("/clusters/alpha/trends/").all("#charts h2") == ["CPUs", "Memory"]


def test_private_use_shows_ones_own_and_a_coordinators_accounts(as_, make_private):
    make_private("usage")

    def rows(who):
        return (
            as_(who).visit("/clusters/alpha/allocations/?members=ml").all("#account-table tbody th")
        )

    assert rows("bob") == ["bob in ml"]
    assert rows("alice") == ["ml I coordinate", "alice", "bob", "vision I coordinate"]


@pytest.mark.parametrize(
    ("name", "uid", "why"),
    [
        ("root", 0, "system account"),
        ("toor", 0, "system account"),
        ("munge", 998, "system account"),
        ("nobody", 65534, "system account"),
        ("slurm", 64030, "system account"),
        ("portal", 2004, "system account"),
        ("ghost", None, "alpha has no user ghost"),
        ("-oops", 3000, "not linked"),
    ],
)
def test_root_system_and_missing_accounts_are_nobody(slurm, as_, make_private, name, uid, why):
    make_private("jobs")
    if uid is not None:
        slurm.add_user(name, uid)
    slurm.add_job(user=name)
    browser = as_(name)
    assert why in browser.visit("/profile/").text("#on-alpha")
    assert not browser.visit("/jobs/?who=all").all("#job-table")


def test_a_changed_rule_unlinks(cluster, settings, as_):
    as_("bob")
    declared = settings.CLUSTERS["alpha"]
    settings.CLUSTERS["alpha"] = replace(declared, unix_users={"local:bob": "carol"})
    vars(settings.CLUSTERS["alpha"])["backend"] = declared.backend
    assert "Unix usercarol" in as_("bob").visit("/profile/").text("#on-alpha")


def test_a_name_service_that_is_down_unlinks_nobody_but_a_removed_user_is_noticed(
    slurm, collect, as_
):
    bob = [as_(name) for name in slurm.users][1]
    known, slurm.users = slurm.users, {}
    collect()
    assert "Unix userbob" in bob.visit("/profile/").text()
    slurm.users = {name: user for name, user in known.items() if name != "bob"}
    collect()
    assert "no user bob" in bob.visit("/profile/").text()


@pytest.mark.parametrize("private", [(), ("usage",)])
def test_a_grant_is_for_its_members(cluster, as_, make_private, private):
    make_private(*private)
    days = {"first_day": date(2026, 1, 1), "last_day": date(2036, 1, 1)}
    grant = cluster.grants.create(account="ml", hours=10, resource="cpu", **days)
    for who, status in (("bob", 200), ("carol", 404), ("sam", 200)):
        as_(who).visit(f"/clusters/alpha/budgets/grant/{grant.pk}/", status)


def test_an_answer_names_no_job_and_no_limit_that_is_hidden(slurm, as_, make_private):
    make_private("jobs", "usage")
    slurm.add_node("n1", gpus=4)
    pool = LimitRecord(name="GrpTRES", resource="gres/gpu", value=4321, used=4321)
    slurm.associations[2] = replace(slurm.associations[2], limits=(pool,))
    slurm.add_job(job_id=987654, on="n1", gpu_indices=range(4), user="bob")
    slurm.add_job(job_id=987655, user="bob", reason="Resources", priority=9, gpus=4)
    hers = {"user": "carol", "account": "physics", "qos": "normal", "priority": 1, "gpus": 1}
    slurm.add_job(job_id=1, reason="Priority", dependency="", **hers)
    text = as_("carol").visit("/clusters/alpha/jobs/1/").text()
    assert "hidden from you" in text
    assert not re.search("98765|4,?321", text)
    assert "987654" in as_("dana").visit("/clusters/alpha/jobs/1/").text("#why")


def test_a_cause_is_as_private_as_its_log(slurm, as_):
    slurm.files["/p/slurm-7.out"] = "ModuleNotFoundError: No module named 'hush'\n"
    slurm.add_past_job(job_id=7, user="bob", state="FAILED", exit_code=1, directory="/p")
    bob, viewer = as_("bob"), as_("dana")
    viewer.post(f"/admin/people/{bob.user.pk}/view-as/")
    for browser in (bob, as_("alice"), as_("sam"), as_("dana"), viewer):
        for path in ("/clusters/alpha/jobs/7/", "/jobs/?who=all"):
            browser.visit(path)
            assert ("hush" in browser.visit(path).text()) == (browser is bob)
