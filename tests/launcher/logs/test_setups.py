"""Readers name a bad setup as that, and say which versions ran."""

import json
import re
from pathlib import Path

import pytest

from launcher.logs.diagnosis import diagnose
from launcher.logs.readers import READERS
from tests.launcher.logs import samples
from tests.launcher.logs.samples import MIB, fio, fio_job, nccl

FILES = Path(__file__).parent / "files"
NCCL_OUT_OF_MEMORY = "a: Test CUDA failure common.cu:1111 'out of memory'\n"
# Eight such ranks all take the first GPU, and fill it.
NCCL_ALONE = nccl(hosts="a").partition("# size")[0] * 8 + NCCL_OUT_OF_MEMORY
ALONE = [
    ("nccl-tests", NCCL_ALONE),
    (
        "nccl-tests",
        NCCL_ALONE + "a:1:1 [0] include/alloc.h:1 NCCL WARN Cuda failure 2 'out of memory'",
    ),
    ("nccl-tests", nccl(hosts="a") + nccl(hosts="b")),
    ("osu", "This test requires exactly two processes\n" * 2),
    ("osu", "This test requires at least two processes\n"),
    ("hpl", (FILES / "xhpl-ranks-alone.log").read_text()),
    ("hpl", samples.hpcc(memory=64).replace("CommWorldProcs=2", "CommWorldProcs=1")),
    ("ior", (FILES / "ior-ranks-alone.log").read_text()),
]
NO_LOCAL_RANK = "Warning: OMB could not identify the local rank of the process.\n"


def read(reader, log, state=None, **asked):
    return diagnose(log, READERS[reader], asked, state)


@pytest.mark.parametrize(("reader", "log"), ALONE, ids=[reader for reader, _ in ALONE])
@pytest.mark.parametrize("state", [None, "COMPLETED", "FAILED", "OUT_OF_MEMORY", "TIMEOUT"])
def test_ranks_that_ran_alone_are_a_bad_setup_whatever_they_ran_into(reader, log, state):
    found = read(reader, log, state, tasks=2)
    assert (found.status, found.figures) == ("config_error", {})
    assert re.search("ranks ran alone.*srun --mpi=list.*Intel MPI.$", found.message)
    assert found.lines


@pytest.mark.parametrize(("reader", "log"), ALONE, ids=[reader for reader, _ in ALONE])
@pytest.mark.parametrize("tasks", [None, 1])
def test_one_rank_did_not_run_alone_unless_more_were_asked_for(reader, log, tasks):
    assert "ran alone" not in read(reader, log, tasks=tasks).message


def test_a_cancelled_run_stays_cancelled_and_notes_its_lone_ranks():
    found = read("osu", "This test requires at least two processes", "CANCELLED", tasks=4)
    assert found.status == "cancelled"
    assert "ran alone" in found.notes[0]


@pytest.mark.parametrize(
    ("reader", "log", "status"),
    [
        ("nccl-tests", nccl().partition("# size")[0] + NCCL_OUT_OF_MEMORY, "gpu_oom"),
        ("nccl-tests", nccl().partition("#  Rank  1")[0], "incomplete"),
        ("osu", "This test requires exactly two processes", "config_error"),
        ("hpl", ">>> Need at least 6 processes for these tests <<<", "config_error"),
    ],
)
def test_other_troubles_of_four_ranks_are_not_blamed_on_the_plugin(reader, log, status):
    found = read(reader, log, tasks=4)
    assert (found.status, "ran alone" in found.message) == (status, False)


def test_open_mpi_that_refuses_to_start_without_a_plugin_is_a_bad_setup():
    log = 'The application appears to have been direct launched using "srun",\n'
    crash = "*** An error occurred in MPI_Init\n"
    found = read("ior", log + crash, "FAILED")
    assert (found.status, "srun --mpi=list" in found.message) == ("config_error", True)
    assert read("ior", crash, "FAILED").status == "crashed"


@pytest.mark.parametrize(
    ("reader", "log", "status", "words"),
    [
        (
            "nccl-tests",
            (FILES / "nccl-tests-no-driver.log").read_text(),
            "config_error",
            "no NVIDIA driver",
        ),
        ("osu", "Invalid option [-d]\n", "config_error", "--enable-cuda"),
        ("osu", "ROCm Support Not Enabled\n", "config_error", "--enable-rocm"),
        (
            "fio",
            "1: mkdir: cannot create directory '/x/nodeglass-fio-7-1-1': Permission denied\n",
            "config_error",
            "Test under",
        ),
        (
            "ior",
            "mktemp: failed to create directory via template '/x/nodeglass-ior-XXXXXX': No such\n",
            "config_error",
            "Test under",
        ),
        (
            "ior",
            "WARNING: write(15, 0x7f623b0ee000, 65536) failed No space left on device\n"
            "ior: aiori-POSIX.c:769: POSIX_Xfer: Assertion `rc >= 0' failed.\n",
            "io_error",
            "could not read or write",
        ),
        (
            "ior",
            "nodes : 2\nERROR: open64(f) failed. Error: No such file, (aiori-POSIX.c:4)\n",
            "io_error",
            "all the nodes share",
        ),
    ],
    ids=lambda value: value[:12],
)
def test_a_failure_says_what_to_change(reader, log, status, words):
    found = read(reader, log, "FAILED")
    assert (found.status, words in found.message) == (status, True)


