"""Real Slurm checks Fit and the launcher. With -m long -s, they print the manual's figures."""

import shlex

import pytest

from launcher.core.resources import Resources
from launcher.planning.destinations import Destination
from queues.access.identities import collector_identity
from queues.access.permissions import Access
from queues.collector import cycle
from queues.forecast.cluster_view import ClusterView
from tests.support import differential
from tests.support.lab import Lab
from tests.support.machine import eventually

SEED = 2


@pytest.fixture
def contest(version, add_cluster, command, tmp_path_factory):
    with Lab(f"{version}-testfit").started(differential.CONF) as lab:
        backend = lab.backend("portal", tmp_path_factory.mktemp("s"))
        cluster = add_cluster("lab", backend)
        yield lambda patience_s: differential.Differential(lab, cluster, command, SEED, patience_s)
        backend.disconnect()


def test_a_few_random_requests(contest):
    judged = contest(patience_s=4)
    for _ in range(2):
        judged.round(10)
    assert len(judged.those("now", "now")) >= 3, judged.report()
    assert len(judged.wrong) <= 1, judged.report()
    assert judged.those("never") == judged.those("never", "never"), judged.report()


@pytest.mark.long
def test_three_hundred_random_requests(contest):
    judged = contest(patience_s=2.5)
    for _ in range(20):
        judged.round(15)
    print(judged.report())
    hits = len(judged.those("now", "now"))
    assert min(len(judged.those(happened=one)) for one in ("now", "later", "never")) >= 60
    assert hits >= 0.98 * len(judged.those("now"))
    assert hits >= 0.95 * len(judged.those(happened="now"))
    assert judged.those("never") == judged.those("never", "never")


SMALL = {
    **dict.fromkeys(("qos", "gpu_model", "nodelist", "exclude", "features", "reservation"), ""),
    "partition": "cpu",
    "account": "",
    "nodes": 1,
    "tasks_per_node": 1,
    "cpus_per_task": 2,
    "gpus_per_node": 0,
    "memory": 1000,
    "time": 300,
    "exclusive": False,
}
PARTITIONS = {
    "lean": "MaxMemPerCPU=1000",
    "whole": "OverSubscribe=EXCLUSIVE",
    "capped": "MaxCPUsPerNode=15",
}
POINTS = [
    {},
    {"features": "unheard_of"},
    {"reservation": "unheard_of"},
    {"reservation": "one"},
    {"reservation": "one", "nodes": 2},
    {"nodelist": "gpu[01-02]", "partition": "gpu"},
    {"nodelist": "gpu01", "nodes": 2, "partition": "gpu", "gpus_per_node": 1},
    {"nodelist": "gpu01", "nodes": 3, "partition": "gpu", "gpus_per_node": 8},
    {"memory": 450_000},
    {"partition": "lean", "memory": 8000},
    {"partition": "lean", "memory": 70_000},
    {"partition": "whole"},
    {"partition": "capped", "cpus_per_task": 14},
    {"partition": "capped", "cpus_per_task": 15},
    {"partition": "capped", "exclusive": True},
    {"partition": "capped", "exclusive": True, "cpus_per_task": 32},
]


def cpus_given(lab, asked):
    """Returns the CPUs that Slurm gives the point, or None if it refuses it or lets it wait."""
    script = shlex.quote("\n".join(["#!/bin/bash", *asked.directives, "sleep 60"]))
    job = lab.run("sh", "-c", f"echo {script} | sbatch --parsable || true", user="alice").strip()
    if not job:
        return None
    is_new = {"PENDING None", "CONFIGURING None"}.__contains__
    eventually(lambda: not is_new(lab.run("squeue", "-hj", job, "-o", "%T %r").strip()))
    state, cpus = lab.run("squeue", "-hj", job, "-o", "%T %C").split()
    lab.run("scancel", job)
    eventually(lambda: not lab.run("squeue", "-h"))
    return int(cpus) if state == "RUNNING" else None


def test_the_launcher_refuses_and_counts_what_slurm_does(version, add_cluster, tmp_path):
    with Lab(f"{version}-testfit").started("MaxMemPerNode=400000") as lab:
        for name, setting in PARTITIONS.items():
            lab.run("scontrol", "create", f"PartitionName={name}", "Nodes=cpu01", setting)
        terms = "users=alice", "nodes=cpu02", "starttime=now", "duration=60"
        lab.run("scontrol", "create", "reservation", "reservationname=one", *terms)
        backend = lab.backend("alice", tmp_path)
        cycle.collect(cluster := add_cluster("lab", backend))
        backend.disconnect()
        view = ClusterView(Access(cluster, collector_identity(cluster)))
        said, happened = {}, {}
        for point in POINTS:
            partition = view.partitions[(SMALL | point)["partition"]]
            choice = view.access.account_choices(partition)[0]
            asked = Resources(**SMALL | point | {"account": choice.account, "qos": choice.qos[0]})
            try:
                destination = Destination(view, partition, asked.account, asked.qos)
                demand, warnings = destination.check(asked)
                said[str(point)] = None if warnings else demand.cpus
            except ValueError:
                said[str(point)] = None
            happened[str(point)] = cpus_given(lab, asked)
    assert said == happened
