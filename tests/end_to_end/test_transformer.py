"""The transformer template really trains, from the form to the plot, on the lab's CPU nodes."""

import json
import os

import pytest
from playwright.sync_api import expect

from tests.support.browsing import await_preview, flaws
from tests.support.lab import Lab
from tests.support.machine import need

pytestmark = pytest.mark.long

SLOW = 900_000
TORCH = os.environ.get("NODEGLASS_TORCH", "")  # a folder that holds it, for the lab's Python
FORM = "/benchmarks/transformer/?partition=cpu"
TORCHRUN = f'#!/bin/sh\nPYTHONPATH={TORCH} exec python3 -m torch.distributed.run "$@"\n'
SOFTWARE = '[clusters.lab.benchmarks.templates.transformer]\nprogram_folder = "{tools}"\n'


@pytest.fixture(scope="module")
def idle(version):
    need(TORCH, "NODEGLASS_TORCH is not set")
    with Lab(f"{version}-testtransformer").started(share=TORCH) as lab:
        lab.tools = lab.state / "home" / "alice" / "tools"
        lab.tools.mkdir()
        (lab.tools / "torchrun").write_text(TORCHRUN)
        (lab.tools / "torchrun").chmod(0o755)
        tried = lab.run("sh", "-c", f"PYTHONPATH={TORCH} python3 -Bc 'import torch' 2>&1 || true")
        need("Error" not in tried, "NODEGLASS_TORCH does not suit the lab's Python")
        yield lab


@pytest.fixture(scope="module")
def alices(idle, ready_to_submit):
    return ready_to_submit(idle.over_ssh("alice") + SOFTWARE.format(tools=idle.tools))


def submit(page, alices, outcome, state="#run-state"):
    await_preview(page)
    page.get_by_role("button", name="Submit").click()
    expect(page.locator(state)).to_have_text(outcome, timeout=SLOW)
    return json.loads(alices.get(page.get_by_role("link", name="JSON").get_attribute("href")))


def test_the_defaults_work_and_write_nothing_outside_the_runs_folder(page, go, idle, alices):
    def files():
        found = idle.run("find", "/tmp", "/var/tmp", idle.tools.parent, "-xdev", "-user", "alice")
        return set(found.splitlines())

    go(FORM)
    before = files()
    (run,) = submit(page, alices, "Succeeded")
    new = files() - before
    (folder,) = (one.removesuffix("/train.py") for one in new if one.endswith("/train.py"))
    assert [one for one in new if not one.startswith(folder) and not folder.startswith(one)] == []
    assert run["figures"]["loss"] < 5
    assert "mfu_percent" not in run["figures"]


def test_every_split_runs_across_two_nodes_and_reaches_the_same_loss(page, go, alices):
    go(f"{FORM}&steps=2&warmup=1&global_batch=4&concurrency=1")
    page.get_by_label("Total GPUs").fill("4")
    page.get_by_label("Maximum ranks per node").fill("2")
    expect(page.locator("#count")).to_have_text("5 runs, 1 configuration refused")
    expect(page.locator("#refusals")).to_contain_text("A tensor group of 4 would span nodes")
    runs = submit(page, alices, "Finished", "#sweep-state")
    assert [(run["state"], run["nodelist"]) for run in runs] == [("succeeded", "cpu[01-02]")] * 5
    losses = [run["figures"]["loss"] for run in runs]
    assert losses == pytest.approx([losses[0]] * 5, abs=1e-4)
    expect(page.locator("#heat td a")).to_have_count(5)
    assert flaws(page) == []


def test_all_three_kinds_of_parallelism_run_together_across_two_nodes(page, go, alices):
    go(f"{FORM}&dp=2&tp=2&pp=2&max_ranks_per_node=4&steps=2&warmup=1&global_batch=4")
    (run,) = submit(page, alices, "Succeeded")
    assert run["nodelist"] == "cpu[01-02]"
    assert run["figures"]["tokens_per_s"] == pytest.approx(
        8 * run["figures"]["tokens_per_s_per_gpu"]
    )


def test_a_check_starts_pytorch(page, go, alices):
    go(FORM)
    page.get_by_role("button", name="Check").click()
    expect(page.locator(".check")).to_contain_text("The check found no problem.", timeout=SLOW)
    expect(page.locator(".check")).to_contain_text("starts under torchrun")


def test_a_missing_pytorch_is_named(page, go, alices):
    go(f"{FORM}&program_folder=/nowhere")
    await_preview(page)
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("main")).to_contain_text("torchrun was not found", timeout=SLOW)
