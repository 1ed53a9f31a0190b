import json

import pytest

from launcher.logs import gpus
from launcher.logs.diagnosis import diagnose
from launcher.logs.readers import READERS
from tests.launcher.logs import samples
from tests.launcher.logs.samples import GOOD, MIB, NCCL_HEADER, fio, fio_job, hpl_result, nccl

ASKED = {
    "nccl-tests": {
        "collective": "all_reduce",
        "tasks": 4,
        "nodes": 2,
        "tasks_per_node": 2,
        "min_size": MIB,
        "max_size": 4 * MIB,
        "factor": 2,
    },
    "osu": {"test": "latency", "min_size": 1, "max_size": 2},
    "hpl": {"n": 1000, "nb": 128, "p": 1, "q": 2, "tasks": 2},
    "stream": {"cpus_per_task": 4, "nodes": 1, "cache": 2_000_000},
    "fio": {"rw": "randread", "bs": 4096, "numjobs": 1, "nodes": 1},
    "ior": {
        "tasks": 8,
        "nodes": 2,
        "phases": "write and read",
        "transfer_size": MIB,
        "block_size": 16 * MIB,
    },
    "torch-collectives": {"collective": "all_reduce", "ranks": 3, "nodes": 2, "max_size": 4096},
    "transformer": {"dp": 2, "tp": 2, "pp": 2, "global_batch": 16, "nodes": 2, "steps": 3},
    "nanotron": {"world_size": 256, "steps": 8, "batch_tokens": 524288},
}
FIGURES = {
    "nccl-tests": {
        "busbw_gb_s": 45,
        "peak_busbw_gb_s": 60,
        "avg_busbw_gb_s": 45,
        "latency_us": 50.5,
        "largest_size_bytes": 4 * MIB,
    },
    "osu": {"latency_us": 1.1},
    "hpl": {"gflops": 40, "seconds": 0.75, "triad_gb_s": 7.5},
    "stream": {"copy_mb_s": 7000, "scale_mb_s": 7100, "add_mb_s": 8000, "triad_mb_s": 9000},
    "fio": {"bandwidth_mib_s": 100, "iops": 25600, "read_mib_s": 100, "p99_us": 2},
    "ior": {"write_mib_s": 120, "read_mib_s": 150, "mean_write_mib_s": 110, "mean_read_mib_s": 140},
    "torch-collectives": {
        "busbw_gb_s": 0.4,
        "peak_busbw_gb_s": 0.4,
        "latency_us": 12.5,
        "largest_size_bytes": 4092,
    },
    "transformer": {
        "tokens_per_s_per_gpu": 4096,
        "tokens_per_s": 32768,
        "step_ms": 2000,
        "step_spread_percent": 25,
        "tflops_per_gpu": 40.96,
        "peak_memory_mib": 900,
        "loss": 5.5,
    },
    "nanotron": {
        "tokens_per_s_per_gpu": 1020,
        "tokens_per_s": 261000,
        "step_ms": 2010,
        "tflops_per_gpu": 156,
        "peak_memory_mib": 900,
        "loss": 3.2,
    },
}


def read(reader, log, **asked):
    return diagnose(log, READERS[reader], asked)


def without_last_lines(log, count):
    return "\n".join(log.rstrip().split("\n")[:-count]) + "\n"


def interleaved(*logs, label="{}: "):
    rows = zip(*(log.splitlines() for log in logs), strict=True)
    return "".join(f"{label.format(n)}{line}\n" for row in rows for n, line in enumerate(row))


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    "form", ["{}\n", "{}\r\n", " 0: {}\n", "[default0]:\x1b[0m{}\n", "[1,0]<stdout>:{}\n"]
)
def test_a_good_log_gives_its_figures_however_it_was_launched(reader, form):
    log = "".join(form.format(line) for line in GOOD[reader].splitlines())
    found = diagnose(log, READERS[reader], ASKED[reader], "COMPLETED", 0)
    assert (found.status, found.message) == ("ok", "")
    assert found.figures == FIGURES[reader]


@pytest.mark.parametrize("reader", READERS)
def test_unknown_values_are_not_checked(reader):
    assert read(reader, GOOD[reader], **dict.fromkeys(ASKED[reader])).status == "ok"


