"""From the login link to a benchmark's figures, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browsing import await_preview
from tests.support.machine import eventually, need_program

SLOW = 90_000


def open_form(page, instance):
    eventually(lambda: "#SBATCH --partition" in instance.get("/benchmarks/node-check/"))
    page.get_by_role("link", name="Benchmarks").click()
    page.get_by_role("link", name="Node check").first.click()
    page.get_by_label("Seconds per test").fill("1")
    page.get_by_label("Disk test file").fill("16 mb")
    expect(page.locator("#script")).to_contain_text("disk_mib=16")


def assert_measured(page):
    expect(page.locator("#run-state")).to_have_text("Succeeded", timeout=SLOW)
    shown = [float(text.replace(",", "")) for text in page.locator("#figures b").all_inner_texts()]
    logged = re.findall(r": ([\d.]+) [MG]B/s", page.locator("#log").inner_text())
    assert len(shown) == 5
    assert min(shown) > 0
    assert shown == pytest.approx([float(text) for text in logged], rel=0.01)


def node_checks(lab):
    lines = lab.run("squeue", "-h", "-t", "all", "-o", "%i %u %j").splitlines()
    return {tuple(line.split()[:2]) for line in lines if " node-check-" in line}


@pytest.mark.parametrize("broker", ["redis", pytest.param("sqlite", marks=pytest.mark.long)])
def test_log_in_see_the_map_change_and_run_a_benchmark(page, instance, lab, broker):
    if broker == "redis":
        instance.offer(need_program("redis-server"))
    instance.configure(lab.over_ssh("carol")).up()
    page.goto(instance.link)
    page.get_by_role("link", name="lab", exact=True).click()
    node = page.locator("#node-gpu04")
    expect(node.locator(".cell.usable")).to_have_count(2, timeout=SLOW)
    with lab.running_job("carol", "-p", "gpu", "--gres=gpu:v100:1"):
        expect(node.locator(".cell.mine")).to_have_count(1, timeout=SLOW)
        expect(node.locator(".cell.usable")).to_have_count(1)

    before = node_checks(lab)
    open_form(page, instance)
    assert page.get_by_label("Partition", exact=True).locator("option").all_inner_texts() == [
        "cpu",
        "cloud",
        "debug",
        "gpu",
    ]
    page.get_by_role("button", name="Submit").dblclick()
    assert_measured(page)
    assert node_checks(lab) - before == {(page.locator("#job-id").inner_text(), "carol")}


def test_a_refusal_comes_back_to_the_form_and_a_run_can_be_cancelled(page, instance, lab):
    instance.use_lab(lab.locally("carol")).up()
    page.goto(instance.link)
    open_form(page, instance)
    page.get_by_text("Placement").click()
    page.get_by_label("Reservation").fill("quantum")  # It may be new, so only Slurm refuses it.
    await_preview(page)
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("main").get_by_role("alert")).to_contain_text(
        "Requested reservation is invalid", timeout=SLOW
    )
    expect(page.get_by_label("Reservation")).to_have_value("quantum")

    page.get_by_label("Reservation").fill("")
    page.get_by_label("Seconds per test").fill("60")
    await_preview(page)
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#log")).to_contain_text("using: 2 CPUs", timeout=SLOW)
    page.get_by_role("button", name="Cancel run").click()
    page.get_by_role("button", name="Yes, cancel it").click()
    expect(page.locator("#run-state")).to_have_text("Cancelled", timeout=SLOW)
    assert lab.state_of(page.locator("#job-id").inner_text()) == "CANCELLED"


def test_an_sbatch_that_times_out_makes_one_job(page, instance, lab):
    instance.configure(lab.over_ssh("carol")).up()
    page.goto(instance.link)
    open_form(page, instance)
    before = node_checks(lab)
    with lab.outage("pause"):
        page.get_by_role("button", name="Submit").click()
        expect(page.get_by_text("Slurm did not confirm it")).to_be_visible(timeout=SLOW)
    assert_measured(page)
    assert len(node_checks(lab) - before) == 1


@pytest.mark.long
def test_the_demo_really_measures_this_machine(page, instance):
    instance.up()
    page.goto(instance.link)
    open_form(page, instance)
    page.get_by_role("button", name="Submit").click()
    assert_measured(page)
    expect(page.get_by_text("measures, your own machine")).to_be_visible()
