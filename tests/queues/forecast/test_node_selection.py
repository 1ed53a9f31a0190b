"""The expected values are those that Slurm 24.11 and 26.05 gave on nodes like these."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from queues.backends.slurm.text import switches
from queues.backends.slurm.values import slurm_conf
from queues.scheduler import hostlist
from queues.scheduler.records import LimitRecord, QosRecord
from tests.support.fake import now

NODES = ("a,x", "a", "a,x", "b,x", "b", "c,x", "c", "d")
TREES = """\
SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[1-2]
SwitchName=s2 Level=0 LinkSpeed=1 Nodes=n[3-4]
SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-4] Switches=s[1-2]
SwitchName=s3 Level=0 LinkSpeed=1 Nodes=n[5-6]
"""
BLOCKS = """\
BlockName=b1 BlockIndex=0 Nodes=n[1-2] BlockSize=2
BlockName=b2 BlockIndex=1 Nodes=n[3-4] BlockSize=2
BlockName=b3 BlockIndex=2 Nodes=n[5-6] BlockSize=2
AggregatedBlock=b[1-2] BlockIndex=3 Nodes=n[1-4] BlockSize=4
"""


@pytest.fixture
def centre(slurm):
    def building(topology="", version="24.11.5", partition=(), **settings):
        usual = {"SLURM_VERSION": version, "SelectTypeParameters": "CR_CORE_MEMORY"}
        scheduling = slurm_conf.scheduling({**usual, "DefMemPerCPU": "100", **settings})
        slurm.about = replace(slurm.about, version=version, scheduling=scheduling)
        policy = slurm_conf.policy(dict(partition))
        slurm.add_partition("main", is_default=True, nodelist="n[1-8]", policy=policy)
        slurm.all_switches = switches.parse({policy.topology: topology}).records
        for at, features in enumerate(NODES, 1):
            gpus = {1: 4, 2: 4, 4: 8, 5: 8}.get(at, 0)
            fields = {"features": tuple(features.split(",")), "weight": 5 if gpus == 8 else 1}
            slurm.add_node(f"n{at}", gpus, cpus=8, **fields)

    return building


@pytest.fixture
def outcomes(fit):
    """Gives each line's verdict, or its nodes where the expected value names some."""

    def asking(expected):
        options = {line: fit(f"-t 10 {line}")[0] for line in expected}
        return {
            line: hostlist.compress(sorted(one["nodes"]))
            if one["verdict"] == "now" != expected[line]
            else one["verdict"]
            for line, one in options.items()
        }

    return asking


def minutes_until(option):
    return round((datetime.fromisoformat(option["starts_by"]) - now()) / timedelta(minutes=1))


def test_features_with_counts_choices_and_preferences(centre, outcomes):
    centre()
    expected = {
        "-C a*2": "now",
        "-C a*2 -N1": "never",
        "-C a*2 -n8": "unknown",
        "-C b*3 -N5": "never",
        "-C [a*1&b*2] -N5": "n[1-5]",
        "-C [a*1&b*2] -N6": "never",
        "-C [x*3&a*2] -N5": "never",
        "-C [a*2&x*3] -N5": "n[1-4,6]",
        "-C [b|a] -N2": "n[4-5]",
        "-C [b|a] -N3": "n[1-3]",
        "-C [a|b] -N4": "never",
        "-C [b|a]&x -N2": "n[1,3]",
        "-C d|[a|b] -N2": "never",
        "--prefer=b -C a": "n4",
        "--prefer=b -N3": "never",
    }
    quoted = {" ".join(f"'{word}'" for word in line.split()): v for line, v in expected.items()}
    assert outcomes(quoted) == quoted


def test_a_preference_gives_way_while_its_nodes_are_busy(centre, hold, fit):
    centre()
    hold("n8", cpus=8)
    assert fit("--prefer=d -C b")[0]["nodes"] == ["n4"]


def test_light_nodes_go_first_and_a_range_takes_all_it_can(centre, outcomes):
    centre()
    expected = {
        "--gpus=6": "n[1-2]",
        "-N2 --gpus=14": "n[4-5]",
        "-N2-8": "n[1-8]",
        "-N2-8 --use-min-nodes -C b": "n[4-5]",
        "-N2-8 --gpus=4": "n[1-2]",
        "-N4 --contiguous -x n4": "n[5-8]",
        "-N5 --contiguous -x n4": "never",
    }
    assert outcomes(expected) == expected


def test_tasks_are_divided_by_whole_cores(slurm, limit, fit):
    limit("MaxTRESPJ", 48, "cpu")
    for name in ("n1", "n2"):
        slurm.add_node(name, cpus=48, threads_per_core=2)
    assert fit("-N2 -n48 --mem=1G")[0]["verdict"] == "now"


def test_a_range_stays_within_the_limit_on_nodes(centre, slurm, fit):
    centre()
    limit = LimitRecord(name="MaxTRESPJ", resource="node", value=3)
    slurm.qos[0] = QosRecord(name="normal", limits=(limit,))
    assert len(fit("-N2-8")[0]["nodes"]) == 3


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("24.11.5", {"-N1 --gpus=6": "n4", "-n1 --gpus=6": "unknown", "-n2 --gpus=14": "unknown"}),
        ("26.05.5", {"-N1 --gpus=6": "unknown", "-N1 --gpus=6 -x n1": "n4", "-n2 -G14": "n[4-5]"}),
    ],
)
def test_a_total_of_gpus_that_slurm_fails_to_place(centre, outcomes, version, expected):
    centre(version=version)
    assert outcomes(expected) == expected


