import shlex
import subprocess
from dataclasses import replace

import pytest

from launcher.core import dry_run, figures
from launcher.core.resources import Resources
from launcher.core.software import Software
from queues.scheduler import sbatch_options
from tests.support.templates import BUILT_IN, expand, own, render

TEXT = '[parameters.word]\nlabel = "W"\ntype = "text"\n'
HOSTILE = "x; touch made $(touch made) `touch made` ' \" #SBATCH --uid=0"


def run(made, folder):
    """With an srun that prints its arguments."""
    for name, text in {**made.copies, **made.files}.items():
        (folder / name).write_text(text)
    stand_ins = (
        "srun() { printf '%s\\n' \"$@\"; }; scontrol() { echo n1; echo n2; }; SLURM_JOB_ID=7\n"
    )
    done = subprocess.run(
        ["bash", "-c", stand_ins + made.script],
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
    )
    return [line for line in done.stdout.splitlines() if not line.startswith("nodeglass:")]


def launched(tmp_path, name, software=None, **typed):
    return " ".join(run(render(name, software, **typed), tmp_path))


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_template_renders_a_script_that_bash_reads(name):
    assert dry_run.fault(BUILT_IN[name]) == ""
    assert "#SBATCH --no-requeue" in render(name).script


def test_node_check_measures_every_figure_and_leaves_no_file(tmp_path):
    log = "\n".join(run(render("node-check", seconds=1, disk="8M", memory="128M"), tmp_path))
    result = figures.parse_log(BUILT_IN["node-check"].spec, log, {})
    assert (result.status, len(result.figures)) == ("ok", 5)
    assert min(result.figures.values()) > 0
    assert [file.name for file in tmp_path.iterdir()] == ["node_check.py"]


@pytest.mark.parametrize(
    "job",
    [
        "echo {{ word }}",
        'echo "{{ word }}"',
        "cat <<END | tr -d '\"'\n{{ word }}\nEND",
        "echo {{ [word] }}",
    ],
)
def test_a_value_is_never_a_command_wherever_it_is_put(tmp_path, job):
    (said,) = run(render(own(TEXT, job), word=HOSTILE), tmp_path)
    assert said.replace('"', "") == HOSTILE.replace('"', "")
    assert not list(tmp_path.iterdir())


def test_variables_and_further_scripts_are_quoted_too(tmp_path):
    template = own(
        TEXT, 'a=(1 2); echo "$V" ${#a[@]}; bash more.sh', **{"more.sh.j2": "echo {{ word }}"}
    )
    made = render(template, word=HOSTILE, variables=f"V={HOSTILE}")
    assert run(made, tmp_path) == [f"{HOSTILE} 2", HOSTILE]


def test_nccl_tests_gets_a_task_for_each_gpu_and_the_sites_settings(tmp_path):
    site = Software(mpi="pmix", programs={"all_gather_perf": "/opt/x y/ag"}, setup=("echo set up",))
    assert launched(tmp_path, "nccl-tests", site, collective="all_gather", max_size="1G") == (
        "set up --kill-on-bad-exit=1 --nodes=2 --ntasks=16 --ntasks-per-node=8 --cpus-per-task=8 "
        "--mpi=pmix /opt/x y/ag -b 8 -e 1073741824 -f 2 -g 1 -n 20 -w 5 -d float -c 1"
    )


def test_modules_are_loaded_in_a_login_shell():
    script = render("osu", Software(modules=("gcc",)), modules="cuda/12.4, openmpi").script
    assert script.startswith("#!/bin/bash -l\n")
    assert "\nmodule load gcc cuda/12.4 openmpi\n" in script


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_template_can_run_in_either_container(name):
    site = Software(container_mounts=("/data",), env={"A": "1"})
    by_pyxis = render(name, site, container_image="nvcr.io#nvidia/pytorch:25").script
    assert "--container-image=nvcr.io#nvidia/pytorch:25" in by_pyxis
    assert "--container-mounts=/runs/1:/runs/1,/data:/data --container-env=A" in by_pyxis
    by_apptainer = render(
        name, site, container_image="~/i.sif", container_runtime="apptainer"
    ).script
    assert (
        "--bind /runs/1:/runs/1 --bind /data:/data --pwd /runs/1 /home/ines/i.sif " in by_apptainer
    )
    assert ("--nv" in by_apptainer) == ("--gpus-per-node" in by_apptainer)


def test_torchrun_gets_one_task_a_node_and_finds_its_head_in_the_job(tmp_path):
    words = shlex.split(launched(tmp_path, "training", dp=6, script="~/run_train.py"))
    assert {"--ntasks=2", "--nnodes=2", "--nproc_per_node=6", "--rdzv_endpoint=n1:20007"} < set(
        words
    )
    assert words[-3:] == ["/home/ines/run_train.py", "--config-file", "config.yaml"]


def test_hpl_is_sized_from_the_allocation():
    lines = render("hpl", nodes=3, memory="100G").files["HPL.dat"].splitlines()
    n, nb, p, q = (int(lines[number - 1].split()[0]) for number in (6, 8, 11, 12))
    assert (n % nb, p, q) == (0, 8, 12)
    assert 8 * n**2 <= 0.8 * 300 * 2**30 < 8 * (n + nb) ** 2


@pytest.mark.parametrize(
    ("name", "typed", "reason"),
    [
        ("osu", {"nodes": 4}, "osu_latency takes exactly 2 ranks, not 4."),
        ("nccl-tests", {"nodes": 1, "gpus_per_node": 1}, "no link to measure"),
        ("hpl", {"p": 5}, "32 ranks do not make a grid of 5 rows."),
        ("hpl", {"n": 999999}, "and the job has 262144 MiB"),
        ("ior", {"block_size": "3M", "transfer_size": "2M"}, "(3 MiB) is no multiple"),
    ],
)
def test_what_cannot_work_is_refused_with_its_reason(name, typed, reason):
    assert reason in expand(name, **typed)[0].refusal


def test_variables_are_expanded_in_paths_and_in_other_variables(tmp_path):
    template = own(TEXT.replace('"text"', '"path"'), 'echo {{ word }}; echo "$B" "$C"')
    made = render(template, word="/s/${A}/$(x) y", variables="A=a\nB=$A:/bin\nC='$A'")
    assert run(made, tmp_path) == ["/s/a/$(x) y", "a:/bin $A"]


def test_custom_commands_start_where_the_setup_went(tmp_path):
    assert run(render("custom", setup="cd /usr", commands="pwd"), tmp_path) == ["/usr"]


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("stream", "OMP_PLACES"),
        ("hpl", "OMP_NUM_THREADS"),
        ("training", "CUDA_DEVICE_MAX_CONNECTIONS"),
    ],
)
def test_a_template_does_not_overwrite_a_variable_that_was_set(tmp_path, name, variable):
    made = render(name, variables=f"{variable}=7")
    assert run(replace(made, script=f"{made.script}echo ${variable}"), tmp_path)[-1] == "7"


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_point_is_judged_as_the_request_that_sbatch_reads_from_its_script(name):
    resources = Resources.of(expand(name)[0].values)
    assert sbatch_options.read("\n".join(resources.directives)) == resources.request
