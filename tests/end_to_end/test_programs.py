"""Each template runs its real program over each of its choices, through `submit` and the lab.

NODEGLASS_PROGRAMS names a folder with xhpl, ior, stream, osu_* and nccl-tests' *_perf, built so
that they run in the 24.11 lab. The folder above it is shared too, for their libraries.
"""

import json
import os
import re
from pathlib import Path

import pytest

from tests.support.lab import Lab
from tests.support.machine import eventually, need
from tests.support.templates import BUILT_IN

pytestmark = pytest.mark.long

PROGRAMS = os.environ.get("NODEGLASS_PROGRAMS", "")
SMALL = {"exclusive": False, "cpus_per_task": 2, "memory": "1G", "nodes": 2}
SOFTWARE = f"""
[clusters.lab.benchmarks]
mpi = "pmix"
program_folder = "{PROGRAMS}"
programs = {{ fio = "/usr/bin/fio", hpcc = "/usr/bin/hpcc" }}
[clusters.lab.benchmarks.env]
OMPI_MCA_btl = "self,tcp"
OMPI_MCA_btl_tcp_if_include = "lo"
OMPI_MCA_pml = "ob1"
OMPI_MCA_mpi_yield_when_idle = "1"
"""
ENDS = ("succeeded", "failed", "invalid", "refused", "cancelled", "unknown")
HPL = {"tasks_per_node": 1, "n": 256, "nb": 32}
IOR = {"tasks_per_node": 2, "block_size": "4M", "iterations": 2}
OSU = {"max_size": "16K", "iterations": 5}
FIO = {"size": "4M", "numjobs": 2, "runtime": "2s"}


@pytest.fixture(scope="module")
def idle(version):
    need(PROGRAMS, "NODEGLASS_PROGRAMS is not set")
    if version != "24.11":
        pytest.skip("MPI across nodes works in the 24.11 lab alone")
    with Lab(f"{version}-testprograms").started(share=str(Path(PROGRAMS).parent)) as lab:
        yield lab


@pytest.fixture(scope="module")
def alices(idle, ready_to_submit):
    return ready_to_submit(idle.over_ssh("alice") + SOFTWARE)


@pytest.fixture
def submit(alices, tmp_path):
    """Sends a sweep, and returns a function that lists its runs."""

    def send(template, partition="cpu", **typed):
        own = BUILT_IN[template].spec.parameters
        parameters = {name: value for name, value in SMALL.items() if name in own} | typed
        body = {"template": template, "partition": partition, "parameters": parameters}
        (file := tmp_path / "sweep.yaml").write_text(json.dumps(body | {"concurrency": 6}))
        made = json.loads(alices.output("submit", file, "--json"))
        assert not made["refused_points"]
        return made["id"]

    return send


@pytest.fixture
def ended(alices):
    """Waits for a sweep, and returns its runs, each with its log and its message."""

    def runs_of(sweep):
        listed = json.loads(alices.get(f"/api/v1/runs?sweep={sweep}"))["items"]
        return all(run["state"] in ENDS for run in listed) and listed

    def wait(sweep):
        runs = eventually(lambda: runs_of(sweep), 900)
        return [run | {"log": alices.get(f"/runs/{run['id']}/log.txt")} for run in runs]

    return wait


@pytest.fixture
def measured(submit, ended):
    """Runs a sweep of which every run must succeed."""

    def run(template, count, **typed):
        runs = ended(submit(template, **typed))
        assert [(one["state"], one["message"] or "") for one in runs] == [("succeeded", "")] * count
        return runs

    return run


def choices(template, name):
    return list(BUILT_IN[template].spec.parameters[name].choices)


def numbers(pattern, run):
    return [float(text) for text in re.findall(pattern, run["log"], re.MULTILINE)]


def scratch_folders(idle):
    return idle.run("find", "/tmp", str(idle.state / "home"), "-regex", r".*/nodeglass-[fi]..-.*")


def test_every_osu_test_reports_what_it_printed(measured):
    for run in measured("osu", 18, test=choices("osu", "test"), validate=[False, True], **OSU):
        if run["parameters"]["test"] == "barrier":
            assert [run["figures"]["latency_us"]] == numbers(r"^ +([\d.]+)$", run)
            continue
        column = numbers(r"^\d+ +([\d.]+)", run)
        assert len(column) == 12
        if "bw" in run["parameters"]["test"]:
            assert run["figures"]["bandwidth_mb_s"] == max(column)
        else:
            assert run["figures"]["latency_us"] == column[0]
        assert "OSU" in run["versions"]
        assert ("Pass" in run["log"]) == run["parameters"]["validate"]


