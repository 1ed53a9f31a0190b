"""Templates and sweeps that really run, from a browser, on a lab that is otherwise idle."""

import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browsing import await_preview, flaws
from tests.support.lab import Lab
from tests.support.machine import need

SLOW = 120_000
TORCH = os.environ.get("NODEGLASS_TORCH", "")  # a folder that holds it, for the lab's Python
SMALL = "exclusive=no&cpus_per_task=2&memory=1G"
SOFTWARE = """
[clusters.lab.benchmarks]
mpi = "pmix"
env = {{ OMPI_MCA_btl = "self,tcp", OMPI_MCA_btl_tcp_if_include = "lo", OMPI_MCA_pml = "ob1" }}
[clusters.lab.benchmarks.templates.training]
program_folder = "{tools}"
[clusters.lab.benchmarks.templates.torch-collectives]
program_folder = "{tools}/real"
"""


@pytest.fixture(scope="module")
def idle(version):
    with Lab(f"{version}-testsweeps").started(share=TORCH) as lab:
        tools = lab.state / "home" / "alice" / "tools"
        shutil.copytree(Path(__file__).parents[1] / "support" / "stand_ins", tools)
        (tools / "real").mkdir()
        real = f'#!/bin/sh\nPYTHONPATH={TORCH} exec python3 -m torch.distributed.run "$@"\n'
        (tools / "real" / "torchrun").write_text(real)
        for program in (tools / "torchrun", tools / "real" / "torchrun"):
            program.chmod(0o755)
        lab.tools = tools
        yield lab


@pytest.fixture(scope="module")
def alices(idle, ready_to_submit):
    return ready_to_submit(idle.over_ssh("alice") + SOFTWARE.format(tools=idle.tools))


def submit(page, outcome="Succeeded", state="#run-state"):
    await_preview(page)
    page.get_by_role("button", name="Submit").click()
    expect(page.locator(state)).to_have_text(outcome, timeout=SLOW)


def runs_of(page, alices):
    return json.loads(alices.get(page.get_by_role("link", name="JSON").get_attribute("href")))


def test_hpl_runs_across_two_nodes_through_hpcc(page, go, idle, alices):
    if idle.version != "24.11":
        pytest.skip("MPI across nodes works in the 24.11 lab alone")
    for _ in range(3):  # On a busy machine, Open MPI itself now and then crashes as it starts.
        go(f"/benchmarks/hpl/?{SMALL}&nodes=2&tasks_per_node=1&binary=hpcc&nb=64&memory_percent=1")
        page.get_by_label("Memory per node").fill("128 MB")
        expect(page.locator("#preview")).to_contain_text("576 N")
        submit(page, re.compile("Succeeded|Crashed"))
        if "(MPI_Init+" not in page.locator("#log").inner_text():
            break
    expect(page.locator("#run-state")).to_have_text("Succeeded")
    (run,) = runs_of(page, alices)
    logged = float(re.search(r"HPL_Tflops=(\S+)", page.locator("#log").inner_text())[1])
    assert run["nodelist"] == "cpu[01-02]"
    assert run["figures"]["gflops"] == pytest.approx(1000 * logged, rel=0.01)


def test_fio_sums_two_nodes_and_leaves_no_file(page, go, idle, alices):
    go(f"/benchmarks/fio/?{SMALL}&nodes=2&size=4M&numjobs=1&runtime=2s&directory=~")
    submit(page)
    (run,) = runs_of(page, alices)
    log = alices.get(f"/runs/{run['run_id']}/log.txt")
    each = [float(text) for text in re.findall(r'"iops" : ([1-9][\d.]*)', log)]
    assert len(each) == 2
    assert run["figures"]["iops"] == pytest.approx(sum(each))
    assert not list(idle.tools.parent.glob("nodeglass-fio-*"))


def test_a_custom_sweep_with_uploaded_files(page, go, alices, tmp_path):
    (tmp_path / "sum.sh").write_bytes(b'#!/bin/bash\r\necho "sum: $((A + B + BASE))"\r\n')
    go("/benchmarks/custom/?repeats=2&concurrency=8")
    page.get_by_label("Commands, or a whole script", exact=True).fill(
        'test "$A$B" != 220\n./sum.sh'
    )
    page.get_by_label("Choose files").set_input_files(tmp_path / "sum.sh")
    expect(page.locator(".chosen-files")).to_contain_text("sum.sh")
    page.get_by_label("Setup commands", exact=True).fill("export BASE=100")
    page.get_by_label("Metrics").fill(r"Sum [units] = sum: (\S+)")
    page.get_by_label("Environment variables").fill("A={1,2}\nB={10,20}")
    expect(page.locator("#count")).to_have_text("8 runs of 4 configurations")
    submit(page, "Finished", "#sweep-state")
    assert page.locator("#heat td a").all_inner_texts() == ["111", "112", "121", "Crashed"]
    assert flaws(page) == []