@pytest.mark.parametrize(("version", "is_refused"), [("22.05.8", True), ("24.11.5", False)])
def test_newer_releases_let_one_task_wait_for_too_many_gpus(centre, fit, version, is_refused):
    centre(version=version)
    (option,) = fit("-n1 --gpus=10")
    assert (option["verdict"], option["is_refused"]) == ("never", is_refused)


def test_a_tree_can_keep_a_total_of_gpus_off_heavier_nodes(centre, outcomes):
    centre("SwitchName=s1 Level=0 Nodes=n[1-8]")
    assert outcomes(expected := {"-N2 --gpus=14": "unknown", "-N2 --gpus=10": "now"}) == expected


def test_neighbours_come_free_together(centre, hold, fit):
    centre()
    for node, hours in (("n2", 3), ("n4", 1), ("n7", 2)):
        hold(node, hours, cpus=8)
    (option,) = fit("-N4 --contiguous")
    assert (sorted(option["nodes"]), minutes_until(option)) == (["n3", "n4", "n5", "n6"], 60)


@pytest.mark.parametrize(("version", "off_the_tree"), [("24.11.5", "never"), ("26.05.5", "n8")])
def test_a_job_stays_within_one_tree(centre, outcomes, version, off_the_tree):
    centre(TREES, version)
    expected = {
        "-N4": "n[1-4]",
        "-N5": "never",
        "-N2-8": "n[1-4]",
        "-w n1,n5": "never",
        "-N5 --spread-job": "now",
        "-N1 -C d": off_the_tree,
    }
    assert outcomes(expected) == expected


def test_an_optional_topology_binds_no_job(centre, fit):
    centre(TREES, TopologyParam="TopoOptional")
    assert fit("-N8")[0]["verdict"] == "now"


def test_a_job_holds_out_for_its_switches_for_a_while(centre, fit):
    centre(TREES, SchedulerParameters="max_switch_wait=600")
    assert fit("-N2 --switches=1 -x n1")[0]["verdict"] == "now"
    assert minutes_until(option := fit("-N3 --switches=1@60")[0]) == 10
    assert "holds out for --switches=1" in option["explanation"]
    assert minutes_until(fit("-N3 --switches=1@4")[0]) == 4


@pytest.mark.parametrize(("version", "large_segment"), [("24.11.5", "never"), ("26.05.5", "now")])
def test_a_job_stays_within_the_smallest_block_for_it(centre, outcomes, version, large_segment):
    centre(BLOCKS, version)
    expected = {
        "-N2 -C x": "n[3-4]",
        "-N4": "n[1-4]",
        "-N5": "never",
        "-w n1,n3": "never",
        "-n24": "never",
        "-C d": "n8",
        "-N2 -C '[a*1&b*1]'": "unknown",
        "-N4 -C x --segment=1": "n[1,3-4,6]",
        "-N4 -C x --segment=2": "never",
        "-N2 -C x -x n3 --segment=1": "n[1,6]",
        "-N3 --segment=2": "never",
        "-N4 --segment=4": large_segment,
    }
    assert outcomes(expected) == expected


def test_idle_nodes_in_different_blocks_do_not_start_a_job(centre, hold, fit):
    centre(BLOCKS, "26.05.5", {"Topology": "racks"})
    for node, hours in (("n1", 3), ("n3", 2), ("n5", 4)):
        hold(node, hours, cpus=8)
    (option,) = fit("-N2")
    assert (sorted(option["nodes"]), minutes_until(option)) == (["n3", "n4"], 120)
    assert "within one block of 2 nodes" in option["explanation"]


def test_a_job_can_have_a_block_to_itself(centre, slurm, hold, fit):
    centre(BLOCKS)
    hold("n1", 1, cpus=1)
    hold("n3", 2, cpus=1)
    slurm.all_nodes["n4"] = replace(slurm.all_nodes["n4"], flags=("BLOCKED",))
    assert fit("-w n2")[0]["verdict"] == "now"
    assert minutes_until(fit("-w n2 --exclusive=topo")[0]) == 60
    assert [minutes_until(fit(f"-w {node}")[0]) for node in ("n3", "n4")] == [120, 120]


def test_a_ring_leaves_only_jobs_on_several_nodes_unknown(centre, outcomes):
    centre("RingName=r1 Nodes=n[1-8] RingSize=8", "26.05.5")
    assert outcomes(expected := {"-N1": "now", "-N2": "unknown"}) == expected


def test_a_node_must_be_idle_to_reboot_into_a_feature(centre, slurm, hold, fit):
    centre(NodeFeaturesPlugins="helpers")
    hold("n4", 1, cpus=1)
    for name in ("n4", "n5"):
        slurm.all_nodes[name] = replace(slurm.all_nodes[name], inactive_features=("b",))
    (option,) = fit("-C b")
    assert option["nodes"] == ["n5"]
    assert "Its nodes have to reboot first, to change their features." in option["notes"]
    assert minutes_until(fit("-C b -N2")[0]) == 60


@pytest.mark.parametrize(("version", "verdict"), [("24.11.5", "unknown"), ("26.05.5", "now")])
def test_a_total_of_gpus_may_be_tried_on_too_small_a_block(centre, fit, hold, version, verdict):
    centre(BLOCKS, version, TopologyPlugin="topology/block")
    hold("n4", cpus=8)
    assert fit("-x n3 --gpus=8 -C a")[0]["verdict"] == "now"
    assert fit("-n8 --gpus-per-task=1 -c2")[0]["verdict"] == verdict
    assert fit("-N2 -n8 --gpus-per-task=1 -c2")[0]["verdict"] == "now"
