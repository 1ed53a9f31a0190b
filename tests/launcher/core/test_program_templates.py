"""The defaults of the templates that run a program fit the node, and their scripts work."""

import os
import subprocess

import pytest

from launcher.core import inputs, points, script
from launcher.core.points import NodeHardware
from launcher.core.software import Software
from launcher.logs import gpus
from tests.support.templates import BUILT_IN

GIB = 2**30
USUAL = NodeHardware(64, 2, 256 << 10, 8)
NODES = [
    NodeHardware(1, 1, 900, 1),
    NodeHardware(4, 2, 7800, 1),
    NodeHardware(14, 2, 30_000, 3),
    USUAL,
    NodeHardware(768, 2, 12 << 20, 16),
]
TEMPLATES = ["nccl-tests", "hpl", "osu", "fio", "ior", "stream", "node-check"]
# This runs a task for each node, as srun does, and hands each the first line of its input.
SRUN = """#!/bin/bash
while [[ $1 == --* ]]; do shift; done
mkfifo input0 input1
for id in 0 1; do SLURM_NODEID=$id SLURM_LOCALID=$id "$@" < input$id & tasks+=($!); done
exec 3> input0 4> input1
[[ $2 != on-each-node.sh ]] || { read -r line; echo "$line" >&3; echo "$line" >&4; }
for task in "${tasks[@]}"; do wait "$task"; done
rm input0 input1
"""


def point(name, node=USUAL, **typed):
    template = BUILT_IN[name]
    read = {
        key: inputs.read(one, str(typed.get(key, inputs.as_typed(one))))
        for key, one in template.spec.parameters.items()
    }
    given = {"program": Software().program} | ({"node": node} if node else {})
    (found,) = points.expand(template, read, lambda _: given)
    return found


def with_gpus(model):
    return NodeHardware(64, 2, 256 << 10, 8, *gpus.memory_mib(model))


