"""Every command and page, and a benchmark, on clusters that differ from the lab's usual one."""

import json
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support import oracle
from tests.support.lab import Lab
from tests.support.machine import eventually, need_program
from tests.support.variants import NO_ACCOUNTING, NO_GPU_TRES, reconfigure

pytestmark = pytest.mark.long

CLUSTER_ZONE, SERVER_ZONE, VIEWER_ZONE = "Pacific/Auckland", "America/Los_Angeles", "Asia/Kolkata"
SIZE = "CPUs=8 RealMemory=16000"
ONE_NODE = {
    "nodes": f"NodeName=cpu01 {SIZE}\nPartitionName=main Nodes=ALL Default=YES\n",
    "GresTypes": None,
}
UNTYPED_GPUS = {
    "nodes": "".join(f"NodeName=gpu0{n} {SIZE} Gres=gpu:4\n" for n in (1, 2))
    + "PartitionName=main Nodes=ALL Default=YES\n",
    "gres": "Name=gpu File=/dev/nvidia[0-3]\n",
}
NO_MEMORY = {"SelectTypeParameters": "CR_Core", "DefMemPerCPU": None}
LINEAR = {"SelectType": "select/linear", "SelectTypeParameters": None, "DefMemPerCPU": None}
LINEAR |= {"GresTypes": "gpu", "AccountingStorageTRES": "gres/gpu"}  # it cannot share a GPU
VARIANTS = {
    "workstation": ONE_NODE | NO_ACCOUNTING | NO_MEMORY,
    "no-gpus": ONE_NODE | NO_GPU_TRES,
    "no-accounting": UNTYPED_GPUS | NO_ACCOUNTING,
    "untracked-gpus": UNTYPED_GPUS | NO_GPU_TRES,
    "linear": UNTYPED_GPUS | LINEAR,
    "private-jobs": UNTYPED_GPUS | {"PrivateData": "accounts,events,jobs,reservations,usage,users"},
    "private-nodes": UNTYPED_GPUS | {"PrivateData": "nodes"},
    "private-partitions": UNTYPED_GPUS | {"PrivateData": "partitions"},
    "private-all": UNTYPED_GPUS | {"PrivateData": "jobs,nodes,partitions,reservations,usage"},
}
TABS = ("", "nodes/", "partitions/", "reservations/", "allocations/", "trends/")
PAGES = [
    *("/", "/jobs/?who=all", "/fit/", "/fit/?cpus=2&time=1h"),
    *("/admin/", "/admin/?period=1d", "/admin/outages/", "/admin/stuck/"),
    *(f"/clusters/lab/{tab}" for tab in TABS),
]
NO_FIGURE = re.compile(r"\b0 of 0\b|\b0 MiB of 0\b|\b0 nodes\b")


@pytest.fixture
def browser_context_args(browser_context_args):
    return {**browser_context_args, "timezone_id": VIEWER_ZONE}


@pytest.fixture(params=VARIANTS)
def variant(request):
    return VARIANTS[request.param]


@pytest.fixture
def other(version, worker_id, variant):
    with Lab(f"{version}-variant{worker_id}").started() as lab:
        yield reconfigure(lab, zone=CLUSTER_ZONE, **variant)


def start(lab, user, *options):
    job_id = lab.submit(user, "--time=60", *options)
    eventually(lambda: lab.state_of(job_id) == "RUNNING")
    return job_id


def fill(lab, variant):
    """Returns Carol's running job and her waiting one. Her GPUs are not the node's first."""
    if "gres" not in variant:
        start(lab, "bob", "-c2")
        return start(lab, "carol", "-c2"), lab.submit("carol", "--time=60", "-c8")
    start(lab, "bob", "-wgpu02", "--exclusive")
    if "SelectType" in variant:
        mine = start(lab, "carol", "--gres=gpu:2")
    else:
        with lab.running_job("bob", "--time=60", "--gres=gpu:1"):
            mine = start(lab, "carol", "--gres=gpu:2")
    return mine, lab.submit("carol", "--time=60", "--gres=gpu:4")