def check_training(page, go, alices, more=""):
    go(f"/benchmarks/training/?partition=gpu&gpu_model=h100&steps=6&nanotron=other&{more}")
    page.get_by_label("Data parallel").fill("3")
    page.get_by_label("Tensor parallel").fill("1, 4, 16")
    expect(page.locator("#count")).to_have_text("1 run, 2 configurations refused")
    expect(page.locator("#refusals")).to_contain_text("has 2 nodes with 4 H100")
    page.get_by_label("Tensor parallel").fill("1, 2")
    page.get_by_label("Pipeline parallel").fill("2")
    expect(page.locator("#count")).to_have_text("2 runs")
    submit(page, "Finished", "#sweep-state")
    for run, nodes in zip(runs_of(page, alices), (1, 2), strict=True):
        log = alices.get(f"/runs/{run['run_id']}/log.txt")
        placed = re.findall(r"placed (\d+) (\d+) (\S+) (\S+)", log)
        assert (run["state"], run["gpu_model"]) == ("succeeded", "h100"), log
        assert sorted(int(rank) for rank, *_ in placed) == list(range(6 * nodes))
        assert list(Counter(node for _, _, node, _ in placed).values()) == [6] * nodes
        assert len({(node, local) for _, local, node, _ in placed}) == 6 * nodes
        assert all(int(local) < len(gpus.split(",")) for _, local, _, gpus in placed)
        assert run["figures"]["tokens_per_s_per_gpu"] == 3 * 2 * 8 * 4096 // (6 * nodes)


def test_a_training_sweep_starts_the_right_ranks_on_the_right_nodes(page, go, alices):
    check_training(page, go, alices)


@pytest.mark.long
def test_real_torchrun_starts_the_same_ranks(page, go, idle, alices):
    need(TORCH, "NODEGLASS_TORCH is not set")
    check_training(page, go, alices, f"torchrun={idle.tools}/real/torchrun")


@pytest.mark.long
def test_every_collective_runs_by_gloo_on_two_nodes(page, go, alices):
    need(TORCH, "NODEGLASS_TORCH is not set")
    go(f"/benchmarks/torch-collectives/?{SMALL}&partition=cpu&max_size=1M&concurrency=1")
    for box in page.locator("#field-collective [type=checkbox]").all():
        box.check()
    page.get_by_role("button", name="Submit 5 runs").click()
    expect(page.locator("#sweep-state")).to_have_text("Finished", timeout=5 * SLOW)
    runs = runs_of(page, alices)
    assert [(run["state"], run["nodelist"]) for run in runs] == [("succeeded", "cpu[01-02]")] * 5
    assert min(run["figures"]["busbw_gb_s"] for run in runs) > 0


@pytest.mark.parametrize("count", [6, pytest.param(50, marks=pytest.mark.long)])
def test_a_sweep_under_a_submit_limit_survives_a_restart(page, go, idle, alices, count):
    typed = f"commands=echo answer: $N&variables=N={{1..{count}}}"
    go(f"/benchmarks/custom/?qos=short&concurrency=10&{typed}")
    expect(page.locator("#clashes")).to_contain_text("2 queued jobs per user")
    before = set(idle.run("squeue", "-h", "-t", "all", "-o", "%i").split())
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#progress")).to_contain_text("Succeeded", timeout=SLOW)
    path = page.url.removeprefix(alices.url)
    alices.stop()
    page.goto(alices.up().link)
    page.goto(alices.url + path)
    expect(page.locator("#sweep-state")).to_have_text("Finished", timeout=count * 20_000)
    runs = runs_of(page, alices)
    jobs = set(idle.run("squeue", "-h", "-t", "all", "-o", "%i").split()) - before
    assert [run["figures"] for run in runs] == [{"answer": n + 1} for n in range(count)]
    assert jobs == {str(run["job_id"]) for run in runs}
    assert "submit limit" not in (idle.state / "log" / "slurmctld.log").read_text().lower()


SUITE = """title = "Burn-in"
[[tests]]
title = "Answers"
template = "custom"
parameters = { commands = 'echo "answer: $([ $SLURMD_NODENAME = cpu01 ] && echo 40 || echo 99)"' }
targets = ["answer >= 50"]
"""


def test_a_suite_fails_the_node_that_misses_its_target_and_reports_it(page, go, alices, tmp_path):
    (alices.home / "suites").mkdir(exist_ok=True)
    (alices.home / "suites" / "burn-in.toml").write_text(SUITE)
    go("/benchmarks/")
    page.get_by_role("link", name="Burn-in").click()
    page.get_by_label("Partition").select_option("cpu")
    page.get_by_role("textbox", name="Nodes").fill("cpu[01-02]")
    expect(page.locator("#count")).to_have_text("2 runs on 2 nodes")
    await_preview(page)
    page.get_by_role("button", name="Submit").click()
    verdict = "cpu01 failed. 1 of 2 nodes passed every test."
    expect(page.locator("#verdict strong")).to_have_text(verdict, timeout=SLOW)
    assert flaws(page) == []
    (report := tmp_path / "report.html").write_text(
        alices.get(page.locator("#report").get_attribute("href"))
    )
    page.get_by_role("link", name="See the cluster’s map").click()
    expect(page.locator(".node:has(.cell.speed-missed) .name")).to_have_text(["cpu01"])
    page.goto(report.as_uri())
    expect(page.locator("main")).to_contain_text("Answer is 40, which misses the target of 50.")
    expect(page.locator("main")).to_contain_text(os.uname().release)
    assert page.locator("table.points td").first.bounding_box()["width"] > 30
