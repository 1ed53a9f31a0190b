"""A cluster is known by what Slurm says it is, not by its name in the configuration."""

import copy
import re
from dataclasses import replace

import pytest
from django.core.management import CommandError

from portal.doctor import clusters
from queues.backends.settings import ClusterSettings
from queues.collector import cycle
from queues.models import Cluster
from queues.scheduler.backend import NoAccounting
from tests.support.fake import FakeSlurm, now

MOVED = {"hosts": ("head2",), "booted_at": "2"}


def make(nodes="n", **identity):
    slurm = FakeSlurm()
    slurm.identity = replace(slurm.identity, **identity)
    for number in range(4):
        slurm.add_node(f"{nodes}{number}")
    return slurm


@pytest.fixture
def slurm():
    slurm = make()
    slurm.add_past_job(name="old", hours_ago=5)
    return slurm


@pytest.fixture
def declare(settings, cluster, collect):
    """Replaces the configuration, after one collection under the name alpha."""
    collect()

    def declaring(backend, name="alpha", **options):
        settings.CLUSTERS = {name: ClusterSettings(name, "a fake", options=options)}
        vars(settings.CLUSTERS[name])["backend"] = backend
        row = Cluster.objects.get_or_create(name=name)[0]
        cycle.collect(row)
        return row

    return declaring


def names(cluster):
    return sorted(cluster.jobs.values_list("name", flat=True))


@pytest.mark.parametrize(
    ("other", "options"),
    [
        ({"name": "beta"}, {}),
        ({**MOVED, "nodes": "other"}, {}),
        (MOVED, {}),
        ({"booted_at": "2", "nodes": "other"}, {}),
        ({"booted_at": "2"}, {"ssh": "elsewhere"}),
    ],
    ids=["name", "nodes", "only jobs", "same controller name", "twin at another address"],
)
@pytest.mark.parametrize("has_accounting", [True, False])
def test_another_cluster_is_refused_and_nothing_is_mixed(declare, other, options, has_accounting):
    theirs = make(**other)
    theirs.about = replace(theirs.about, has_accounting=has_accounting)
    theirs.add_job(name="theirs")
    cluster = declare(theirs, **options)
    assert "So nothing is read from it" in cluster.mismatch
    assert names(cluster) == ["old"]
    assert cluster.nodes.filter(name="n0").exists()


@pytest.mark.parametrize("has_jobs", [True, False])
@pytest.mark.parametrize("options", [{}, {"ssh": "elsewhere"}])
def test_a_controller_that_moved_is_not_refused(cluster, slurm, declare, options, has_jobs):
    if not has_jobs:
        cluster.jobs.all().delete()
    slurm.identity = replace(slurm.identity, **MOVED)
    slurm.add_job(name="new")
    assert "new" in names(declare(slurm, **options))


def test_one_that_was_stored_without_an_identity_is_known_by_its_jobs(slurm, declare):
    Cluster.objects.update(slurm_identity=None, address="")
    assert declare(make(name="beta")).mismatch
    cluster = declare(slurm)
    assert (cluster.mismatch, cluster.slurm_identity) == ("", slurm.identity)


def test_a_cluster_with_all_new_machines_is_known_by_its_jobs(slurm, declare):
    rebuilt = make("other", **MOVED)
    rebuilt.forgotten = slurm.forgotten
    assert not declare(rebuilt, ssh="elsewhere").mismatch


def test_a_move_is_not_judged_while_accounting_is_down(slurm, declare):
    slurm.identity = replace(slurm.identity, **MOVED)
    slurm.failures["recall"] = NoAccounting("It is down.")
    slurm.add_job(name="new")
    cluster = declare(slurm)
    assert (cluster.mismatch, names(cluster)) == ("", ["old"])
    slurm.come_back()
    assert names(declare(slurm)) == ["new", "old"]


def test_another_login_that_is_shown_none_of_the_jobs_is_not_refused(slurm, declare):
    bobs = make(booted_at="2")
    bobs.about = replace(slurm.about, login_user="bob", private_data=("jobs",))
    assert not declare(bobs, ssh="bob@alpha").mismatch


def test_the_message_names_both_and_its_command_settles_it(declare, command, visit):
    beta = make(name="beta")
    beta.add_job(name="theirs")
    said = declare(beta).mismatch
    assert re.search("ClusterName=alpha.*ClusterName=beta", said)
    assert said[: said.index("`")] in visit("/clusters/alpha/").text()
    with pytest.raises(CommandError, match="alpha"):
        command("collect")
    command(*re.search("`nodeglass (.*?)`", said)[1].split())
    command("collect")
    assert {one.name: names(one) for one in Cluster.objects.all()} == {
        "alpha": ["theirs"],
        "alpha-old": ["old"],
    }
    assert re.search(r"alpha-old +alpha +not declared +1", command("cluster", "list"))
    assert not Cluster.objects.get(name="alpha-old").sources.exclude(error="").exists()


def test_pointing_the_name_back_settles_it_too(slurm, declare):
    declare(make(name="beta"))
    cluster = declare(slurm)
    assert not cluster.mismatch
    assert not cluster.sources.exclude(error="").exists()