@pytest.mark.parametrize(("reader", "key"), [(r, key) for r in ASKED for key in ASKED[r]])
def test_a_log_of_something_else_is_invalid_and_says_what_was_asked(reader, key):
    words = {"collective": "broadcast", "test": "bw", "rw": "write", "phases": "write"}
    other = words.get(key) or ASKED[reader][key] * 5
    found = diagnose(GOOD[reader], READERS[reader], ASKED[reader] | {key: other}, "COMPLETED")
    assert found.status == "invalid"
    assert str(other) in found.message
    assert found.figures == FIGURES[reader]


@pytest.mark.parametrize("reader", READERS)
def test_another_programs_log_is_invalid(reader):
    for log in ["", *(log for name, log in GOOD.items() if name != reader)]:
        found = read(reader, log)
        assert (found.status, found.figures) == ("invalid", {})
        assert "no output of" in found.message


@pytest.mark.parametrize("reader", READERS)
def test_a_log_that_stops_early_is_incomplete(reader):
    log = without_last_lines(GOOD[reader], {"hpl": 6, "osu": 1, "ior": 1}.get(reader, 2))
    found = read(reader, log, **{key: v for key, v in ASKED[reader].items() if key != "phases"})
    assert found.status == "incomplete"


@pytest.mark.parametrize(
    ("reader", "log", "status"),
    [
        ("nccl-tests", nccl().replace("60.00  0", "60.00  3"), "wrong_result"),
        ("nccl-tests", nccl().replace("0 OK", "8 FAILED"), "wrong_result"),
        ("nccl-tests", nccl().replace("#wrong", "error").replace("  0\n", "  5e-07\n"), "ok"),
        ("nccl-tests", nccl(hosts="a") * 4, "invalid"),
        ("nccl-tests", nccl() + without_last_lines(nccl("sendrecv_perf"), 5), "nccl_error"),
        (
            "nccl-tests",
            "a: Test NCCL failure common.cu:9 'internal error'\n" + nccl(),
            "nccl_error",
        ),
        ("nccl-tests", "a: Test CUDA failure common.cu:9 'out of memory'", "gpu_oom"),
        ("nccl-tests", "a: Test CUDA failure common.cu:9 'invalid device ordinal'", "config_error"),
        ("nccl-tests", "a: Test timeout (30s) common.cu:9", "nccl_timeout"),
        ("osu", "This test requires exactly two processes", "config_error"),
        ("osu", samples.osu(header="Size  MB/s  Validation", rows=["1 2.0 Fail"]), "wrong_result"),
        ("hpl", hpl_result(check="FAILED") + hpl_result(), "wrong_result"),
        ("hpl", without_last_lines(hpl_result(), 1) + "End of Tests.", "invalid"),
        ("hpl", "N      :  1000  2000\n" + hpl_result(), "incomplete"),
        ("hpl", ">>> Need at least 4 processes for these tests <<<", "config_error"),
        ("hpl", samples.hpcc(memory=64), "invalid"),
        ("hpl", samples.hpcc(success=0), "wrong_result"),
        ("stream", "last-level cache: 2000001 bytes\n" + samples.stream(), "invalid"),
        ("stream", samples.stream() + samples.stream(end="Failed Validation"), "wrong_result"),
        ("fio", fio() + fio(fio_job(error=28)), "io_error"),
        ("fio", "fio: pid=0, err=13/file:filesetup.c:1, func=open, error=Denied", "io_error"),
        ("fio", "fio: engine libaio not loadable", "config_error"),
        ("fio", fio() + fio(fio_job(mib=0)), "invalid"),
        ("ior", "ERROR: open64(f) failed. Error: Denied, (aiori-POSIX.c:4)", "io_error"),
        ("ior", "ERROR: block size must be a multiple of it, (ior.c:4)", "config_error"),
        ("ior", "WARNING: Incorrect data on read (4 errors).\n" + samples.ior(), "wrong_result"),
        ("torch-collectives", samples.torch(correct=False), "wrong_result"),
        ("torch-collectives", samples.torch(ranks=1), "invalid"),
        ("torch-collectives", samples.torch(sizes=()), "invalid"),
        ("nanotron", samples.nanotron(loss="nan"), "wrong_result"),
        ("nanotron", samples.nanotron() + samples.nanotron(steps=[1, 2]), "incomplete"),
        ("nanotron", "AssertionError: heads (6) must be divisible by tp (4)", "config_error"),
    ],
)
def test_a_believable_log_can_still_be_a_failure(reader, log, status):
    assert read(reader, log).status == status


