import pytest
from django.core.management import CommandError

from queues.models import Cluster, Lease
from queues.scheduler.backend import BackendError
from queues.scheduler.records import UNLIMITED, LimitRecord
from tests.support.fake import FakeSlurm


def test_show_gives_nodes_and_jobs_in_the_public_schema(cluster, slurm, command, show):
    slurm.add_node("n1", gpus=2, flags=("DRAIN",))
    slurm.add_job(on="n1", gpu_indices=[1], job_id=7, time_limit_s=UNLIMITED)
    command("collect")
    (node,), (job,) = show("nodes"), show("jobs")
    assert (node["name"], node["state"], node["schedulable"]) == ("n1", "MIXED+DRAIN", False)
    assert (node["cpus_allocated"], node["memory_allocated_mib"]) == (4, 8192)
    assert [(gpu["index"], gpu["type"], gpu["status"], gpu["job_id"]) for gpu in node["gpus"]] == [
        (0, "h100", "draining", None),
        (1, "h100", "allocated", 7),
    ]
    assert (job["display_id"], job["reason"], job["time_limit_s"]) == ("7", None, "unlimited")
    assert job["placements"] == [
        {"node": "n1", "cpus": 4, "memory_mib": 8192, "gpu_indices": [1], "shared_gpu_indices": []}
    ]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("nodes", "2/2 h100"),
        ("jobs", "PENDING"),
        ("partitions", "unlimited"),
        ("reservations", "course"),
        ("allocations", "GPUs at once 3/8"),
    ],
)
def test_show_gives_a_table(slurm, collect, command, kind, expected):
    slurm.add_node("n1", gpus=2)
    slurm.add_job()
    slurm.add_reservation("course", "n1")
    slurm.add_association(
        "bio", limits=(LimitRecord(name="GrpTRES", resource="gres/gpu", value=8, used=3),)
    )
    collect()
    assert expected in command("show", kind)


def test_a_job_name_cannot_drive_the_terminal(slurm, collect, command):
    slurm.add_job(name="\x1b[2J\nforged")
    collect()
    assert command("show", "jobs").splitlines()[1].endswith(r"\x1b[2J\nforged")


def test_show_never_passes_off_an_outage_as_an_empty_cluster(slurm, collect, command):
    slurm.go_down()
    collect()
    with pytest.raises(CommandError, match=r"never been read.*does not answer"):
        command("show", "nodes", "--json")


def test_show_says_when_its_data_is_stale(slurm, collect, command):
    collect()
    slurm.go_down()
    collect()
    assert "does not answer" in command("show", "jobs")


@pytest.mark.parametrize("failing", ["connect", "allocations"])
def test_collect_fails_if_anything_did_but_reads_the_other_clusters(
    cluster, slurm, add_cluster, command, failing
):
    slurm.failures[failing] = BackendError("no")
    beta = add_cluster("beta", FakeSlurm())
    with pytest.raises(CommandError, match=r"from alpha\."):
        command("collect")
    assert beta.partitions.exists()


def test_a_demo_that_was_tried_first_need_not_be_told_from_the_real_cluster(
    cluster, command, settings
):
    command("collect")
    shown = command("show", "nodes")
    Cluster.objects.create(name="demo")
    settings.CLUSTERS = {}
    assert command("show", "nodes") == shown
    Cluster.objects.create(name="beta")
    with pytest.raises(CommandError, match=r"--cluster: alpha, beta\.$"):
        command("show", "nodes")


def test_a_cluster_that_is_declared_no_more_is_not_offered(cluster, command):
    command("collect")
    shown = command("show", "nodes")
    Cluster.objects.create(name="gone")
    assert command("show", "nodes") == shown


@pytest.mark.parametrize("arguments", [("collect", "alfa"), ("show", "jobs", "--cluster", "alfa")])
def test_a_wrong_name_lists_the_right_ones(cluster, command, arguments):
    with pytest.raises(CommandError, match="Choose from: alpha"):
        command(*arguments)


def test_collect_tries_again_after_losing_its_lease(cluster, slurm, command):
    slurm.add_node("n1")
    read_nodes = slurm.nodes

    def lose_the_lease():
        slurm.nodes = read_nodes
        Lease.objects.all().delete()
        return read_nodes()

    slurm.nodes = lose_the_lease
    assert "1 node" in command("collect")
