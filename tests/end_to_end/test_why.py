"""Every pending job of the lab's workload, explained."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.browsing import flaws
from tests.support.machine import eventually

# By the job's name: whether it will start, and what its explanation holds. {name} is that job's id.
EXPECTED = {
    "array-throttled": (
        True,
        r"may run 2 at once, and runs 2\. .* job {array-throttled}_[01]",
    ),
    "pending-multi-partition": (True, r"needs 8 H100 on one node, and the most free is FREE H100"),
    "pending-held": (None, "until its owner releases it"),
    "pending-array-sparse": (None, "until its owner releases it"),
    "pending-admin-held": (None, "An administrator holds it"),
    "pending-dependency": (
        True,
        r"job {gpu-uneven-cpus} to succeed\. That is running, and ends by",
    ),
    "pending-never-satisfied": (False, "job {ends-failed} to succeed, which can no longer happen"),
    "pending-qos-user-limit": (
        True,
        "onegpu allows 1 GPU per user, with 1 in use by job {gpu-one}, and this asks for 1",
    ),
    "pending-qos-group-limit": (False, "QOS pool allows 2 H100 GPUs at once, and this asks for 3"),
    "pending-begin-time": (True, "may not start before"),
    "pending-licenses": (
        True,
        "needs 5 ansys licences, and 2 of 10 are free: job {licensed} holds 8",
    ),
    "pending-node-down": (False, r"needs cpu04, which is down \(PSU failed"),
    "pending-maintenance": (
        True,
        r"physics_course .* Maintenance .* limit of 9 d 2\d h would fit now; it has 13 d",
    ),
    "pending-partition-limit": (
        False,
        "Partition debug allows 30 min per job, and this asks for 2 h",
    ),
}


@pytest.fixture
def ask(lab, add_cluster, command, tmp_path_factory):
    backend = lab.backend("portal", tmp_path_factory.mktemp("s"))
    add_cluster("lab", backend)
    command("collect")
    yield lambda job_id: json.loads(command("why", str(job_id), "--json"))
    backend.disconnect()


def test_each_has_the_right_explanation_and_numbers(lab, ask):
    ids = {
        name: id_
        for id_, _, name in (
            line.split("\t") for line in (lab.state / "jobs.tsv").read_text().splitlines()
        )
    }
    used = re.findall(
        r"gpu:h100:(\d)", lab.run("sinfo", "-h", "-N", "-p", "h100", "-O", "GresUsed:60")
    )
    pending = lab.run("squeue", "-h", "-t", "pending", "-o", "%j").split()
    assert sorted(pending) == sorted(EXPECTED)
    for name, (will_start, pattern) in EXPECTED.items():
        answer = ask(ids[name])
        pattern = re.sub(r"\{([a-z-]+)\}", lambda found: ids[found[1]], pattern)
        pattern = pattern.replace("FREE", str(8 - min(map(int, used))))
        assert re.search(pattern, answer["explanation"]), answer
        assert answer["will_start"] is will_start, answer


def test_priority_factors_are_those_of_sprio(lab, ask, command):
    job_id = lab.id_of("pending-qos-user-limit")
    labels = ("Fair share", "QOS", "Partition", "Job size")

    def agree():
        command("collect")
        ours = ask(job_id)["priority_factors"]
        slurms = lab.run("sprio", "-h", "-j", str(job_id), "-o", "%F %Q %P %J").split()
        return ours and [ours[label] for label in labels] == list(map(int, slurms))

    eventually(agree, 90)  # fair share reaches a job's priority once a minute


def test_an_offered_change_lets_the_job_start(page, go, lab):
    job_id = lab.submit("alice", "-p", "debug", "-t", "2:00:00", "-J", "too-long", body="true")
    try:
        eventually(
            lambda: go(f"/clusters/lab/jobs/{job_id}/").ok and page.locator("#remedies").count(), 60
        )
        assert flaws(page) == []
        page.get_by_role("button", name="Lower its time limit to 30 min").click()
        assert flaws(page) == []
        page.get_by_role("button", name="No, go back").click()
        page.get_by_role("button", name="Lower its time limit to 30 min").click()
        page.get_by_role("button", name="Yes, change it").click()
        expect(page.locator("h1")).to_have_text("Change: done")
        eventually(lambda: lab.state_of(job_id) == "COMPLETED", 60)
    finally:
        lab.run("scancel", "--quiet", str(job_id))
