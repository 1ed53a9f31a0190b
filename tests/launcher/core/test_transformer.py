"""The transformer template's form: its defaults, its refusals and its estimate of memory."""

import json
import re
import subprocess

import pytest

from launcher.core import inputs, points
from launcher.core.points import NodeHardware
from launcher.core.software import Software
from launcher.logs import gpus
from tests.support.templates import BUILT_IN, expand, render
from tests.support.transformer import MEASURED_MIB


def on(gpu_model, count=8, template="transformer", node=None, **typed):
    chosen = BUILT_IN[template]
    read = {
        name: inputs.read(one, str(typed.get(name, inputs.as_typed(one))))
        for name, one in chosen.spec.parameters.items()
    }
    node = node or NodeHardware(64, 2, 256 << 10, count, *gpus.memory_mib(gpu_model))
    return list(
        points.expand(chosen, read, lambda _: {"node": node, "program": Software().program})
    )


def splits(found):
    return {(p.values["dp"], p.values["tp"], p.values["pp"]) for p in found if not p.refusal}


@pytest.mark.parametrize("count", [1, 2, 3, 4, 6, 8, 10, 16])
@pytest.mark.parametrize(
    ("gpu_model", "model"),
    [("h100", "1B"), ("a100", "1B"), ("t4", "270M"), ("", "270M"), ("1g.5gb", "tiny")],
)
def test_the_defaults_fill_one_node_and_fit_its_gpus(gpu_model, model, count):
    (point,) = on(gpu_model, count)
    assert (point.refusal, point.warnings) == ("", ())
    found = [point.values[key] for key in ("model", "nodes", "gpus_per_node", "backend")]
    assert found == [model, 1, count, "nccl"]
    assert point.values["time"] <= 3600


def test_on_cpus_the_default_is_two_ranks_of_the_tiny_model():
    (point,) = expand("transformer", gpus=0)
    assert (point.refusal, point.warnings) == ("", ())
    found = [point.values[key] for key in ("model", "world_size", "gpus_per_node", "backend")]
    assert found == ["tiny", 2, 0, "gloo"]


def test_ranks_on_a_shared_cpu_node_get_a_core_each():
    (point,) = expand("transformer", gpus=0, dp=4, exclusive="no")
    assert point.values["cpus_per_task"] == 8


@pytest.mark.parametrize("total", [8, 12, 64, 96])
def test_every_valid_split_is_tried_with_one_batch(total):
    found = on("h100", total_gpus=total)
    assert splits(found) == {
        (total // (tp * pp), tp, pp)
        for tp in (1, 2, 4, 8)
        for pp in range(1, 17)
        if total % (tp * pp) == 0
    }
    valid = [point.values for point in found if not point.refusal]
    (batch,) = {one["dp"] * one["micro_batch"] * one["accumulation"] for one in valid}
    assert batch == valid[0]["global_batch"]
    assert all(one["ranks_per_node"] % one["tp"] == 0 for one in valid)


def test_typed_splits_share_their_model_and_batch():
    found = on("h100", dp="1,2,8", tp="1,2", pp="1,4")
    assert len(splits(found)) == 12
    assert {(p.values["model"], p.values["global_batch"]) for p in found} == {("1B", 64)}


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ({"tp": 3}, "tp 3 does not divide the 8 key-value heads"),
        ({"tp": 4, "sequence_length": 1022}, "does not divide the sequence length, 1022."),
        ({"tp": 4, "max_ranks_per_node": 2}, "A tensor group of 4 would span nodes"),
        ({"max_ranks_per_node": 9}, "NCCL needs a GPU for each rank"),
        ({"pp": 17}, "has 16 layers, too few for 17 pipeline stages."),
        (
            {"dp": 3, "global_batch": 64},
            "does not divide the global batch of 64. Use a batch of 66.",
        ),
        ({"micro_batch": 16}, "dp 8 × micro-batch 16 does not divide"),
        (
            {"dp": 8, "pp": 16, "global_batch": 64},
            "each pipeline gets 8. Use a global batch of 128 or more.",
        ),
        ({"total_gpus": 8, "dp": 2, "tp": 2, "pp": 1}, "comes to 4, not 8."),
    ],
)
def test_an_invalid_split_is_refused_with_its_reason(typed, reason):
    (point,) = on("h100", **typed)
    assert reason in point.refusal


