"""Clusters that are set up otherwise than the lab usually is."""

import csv
import io
import time
from functools import partial

import pytest

from tests.support.lab import Lab
from tests.support.machine import eventually
from tests.support.variants import NO_ACCOUNTING, reconfigure


@pytest.fixture
def site(version):
    """A function that starts a lab of its own, and changes its slurm.conf."""
    with Lab(f"{version}-testsite").started() as lab:
        yield partial(reconfigure, lab)


def listed(instance):
    text = instance.get("/jobs.csv?who=all&sort=submitted&columns=name&columns=state&columns=gpus")
    return [(row["name"], row["state"], row["gpus"]) for row in csv.DictReader(io.StringIO(text))]


def forgotten(lab):
    eventually(lambda: not lab.run("squeue", "-h", "-t", "all").strip(), 90)


def test_history_holds_what_the_controller_forgot_before_we_came(site, instance):
    lab = site(MinJobAge=2)
    lab.submit("carol", "-J", "a|b\nc", "-p", "gpu", "--gres=gpu:2", body="exit 3")
    lab.submit("bob", "-J", "not mine", body="true")
    forgotten(lab)
    instance.configure(lab.over_ssh("carol")).output("collect")
    assert listed(instance.up()) == [("a|b\nc", "FAILED", "2")]


@pytest.mark.long
def test_a_resized_job_counts_once_before_and_after_the_controller_forgets_it(site, instance):
    lab = site()
    instance.configure(lab.over_ssh("carol")).up()

    def states():
        instance.output("collect")
        return [state for _, state, _ in listed(instance)]

    with lab.running_job("carol", "-N2") as job_id:
        assert states() == ["RUNNING"]
        time.sleep(2)  # Accounting tells the parts apart by their submit time, in seconds.
        lab.run("scontrol", "update", f"jobid={job_id}", "numnodes=1")
    parts = ("sacct", "-DXn", "-j", str(job_id), "-o", "state%20")
    eventually(lambda: lab.run(*parts).split()[:2] == ["RESIZING", "CANCELLED"])
    assert [states(), states()] == [["CANCELLED"]] * 2
    site(MinJobAge=2)
    forgotten(lab)
    eventually(lambda: states() == ["WAS_RESIZED", "CANCELLED"], 60)


def test_no_accounting_no_topology_and_private_jobs(site, instance):
    lab = site(**NO_ACCOUNTING, TopologyPlugin=None, PrivateData="jobs,usage")
    instance.configure(lab.over_ssh("carol"))
    gpus = ("-p", "gpu", "-w", "gpu01", "--gres=gpu:h100:2")
    with lab.running_job("bob", *gpus), lab.running_job("carol", "-J", "mine", *gpus):
        assert "could not" not in instance.command("collect").stderr
        instance.output("collect")
        page = instance.up().get("/clusters/lab/?group=switch")
        assert listed(instance) == [("mine", "RUNNING", "2")]
    assert (page.count('"cell mine tip"'), page.count('"cell others tip"')) == (2, 2)
    assert "On no switch" in page
    assert "no accounting database" in instance.get("/clusters/lab/allocations/")