def assert_agrees(instance, lab, private):
    instance.output("collect")
    slurms, jobs = oracle.slurms_view(lab), instance.show("jobs")
    theirs = {
        int(job_id): job
        for job_id, job in slurms["jobs"].items()
        if "jobs" not in private or job["user"] == "carol"
    }
    assert {job["job_id"]: job["state"] for job in jobs} == {
        job_id: job["state"] for job_id, job in theirs.items()
    }
    holders = {
        (node, index): int(job_id)
        for job_id, job in slurms["jobs"].items()
        for node, _, _, indices in job["placements"]
        for index in indices
    }
    for job in (job for job in jobs if job["state"] == "RUNNING"):
        if holders or not job["gpus"]:  # select/linear names no GPUs
            assert job["gpus"] == [*holders.values()].count(job["job_id"])
    nodes, figures = instance.show("nodes"), ("cpus", "cpus_allocated", "memory_allocated_mib")
    if "nodes" in private:
        assert nodes == []
        return
    assert {node["name"]: [node[key] for key in figures] for node in nodes} == {
        name: [node[key] for key in figures] for name, node in slurms["nodes"].items()
    }
    assert {
        (node["name"], gpu["index"]): gpu["job_id"]
        for node in nodes
        for gpu in node["gpus"]
        if gpu["status"] == "allocated"
    } == {gpu: job_id if job_id in theirs else None for gpu, job_id in holders.items()}


def assert_sound(page, url, variant):
    assert page.goto(url).status == 200
    expect(page.locator("main")).not_to_contain_text(re.compile("Asking Slurm|Reading it"))
    text = page.locator("main").inner_text()
    assert page.locator(".notice.bad").all_inner_texts() == []
    assert "could not be read" not in text
    assert not NO_FIGURE.search(text)
    assert "gres" in variant or "GPU" not in text
    for measured in page.locator("#load, #usage").all_inner_texts():
        text = text.replace(measured, "")
    assert "DefMemPerCPU" not in variant or not re.search(r"\b0 MiB|GiB (free|of)", text)


def test_it_works_there(page, instance, other, variant):
    private = variant.get("PrivateData", "").split(",")
    private += ["nodes"] if "partitions" in private else []
    instance.offer(need_program("redis-server"))
    instance.configure(other.over_ssh("carol")).env["TZ"] = SERVER_ZONE
    assert_agrees(instance, other, private)
    assert instance.output("doctor").endswith("Nothing to fix.\n")
    page.goto(instance.up().link)
    for path in PAGES:
        assert_sound(page, instance.url + path, variant)

    mine, waiting = fill(other, variant)
    eventually(lambda: other.run("squeue", "-h", "-j", str(waiting), "-o", "%r") != "None\n")
    assert_agrees(instance, other, private)
    jobs = {job["job_id"]: job for job in instance.show("jobs") if job["state"] == "RUNNING"}
    assert jobs[mine]["gpus"] == (2 if "gres" in variant else 0)
    if "SelectType" in variant:
        statuses = {gpu["status"] for node in instance.show("nodes") for gpu in node["gpus"]}
        assert statuses == {"stranded"}
    ends = {job_id: datetime.fromisoformat(job["ends_by"]) for job_id, job in jobs.items()}
    ends_by = ends[mine]
    assert abs(ends_by - datetime.now(UTC) - timedelta(hours=1)) < timedelta(minutes=5)
    why = json.loads(instance.output("why", str(waiting), "--json"))
    assert (why["reason"], why["will_start"]) in (("Resources", True), ("Resources", None))
    sees_places = "nodes" not in private
    if sees_places:
        there = (f"{end.astimezone(ZoneInfo(SERVER_ZONE)):%H:%M}" for end in ends.values())
        assert any(time in why["explanation"] for time in there)
    fits = json.loads(instance.output("fit", "--cpus=2", "--time=5", "--json"))
    knows_room = sees_places and "usage" not in private  # her account's budget may be used up
    assert any(one["fits_now"] for one in fits) == (knows_room and "SelectType" not in variant)
    assert not any(one["verdict"] == "never" for one in fits)

    node = "gpu01" if "gres" in variant else "cpu01"
    details = [f"jobs/{waiting}/"]
    details += [] if "nodes" in private else [f"nodes/{node}/"]
    details += [] if "partitions" in private else ["partitions/main/"]
    for path in (*PAGES, *(f"/clusters/lab/{one}" for one in (*details, f"jobs/{mine}/"))):
        assert_sound(page, instance.url + path, variant)
    here = f"{ends_by.astimezone(ZoneInfo(VIEWER_ZONE)):%H:%M}"
    expect(page.locator("main")).to_contain_text(here)

    other.run("scancel", str(mine), str(waiting))
    page.goto(f"{instance.url}/benchmarks/node-check/?seconds=1&disk=16M")
    if "partitions" in private:
        expect(page.locator("#preview")).to_contain_text("keeps its partitions private")
        return
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#run-state")).to_have_text("Succeeded", timeout=120_000)
    expect(page.locator("#figures b")).to_have_count(5)
