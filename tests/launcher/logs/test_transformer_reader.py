from pathlib import Path

import pytest

from launcher.logs.diagnosis import diagnose
from launcher.logs.readers import READERS
from launcher.results import template_detection
from tests.launcher.logs import samples
from tests.support.templates import BUILT_IN

# The template's own job printed this on two of the lab's nodes.
REAL = (Path(__file__).parent / "files" / "transformer-2x2x2.log").read_text()
# These are made up, in the form that NCCL_DEBUG=INFO gives on a sound run.
NCCL_INFO = [
    f"a:71:71 [0] NCCL INFO {line}\n"
    for line in (
        "NCCL version 2.27.3+cuda12.9",
        "NET/Plugin: Could not find: libnccl-net.so. Using internal network plugin.",
        "NET/Plugin : dlerror=libnccl-net.so: cannot open shared object file: "
        "No such file or directory No plugin found (libnccl-net.so), using internal implementation",
        "Failed to open libibverbs.so[.1]",
        "NET/IB : No device found.",
        "Using network Socket",
        "Channel 00/0 : 1[1] -> 0[0] [receive] via NET/Socket/0",
        "comm 0x55 rank 0 nranks 8 cudaDev 0 busId 1000 - Abort COMPLETE",
    )
]


def read(log, state=None, **asked):
    return diagnose(log, READERS["transformer"], asked, state)


def test_a_real_log_gives_its_figures_and_says_what_ran():
    found = read(REAL, "COMPLETED", model="tiny", dp=2, tp=2, pp=2, nodes=2, backend="gloo")
    assert found.status == "ok"
    assert found.figures["tokens_per_s"] == pytest.approx(4 * 64 * 1000 / found.figures["step_ms"])
    assert found.figures.keys() >= BUILT_IN["transformer"].spec.figures.keys() - {"mfu_percent"}
    assert "per rank" in found.notes[0]
    assert found.details["torch"].startswith("2.")
    assert "nccl" not in found.details
    assert found.traits.items() >= {"ranks": 8, "hosts": "cpu01,cpu02", "dtype": "float32"}.items()


@pytest.mark.parametrize("log", [REAL, REAL.partition('"number": 2')[0]], ids=["whole", "cut"])
def test_an_imported_log_is_recognised(log):
    found = template_detection.detect(BUILT_IN.values(), {"a.log": log})
    assert [one.name for one in found] == ["transformer"]


@pytest.mark.parametrize("state", [None, "COMPLETED"])
def test_a_log_that_is_cut_anywhere_or_lacks_a_line_never_succeeds(state):
    log = samples.transformer()
    lines = log.splitlines(keepends=True)
    cut = [log[:end] for end in range(0, len(log) - 1, 7)]
    gapped = ["".join(lines[:n] + lines[n + 1 :]) for n in range(len(lines))]
    assert [one for one in cut + gapped if read(one, state).status == "ok"] == []


def test_a_crash_after_the_last_step_is_no_success():
    assert read(samples.transformer(), "FAILED").status == "crashed"


def test_an_earlier_attempt_does_not_complete_a_later_one():
    log = samples.transformer()
    assert read(log + log.partition("\n")[0]).status == "incomplete"


@pytest.mark.parametrize("state", [None, "COMPLETED", "FAILED"])
@pytest.mark.parametrize(
    "log",
    [
        samples.transformer(loss=float("nan")),
        samples.transformer(loss=float("inf")),
        samples.transformer().replace('norm":1.5', 'norm":NaN', 1),
    ],
    ids=["nan", "infinite", "gradient"],
)
def test_a_run_that_is_not_finite_is_a_wrong_result(log, state):
    found = read(log, state)
    assert found.status == "wrong_result"
    assert found.message.endswith("is not finite at step 1.")


def test_a_refusal_of_the_script_is_the_runs_message():
    log = 'nodeglass-transformer {"event": "refused", "message": "It needs PyTorch 2.8."}\n'
    found = read(log + "Traceback (most recent call last):\nChildFailedError: \n", "FAILED")
    assert (found.status, found.message) == ("config_error", "It needs PyTorch 2.8.")


@pytest.mark.parametrize(
    ("changes", "mfu", "note"),
    [
        ({"gpus": ["NVIDIA H100 80GB HBM3"]}, 100 * 40.96 / 989, "989 TFLOP/s"),
        ({"gpus": ["NVIDIA H100 PCIe"]}, 100 * 40.96 / 756, "H100 PCIe"),
        ({"gpus": ["Tesla T4"], "dtype": "float16"}, 100 * 40.96 / 65, "float16"),
        ({"gpus": ["NVIDIA H100 PCIe"], "dtype": "float32"}, None, "in float32 is unknown"),
        ({"gpus": ["NVIDIA A100-SXM4-40GB MIG 1g.5gb"]}, None, "is unknown"),
        ({"gpus": ["NVIDIA A10", "NVIDIA L4"]}, None, "several models"),
    ],
)
def test_mfu_is_of_the_gpu_that_the_ranks_had(changes, mfu, note):
    found = read(samples.transformer(**changes), gpu_model="a100")
    assert found.figures.get("mfu_percent") == (mfu and pytest.approx(mfu))
    assert note in found.notes[0]


def test_more_than_the_gpus_peak_is_invalid():
    found = read(samples.transformer(gpus=["NVIDIA L4"], flops_per_token=10**11))
    assert found.status == "invalid"
    assert "impossible" in found.message


@pytest.mark.parametrize("state", [None, "COMPLETED"])
@pytest.mark.parametrize("reader", ["transformer", "torch-collectives"])
def test_nccls_own_lines_change_nothing(reader, state):
    plain, chatter = samples.GOOD[reader], "".join(NCCL_INFO)
    noisy = chatter + plain.replace("\n", "\n" + chatter + "a:71:71 [0] NCCL INFO Chan")
    found, expected = (diagnose(log, READERS[reader], {}, state) for log in (noisy, plain))
    assert found == expected
    assert found.status == "ok"


def test_both_pytorch_readers_keep_the_versions():
    versions = '"torch": "2.8.0", "nccl": "2.27.3", "ranks"'
    collectives = diagnose(
        samples.torch().replace('"ranks"', versions), READERS["torch-collectives"], {}
    )
    for found in (collectives, read(samples.transformer())):
        assert (found.details["torch"], found.details["nccl"]) == ("2.8.0", "2.27.3")