@pytest.mark.parametrize(("per_node", "status"), [(2, "invalid"), (None, "invalid"), (1, "ok")])
def test_osu_ranks_that_may_have_shared_a_gpu_do_not_pass(per_node, status):
    found = read("osu", NO_LOCAL_RANK + samples.osu(), "COMPLETED", tasks_per_node=per_node)
    assert found.status == status


@pytest.mark.parametrize(
    "log",
    [nccl(), nccl(top=8 * MIB).replace("# size", "# Reducing maxBytes to 5000000 due to\n# size")],
    ids=["by the job", "by nccl-tests"],
)
def test_nccl_may_stop_at_what_fits_only_if_the_gpus_memory_was_not_known(log):
    assert read("nccl-tests", log, max_size=8 * MIB).status == "invalid"
    found = read("nccl-tests", log, max_size=8 * MIB, may_lower_max_size=True)
    assert (found.status, found.figures["largest_size_bytes"]) == ("ok", 4 * MIB)
    assert "did not fit" in found.notes[0]


def test_nccl_must_reach_the_size_that_it_was_lowered_to():
    log = nccl(sizes=(MIB, 2 * MIB))
    assert read("nccl-tests", log, max_size=8 * MIB, may_lower_max_size=True).status == "invalid"


@pytest.mark.parametrize("source", ["n7", "10-0-0-7", "3f2a", "[2026-01-02 03:04:05.678] n7"])
@pytest.mark.parametrize("after", ["  -1", r"\.00  0(?= )", r"\.00  0$", "^", r"\.00  0|  -1|^"])
def test_nccl_debug_lines_change_nothing_wherever_they_come(source, after):
    said = (
        "NET/Plugin: Plugin load returned 2 : libnccl-net.so: cannot open shared object file: "
        "No such file or directory : when loading libnccl-net.so",
        "Failed to open libibverbs.so[.1]",
        "Channel 00/0 : 3[3] -> 0[0] [send] via NET/Socket/0",
    )
    lines = "".join(f"{source}:41:52 [0] NCCL INFO {one}\n" for one in said)
    plain = nccl(name="")
    log = re.sub(after, lambda match: match[0] + lines, plain, flags=re.MULTILINE)
    assert log.count("NCCL INFO") >= 9
    found, expected = (read("nccl-tests", one, "COMPLETED", tasks=4) for one in (log, plain))
    assert found == expected
    assert found.status == "ok"
    assert read("nccl-tests", log, "FAILED").status == "crashed"


def report(start_ms, runtime_ms=30_000, has_start=True):
    job = fio_job(job_start=(1_790_000_000_000 + start_ms) * has_start)
    job["read"]["runtime"] = runtime_ms
    written = {"timestamp_ms": 1_790_000_000_200 + start_ms + runtime_ms}
    return json.dumps(json.loads(fio(job)) | written)


@pytest.mark.parametrize("has_start", [True, False])
@pytest.mark.parametrize(
    ("delay_ms", "runtime_ms", "total"),
    [
        (2900, 30_000, 200),
        (3100, 30_000, None),
        (40_000, 30_000, None),
        (900, 2000, 200),
        (900, 1000, None),
    ],
)
def test_fio_sums_nodes_only_if_they_ran_together(delay_ms, runtime_ms, total, has_start):
    log = report(0, runtime_ms, has_start) + report(delay_ms, runtime_ms, has_start)
    found = read("fio", log, "COMPLETED", nodes=2)
    assert found.figures.get("bandwidth_mib_s") == total
    assert (found.status, "iops" in found.figures) == (
        ("ok", True) if total else ("invalid", False)
    )


def test_fio_does_not_sum_a_node_that_stopped_early():
    found = read("fio", report(0) + report(0, 10_000), nodes=2)
    assert "together for only 10.0 of 30.0 seconds" in found.message


def test_fio_does_not_sum_reports_without_times():
    untimed = fio().replace("timestamp_ms", "other")
    assert read("fio", untimed).status == "ok"
    found = read("fio", untimed * 2, nodes=2)
    assert (found.status, found.figures) == ("invalid", {"p99_us": 2})


@pytest.mark.parametrize(
    ("reader", "log", "versions"),
    [
        ("fio", fio(), {"fio": "3.39"}),
        ("ior", samples.ior(), {"IOR": "4.0.0"}),
        ("osu", samples.osu(), {"OSU": "7.4"}),
        ("hpl", "HPLinpack 2.0  --  High\n" + samples.hpcc(), {"HPL": "2.0", "hpcc": "1.5.0"}),
        ("stream", "STREAM version $Revision: 5.10 $\n" + samples.stream(), {"STREAM": "5.10"}),
        ("stream", samples.stream(), None),
        ("nccl-tests", nccl(), None),
        ("nccl-tests", "NCCL version 2.21.5+cuda12.5\n" + nccl(), {"NCCL": "2.21.5"}),
        (
            "nccl-tests",
            (FILES / "nccl-tests-no-driver.log").read_text(),
            {"nccl-tests": "2.19.6", "NCCL": "2.32.7"},
        ),
    ],
    ids=lambda value: str(value)[:12],
)
def test_the_versions_that_a_log_names_are_kept(reader, log, versions):
    assert read(reader, log).details.get("versions") == versions