def test_a_cluster_whose_clustername_changed_can_be_accepted(slurm, declare, command):
    slurm.identity = replace(slurm.identity, name="renamed")
    slurm.add_job(name="new")
    assert declare(slurm).mismatch
    assert "ClusterName=renamed" in command("cluster", "accept", "alpha")
    assert names(declare(slurm)) == ["new", "old"]


@pytest.mark.parametrize("identity", [{}, MOVED])
def test_a_renamed_cluster_keeps_its_history(cluster, slurm, declare, identity):
    cluster.grants.create(
        account="ml", resource="cpu", hours=1, first_day=now().date(), last_day=now().date()
    )
    slurm.identity = replace(slurm.identity, **identity)
    declare(slurm, "gamma", ssh="elsewhere")
    (only,) = Cluster.objects.all()
    assert (only.pk, only.name, names(only), only.grants.count()) == (
        cluster.pk,
        "gamma",
        ["old"],
        1,
    )


def test_a_new_name_takes_no_history_of_another_cluster(declare):
    declare(make(**MOVED), "twin")
    assert [one.name for one in Cluster.objects.all()] == ["alpha", "twin"]


def section(name, backend, ssh, **more):
    declared = ClusterSettings(name, "a fake", options={"ssh": ssh}, **more)
    vars(declared)["backend"] = backend
    return declared


@pytest.fixture
def configure(settings, db):
    """Declares these and collects them in this order. Returns the jobs stored under each name."""

    def configuring(*sections):
        settings.CLUSTERS = {one.name: one for one in sections}
        for one in sections:
            cycle.collect(Cluster.objects.get_or_create(name=one.name)[0])
        return {one.name: names(one) for one in Cluster.objects.all()}

    return configuring


def as_bob(slurm):
    bobs = copy.copy(slurm)
    bobs.about = replace(slurm.about, login_user="bob")
    return bobs


def test_a_section_keeps_its_history_if_its_name_and_its_login_change_at_once(slurm, configure):
    configure(section("a", slurm, "ines@a"))
    assert configure(section("b", as_bob(slurm), "bob@a")) == {"b": ["old"]}


def test_a_destination_with_another_login_is_another_cluster(slurm, configure, tmp_path):
    configure(section("a", slurm, "ines@a"))
    bobs = section("b", as_bob(slurm), "bob@a", name_file=tmp_path / "b")
    assert configure(bobs) == {"a": ["old"], "b": []}


def test_a_further_login_does_not_take_the_history_of_a_renamed_one(slurm, configure):
    configure(section("a", slurm, "ines@a"))
    both = section("bobs", as_bob(slurm), "bob@a"), section("b", slurm, "ines@a")
    assert configure(*both) == {"b": ["old"], "bobs": []}


@pytest.mark.parametrize("order", [1, -1])
def test_history_follows_a_rename_whose_old_name_goes_to_another_cluster(slurm, configure, order):
    beta = make(name="beta")
    beta.add_job(name="theirs")
    configure(section("a", slurm, "one"))
    both = (section("a", beta, "two"), section("retired", slurm, "one"))[::order]
    configure(*both)
    assert configure(*both) == {"a": ["theirs"], "retired": ["old"]}


def test_two_names_that_were_swapped_are_settled_by_the_command(slurm, configure, command):
    beta = make(name="beta")
    beta.add_job(name="theirs")
    configure(section("a", slurm, "one"), section("b", beta, "two"))
    swapped = section("a", beta, "two"), section("b", slurm, "one")
    assert configure(*swapped) == {"a": ["old"], "b": ["theirs"]}
    command(*re.search("`nodeglass (.*?)`", Cluster.objects.get(name="a").mismatch)[1].split())
    assert configure(*swapped) == {"a": ["theirs"], "b": ["old"]}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("forget", "beta", "--yes"), "still declared"),
        (("forget", "alpha"), "Nothing was changed"),
        (("forget", "nowhere", "--yes"), "These are: alpha, beta"),
        (("rename", "alpha", "beta"), "has a history of its own"),
        (("rename", "alpha", "a/b"), "is no name"),
        (("rename", "alpha", "alpha"), "has that name already"),
        (("accept", "alpha"), "is not declared"),
    ],
)
def test_what_would_lose_something_unasked_is_refused(cluster, declare, command, arguments, said):
    declare(make(name="beta"), "beta")
    with pytest.raises(CommandError, match=said):
        command("cluster", *arguments)
    assert names(Cluster.objects.get(name="alpha")) == ["old"]


def test_one_that_left_the_configuration_is_forgotten_on_purpose(declare, command, settings):
    declare(make(name="beta"), "beta")
    snapshots = f"{Cluster.objects.get(name='alpha').pk}-*"
    assert any(settings.SNAPSHOT_DIR.glob(snapshots))
    assert "deletes 1 job, 0 grants" in command("cluster", "forget", "alpha", "--yes")
    assert not any(settings.SNAPSHOT_DIR.glob(snapshots))
    assert [one.name for one in Cluster.objects.all()] == ["beta"]


def test_doctor_names_it_too(declare, settings):
    said = declare(make(name="beta")).mismatch
    found = clusters.check(settings.CLUSTERS["alpha"], personal=True, interactive=False)
    assert [one.text for one in found if one.level == "FIX"] == [said]