def test_nccl_columns_are_found_by_their_headings():
    extra = "i_min i_max i_p99 i_cv%"
    header = NCCL_HEADER.replace("#wrong", f"#wrong {extra}") + " timestamp"
    row = "64 16 float sum -1 1.8e+07 2.0 3.0 0 1 2 3 4 9.0 4.0 6.0 N/A 1 2 3 4 2026-01-02 03:04:05"
    found = read("nccl-tests", f"{header}\n{row}\n# Avg bus bandwidth : 4.5\n")
    assert (found.status, found.figures["latency_us"]) == ("ok", 1.8e7)
    assert found.details["tests"][0]["peak_busbw_gb_s_in_place"] == 6


def test_nccl_may_leave_the_operation_blank():
    log = nccl().replace(" root", "").replace("sum  -1", "")
    assert read("nccl-tests", log).figures == FIGURES["nccl-tests"]


def test_nccl_rows_survive_debug_messages_in_their_middle():
    log = nccl().replace("-1  ", "-1node7:41:41 [0] NCCL INFO Launch mode Parallel\n  ")
    assert read("nccl-tests", log).figures == FIGURES["nccl-tests"]


def test_nccl_empty_messages_give_neither_latency_nor_a_point():
    found = read("nccl-tests", nccl(sizes=(0, 64, 128)))
    assert found.figures["latency_us"] == 51.5
    assert found.curves[0].points == ((64, 60), (128, 45))


def test_nccl_figures_are_of_the_test_asked_for():
    log = nccl("alltoall_perf", sizes=[MIB]) + nccl()
    assert read("nccl-tests", log).figures["busbw_gb_s"] == 30
    found = read("nccl-tests", log, collective="all_reduce")
    assert found.figures["busbw_gb_s"] == 45
    assert [curve.name for curve in found.curves] == ["alltoall", "all_reduce"]


def test_nccl_sizes_dropped_for_memory_are_not_what_was_asked():
    log = nccl(top=8 * MIB).replace("# size", "# Reducing maxBytes to 5000000 due to it\n# size")
    assert "too little memory" in read("nccl-tests", log, max_size=8 * MIB).message


def test_nccl_sizes_may_be_rounded_and_need_not_hit_the_maximum():
    log = nccl(sizes=(MIB - 16, 2 * MIB - 32, 4 * MIB - 16), top=7 * MIB)
    assert read("nccl-tests", log, max_size=7 * MIB).status == "ok"


def test_nccl_test_without_a_name_is_known_by_its_bus_factor():
    assert read("nccl-tests", nccl(name=""), collective="all_reduce").status == "ok"
    assert read("nccl-tests", nccl(name=""), collective="all_gather").status == "invalid"


def test_nccl_on_other_gpus_is_noted():
    assert not read("nccl-tests", nccl(), gpu_model="h100").notes
    assert "H100 PCIe" in read("nccl-tests", nccl(), gpu_model="a100_80gb").notes[0]


@pytest.mark.parametrize(
    ("test", "title", "header", "rows", "figures"),
    [
        ("barrier", "Barrier Latency", "Avg Latency(us)", ["   4.50"], {"latency_us": 4.5}),
        (
            "bibw",
            "Bi-Directional Bandwidth",
            "Size      Bandwidth (MB/s) P50 Tail BW(MB/s)",
            ["1 9.0 70.0", "2 8.0 70.0"],
            {"bandwidth_mb_s": 9},
        ),
        (
            "mbw_mr",
            "Multiple Bandwidth / Message Rate",
            "Size      MB/s    Messages/s",
            ["1 5.0 5000000.0", "2 8.0 4000000.0"],
            {"bandwidth_mb_s": 8, "messages_per_s": 5e6},
        ),
        (
            "alltoall",
            "All-to-All Personalized Exchange Latency",
            "Size   Avg Latency(us)   Min Latency(us)  Iterations",
            ["1 3.0 2.0 100"],
            {"latency_us": 3},
        ),
    ],
)
def test_osu_figures_follow_the_headings(test, title, header, rows, figures):
    found = read("osu", samples.osu(title, header, rows), test=test)
    assert (found.status, found.figures) == ("ok", figures)


