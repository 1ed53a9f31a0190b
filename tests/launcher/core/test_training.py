import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from launcher.core import expression_functions, inputs, points, run_files, yaml_configs
from tests.support.machine import need
from tests.support.templates import BUILT_IN, expand, own, render

NANOTRON = os.environ.get("NODEGLASS_NANOTRON", "")  # a checkout, with its packages in .venv
TRAINING = BUILT_IN["training"]
CONFIG = TRAINING.spec.parameters["config"].default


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
    (point,) = expand("training", gpus=per_node, dp=world // tp, tp=tp, nanotron="other")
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
    tried = expand("training", total_gpus=64, global_batch=256, nanotron="other")
    keys = ("dp", "tp", "pp", "micro_batch", "accumulation")
    found = {tuple(p.values[key] for key in keys) for p in tried if not p.refusal}
    twos = [2**n for n in range(9)]
    assert found == {
        (64 // (tp * pp), tp, pp, micro, steps)
        for tp in (1, 2, 4, 8)
        for pp in (1, 2, 4, 8)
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
            {"pp": 8, "accumulation": 16, "config": CONFIG.replace("32000", "256000")},
            "stages would get work",
        ),
        ({"dp": 3, "global_batch": 64}, "dp 3 does not divide"),
        ({"config": CONFIG.replace("pp: 1", "pp: 2.5")}, "parallelism.pp must be a whole number"),
        ({"config": CONFIG.replace("32000", "-1")}, "vocab_size must be a whole number above 0"),
        ({"config": CONFIG.replace("bfloat16", "float32")}, "only bfloat16 and float16"),
        ({"config": CONFIG.replace("0.0001", "1e-4")}, "learning_rate is text"),
        ({"config": CONFIG.replace("REDUCE_SCATTER", "ALL_REDUCE")}, "needs tp_mode"),
        ({"config": "a: 1"}, "The config has no "),
    ],
)
def test_an_invalid_layout_is_refused_with_its_reason(typed, reason):
    assert reason in expand("training", nanotron="other", **typed)[0].refusal


def edited(key, value):
    return yaml_configs.dump(yaml_configs.load(CONFIG), {key: value})


def written(**typed):
    return yaml.safe_load(render("training", **typed).files["config.yaml"])


def on_gpus(least, most, **typed):
    read = {
        name: inputs.read(one, str(typed.get(name, inputs.as_typed(one))))
        for name, one in TRAINING.spec.parameters.items()
    }
    node = points.NodeHardware(64, 2, 256 << 10, 1, least, most)
    (point,) = points.expand(TRAINING, read, lambda _: {"node": node, "program": "/{}".format})
    return point


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ({"pp": 2}, "crashes with pp above 1"),
        ({"zero_stage": 1}, "cannot run ZeRO 1 with dp above 1"),
        ({"zero_stage": 2}, "no ZeRO stage 2"),
        ({"zero_stage": 3, "dp": 1}, "no ZeRO stage 3"),
        ({"gpus": 4, "dp": 4}, "8 ranks or fewer span nodes. Use at most 4 ranks"),
        ({"config": edited("model.model_config.is_llama_config", True)}, "Remove is_llama_config"),
        ({"config": edited("model.model_config._use_qkv_packed", False)}, "_use_qkv_packed"),
        ({"config": edited("parallelism.context_parallel_size", 2)}, "Set both to 1"),
        ({"config": edited("parallelism.expert_parallel_size", 2)}, "Set both to 1"),
        ({"config": edited("optimizer.adam_beta1", 0.9)}, "does not take optimizer.adam_beta1"),
        ({"config": edited("tokens.trainsteps", 9)}, "does not take tokens.trainsteps"),
    ],
)
def test_what_main_cannot_do_is_refused_and_left_to_other_versions(typed, reason):
    refusal = expand("training", **typed)[0].refusal
    assert reason in refusal
    assert refusal.endswith("set nanotron to other.")
    assert expand("training", nanotron="other", **typed)[0].refusal == ""


def test_main_runs_zero_1_without_replicas_or_without_fp32_accumulation():
    plain = edited("optimizer.accumulate_grad_in_fp32", False)
    assert written(zero_stage=1, dp=1)["optimizer"]["zero_stage"] == 1
    assert written(zero_stage=1, dp=4, config=plain)["optimizer"]["zero_stage"] == 1


def test_a_zero_stage_that_only_a_fork_has_gets_a_warning():
    (point,) = expand("training", nanotron="other", zero_stage=3, script="/x")
    assert point.warnings == (
        "nanotron's releases run ZeRO stage 3 as stage 1. Only a fork can differ.",
    )


def test_every_layout_on_main_has_one_pipeline_stage():
    found = expand("training", total_gpus=8, global_batch=8, micro_batch=1)
    assert [(p.values["tp"], p.values["pp"], p.refusal) for p in found] == [
        (tp, 1, "") for tp in (1, 2, 4, 8)
    ]


