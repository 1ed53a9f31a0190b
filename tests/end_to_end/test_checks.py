"""A check that really runs, from the form of a benchmark."""

import contextlib

import pytest
from playwright.sync_api import expect

from portal.client import checks
from portal.client.session import Session
from tests.support.browsing import flaws

LOOPBACK = "OMPI_MCA_btl=self,tcp%0AOMPI_MCA_btl_tcp_if_include=lo%0AOMPI_MCA_pml=ob1"
HPL = f"/benchmarks/hpl/?partition=debug&binary=hpcc&tasks_per_node=2&mpi=none&variables={LOOPBACK}"


def test_a_check_names_the_mpi_plugin_that_works(page, go, lab):
    if lab.version != "24.11":
        pytest.skip("MPI works in the 24.11 lab alone")
    jobs_before = lab.run("squeue", "-h", "-t", "all", "-o", "%j").count("hpl-")
    go(HPL)
    page.get_by_role("button", name="Check").dblclick()
    findings = page.locator(".check li")
    expect(page.locator(".check")).to_contain_text("The check found 1 problem.")
    expect(findings).to_contain_text(["They join under pmix", "hpcc is at /usr/bin/hpcc"])
    assert flaws(page) == []
    page.get_by_label("MPI plugin").fill("")
    expect(page.locator("#check-outdated")).to_be_visible()
    page.get_by_label("MPI plugin").fill("none")
    expect(findings).to_have_count(2)
    page.get_by_role("link", name="See its log").click()
    expect(page.locator("#check li")).to_have_count(2)
    page.go_back()
    expect(findings).to_have_count(2)
    assert lab.run("squeue", "-h", "-t", "all", "-o", "%j").count("hpl-") == jobs_before + 1


@pytest.mark.long
def test_a_program_checks_a_sweep(alices):
    body = {"template": "fio", "partition": "debug", "parameters": {"directory": "/etc"}}
    token = alices.link.rpartition("token=")[2]
    with contextlib.closing(Session(alices.url, token, print)) as api:
        check = checks.run(api, body, "a key", print)
    assert check["outcome"] == "failed"
    assert checks.lines(check)[0].startswith("Problem    /etc is not writable for you.")