def test_osu_header_may_lack_its_hash():
    log = samples.osu("Non-blocking Barrier Latency", "Overall(us)  Compute(us)", ["9.5  7.0"])
    found = read("osu", log.replace("# Overall", "  Overall"), test="ibarrier")
    assert (found.status, found.figures) == ("ok", {"latency_us": 9.5})


def test_hpl_speed_is_the_best_that_passed():
    log = hpl_result(gflops="9e+01", check="FAILED") + hpl_result() + hpl_result(gflops="1e+01")
    assert read("hpl", log).figures["gflops"] == 40


def test_nvidias_hpl_gives_the_total_and_not_the_share_of_a_gpu():
    log = hpl_result(code="WC0", gflops="8.0e+04 ( 4.0e+04)").replace("ops", "ops (   per GPU)")
    assert read("hpl", log).figures["gflops"] == 80000


@pytest.mark.parametrize("label", ["{}: ", ""])
def test_stream_gives_the_median_and_the_slowest_of_interleaved_nodes(label):
    log = interleaved(*(samples.stream(triad) for triad in (9000, 3000, 9500)), label=label)
    found = read("stream", log, nodes=3)
    assert found.status == "ok"
    assert (found.figures["triad_mb_s"], found.figures["slowest_triad_mb_s"]) == (9000, 3000)


def test_stream_counts_the_threads_that_ran_on_every_node():
    log = samples.stream() + samples.stream(threads=1)
    assert read("stream", log, cpus_per_task=4).status == "invalid"
    serial = "\n".join(line for line in samples.stream().split("\n") if "Threads" not in line)
    assert "OpenMP" in read("stream", serial, cpus_per_task=4).message


def test_fio_sums_rates_over_nodes_but_never_percentiles():
    nodes = ["note: {odd}\n" + fio(fio_job(100, 2000)), "note\n" + fio(fio_job(50, 7000))]
    for log in ("".join(nodes), interleaved(*nodes)):
        figures = read("fio", log, nodes=2).figures
        assert (figures["bandwidth_mib_s"], figures["p99_us"]) == (150, 7)


def test_fio_sums_only_jobs_that_ran_together():
    found = read("fio", fio(fio_job(10), fio_job(20), fio_job(25, direction="write", groupid=1)))
    assert (found.figures["bandwidth_mib_s"], found.figures["write_mib_s"]) == (30, 25)


def test_fio_client_does_not_count_its_own_total():
    stats = [fio_job(hostname="a"), fio_job(hostname="b"), fio_job(200, jobname="All clients")]
    document = {"fio version": "fio-3.1", "timestamp": 1_790_000_000, "client_stats": stats}
    found = read("fio", json.dumps(document), nodes=2)
    assert (found.status, found.figures["bandwidth_mib_s"]) == ("ok", 200)


def test_old_fio_counts_microseconds():
    job = fio_job(read={"bw": 1024, "iops": 9, "clat": {"percentile": {"99.000000": 700}}})
    assert read("fio", fio(job)).figures["p99_us"] == 700


@pytest.mark.parametrize(("written", "size"), [("1M", MIB), ("512", 512), ("4KiB", 4000)])
def test_fio_block_sizes_are_read_as_fio_reads_them(written, size):
    assert read("fio", fio(bs=written), bs=size).status == "ok"


def test_fio_in_plain_text_is_told_to_print_json():
    assert "--output-format=json" in read("fio", "a: (groupid=0, jobs=1): err= 0: pid=5").message


def test_ior_2_has_spaces_in_its_headings():
    log = (
        "\tclients            = 4 (2 per node)\n"
        "Operation  Max (MiB)  Min (MiB)  Mean (MiB)   Std Dev  Mean (s)\n"
        "write  30.00  10.00  20.00  1.00  0.5  EXCEL\n"
    )
    found = read("ior", log, tasks=4, phases="write")
    assert (found.status, found.figures) == ("ok", {"write_mib_s": 30, "mean_write_mib_s": 20})
    assert read("ior", log, tasks=8).status == "invalid"