@pytest.mark.parametrize(("typed", "measured_mib"), MEASURED_MIB)
def test_the_estimate_is_close_to_what_pytorch_measured(typed, measured_mib):
    (point,) = on("h100", **typed)
    assert 1 <= point.values["tensor_mib"] / measured_mib <= 1.25


@pytest.mark.parametrize(
    ("gpu_model", "typed", "warning"),
    [
        ("h100", {"model": "70B", "dp": 1, "tp": 8}, "It will not fit"),
        ("h100", {"model": "70B", "dp": 1, "tp": 8, "pp": 4, "recompute": "yes"}, ""),
        ("h100", {"model": "70B", "dp": 4, "tp": 8, "recompute": "yes"}, ""),
        ("a100", {"model": "8B", "dp": 8}, "It may not fit"),
        ("a100_80gb", {"model": "8B", "dp": 8}, ""),
        ("", {"model": "70B", "dp": 1}, ""),
    ],
)
def test_a_point_that_outgrows_a_known_gpu_is_marked_but_can_run(gpu_model, typed, warning):
    (point,) = on(gpu_model, **typed)
    assert not point.refusal
    assert [one.partition(":")[0] for one in point.warnings] == [warning] * bool(warning)


def test_on_cpus_the_ranks_of_a_node_must_fit_the_jobs_memory():
    (point,) = expand("transformer", gpus=0, model="1B", memory="16G")
    assert point.warnings[0].startswith("It will not fit: a node's ranks need")


def test_the_70b_model_has_llama_3s_number_of_weights():
    size = json.loads(render("transformer", model="70B").files["settings.json"])
    (point,) = expand("transformer", model="70B")
    norms, words = (2 * size["layers"] + 1) * size["hidden"], size["vocabulary"] * size["hidden"]
    assert size["layers"] * point.values["layer_weights"] + 2 * words + norms == 70_553_706_496


@pytest.mark.parametrize("template", ["transformer", "torch-collectives"])
@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ({}, "INFO INIT,NET"),
        ({"variables": "NCCL_DEBUG=WARN\nNCCL_DEBUG_SUBSYS=ALL"}, "WARN ALL"),
        ({"gpus": 0}, ""),
    ],
)
def test_nccl_names_its_network_unless_told_otherwise(tmp_path, template, typed, expected):
    stand_ins = "srun() { echo said $NCCL_DEBUG $NCCL_DEBUG_SUBSYS; }; scontrol() { echo n1; }\n"
    script = stand_ins + render(template, **typed).script
    said = subprocess.check_output(["bash", "-c", script], cwd=tmp_path, text=True)
    assert f"said {expected}".strip() in said.splitlines()


@pytest.mark.parametrize(
    ("gpu_model", "count", "mib"),
    [("h100", 8, 1024), ("1g.5gb", 2, 512), ("", 8, 256), ("", 0, 256)],
)
def test_the_largest_message_of_the_collectives_suits_the_gpu(gpu_model, count, mib):
    (point,) = on(gpu_model, count, "torch-collectives")
    assert (point.refusal, point.values["max_size"]) == ("", mib << 20)


def test_a_message_that_the_gpu_cannot_hold_is_refused():
    (point,) = on("t4", 4, "torch-collectives", collective="all_to_all", max_size="8G")
    assert "which these GPUs cannot hold" in point.refusal


@pytest.mark.parametrize("typed", [{"dp": 6}, {"dp": 12}, {"dp": 3, "tp": 2}])
def test_the_default_batch_suits_a_split_that_was_typed(typed):
    (point,) = on("h100", **typed)
    assert (point.refusal, point.values["global_batch"]) == ("", 96)


@pytest.mark.parametrize("template", ["transformer", "training"])
@pytest.mark.parametrize(("gpu_model", "said"), [("1g.10gb", "slices"), ("v100", "float16|Ampere")])
def test_gpus_that_cannot_run_it_are_named_in_the_preview(template, gpu_model, said):
    node = NodeHardware.of(64, 2, 256 << 10, 4, gpu_model)
    (point,) = on(gpu_model, template=template, node=node, dtype="bfloat16")
    assert re.search(said, " ".join([point.refusal, *point.warnings]))
