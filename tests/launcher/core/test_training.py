import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from launcher.core import expression_functions, yaml_configs
from tests.support.templates import BUILT_IN, expand, render

CONFIG = BUILT_IN["training"].spec.parameters["config"].default


@pytest.mark.parametrize(
    ("world", "per_node", "tp", "nodes"),
    [
        (4, 8, 1, 1),
        (16, 8, 1, 2),
        (12, 8, 1, 2),
        (12, 8, 4, 3),
        (20, 8, 1, 4),
        (6, 4, 1, 2),
        (16, 16, 1, 1),
    ],
)
def test_ranks_are_spread_evenly_over_the_nodes(world, per_node, tp, nodes):
    (point,) = expand("training", gpus=per_node, dp=world // tp, tp=tp)
    assert (point.values["nodes"], point.values["gpus_per_node"]) == (nodes, world // nodes)


@given(st.integers(1, 200), st.integers(1, 16), st.integers(1, 16))
def test_a_shape_loses_no_rank_and_splits_no_tensor_group(groups, tp, per_node):
    tp = min(tp, per_node)
    ranks, rest = divmod(groups * tp, expression_functions.node_count(groups * tp, per_node, tp))
    assert (rest, ranks % tp, ranks <= per_node) == (0, 0, True)


def test_idle_gpus_are_counted_and_fuller_sizes_offered():
    (point,) = expand("training", dp=11, tp=1, script="/x")
    assert point.warnings == (
        "11 ranks go on 11 nodes, and leave 77 of their GPUs idle. 8 or 16 would fill nodes.",
    )


def test_every_valid_layout_keeps_the_gpus_and_the_batch():
    points = expand("training", total_gpus=64, global_batch=256)
    keys = ("dp", "tp", "pp", "micro_batch", "accumulation")
    found = {tuple(p.values[key] for key in keys) for p in points if not p.refusal}
    twos = [2**n for n in range(9)]
    assert found == {
        (64 // (tp * pp), tp, pp, micro, steps)
        for tp in (1, 2, 4, 8)
        for pp in (1, 2, 4, 8, 16)
        for micro in twos
        for steps in twos
        if tp * pp <= 64 and 64 // (tp * pp) * micro * steps == 256 and steps >= pp - 1
    }


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ({"tp": 16}, "would span nodes"),
        ({"tp": 16, "tp_across_nodes": "yes"}, "does not divide the 8 key-value heads"),
        ({"tp": 4, "sequence_length": 1022}, "must divide the sequence length"),
        ({"pp": 4, "accumulation": 2}, "at least 3 accumulation steps"),
        (
            {"pp": 16, "accumulation": 16, "config": CONFIG.replace("32000", "256000")},
            "stages would get work",
        ),
        ({"dp": 3, "global_batch": 64}, "dp 3 does not divide"),
        ({"config": CONFIG.replace("dp: 2", "dp: 2.5")}, "parallelism.dp must be a whole number"),
        ({"config": "a: 1"}, "The config has no parallelism."),
    ],
)
def test_an_invalid_layout_is_refused_with_its_reason(typed, reason):
    assert reason in expand("training", **typed)[0].refusal


def test_each_point_has_its_own_config_with_unknown_keys_kept():
    typed = (
        CONFIG.replace("parallelism: {", "parallelism: &p {")
        + "mine: {was: *p, rate: 1e-4, é: [1]}\n"
    )
    written = yaml.safe_load(render("training", config=typed, dp=4, steps=7).files["config.yaml"])
    expected = yaml.safe_load(typed)
    expected["parallelism"] = {**expected["parallelism"], "dp": 4}
    expected["tokens"]["train_steps"] = 7
    assert written == expected


LAUGHS = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: !!python/object/apply:os.system [ls]", "Line 1 is not plain YAML"),
        ("a:\n\tb: 1", "spaces, not tabs"),
        ("a: 1\nb: 2\na: 3", "Line 3 sets a again"),
        ("a: " + "[" * 100_000, "nest"),
        ("a: " + "[" * 40 + "]" * 40, "nested more than 32"),
        (LAUGHS, "more than 50,000 values"),
        ("a: &a [*a]", "holds itself"),
        ("#" * 300_000, "larger than 256 KiB"),
        ("just words", "not a config"),
    ],
    ids=lambda text: text[:20],
)
def test_a_config_that_is_broken_or_boundless_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        yaml_configs.load(text)


@pytest.mark.corpus
def test_other_peoples_configs_give_their_world_size_and_batch(corpus):
    folder = corpus / "benchmark-output" / "nanotron-config"
    ours = {"micro_batch_size": "micro_batch", "batch_accumulation_per_replica": "accumulation"}
    ours |= {"num_attention_heads": "heads", "num_key_value_heads": "key_value_heads"}
    ours |= {"num_hidden_layers": "layers", "global_batch_tokens": "batch_tokens"}
    ours |= {"global_batch_sequences": "batch_sequences"}
    cases = json.loads((folder / "expected.json").read_text())
    assert cases
    for name, case in cases.items():
        (point,) = expand("training", config=(folder / name).read_text())
        assert {key: point.values[ours.get(key, key)] for key in case["figures"]} == case["figures"]
