"""What a run refuses, and what it makes of an earlier one."""

from dataclasses import replace

import pytest

from portal.provision import ProvisionError, files
from portal.provision.files import File, Record
from tests.support.hosts.inventory import after, host, planned


@pytest.fixture
def cluster():
    return after(planned(host("a", 1), host("b", 2), host("c", 3), accounting=True))


def with_file(node, path, data):
    return replace(node, files={**node.files, path: File(data)})


@pytest.mark.parametrize(
    ("output", "problem"),
    [
        ({"os": 'ID="rocky"\nPRETTY_NAME="Rocky 9"'}, "b: it runs Rocky 9"),
        ({"slurm_offered": "21.08.5-2ubuntu1"}, "has Slurm 21.08, and Nodeglass needs 22.05"),
        ({"slurm_offered": "24.11.5-4"}, "23.11 on a, 24.11 on b"),
        ({"slurm_uid": "998"}, "64030 on a, 998 on b"),
        ({"time": "400"}, "b: its clock is 400 s"),
        ({"addresses": "2: eth0    inet 10.0.0.1/24"}, "no IPv4 address of its own"),
        ({"running": "munge\nslurmd"}, "Stop slurmd first"),
        ({"program:slurmd": "/usr/local/sbin/slurmd"}, "not from the distribution"),
        ({"files": {files.SLURM_CONF: File(b"ClusterName=old")}}, "was not written by Nodeglass"),
        ({"files": {files.MUNGE_KEY: File(b"theirs")}}, "a munge key of its own"),
        ({"files": {files.RECORD: File(b"{")}}, "is damaged"),
    ],
)
def test_a_host_that_does_not_fit_is_refused(output, problem):
    with pytest.raises(ProvisionError, match=problem):
        planned(host("a", 1), host("b", 2, **output))


@pytest.mark.parametrize("name", ["A", "localhost", "x Prolog=/x", "DEFAULT", "b\n"])
def test_a_name_that_cannot_be_a_nodes_is_refused(name):
    with pytest.raises(ProvisionError, match="hostnamectl"):
        planned(host("a", 1), replace(host("b", 2), name=name))


@pytest.mark.parametrize(
    ("peers", "problem"),
    [({"uid": 1001}, "ada has uid 1001 here"), ({"uid": None, "uid_owner": "bo"}, "run as bo")],
)
def test_jobs_never_run_as_somebody_else(peers, problem):
    with pytest.raises(ProvisionError, match=problem):
        planned(host("a", 1), host("b", 2), peers={"b": peers})


def test_a_second_run_has_nothing_to_do_in_any_order_and_without_the_flags(cluster):
    a, b, c = cluster
    assert planned(a, c, b).is_empty


def test_a_dead_daemon_is_started_and_no_other_is_touched(cluster):
    a, b, c = cluster
    plan = planned(a, replace(b, running=frozenset({"munge"})), c)
    assert [one.stopped for one in plan.changes] == [[], ["slurmd"], []]
    assert not any(map(plan.to_stop, plan.changes))


def test_a_new_node_gets_the_old_key_and_all_of_slurm_restarts(cluster):
    plan = planned(*cluster, host("d", 4))
    assert plan.changes[3].files[files.MUNGE_KEY] == cluster[0].files[files.MUNGE_KEY]
    assert plan.to_stop(plan.changes[0]) == ["slurmd", "slurmctld", "slurmdbd"]
    assert files.DBD_CONF not in plan.changes[0].files


def test_a_key_that_our_own_install_made_is_replaced(cluster):
    begun = {files.RECORD: Record("a", "a").file, files.MUNGE_KEY: File(b"the package's")}
    assert files.MUNGE_KEY in planned(*cluster, host("d", 4, begun)).changes[3].files


def test_a_node_is_dropped_only_on_request(cluster):
    with pytest.raises(ProvisionError, match="--forget c"):
        planned(*cluster[:2])
    with pytest.raises(ProvisionError, match="both listed and"):
        planned(*cluster, forget=("c",))
    assert list(planned(*cluster[:2], forget=("c",)).cluster.record.nodes) == ["a", "b"]


def test_the_controller_and_the_name_stay(cluster):
    with pytest.raises(ProvisionError, match="list a first"):
        planned(*reversed(cluster))
    with pytest.raises(ProvisionError, match="cannot be renamed"):
        planned(*cluster, name="other")


def test_an_edited_file_is_kept_and_its_lines_have_a_place(cluster):
    a, b, c = cluster
    edited = with_file(b, files.SLURM_CONF, b.files[files.SLURM_CONF].data + b"KillWait=5\n")
    with pytest.raises(
        ProvisionError, match=f"has been edited. Put your lines in {files.LOCAL_CONF}"
    ):
        planned(a, edited, c)
    plan = planned(with_file(a, files.LOCAL_CONF, b"KillWait=5\r\n"), b, c)
    assert all(one.files[files.SLURM_CONF].text.endswith("\nKillWait=5\n") for one in plan.changes)