def run(folder, name, programs, node=USUAL, env=None, **typed):
    """Runs the job with these shell scripts as its programs, and returns what they said."""
    values = BUILT_IN[name].constants(typed) | point(name, node, **typed).values
    made = script.render(BUILT_IN[name], values, Software(mpi="pmix"), str(folder), "/home")
    (tools := folder / "bin").mkdir()
    for program, text in {"srun": SRUN, **programs}.items():
        (tools / program).write_text(text if text.startswith("#!") else f"#!/bin/bash\n{text}\n")
        (tools / program).chmod(0o755)
    for file, text in (made.copies | made.files).items():
        (folder / file).write_text(text)
    env = {"PATH": f"{tools}:{os.defpath}", "SLURM_JOB_ID": "7", **(env or {})}
    done = subprocess.run(
        ["bash", "-c", made.script], cwd=folder, env=env, capture_output=True, text=True, timeout=30
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return [line[5:] for line in done.stdout.splitlines() if line.startswith("said ")]


@pytest.mark.parametrize("name", TEMPLATES)
@pytest.mark.parametrize("node", NODES, ids=lambda node: f"{node.cpus} CPUs")
@pytest.mark.parametrize("exclusive", ["yes", "no"])
def test_the_defaults_fit_small_large_and_odd_nodes(name, node, exclusive):
    found = point(name, node, exclusive=exclusive)
    values = found.values
    assert (found.refusal, found.warnings) == ("", ())
    assert values["tasks_per_node"] * values["cpus_per_task"] <= node.cpus
    assert values["memory"] <= node.memory_mib
    assert values["time"] <= 12 * 3600


@pytest.mark.parametrize("name", TEMPLATES)
def test_hidden_nodes_need_only_their_resources_typed(name):
    typed = {"gpus_per_node": 2, "tasks_per_node": 1, "cpus_per_task": 2, "memory": "4G"}
    assert point(name, None, **typed).refusal == ""


@pytest.mark.parametrize(
    ("model", "gib", "may_lower"),
    [
        ("h100", 8, False),
        ("a100", 8, False),
        ("a10", 4, False),
        ("t4", 4, False),
        ("a100_1g.10gb", 2, False),
        ("v100", 8, True),
        ("", 8, True),
    ],
)
def test_nccls_largest_message_fits_the_gpu(model, gib, may_lower):
    found = point("nccl-tests", with_gpus(model))
    assert (found.values["max_size"], found.values["may_lower_max_size"]) == (gib * GIB, may_lower)
    assert (found.refusal, found.warnings) == ("", ())


def test_nccl_refuses_a_typed_size_that_cannot_fit_and_warns_of_one_that_may_not():
    assert "7168 MiB or less" in point("nccl-tests", with_gpus("a10"), max_size="8G").refusal
    assert "may not fit" in point("nccl-tests", with_gpus("a100"), max_size="16G").warnings[0]


@pytest.mark.parametrize(
    ("reported", "gib"), [("81559", 8), ("32768\n16384", 4), ("11264", 2), ("[N/A]", 8)]
)
def test_nccl_asks_the_node_about_gpus_of_unknown_memory(tmp_path, reported, gib):
    programs = {"nvidia-smi": f"echo '{reported}'", "all_reduce_perf": 'echo "said $4"'}
    assert run(tmp_path, "nccl-tests", programs) == [str(gib * GIB)] * 2


@pytest.mark.parametrize(
    ("variables", "said"), [("", "INFO INIT,NET"), ("NCCL_DEBUG=WARN", "WARN INIT,NET")]
)
def test_nccl_names_its_network_unless_told_otherwise(tmp_path, variables, said):
    programs = {"all_reduce_perf": 'echo "said $NCCL_DEBUG $NCCL_DEBUG_SUBSYS"'}
    assert run(tmp_path, "nccl-tests", programs, variables=variables) == [said] * 2


@pytest.mark.parametrize("node", NODES, ids=lambda node: f"{node.cpus} CPUs")
@pytest.mark.parametrize("nodes", [1, 7, 1000])
@pytest.mark.parametrize(("binary", "gflops"), [("xhpl", 16), ("hpcc", 2)])
def test_hpl_solves_its_default_size_within_its_default_time(node, nodes, binary, gflops):
    values = point("hpl", node, nodes=nodes, binary=binary).values
    solve_s = 2 / 3 * values["n"] ** 3 / (nodes * node.cores * gflops * 1e9)
    assert solve_s + 300 < values["time"] <= 12 * 3600


def test_hpl_keeps_its_share_of_the_memory_where_that_ends_in_time():
    assert point("hpl").values["n"] == 165_696


@pytest.mark.parametrize("limit_s", [300, 1800, 4 * 3600])
def test_hpl_fits_a_time_limit_that_the_node_names(limit_s):
    found = point("hpl", NodeHardware(64, 2, 1 << 20, 0, max_time_s=limit_s))
    (warning,) = found.warnings
    assert (found.refusal, f"for only {limit_s // 60} min here" in warning) == ("", True)
    assert 0.9 * limit_s < found.values["time"] <= limit_s


def test_hpl_warns_of_too_short_a_time_and_names_a_size_that_fits():
    (warning,) = point("hpl", time="30m").warnings
    assert not point("hpl", time="30m", n=warning.rpartition("N = ")[2].split()[0]).warnings


@pytest.mark.parametrize(
    ("name", "typed", "least_s"),
    [
        ("fio", {"runtime": "1h"}, 3600),
        ("fio", {"size": "100G"}, 4000),
        ("ior", {"block_size": "64G"}, 6 * 3600),
        ("osu", {"test": "alltoall", "tasks_per_node": 32}, 1200),
        ("nccl-tests", {"iterations": 1000}, 6 * 3600),
        ("node-check", {"disk": "64G"}, 3600),
    ],
)
def test_a_blank_time_limit_grows_with_the_work(name, typed, least_s):
    found = point(name, **typed)
    assert (found.refusal, found.values["time"] > least_s) == ("", True)


@pytest.mark.parametrize(("nodes", "mib"), [(4, 4), (5, 2), (16, 1)])
def test_osus_largest_message_stays_within_its_own_memory_limit(nodes, mib):
    found = point("osu", test="alltoall", nodes=nodes, tasks_per_node=32)
    assert found.values["max_size"] == mib * 2**20


def test_osu_is_allowed_the_memory_for_a_typed_size(tmp_path):
    programs = {"osu_bcast": 'echo "said $*"'}
    said = run(tmp_path, "osu", programs, test="bcast", max_size="1G")
    assert said == [f"-m 8:{GIB} -M {GIB}"] * 2


@pytest.mark.parametrize(("usage", "more"), [("-T mpi_int", " -T mpi_int"), ("-c", "")])
def test_osu_checks_sums_of_integers_where_its_version_can(tmp_path, usage, more):
    programs = {"osu_allreduce": f'echo "said ${{*:3}}" # It takes {usage}.'}
    assert run(tmp_path, "osu", programs, test="allreduce", validate="yes") == [f"-c{more}"] * 2


def test_each_osu_rank_on_a_gpu_knows_its_place(tmp_path):
    programs = {"osu_bw": 'echo "said $LOCAL_RANK $MV2_COMM_WORLD_LOCAL_RANK ${*:3}"'}
    typed = {"test": "bw", "buffers": "cuda", "nodes": 1, "tasks_per_node": 2, "gpus_per_node": 2}
    assert sorted(run(tmp_path, "osu", programs, **typed)) == ["0 0 -d cuda D D", "1 1 -d cuda D D"]


@pytest.mark.parametrize(
    ("name", "typed", "reason"),
    [
        (
            "osu",
            {"test": "bcast", "buffers": "cuda", "gpus_per_node": 1, "tasks_per_node": 2},
            "share",
        ),
        ("osu", {"test": "alltoall", "max_size": "1G", "memory": "1G"}, "Lower the largest"),
        ("fio", {"bs": 1000}, "multiple of 512"),
        ("fio", {"bs": "1G", "memory": "8G"}, "blocks in flight"),
        ("ior", {"transfer_size": "1G", "memory": "4G"}, "Lower the transfer size"),
    ],
)
def test_what_would_fail_on_the_node_is_refused(name, typed, reason):
    assert reason in point(name, **typed).refusal


def test_no_node_starts_fio_until_the_slowest_has_laid_out_its_files(tmp_path):
    fio = """
    if [[ $* == *--create_only=1* ]]; then
        sleep "0.$((SLURM_NODEID * 4))"; touch file; echo "said laid out"
    else
        echo "said measures $(ls)"
    fi"""
    said = run(tmp_path, "fio", {"fio": fio}, nodes=2)
    assert said == ["laid out"] * 2 + ["measures file"] * 2
    assert not list(tmp_path.glob("nodeglass-fio-*"))


def test_stream_uses_all_its_threads_whatever_the_login_set(tmp_path):
    programs = {"stream": 'echo "said $OMP_NUM_THREADS"'}
    assert run(tmp_path, "stream", programs, env={"OMP_NUM_THREADS": "1"}) == ["64"] * 2