def test_osu_collectives_take_an_odd_number_of_ranks_and_odd_sizes(measured):
    typed = {"nodes": 1, "tasks_per_node": 3, "min_size": [1, 12], "max_size": 1000}
    measured("osu", 4, test=["allreduce", "alltoall"], iterations=2, **typed)


def test_osu_built_without_cuda_says_so(submit, ended):
    typed = {"buffers": "cuda", "gpus_per_node": 1, "test": ["bw", "allreduce"]}
    for run in ended(submit("osu", "gpu", **typed, **OSU)):
        assert (run["cause"], "--enable-cuda" in run["message"]) == ("config_error", True)


def test_xhpl_and_hpcc_solve_across_two_nodes(measured):
    for run in measured("hpl", 4, binary=choices("hpl", "binary"), p=[1, 2], **HPL):
        assert [run["figures"]["gflops"]] == numbers(r"^WR\w+ .* (\S+)\s*$", run)


def test_hpl_sizes_itself_from_the_memory(measured):
    (run,) = measured("hpl", 1, tasks_per_node=1, memory="256M", memory_percent=10)
    assert numbers(r"^WR\w+ +(\d+)", run) == [2496]


def test_ior_runs_each_interface_and_phase(measured, idle):
    typed = {name: choices("ior", name) for name in ("api", "phases")}
    for run in measured("ior", 8, file_per_rank=[True, False], directory="/tmp", **typed, **IOR):
        assert run["figures"]["write_mib_s"] == numbers(r"^write +([\d.]+)", run)[-1]
        assert ("read_mib_s" in run["figures"]) == (run["parameters"]["phases"] != "write")
    assert not scratch_folders(idle)


def test_fio_runs_each_pattern_with_each_engine_on_both_nodes_at_once(measured, idle):
    typed = {name: choices("fio", name) for name in ("rw", "ioengine")}
    for run in measured("fio", 18, **typed, **FIO):
        first, second = numbers(r'"job_start" : (\d+)', run)
        assert abs(first - second) <= 1000
        assert run["figures"]["iops"] == pytest.approx(sum(numbers(r'"iops" : ([\d.]+)', run)))
    assert not scratch_folders(idle)


@pytest.mark.parametrize("cause", ["cancelled", "time_limit"])
@pytest.mark.parametrize(
    ("template", "typed"),
    [("fio", FIO | {"runtime": "5m"}), ("ior", IOR | {"iterations": 1000, "segments": 32})],
)
def test_a_run_that_slurm_stops_removes_its_files(submit, ended, idle, template, typed, cause):
    sweep = submit(template, directory="/tmp", **typed)
    eventually(lambda: re.search(r"nodeglass-.*/", scratch_folders(idle)), 120)
    (job,) = idle.run("squeue", "-h", "-o", "%i").split()
    if cause == "cancelled":
        idle.run("scancel", job)
    else:
        idle.run("scontrol", "update", f"JobId={job}", "EndTime=now+2")
    assert [run["cause"] or run["state"] for run in ended(sweep)] == [cause]
    eventually(lambda: not scratch_folders(idle))


def test_stream_measures_each_of_two_nodes(measured):
    (run,) = measured("stream", 1)
    each = numbers(r"Triad: +([\d.]+)", run)
    assert len(each) == 2
    assert run["figures"]["slowest_triad_mb_s"] == min(each)


def test_node_check_runs_with_its_defaults(measured):
    (run,) = measured("node-check", 1, cpus_per_task=None, memory=None)
    assert len(run["figures"]) == 5


@pytest.mark.parametrize(
    ("template", "typed"),
    [("osu", OSU | {"test": ["latency", "allreduce"]}), ("hpl", HPL), ("ior", IOR)],
)
def test_ranks_without_an_mpi_plugin_are_a_bad_setup(submit, ended, template, typed):
    for run in ended(submit(template, mpi="none", **typed)):
        assert (run["cause"], run["figures"]) == ("config_error", {})
        assert "ranks ran alone" in run["message"]


def test_nccl_tests_accepts_the_options_and_then_finds_no_driver(submit, ended):
    """The lab has no GPU, so this is as far as the program gets."""
    each_collective = {"collective": choices("nccl-tests", "collective")}
    each_type = {"datatype": choices("nccl-tests", "datatype")}
    for typed in (each_collective, each_type):
        for run in ended(submit("nccl-tests", "h100", gpus_per_node=2, **typed)):
            settings = "nGpus 1 minBytes 8 maxBytes 8589934592 step: 2(factor) warmup iters: 5"
            assert run["log"].count(settings) == 1, "only rank 0 of one MPI job prints it"
            assert "invalid" not in run["log"].lower()
            assert (run["cause"], "no NVIDIA driver" in run["message"]) == ("config_error", True)
