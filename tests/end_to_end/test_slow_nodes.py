"""Searches for a slow node on real Slurm. The long ones need an otherwise idle machine."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browsing import await_preview, flaws
from tests.support.lab import Lab
from tests.support.machine import eventually

THROTTLE = Path(__file__).parents[1] / "support" / "throttle.py"
FOURTH_NODE = """
mkdir -p /lab/spool/cpu04
unshare --uts sh -c 'echo cpu04 > /proc/sys/kernel/hostname && exec slurmd -N cpu04' &> /dev/null
scontrol update 'nodename=cpu[03-04]' state=resume
"""
# A pair goes at its slower node's pace. It mostly sleeps, or the two would fight for cores.
TICKING = """python3 -c '
import time
ticks, end = 0, time.time() + 2
while time.time() < end:
    time.sleep(0.005)
    ticks += 1
print("ticks:", ticks)
'"""


@pytest.fixture(scope="module")
def four_alike(version):
    with Lab(f"{version}-testslow").started() as lab:
        lab.run("bash", "-e", stdin=FOURTH_NODE)
        eventually(lambda: lab.run("sinfo", "-hp", "cpu", "-o", "%D %t").split() == ["4", "idle"])
        yield lab


@pytest.fixture(scope="module")
def alices(four_alike, ready_to_submit):
    return ready_to_submit(four_alike.over_ssh("alice"))


@contextlib.contextmanager
def throttled(lab, node, program):
    switch = lab.state / "home" / "alice" / "throttling"
    switch.touch()
    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(
            lab.run, "python3", "-", node, program, switch, stdin=THROTTLE.read_text()
        )
        try:
            yield
        finally:
            switch.unlink()
            watcher.result()


def search(page, go, alices):
    go("/clusters/lab/nodes/?partition=cpu")
    page.get_by_role("link", name="Find slow nodes").click()
    page.get_by_label("CPUs", exact=True).fill("1")
    page.get_by_label("Disk test file").fill("8 MB")
    page.get_by_label("Runs at a time").fill("1")
    expect(page.locator("#script")).to_contain_text("disk_mib=8")
    expect(page.locator("#outline")).to_contain_text("cpu[01-04]")
    return blamed(page, alices, 4)


def blamed(page, alices, count):
    await_preview(page)
    page.get_by_role("button", name=f"Submit {count} runs").click()
    expect(page.locator("#sweep-state")).to_have_text("Finished", timeout=600_000)
    runs = json.loads(alices.get(page.get_by_role("link", name="JSON").get_attribute("href")))
    print(page.locator("#verdict").inner_text(), page.locator(".kind .panel-head").inner_text())
    print([(run["nodelist"], next(iter(run["figures"].values()), None)) for run in runs])
    assert {run["state"] for run in runs} == {"succeeded"}
    return page.locator("tr:has(.verdict:is(.speed-slow, .speed-failing)) th").all_inner_texts()


@pytest.mark.long
def test_a_throttled_node_is_found_and_no_other(page, go, alices, four_alike):
    with throttled(four_alike, "cpu02", "node_check.py"):
        assert search(page, go, alices) == ["cpu02"]
    assert flaws(page) == []
    page.get_by_role("link", name="See the map").click()
    expect(page.locator(".node:has(.cell.speed-slow) .name")).to_have_text(["cpu02"])


@pytest.mark.long
def test_a_control_run_blames_none(page, go, alices):
    assert search(page, go, alices) == []


@pytest.mark.long
def test_a_throttled_node_is_told_from_its_partners(page, go, alices, four_alike):
    go("/benchmarks/node-check/slow-nodes/?partition=cpu")
    page.get_by_role("button", name="Custom").click()
    page.get_by_label("Test them").select_option("In pairs")
    page.get_by_label("Commands, or a whole script", exact=True).fill(TICKING)
    page.get_by_label("once", exact=True).uncheck()
    page.get_by_label("in every task", exact=True).check()
    page.get_by_label("Metrics").fill(r"Ticks (min) = ticks: (\d+)")
    page.get_by_label("Runs at a time").fill("1")
    with throttled(four_alike, "cpu03", "ticks += 1"):
        assert blamed(page, alices, 6) == ["cpu03"]
    assert flaws(page) == []


def test_a_slow_node_stays_slow_when_a_clone_is_cancelled_early(page, go, alices):
    commands = 'if [ "$SLURMD_NODENAME" = cpu01 ]; then echo answer: 40; else echo answer: 100; fi'
    go("/benchmarks/custom/slow-nodes/?partition=cpu&concurrency=1")
    page.get_by_label("Commands, or a whole script", exact=True).fill(commands)
    expect(page.locator("#preview")).to_contain_text("answer: 40")
    assert blamed(page, alices, 4) == ["cpu01"]
    page.get_by_role("link", name="Clone").click()
    page.wait_for_load_state()
    await_preview(page)
    page.get_by_role("button", name="Submit 4 runs").click()
    expect(page.locator("#progress")).to_contain_text("Succeeded")
    page.get_by_role("button", name="Cancel", exact=True).click()
    page.get_by_role("button", name="Yes, cancel it").click()
    expect(page.locator("#sweep-state")).to_have_text("Cancelled")
    go("/clusters/lab/nodes/cpu01/")
    expect(page.locator("#speed .verdict").nth(0)).to_have_text("Slow")
    expect(page.locator("#speed .verdict").nth(1)).to_have_text("Cannot tell")
