"""Every reader, under the prefixes of every launcher."""

import random
from pathlib import Path

import pytest

from launcher.logs.diagnosis import diagnose
from launcher.logs.readers import READERS
from tests.launcher.logs import samples
from tests.launcher.logs.samples import GOOD

FILES = Path(__file__).parent / "files"
TIME = "Tue Mar  3 09:14:07 2026"
# These launchers put their prefix before every write, and the others before every line.
OF_WRITES = ["[1,{}]<stdout>:", TIME + "[1,{}]<stdout>:", TIME + "<stdout>:", "[{}] "]
OF_LINES = [
    "{:3}: ",
    "P1 {}: ",
    "{}: [default0]:",
    "[1,{}]<stdout>: ",
    "[prterun-a-77@1,{}]<stdout>: ",
    "[1,{}][node-a:4100]<stdout>: ",
    "[{}]<stdout>: ",
    f"[{TIME}]<stdout>: ",
    f"[{TIME}][1,{{}}]<stdout>: ",
]


def read(reader, log):
    return diagnose(log, READERS[reader], {})


def read_file(reader, name):
    return read(reader, (FILES / name).read_text())


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("prefix", OF_WRITES + OF_LINES)
def test_a_prefix_changes_nothing_that_is_found(reader, prefix):
    chance, log = random.Random(1), ""
    for line in GOOD[reader].splitlines(keepends=True):
        cut = chance.randrange(len(line)) if prefix in OF_WRITES else 0
        log += "".join(prefix.format(0) + part for part in (line[:cut], line[cut:]) if part)
        log += f"{prefix.format(7)}a word from another rank\n" * ("{" in prefix)
    assert read(reader, log) == read(reader, GOOD[reader])


def test_osu_under_mpiruns_timestamps():
    found = read_file("osu", "mpirun-timestamp-a.osu.log")
    (curve,) = found.curves
    assert (found.status, found.figures) == ("ok", {"latency_us": 11.42})
    assert (curve.name, len(curve.points), curve.points[0]) == ("alltoall", 5, (1, 11.42))


@pytest.mark.parametrize(
    ("name", "collective", "mean", "peak"),
    [
        ("mpirun-timestamp-b.nccl.log", "all_gather", 87.4898, 90.72),
        ("hydra-rank-prefix-a.nccl.log", "all_reduce", 38.9791, 44.53),
    ],
)
def test_nccl_with_prefixes_inside_its_rows(name, collective, mean, peak):
    found = read_file("nccl-tests", name)
    assert (found.status, found.curves[0].name) == ("ok", collective)
    assert (found.figures["avg_busbw_gb_s"], found.figures["peak_busbw_gb_s"]) == (mean, peak)


def test_nccl_under_hydra_with_another_ranks_debug_message_inside_a_row():
    log = "".join(f"[0] {line}\n" for line in samples.nccl().splitlines())
    log = log.replace("-1  ", "-1[3] b:41:41 [1] NCCL INFO Ring 00 : 2[0] -> 3[1] via P2P\n[0]   ")
    assert read("nccl-tests", log) == read("nccl-tests", samples.nccl())


def test_stream_on_a_gpu_needs_no_validation():
    found = read_file("stream", "gpu-stream-a.log")
    assert (found.status, found.figures["triad_mb_s"]) == ("ok", 3102655.125)


def test_stream_on_a_gpu_may_stop_early_or_count_in_gibibytes():
    log = (FILES / "gpu-stream-a.log").read_text()
    assert read("stream", log.partition("Triad")[0]).status == "incomplete"
    in_gib = read("stream", log.replace("MB/s", "GiB/s").replace("3102655.1250", "1000"))
    assert in_gib.figures["triad_mb_s"] == pytest.approx(1073741.824)


def test_hpl_mxp_gives_the_whole_solvers_rate():
    found = read_file("hpl", "hpl-mxp-a.log")
    assert (found.status, found.figures) == ("ok", {"gflops": 612400})


def test_hpl_mxp_is_checked_as_hpl_is():
    log = (FILES / "hpl-mxp-a.log").read_text()
    assert read("hpl", log.replace("PASSED", "FAILED")).status == "wrong_result"
    assert read("hpl", log.partition("GFLOPS")[0]).status == "incomplete"
    assert "N was 204800" in diagnose(log, READERS["hpl"], {"n": 1000}).message


@pytest.mark.parametrize(
    ("reader", "log"),
    [
        ("nccl-tests", samples.nccl().replace("30.00  45.00", "inf  inf")),
        ("osu", samples.osu(rows=["1  -nan", "2  1.5"])),
        ("fio", samples.fio() + samples.fio()[:-40]),
    ],
)
def test_the_rest_of_the_results_do_not_stand_in_for_one_that_cannot_be_read(reader, log):
    found = read(reader, log)
    assert (found.status == "ok", found.figures) == (False, {})
