"""The lab is changed step by step, and each moment is then rewound to and compared."""

import json
import re
import time
from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from queues import moments
from queues.collector import cycle
from queues.models import Placement
from queues.scheduler import hostlist
from tests.support.lab import Lab
from tests.support.machine import eventually

SMALL = ("-t", "30", "--mem=1G")
MEASURED = ("cpu_load", "free_memory_mib", "gpu_percent")
LIVE = ["partitions", "reservations", "jobs", "nodes", "placements", "recording"]


@pytest.fixture(scope="module")
def quiet(version):
    with Lab(f"{version}-testrewind").started() as lab:
        yield lab


@pytest.fixture
def slurm(quiet, tmp_path_factory, settings):
    settings.HISTORY = replace(settings.HISTORY, everyone=True, backfill=timedelta(hours=1))
    backend = quiet.backend("alice", tmp_path_factory.mktemp("s"))
    yield backend
    backend.disconnect()


def changes(lab):
    """Yields after each change, once Slurm has carried it out."""

    def start(user, *options):
        job_id = lab.submit(user, *SMALL, *options)
        eventually(lambda: lab.state_of(job_id) == "RUNNING")
        return str(job_id)

    def end(job_id, *command):
        lab.run(*command, job_id)
        eventually(lambda: lab.state_of(job_id) not in ("RUNNING", "COMPLETING"))

    yield
    first = start("alice", "-p", "gpu", "-w", "gpu01", "--gres=gpu:h100:3", "-c8", "--requeue")
    second = start("bob", "-p", "gpu", "-w", "gpu01", "--gres=gpu:h100:2", "-c4")
    yield
    wide = start("bob", "-p", "cpu", "-N2", "-n5", "-w", "cpu[01-02]")
    start("carol", "-p", "gpu", "-w", "gpu04", "--gres=gpu:v100:1")
    lab.submit("carol", *SMALL, "--hold", "--array=1-5")
    yield
    end(first, "scontrol", "requeuehold")
    start("carol", "-p", "gpu", "-w", "gpu05", "--gres=shard:3")
    lab.run("scontrol", "update", "NodeName=gpu02", "State=DRAIN", "Reason=Xid 79 | größe")
    yield
    end(wide, "scontrol", "suspend")
    lab.run("scontrol", "update", "NodeName=gpu06", "State=DOWN", "Reason=power")
    window = "StartTime=now", "Duration=60", "Users=root", "Flags=MAINT"
    lab.run("scontrol", "create", "ReservationName=fans", "Nodes=gpu02", *window)
    yield
    lab.run("scontrol", "resume", wide)
    end(second, "scancel")
    start("alice", "-p", "gpu", "-w", "gpu01", "--gres=gpu:h100:7", "-c2")
    yield
    lab.run("scontrol", "delete", "ReservationName=fans")
    lab.run("scontrol", "update", "NodeName=gpu02", "State=RESUME")
    end(wide, "scancel")
    yield


def what_slurm_says(lab):
    """By node: the CPUs, memory and GPUs that are held, and why it is out of service."""
    found = {}
    for text in lab.run("scontrol", "show", "nodes").strip().split("\n\n"):
        name, cpus, memory = re.search(
            r"NodeName=(\S+).*CPUAlloc=(\d+).*AllocMem=(\d+)", text, re.S
        ).groups()
        gpus = re.search(r"AllocTRES=\S*gres/gpu=(\d+)", text)
        reason = re.search(r"Reason=(.*) \[", text)
        found[name] = int(cpus), int(memory), int(gpus[1]) if gpus else 0, reason and reason[1]
    return found


def outline(node):
    held = sum(gpu["status"] == "allocated" for gpu in node["gpus"])
    is_known = all(gpu["status"] != "unknown" for gpu in node["gpus"])
    amounts = node["cpus_allocated"], node["memory_allocated_mib"], held if is_known else None
    return *amounts, node["reason"]


def owners(nodes):
    return {one["name"]: sorted(filter(None, (g["job_id"] for g in one["gpus"]))) for one in nodes}


def unmeasured(nodes):
    return [{key: value for key, value in one.items() if key not in MEASURED} for one in nodes]


def cells(page):
    return [(cell["class"], cell["data-job"]) for cell in page.html.select(".node a.cell")]


def test_each_moment_comes_back_as_it_was(quiet, cluster, collect, command, show, visit, web):
    collect()
    seen = []
    for _ in changes(quiet):
        time.sleep(1.1)  # Accounting counts whole seconds.
        cycle.collect(cluster, LIVE)
        at, queue = moments.write(timezone.now()), quiet.run("squeue", "-hr", "-o", "%T")
        page = visit("/clusters/alpha/")
        seen.append((at, what_slurm_says(quiet), queue, show("nodes"), cells(page)))
        time.sleep(1.1)

    def nodes_at(at):
        return json.loads(command("show", "nodes", "--json", "--at", at).splitlines()[-1])

    for at, slurms, queue, nodes, drawn in seen:
        assert {one["name"]: outline(one) for one in nodes_at(at)} == slurms
        assert unmeasured(nodes_at(at)) == unmeasured(nodes)
        page = visit(f"/clusters/alpha/?at={at}")
        assert cells(page) == drawn
        assert page.response.context["queue"]["waiting"] == queue.count("PENDING")

    # This is what an instance that was installed only now would show.
    quiet.run("scancel", "--partition=gpu", "--state=RUNNING")
    eventually(lambda: "R" not in quiet.run("sacct", "-aXn", "-r", "gpu", "-o", "State%1").split())
    eventually(lambda: not quiet.run("squeue", "-h", "-t", "running,completing"))
    cycle.collect(cluster)
    cluster.recordings.all().delete()
    Placement.objects.all().delete()
    unknown = set()
    for at, slurms, _, nodes, _ in seen:
        rebuilt = nodes_at(at)
        assert owners(rebuilt) == owners(nodes)
        for node in rebuilt:
            *amounts, reason = outline(node)
            *true_amounts, true_reason = slurms[node["name"]]
            assert reason == true_reason, (at, node["name"])
            for amount, truth in zip(amounts, true_amounts, strict=True):
                assert amount in (None, truth), (at, node["name"])
            unknown |= {node["name"]} if None in amounts else set()
            assert all(gpu["index"] is None for gpu in node["gpus"] if gpu["job_id"])
    # One job was spread over two nodes, and another held shards of some GPU.
    assert hostlist.compress(sorted(unknown)) == "cpu[01-02],gpu05"