def test_ior_reads_far_above_writes_are_noted():
    assert not read("ior", samples.ior()).notes
    assert "cache" in read("ior", samples.ior(read=2000)).notes[0]


def test_training_leaves_out_the_warm_up_but_not_from_an_excerpt():
    log = samples.nanotron(steps=range(1, 5), planned=4)
    assert read("nanotron", log).figures["tokens_per_s_per_gpu"] == 1020
    assert read("nanotron", log, warmup=0).figures["tokens_per_s_per_gpu"] == 25
    assert read("nanotron", log, warmup=4).status == "invalid"
    excerpt = read("nanotron", samples.nanotron(steps=[500], planned=900))
    assert (excerpt.status, excerpt.figures["tokens_per_s_per_gpu"]) == ("incomplete", 1020)


def test_world_size_allows_for_rounding_and_no_more():
    assert read("nanotron", samples.nanotron(), world_size=255).status == "ok"
    assert "about 256" in read("nanotron", samples.nanotron(), world_size=248).message


def test_mfu_names_its_peak_and_falls_back_on_flops_per_token():
    found = read("nanotron", samples.nanotron(), gpu_model="a100", dtype="bfloat16")
    assert found.figures["mfu_percent"] == 50
    assert "312" in found.notes[0]
    found = read("nanotron", samples.nanotron(tflops=""), gpu_model="a100", flops_per_token=1e11)
    assert found.figures["tflops_per_gpu"] == 102


def test_impossible_mfu_is_invalid():
    log = samples.nanotron(tflops=" | model_tflops_per_gpu: 400")
    assert read("nanotron", log, gpu_model="a100").status == "invalid"


def test_a_long_training_curve_is_thinned_to_its_ends():
    (curve,) = read("nanotron", samples.nanotron(range(1, 1001), 1000)).curves
    assert (len(curve.points), curve.points[0][0], curve.points[-1][0]) == (300, 1, 1000)


@pytest.mark.parametrize(
    ("model", "tflops"),
    [
        ("h100", 989),
        ("NVIDIA H100 80GB HBM3", 989),
        ("NVIDIA H100 PCIe", 756),
        ("nvidia_h100_nvl", 835),
        ("NVIDIA A100-SXM4-40GB", 312),
        ("a100_80gb", 312),
        ("b200", 2250),
        ("gb200", 2450),
        *[(name, None) for name in ("a16", "a1000", "gh200", "Tesla T4", "h100_94gb", "a100_20gb")],
        *[(name, None) for name in ("a100_3g.40gb", "h100_1g", "NVIDIA H100 80GB HBM3 MIG", "")],
    ],
)
def test_a_peak_is_known_only_for_the_very_model(model, tflops):
    assert getattr(gpus.dense_peak(model, "bfloat16"), "tflops", None) == tflops
    assert gpus.dense_peak(model, "float32") is None


@pytest.mark.parametrize("reader", GOOD)
@pytest.mark.parametrize("gap", ["\t", " \N{NO-BREAK SPACE}"])
def test_a_log_reads_the_same_after_an_editor_or_a_web_page_changed_its_spaces(reader, gap):
    found = read(reader, GOOD[reader].replace("  ", gap))
    assert (found.status, found.figures) == ("ok", read(reader, GOOD[reader]).figures)


@pytest.mark.parametrize(
    ("last", "figures"),
    [("2", {}), ("2  31", {}), ("2  3160.2", {}), ("2  3160.25", {"bandwidth_mb_s": 3160.25})],
)
def test_osu_gives_no_figure_from_a_log_that_ends_inside_a_row(last, figures):
    log = samples.osu("Bandwidth", "Size  Bandwidth (MB/s)", ["1  1500.75"]) + last
    assert read("osu", log).figures == figures


def test_osu_may_end_with_a_count_and_no_newline():
    log = samples.osu("Allreduce Latency", "Size  Avg Latency(us)  Iterations", ["4  1.25  1000"])
    assert read("osu", log.rstrip()).figures == {"latency_us": 1.25}