def test_expert_parallelism_counts_towards_the_world_size():
    config = edited("parallelism.expert_parallel_size", 2)
    assert expand("training", nanotron="other", config=config)[0].values["world_size"] == 8


@pytest.mark.parametrize(("gpus", "used"), [(1, 1), (2, 2), (3, 1), (4, 4), (5, 2), (8, 4)])
def test_the_default_layout_fits_one_node(gpus, used):
    (point,) = expand("training", gpus=gpus)
    assert (point.refusal, point.values["nodes"], point.values["world_size"]) == ("", 1, used)


@pytest.mark.parametrize(
    ("least", "most", "micro_batch"), [(None, None, 1), (22888, 24576, 1), (38146, 81920, 2)]
)
def test_the_default_micro_batch_fits_the_gpu(least, most, micro_batch):
    point = on_gpus(least, most)
    assert (point.values["micro_batch"], point.warnings) == (micro_batch, ())


def test_a_point_that_cannot_fit_the_gpu_gets_a_warning():
    (warning,) = on_gpus(22888, 24576, micro_batch=8).warnings
    assert "GiB on each GPU, and these have at most 24." in warning
    assert on_gpus(22888, 24576, micro_batch=8, recompute="yes").warnings == ()
    assert on_gpus(None, None, micro_batch=8).warnings == ()


def test_the_memory_of_a_mixture_of_experts_is_not_estimated():
    config = edited("model.model_config.moe_config", {"top_k": 2})
    assert expand("training", config=config)[0].values["least_memory_gib"] is None


def test_each_point_has_its_own_values_and_keeps_a_forks_keys():
    config = CONFIG.replace("parallelism: {", "parallelism: &p {é: [1], ")
    config = config.replace("optimizer:\n", "optimizer:\n  was: *p\n") + "general: {seed: 7}"
    theirs, ours = yaml.safe_load(config), written(config=config, nanotron="other", dp=4, steps=7)
    assert ours["parallelism"] == {**theirs["parallelism"], "dp": 4, "tp": 2}
    assert ours["optimizer"] == theirs["optimizer"]
    assert (ours["tokens"]["train_steps"], ours["general"]["seed"]) == (7, 7)


def test_each_version_gets_only_the_keys_that_it_has():
    main, other = written(), written(nanotron="other")
    assert main["model"]["model_config"]["is_qwen2_config"] is True
    assert main["checkpoints"]["save_final_state"] is False
    assert "is_qwen2_config" not in other["model"]["model_config"]
    assert "save_final_state" not in other["checkpoints"]
    saves = written(nanotron="other", config=edited("checkpoints.save_final_state", True))
    assert saves["checkpoints"]["save_final_state"] is False


def test_a_config_from_before_data_stages_gets_synthetic_data_in_its_own_form():
    ours = written(nanotron="other", config=edited("data.dataset.hf_dataset_or_datasets", "/prod"))
    assert (ours["data"]["dataset"], "data_stages" in ours) == (None, False)


PRODUCTION = """
general: {project: prod, run: prod, benchmark_csv_path: /prod/a.csv, ignore_sanity_checks: false}
checkpoints:
  checkpoints_path: /prod/checkpoints
  checkpoint_interval: 1
  resume_checkpoint_path: s3://prod/checkpoints
  save_initial_state: true
  save_final_state: true
s3_upload: {upload_s3_path: s3://prod, remove_after_upload: true}
profiler: {profiler_export_path: /prod/traces}
lighteval: {logs_path: /prod/logs, upload_to_wandb: true, wandb_project: prod}
metrics_logging: {log_level: 1}
logging: {log_level: error, iteration_step_info_interval: 100}
tokenizer: {tokenizer_name_or_path: prod/tokenizer}
data_stages:
  - {name: a, start_training_step: 1, data: {dataset: {dataset_folder: s3://prod/tokens}}}
  - {name: b, start_training_step: 9, data: {dataset: {hf_dataset_or_datasets: prod/text}}}
"""


@pytest.mark.parametrize(
    "config",
    [
        CONFIG + PRODUCTION,
        CONFIG + "checkpoints:\nprofiler:\ngeneral:\nlogging:\ndata_stages:\ntokenizer:",
        CONFIG + "checkpoints: /prod\ngeneral: [/prod]\nprofiler: true",
        CONFIG + "x: &x {checkpoints_path: /prod}\ncheckpoints: *x",
        CONFIG + "x: &x {checkpoints_path: /prod}\ncheckpoints: {<<: *x}",
        CONFIG + "<<: {checkpoints: {checkpoints_path: /prod}, s3_upload: {upload_s3_path: a}}",
        CONFIG + "Checkpoints: {checkpoints_path: /prod}\ns3-upload: {upload_s3_path: a}",
        CONFIG + "checkpoints.checkpoints_path: /prod\ncheckpoints: {checkpoint_path: /prod}",
        CONFIG + "experiment_logger: {wandb_logger: {wandb_project: prod}}",
        edited("model.init_method", {"path": "/prod/checkpoints/9"}),
    ],
    ids=range(10),
)
def test_no_path_or_upload_of_a_config_reaches_the_run(config):
    assert written(config=config) == written()
    assert "prod" not in json.dumps(written(config=config, nanotron="other"))


