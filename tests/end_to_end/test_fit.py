"""Real Slurm checks Fit and the launcher."""

import shlex

from launcher.core.resources import Resources
from launcher.planning.destinations import Destination
from queues.access.identities import collector_identity
from queues.access.permissions import Access
from queues.collector import cycle
from queues.forecast.cluster_view import ClusterView
from tests.differential.run import Run
from tests.support.lab import Lab
from tests.support.machine import eventually


def test_a_slice_of_the_differential_check(version, add_cluster, settings, tmp_path):
    """The centre is a quiet one, so that nothing hangs on when a job ends."""
    settings.PERSONAL, settings.SITE = False, settings.SITE  # the fixture then restores them
    run = Run("department", version, 1, tmp_path)
    run.judge("testslice", requests=10, freed=2)
    assert [case.read_text() for case in tmp_path.glob("*/[0-9]*.json")] == []
    assert 0 < run.counts["now and now"] < run.counts["requests"] == 10
    if version == "24.11":  # each version draws other requests, and these have every outcome
        assert all(run.counts[one] for one in ("was later", "was refused", "freed"))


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
