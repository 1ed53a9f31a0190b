"""What tells one log's test from another's."""

import pytest

from tests.launcher.logs import samples
from tests.launcher.logs.samples import GOOD, MIB
from tests.launcher.logs.test_launchers import read, read_file

TRAITS = {
    "nccl-tests": {
        "collective": "all_reduce",
        "ranks": 4,
        "nodes": 2,
        "hosts": "a,b",
        "factor": 2,
        "min_size": MIB,
        "max_size": 4 * MIB,
        "size_count": 3,
        "datatype": "float",
        "gpu_model": "NVIDIA H100 PCIe",
    },
    "osu": {
        "test": "latency",
        "buffers": "host",
        "ranks": 2,
        "min_size": 1,
        "max_size": 2,
        "size_count": 2,
    },
    "hpl": {"n": 1000, "nb": 128, "p": 1, "q": 2, "ranks": 2},
    "stream": {"nodes": 1, "cpus_per_task": 4, "elements": 1_000_000},
    "fio": {"nodes": 1, "rw": "randread", "bs": 4096, "numjobs": 1, "iodepth": 1, "direct": True},
    "ior": {
        "ranks": 8,
        "nodes": 2,
        "phases": "write and read",
        "api": "POSIX",
        "transfer_size": MIB,
        "block_size": 16 * MIB,
    },
    "torch-collectives": {
        "collective": "all_reduce",
        "ranks": 3,
        "nodes": 2,
        "hosts": "a,b",
        "min_size": 1020,
        "max_size": 4092,
        "size_count": 3,
    },
}


@pytest.mark.parametrize("reader", TRAITS)
def test_a_reader_says_which_test_it_read(reader):
    assert read(reader, GOOD[reader]).traits == TRAITS[reader]


def test_an_nccl_test_without_a_name_is_known_by_its_rows():
    assert read("nccl-tests", samples.nccl(name="")).traits["collective"] == "all_reduce"
    gathering = samples.nccl(name="").replace("sum", "none").replace("60.00", "30.00")
    assert read("nccl-tests", gathering).traits["collective"] == "all_gather"


def test_osu_tells_gpu_buffers_from_the_hosts():
    def buffers(where):
        said = f"# Send Buffer on X ({where[0]}) and Receive Buffer on X ({where[1]})\n# Size"
        log = samples.osu().replace("MPI", "MPI-CUDA").replace("# Size", said)
        return read("osu", log).traits["buffers"]

    assert [buffers(where) for where in ("HH", "DD", "DH")] == ["host", "cuda", "cuda, D to H"]


def test_a_world_size_is_given_only_where_the_printed_digits_settle_it():
    assert "ranks" not in read("nanotron", samples.nanotron()).traits
    assert read("nanotron", samples.nanotron().replace("261K", "8.16K")).traits["ranks"] == 8


def test_a_variant_is_told_from_the_plain_benchmark():
    assert read_file("hpl", "hpl-mxp-a.log").traits["variant"] == "HPL-MxP"
    assert read_file("stream", "gpu-stream-a.log").traits["variant"] == "CUDA"
