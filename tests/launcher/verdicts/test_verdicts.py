import subprocess
from dataclasses import asdict
from pathlib import Path

import pytest

from launcher.core import log_markers, targets
from launcher.logs import gpus, links
from launcher.logs.log import Log
from launcher.logs.readers.common import size_curve
from launcher.models import Run, Sweep
from launcher.results import baselines, system
from launcher.verdicts import anomalies, ceilings
from tests.support.collectives import NDR, nccl_log
from tests.support.pages import Page

MIB = 1 << 20


@pytest.fixture
def judged(web):
    return lambda: Page(web.get(Sweep.objects.first().get_absolute_url())).text("#judged")


@pytest.fixture
def nccl(post, slurm, tick, end, judged):
    def running(typed=None, **how):
        for name in ("n1", "n2"):
            slurm.add_node(name, gpus=8)
        post("nccl-tests", **{"max_size": "8G", **(typed or {})})
        tick()
        end(lambda run: nccl_log(run, **how), nodelist=f"n[1-{Run.objects.get().values['nodes']}]")
        tick()
        return judged()

    return running


@pytest.mark.parametrize(
    ("typed", "how", "said"),
    [
        (
            {},
            {"busbw": 182, "network": "Socket"},
            "Doubtful: 182 GB/s is 46% of what 8 × 400 Gb/s InfiniBand allows; "
            "NCCL used sockets, not InfiniBand.",
        ),
        ({}, {}, "Good: 380 GB/s is 95% of what 8 × 400 Gb/s InfiniBand allows."),
        ({}, {"busbw": 470}, "allows; a tree or reduction in the switches can do that."),
        (
            {},
            {"busbw": 2.9, "links": 0, "network": "Socket"},
            "93% of what 25 Gb/s Ethernet allows.",
        ),
        (
            {"nodes": 1},
            {"network": "Socket"},
            "Good: 380 GB/s is 84% of what NVLink at 450 GB/s allows.",
        ),
        ({"max_size": "1M"}, {"busbw": 20}, "Not judged: 20 GB/s is 5% of"),
        ({"nodes": 1}, {"gpu": "NVIDIA H100 PCIe"}, "There is no target"),
        ({"gpus_per_node": 2}, {"busbw": 90}, "There is no target"),
        (
            {targets.FIELD: "bus bandwidth >= 80% of peak"},
            {"busbw": 319.9},
            "is 320 GB/s, 79.975% of what 8 × 400 Gb/s InfiniBand allows, which misses the target",
        ),
        (
            {targets.FIELD: "bus bandwidth >= 80% of peak"},
            {"gpu": "NVIDIA H100 PCIe"},
            "No peak is known for Bus bandwidth here, so its target was not checked.",
        ),
        (
            {"max_size": "64M", "min_size": "1M"},
            {"curve": lambda size: 9 if size <= 8 * MIB else 0.9},
            "collapses from 9 GB/s at 1 MiB to 0.9 GB/s at 16 MiB.",
        ),
    ],
)
def test_a_collective_is_set_against_its_hardware(nccl, typed, how, said):
    assert said in nccl(typed, **how)


def test_a_run_records_its_software_and_a_sweep_names_its_place(nccl, web):
    nccl()
    run = Run.objects.get()
    assert system.versions(run) == {
        "Kernel": "6.8.0-45",
        "GPU driver": "550.54.15",
        "NCCL": "2.21.5",
        "CUDA of NCCL": "12.5",
        "Slurm": run.cluster.version,
    }
    places = Page(web.get(run.sweep.get_absolute_url())).text("#places")
    assert places == "alpha, partition main (NVIDIA H100 80GB HBM3)"


def test_the_markers_run_under_bash_and_hide_their_numbers_from_patterns(measure):
    script = "\n".join(log_markers.commands(with_gpus=True))
    ran = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    kernel = subprocess.run(["uname", "-r"], capture_output=True, text=True).stdout.strip()
    assert ran.stderr == ""
    assert system.of_log(Log.of(ran.stdout), {})["versions"]["Kernel"] == kernel
    log = "nodeglass: kernel 6.8.0\nnodeglass: job 1 starts on n1\ntook 2.5"
    measure(lambda _: log, figures=r"Time (first) = (\d+\.\d+)")
    assert Run.objects.get().figures == {"time": 2.5}


@pytest.mark.parametrize(
    ("ports", "used", "found"),
    [
        (["a/ports/1 InfiniBand 56 Gb/sec (4X FDR)"], [], ("InfiniBand", 1, 54.56)),
        (["a/ports/1 InfiniBand 40 Gb/sec (4X QDR)"], [], ("InfiniBand", 1, 32)),
        (["a/ports/1 Ethernet 40 Gb/sec (4X QDR)"], [], ("RoCE", 1, 40)),
        ([f"{n}/ports/1 {NDR}" for n in "abc"], ["a:1", "b:1"], ("InfiniBand", 2, 400)),
        ([f"a/ports/1 {NDR}", "b/ports/1 Ethernet 25 Gb/sec (1X EDR)"], [], ("InfiniBand", 1, 400)),
        ([], [], None),
    ],
)
def test_links_count_for_their_data_rate(ports, used, found):
    link = links.fastest({"link": ports, "ethernet": ["-1 0"]}, used)
    assert (link and tuple(link.values())) == found


