"""The transformer template's own scripts, run by a real PyTorch on this machine's CPUs."""

import json

import pytest

from launcher.logs.diagnosis import diagnose
from launcher.logs.readers import READERS
from tests.support.templates import expand
from tests.support.transformer import MEASURED_MIB, prepare, run_with_torch

pytestmark = pytest.mark.long

SHORT = {"gpus": 0, "model": "tiny", "sequence_length": 32, "warmup": 1, "steps": 2}
SPLITS = [
    (dp, tp, pp)
    for dp in range(1, 9)
    for tp in (1, 2, 4, 8)
    for pp in range(1, 9)
    if 1 < dp * tp * pp <= 8
]


def train(folders):
    run_with_torch("forked_ranks.py", folders)
    return [(folder / "log").read_text() for folder in folders]


def history(log):
    """Returns each step's loss and gradient norm. AdamW hides a wrong scale from the loss."""
    assert diagnose(log, READERS["transformer"], {}).status == "ok", log
    steps = [json.loads(line.partition(" ")[2]) for line in log.splitlines() if '"step"' in line]
    return [one["loss"] for one in steps], [one["gradient_norm"] for one in steps]


def agree(log, reference, rounding=1e-5):
    (losses, norms), (true_losses, true_norms) = history(log), history(reference)
    are_losses_same = losses == pytest.approx(true_losses, rel=rounding)
    return are_losses_same and norms == pytest.approx(true_norms, rel=20 * rounding)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Each split's log, and that of one rank with the same batch, which dp has to divide."""
    batches = {split: 8 if 8 % split[0] == 0 else 2 * split[0] for split in SPLITS}
    every = [*batches.items(), *(((1, 1, 1), batch) for batch in set(batches.values()))]
    folders = [
        prepare(tmp_path_factory.mktemp("run"), **SHORT, dp=dp, tp=tp, pp=pp, global_batch=batch)
        for (dp, tp, pp), batch in every
    ]
    found = dict(zip(every, train(folders), strict=True))
    return {one: (found[one, batch], found[(1, 1, 1), batch]) for one, batch in batches.items()}


@pytest.mark.parametrize("split", SPLITS, ids=str)
def test_a_split_learns_exactly_what_one_rank_does(logs, split):
    log, reference = logs[split]
    losses, _ = history(log)
    assert losses[-1] < losses[0] - 0.3
    assert agree(log, reference)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return train([prepare(tmp_path_factory.mktemp("one"), **SHORT, dp=1)])[0]


@pytest.mark.parametrize(
    ("typed", "rounding"),
    [
        ({"micro_batch": 2, "recompute": "yes"}, 1e-5),
        ({"micro_batch": 2, "dtype": "bfloat16"}, 5e-3),
        ({"micro_batch": 2, "dtype": "float16"}, 2e-3),
    ],
)
def test_other_ways_to_compute_change_only_the_rounding(tmp_path, reference, typed, rounding):
    (log,) = train([prepare(tmp_path, **SHORT, dp=2, tp=2, pp=2, **typed)])
    assert agree(log, reference, rounding)


@pytest.mark.parametrize(
    ("typed", "sound", "faulty"),
    [
        ({"dp": 2}, '[self.mesh["dp"].get_local_rank()]', "[0]"),
        ({"dp": 1, "pp": 2}, "scale_grads=False", "scale_grads=True"),
        # This leaves the forward pass right, and halves a gradient within each layer.
        (
            {"dp": 1, "tp": 2},
            "        plan.update(",
            "        getattr(part, block).register_forward_pre_hook(\n"
            "            lambda _, x: x[0] / 2 + x[0].detach() / 2\n"
            "        )\n"
            "        plan.update(",
        ),
    ],
    ids=["dp", "pp", "tp"],
)
def test_wrong_gradients_would_be_noticed(tmp_path, reference, typed, sound, faulty):
    source = prepare(tmp_path, **SHORT, **typed) / "trainer.py"
    source.write_text(source.read_text().replace(sound, faulty))
    assert not agree(*train([tmp_path]), reference)


@pytest.mark.parametrize(
    ("typed", "file", "before", "after", "status", "said"),
    [
        ({}, "trainer.py", "lr=0.25", "lr=1e35", "wrong_result", "is not finite at step 2."),
        ({}, "train.py", "(2, 8)", "(99, 0)", "config_error", "needs PyTorch 99.0 or later"),
        # A build for CPUs lacks NCCL, and from any other the GPUs are hidden.
        ({"gpus": 8}, "train.py", "", "", "config_error", "PyTorch 2."),
    ],
)
def test_a_run_that_cannot_work_says_why(tmp_path, typed, file, before, after, status, said):
    source = prepare(tmp_path, **SHORT | typed, dp=2) / file
    source.write_text(source.read_text().replace(before, after))
    found = diagnose(*train([tmp_path]), READERS["transformer"], {}, "FAILED", 1)
    assert found.status == status
    assert said in found.message


@pytest.mark.parametrize(("typed", "measured_mib"), MEASURED_MIB)
def test_the_recorded_peaks_are_those_that_pytorch_measures(tmp_path, typed, measured_mib):
    stages = json.loads(run_with_torch("fake_rank.py", [prepare(tmp_path, **typed)]))
    assert max(one["peak_mib"] for one in stages) == pytest.approx(measured_mib, rel=0.03)
    (point,) = expand("transformer", **typed)
    assert max(one["built_mib"] for one in stages) < point.values["tensor_mib"] / 2
