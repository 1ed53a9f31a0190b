"""These tests cover where a form offers to run, and which points it refuses there."""

from dataclasses import replace

import pytest

from queues.scheduler.records import LimitRecord, QosRecord
from queues.scheduler.settings import PolicyRecord, SchedulingRecord


def test_the_demo_says_before_submitting_what_it_cannot_run(preview, settings):
    vars(settings.CLUSTERS["alpha"])["simulated"] = True
    assert preview("node-check").all("#submit")
    page = preview("stream")
    assert "runs only Node check. So this can only be previewed." in page.text("#preview")
    assert page.all("#script")
    assert not page.all("#submit")


def test_a_gpu_benchmark_starts_in_the_partition_with_the_most_gpus(slurm, collect, visit):
    slurm.add_node("c1")
    for name, gpus in (("few", 2), ("many", 8)):
        slurm.add_partition(name)
        slurm.add_node(f"{name}1", gpus=gpus, partitions=(name,))
    collect()
    chosen = "[name=partition] [selected]"
    assert visit("/benchmarks/nccl-tests/").all(chosen) == ["many"]
    assert visit("/benchmarks/node-check/").all(chosen) == ["main"]


@pytest.mark.parametrize(
    ("typed", "refusal"),
    [
        ({"features": "nvme"}, "No node of alpha has the feature nvme."),
        ({"nodes": "3", "nodelist": "n1"}, "Partition main has 2 nodes with"),
        ({"memory": "200G"}, "Partition main allows 100 GiB of memory per node"),
        ({"nodes": "2", "reservation": "r"}, "It needs 2 nodes, and there is 1"),
    ],
)
def test_what_fit_calls_hopeless_is_refused(preview, slurm, typed, refusal):
    policy = PolicyRecord(most_memory_per_node_mib=102400)
    slurm.about = replace(slurm.about, scheduling=SchedulingRecord(policy=policy))
    slurm.add_node("n2")
    slurm.add_reservation("r", "n2", users=("ines",))
    assert refusal in preview("custom", **typed).text("#problems")


def test_the_clusters_limit_on_memory_per_cpu_adds_cpus_as_in_fit(preview, slurm):
    policy = PolicyRecord(most_memory_per_cpu_mib=1024)
    slurm.about = replace(slurm.about, scheduling=SchedulingRecord(policy=policy))
    cap = LimitRecord(name="MaxTRESPJ", resource="cpu", value=8)
    slurm.qos[0] = QosRecord(name="normal", limits=(cap,))
    problems = preview("custom", memory="16G", cpus_per_task="1").text("#problems")
    assert "QOS normal allows 8 CPUs per job, and this asks for 16." in problems


@pytest.mark.parametrize("picks", [True, False])
def test_more_names_than_nodes_are_a_choice_where_slurm_takes_them_so(preview, slurm, picks):
    slurm.about = replace(slurm.about, scheduling=SchedulingRecord(picks_among_named=picks))
    slurm.add_node("n2")
    assert bool(preview("custom", nodes="1", nodelist="n[1-2]").all("#script")) == picks


def test_an_outage_and_an_unknown_reservation_are_only_warnings(preview, slurm):
    slurm.add_node("n2", flags=("DRAIN",))
    assert preview("custom", nodes="2", reservation="new").all("#clashes li") == [
        "There is no reservation new for this user and account.",
        "It needs 2 such nodes in alpha/main, and 1 are in service.",
    ]