def test_no_step_saves_a_checkpoint():
    checkpoints = written(steps=100_000_000)["checkpoints"]
    assert checkpoints["checkpoint_interval"] > 100_000_000
    assert checkpoints["checkpoints_path"] == "checkpoints"


def test_wandb_is_off_and_caches_are_in_the_run_whatever_was_set(tmp_path):
    torchrun = tmp_path / "torchrun"
    torchrun.write_text("#!/bin/sh\nenv\n")
    torchrun.chmod(0o755)
    variables = "WANDB_MODE=online\nNANOTRON_BENCHMARK=1\nTRITON_CACHE_DIR=/prod\nHF_HOME=/prod"
    made = render("training", torchrun=str(torchrun), variables=variables)
    slurm = 'srun() { while [[ $1 = --* ]]; do shift; done; "$@"; }; scontrol() { echo n1; }\n'
    said = subprocess.check_output(["bash", "-c", slurm + made.script], cwd=tmp_path, text=True)
    assert "/prod" not in said
    assert {
        "WANDB_MODE=disabled",
        "NANOTRON_BENCHMARK=0",
        f"TRITON_CACHE_DIR={tmp_path}/cache/triton",
    } < set(said.splitlines())


KEEPS = """
[parameters.c]
label = "C"
type = "yaml"
file = "c.yaml"
keep = ["a.b"]
default = "{a: {b: 1, c: 2}, d: 3}"
"""


def test_a_template_without_a_file_of_its_own_writes_only_the_kept_keys():
    assert yaml.safe_load(render(own(KEEPS)).files["c.yaml"]) == {"a": {"b": 1}}


def test_a_template_that_keeps_keys_wrongly_is_told_so():
    with pytest.raises(ValueError, match="c has keys to keep, but is not of type yaml"):
        own(KEEPS.replace('"yaml"', '"script"'))
    with pytest.raises(ValueError, match=r"The template's c\.yaml\.j2 is wrong\. It is not a"):
        render(own(KEEPS, **{"c.yaml.j2": "words"}))


# nanotron's config classes import its GPU kernels, which loading a config does not call.
LOAD = """
import sys
from unittest.mock import MagicMock
import datasets, transformers.models.auto.tokenization_auto
for name in "flash_attn flash_attn.flash_attn_interface triton triton.language".split():
    sys.modules[name] = MagicMock(__version__="2.6.3", __spec__=MagicMock())
from nanotron.config import get_config_from_file
for path in sys.argv[1:]:
    config = get_config_from_file(path)
    saves, data = config.checkpoints, config.data_stages[-1].data
    print(type(config.model.model_config).__name__, config.global_batch_size_in_tokens,
        saves.checkpoints_path, saves.save_final_state, saves.resume_checkpoint_path, data.dataset,
        config.s3_upload, config.lighteval, config.profiler, config.general.benchmark_csv_path)
"""


@pytest.mark.long
def test_nanotrons_own_classes_load_every_config_that_is_not_refused(tmp_path):
    need(NANOTRON, "NODEGLASS_NANOTRON is not set")
    root = Path(NANOTRON).resolve()
    forms = [{}, {"config": CONFIG + PRODUCTION}]
    forms.append({"total_gpus": 16, "global_batch": 32, "zero_stage": "0,1", "recompute": "no,yes"})
    for example in sorted(root.glob("examples/**/*.yaml")):
        # One example sets a key twice, which the form refuses and this removes.
        config = yaml.safe_dump(yaml.safe_load(example.read_text()))
        forms.append({"config": config.replace("is_llama_config", "is_qwen2_config"), "pp": 1})
    expected = {}
    for typed in forms:
        for point in (one for one in expand("training", **typed) if not one.refusal):
            path = tmp_path / f"{len(expected)}.yaml"
            files = run_files.render(TRAINING, TRAINING.constants(typed) | point.values)
            path.write_text(files["config.yaml"])
            tokens = point.values["batch_tokens"]
            expected[path] = f"Qwen2Config {tokens} checkpoints False" + " None" * 6
    command = [root / ".venv" / "bin" / "python", "-B", "-c", LOAD, *expected]
    env = {**os.environ, "PYTHONPATH": str(root / "src"), "HF_HUB_OFFLINE": "1"}
    said = subprocess.check_output(command, cwd=tmp_path, env=env, text=True)
    assert len(expected) > 30
    assert said.splitlines() == list(expected.values())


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
        (point,) = expand("training", config=(folder / name).read_text(), nanotron="other")
        assert {key: point.values[ours.get(key, key)] for key in case["figures"]} == case["figures"]