@pytest.mark.parametrize(
    ("model", "least_gb", "most_gb"),
    [
        ("a100", 40, 80),
        ("a100_80gb", 80, 80),
        ("a100-40", 40, 40),
        ("nvidia_a100_80gb_pcie_1g.10gb", 10, 10),
        ("h100", 80, 94),
        ("h100_nvl", 94, 94),
        ("l40s", 48, 48),
        *[(name, None, None) for name in ("", "gpu", "a100_3g", "rtx4090")],
    ],
)
def test_a_gpu_has_the_memory_that_its_name_allows(model, least_gb, most_gb):
    expected = (least_gb * 10**9 >> 20, most_gb << 10) if least_gb else (None, None)
    assert gpus.memory_mib(model) == expected


@pytest.mark.parametrize(
    ("unit", "values", "said"),
    [
        ("GB/s", [1, 5, 9, 9.1, 8], ""),
        ("GB/s", [0.02, 0.0, 1, 5, 9], ""),
        (
            "GB/s",
            [5, 9, 1, 8, 9],
            "collapses from 9 GB/s at 2 MiB to 1 GB/s at 4 MiB, and recovers at 8 MiB.",
        ),
        ("GB/s", [0, 0, 0], ""),
        ("us", [100, 200, 400, 800], ""),
        (
            "us",
            [100, 200, 4000, 800],
            "jumps from 100 us at 1 MiB to 4,000 us at 4 MiB, far more than the size does.",
        ),
    ],
)
def test_only_a_deep_fall_is_a_collapse(unit, values, said):
    curve = size_curve("", "It", unit, [(MIB << n, value) for n, value in enumerate(values)])
    assert anomalies.collapse(asdict(curve)) == (said and f"It {said}")


def test_repeats_that_disagree_are_flagged(measure, judged):
    measure(lambda run: (100, 95, 60)[run.repeat - 1], repeats=3)
    assert "The 3 repeats disagree: Answer ranges from 60 to 100." in judged()


def test_scaling_that_falls_off_is_flagged_on_its_own_line(post, tick, end, web):
    def log(run):
        cpus, is_long = run.values["cpus_per_task"], run.values["seconds"] == 2
        rest = "memory_copy: 1 GB/s\ndisk_write: 1 MB/s\ndisk_read: 1 MB/s"
        return f"cpu_one: 1 MB/s\ncpu_all: {100 * min(cpus, 8 if is_long else 4)} MB/s\n{rest}"

    post(cpus_per_task="1, 4, 8", seconds="1, 2", concurrency=9)
    tick()
    end(log)
    tick()
    page = Page(web.get(Sweep.objects.get().get_absolute_url()))
    assert page.column("Verdict", "#point-table").count("Doubtful") == 1
    assert "at cpus per task 8, CPU, all cores is 50% of what ideal scaling from" in page.text(
        "#judged"
    )


def test_a_baseline_is_put_into_a_sentence(measure, judged):
    first = measure(lambda _: 100)
    baselines.pin(first.owner, first)
    measure(lambda _: 80)
    assert "Answer is 20.0% below the baseline (100), beyond the noise of 10%." in judged()


def test_a_node_is_set_against_like_nodes_that_ran_the_same(post, slurm, tick, end, judged):
    def run_on(node, answer, **typed):
        slurm.add_node(node)
        post("custom", token=node, nodelist=node, **typed)
        tick()
        end(f"answer: {answer}", nodelist=node)
        tick()

    for node, answer in (("n1", 100), ("n2", 102), ("n3", 98)):
        run_on(node, answer)
    assert "There is no target" in judged()
    run_on("n4", 500, modules="faster")
    assert "There is no target" in judged()
    run_on("n5", 50, repeats=2)
    assert (
        "Slow: It ran at 51% of the speed of 3 similar nodes, where Answer is usually 99."
        in judged()
    )


def test_the_manual_lists_the_peaks_that_are_used():
    manual = (Path(__file__).parents[3] / "docs/reference/verdicts.md").read_text()
    for gpu in gpus.GPUS.values():
        sizes = " or ".join(map(str, gpu.memory_gb))
        row = f"| {gpu.name} | {gpu.tflops:,} | {sizes} | {gpu.nvlink_gb_s or ''} | {gpu.source} |"
        assert row in manual


@pytest.mark.parametrize("measured", [48_000, 51_000, 97_000])
def test_osu_is_held_against_one_link_however_many_it_used(measured):
    system = {"links": {"kind": "InfiniBand", "count": 8, "gbit_s": 400}}
    run = Run(values={"nodes": 2, "test": "bw"}, system=system)
    assert [one.limit for one in ceilings.of("osu", run, {"bandwidth_mb_s": measured})] == [50_000]
