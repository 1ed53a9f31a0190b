"""Fit ranks the useful place first, and offers only changes that would start."""

from dataclasses import replace

import pytest

from queues.scheduler.records import LimitRecord, QosRecord
from queues.scheduler.settings import PolicyRecord, SchedulingRecord


@pytest.fixture(autouse=True)
def centre(slurm):
    """CPUs in `main`, and GPUs in `gpu`, whose name comes first."""
    policy = PolicyRecord(memory_per_cpu_mib=1024)
    slurm.about = replace(slurm.about, scheduling=SchedulingRecord(policy=policy))
    slurm.add_partition("gpu")
    slurm.add_node("c1")
    for name in ("g1", "g2"):
        slurm.add_node(name, gpus=8, partitions=("gpu",))


@pytest.fixture
def short(slurm):
    limits = (LimitRecord(name="MaxSubmitJobsPU", value=2),)
    slurm.qos.append(QosRecord(name="short", limits=limits))
    slurm.associations[0] = replace(slurm.associations[0], qos=("normal", "short"))


def changes(option, kind="near_misses"):
    return [miss["change"] for miss in option[kind]]


def test_more_gpus_than_a_node_has_lead_to_two_nodes(fit, visit, slurm):
    slurm.add_partition("cpu")
    slurm.add_node("c2", partitions=("cpu",))
    best = fit("-N1 --gpus-per-node=h100:14")[0]
    assert (best["partition"], changes(best)[0]) == ("gpu", "14 H100 over 2 nodes")
    assert "--nodes=2 --gpus-per-node=h100:7" in best["near_misses"][0]["flags"]
    page = visit("/fit/?gpus=14+H100")
    assert len(page.all("#places > li")) == 1
    assert visit(page.link(".near a:first-child")).text(".verdict") == "Fits now"


def test_two_nodes_are_offered_even_while_they_are_busy(fit, hold):
    hold("g1", gpus=range(8), partition="gpu")
    best = fit("-N1 --gpus-per-node=h100:13")[0]
    assert changes(best) == ["8 H100 instead of 13 H100"]
    assert changes(best, "later_misses") == ["13 H100 over 2 nodes"]


def test_a_job_without_gpus_goes_to_nodes_without_them_first(fit, slurm):
    slurm.add_partition("main")
    slurm.add_partition("gpu", is_default=True)
    assert [one["partition"] for one in fit("-c2")] == ["main", "gpu"]


def test_the_defaults_win_a_tie(fit, slurm):
    slurm.add_partition("also")
    slurm.add_node("c2", partitions=("also",))
    slurm.qos.append(QosRecord(name="cheap", usage_factor=0.5))
    slurm.associations[0] = replace(slurm.associations[0], qos=("cheap", "normal"))
    slurm.add_association("bio")
    best = fit("-c2")[0]
    assert (best["partition"], best["account"], best["qos"]) == ("main", "ml", "normal")


def test_a_default_that_is_in_the_way_is_offered_as_a_change(fit, slurm, hold):
    slurm.about = replace(slurm.about, scheduling=SchedulingRecord())
    hold("c1", memory_mib=200 * 1024)
    (option,) = fit("-p main -c2")
    assert changes(option) == ["56 GiB instead of a whole node's memory, the default"]
    assert fit(option["near_misses"][0]["flags"])[0]["fits_now"]


def test_no_change_is_offered_that_sbatch_would_refuse_too(fit, short):
    option = fit("--array=1-5 -q short -t 10")[0]
    assert (option["verdict"], changes(option), option["later_misses"]) == ("never", [], [])


def test_each_of_several_partitions_and_qos_is_judged(fit, short):
    options = fit("-p gpu,main,nosuch -q short,normal")
    assert len(options) == 4
    assert "you have no partition nosuch" in options[0]["notes"][-1]


@pytest.mark.parametrize(("tasks", "is_offered"), [("[1-2]", True), ("[1-5]", False)])
def test_a_move_is_suggested_only_to_a_qos_with_room(why, slurm, short, limit, tasks, is_offered):
    limit("MaxTRESPJ", 2, "cpu")
    fields = {"reason": "QOSMaxCpuPerJobLimit", "qos": "normal", "priority": 5}
    job = slurm.add_task(7, tasks, task_count=int(tasks[-2]), **fields)
    assert [one["setting"] for one in why(job)["remedies"]] == ["QOS=short"] * is_offered


def test_no_change_is_suggested_to_a_job_that_an_admin_has_let_by(why, slurm, hold):
    slurm.add_partition("main", max_nodes=0)
    hold("c1", cpus=32)
    answer = why(slurm.add_job(reason="Resources", qos="normal", priority=5))
    assert (answer["will_start"], answer["remedies"]) == (True, [])


def test_no_other_place_helps_an_array_that_runs_all_it_may(why, slurm, hold):
    slurm.add_partition("also")
    slurm.add_node("c2", partitions=("also",))
    hold("c1", cpus=28)
    slurm.add_task(7, "0", on="c1")
    fields = {"reason": "JobArrayTaskLimit", "qos": "normal", "priority": 5}
    assert why(slurm.add_task(7, "[1-5%1]", task_count=5, **fields))["remedies"] == []
