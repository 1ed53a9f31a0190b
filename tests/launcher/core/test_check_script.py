"""A check's script really runs here, with stand-ins for Slurm and the container runtimes."""

import os
import subprocess

import pytest

from launcher.core import check_findings, check_script, dry_run, script
from launcher.core.software import Software
from tests.support.templates import BUILT_IN, expand, own, render

XHPL = "{{ launch() }} {{ program('xhpl') }}"
MPI = "{{ launch(mpi=true) }} printenv SLURM_MPI_TYPE || true"
# It loads the plugins in $PLUGINS, and says of two MPI ranks what $RANKS_UNDER_plugin holds.
SRUN = """
plugin=${SLURM_MPI_TYPE:-}
while [[ $1 == --* ]]; do
    case $1 in
        --help) echo "$OPTIONS"; exit ;;
        --mpi=list) printf '\\t%s\\n' none $PLUGINS; exit ;;
        --mpi=*) plugin=${1#*=}; [[ " none $PLUGINS " == *" $plugin "* ]] || exit 1 ;;
        --container-image=broken) echo "pyxis: failed to import" >&2; exit 1 ;;
    esac
    shift
done
[[ $2 == *mpi_ranks.py ]] || SLURM_MPI_TYPE=$plugin exec "$@"
said=RANKS_UNDER_$plugin
for word in ${!said}; do printf 'nodeglass-rank: %s\\n' $word $word; done
"""


def job_of(template, folder, software=None, **typed):
    template = BUILT_IN.get(template, template)
    values = template.constants(typed) | expand(template, **typed)[0].values
    return script.Job(template, values, software or Software(), str(folder), "/home/ines")


@pytest.fixture
def install(tmp_path):
    (tmp_path / "bin").mkdir()

    def write(name, text="", shell="/bin/bash"):
        (tmp_path / "bin" / name).write_text(f"#!{shell}\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    write("srun", SRUN)
    write("scontrol", 'echo "MpiDefault              = $DEFAULT"')
    return write


@pytest.fixture
def execute(tmp_path, install):
    def run(made, **env):
        for name, text in {**made.copies, **made.files}.items():
            (tmp_path / name).write_text(text)
        env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "SLURMD_NODENAME": "n1", **env}
        done = subprocess.run(
            ["bash", "-c", made.script], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "nodeglass: done")
        return done.stdout

    return run


@pytest.fixture
def check(tmp_path, execute):
    def findings(template, software=None, env=None, **typed):
        job = job_of(template, tmp_path, software, **typed)
        log = execute(check_script.render(job, check_script.resources_for(job)), **env or {})
        found, _ = check_findings.read(log)
        return [" | ".join([f"{one.outcome}: {one.text}", *one.lines]) for one in found]

    return findings


@pytest.mark.parametrize(
    ("typed", "site", "env", "used"),
    [
        ("pmi2", "pmix", {"DEFAULT": "cray_shasta"}, "pmi2"),
        ("", "pmi2", {"DEFAULT": "pmix"}, "pmi2"),
        ("", "", {"DEFAULT": "(null)"}, "pmix"),
        ("", "", {"DEFAULT": "none", "PLUGINS": "pmi2"}, "pmi2"),
        ("", "", {"DEFAULT": "none", "PLUGINS": ""}, "none"),
        ("", "", {"DEFAULT": "pmix", "SLURM_MPI_TYPE": "none"}, "none"),
    ],
)
def test_the_mpi_plugin_is_the_first_that_is_named_or_loads(execute, typed, site, env, used):
    made = render(own(job=MPI), Software(mpi=site), mpi=typed)
    log = execute(made, **{"PLUGINS": "pmi2 pmix", **env})
    assert log.splitlines()[-3:-1] == [f"nodeglass: mpi plugin {used}", used]


def test_slurms_own_default_plugin_is_left_to_srun(execute):
    log = execute(render(own(job=MPI)), DEFAULT="cray_shasta", PLUGINS="pmix")
    assert log.splitlines()[-3:-1] == ["nodeglass: mpi plugin cray_shasta", ""]
    assert "mpi" not in render(own(job=XHPL)).script


@pytest.mark.parametrize(
    ("name", "typed", "shape"),
    [
        ("nccl-tests", {"nodes": 4, "nodelist": "n[1-4]"}, (2, 1, 1, "n[1-2]")),
        ("hpl", {"nodes": 1}, (1, 2, 0, "")),
        ("fio", {"nodes": 4, "nodelist": "n[1-4]"}, (1, 1, 0, "n1")),
    ],
)
def test_a_check_is_small_and_shares_its_nodes(name, typed, shape):
    small = check_script.resources_for(job_of(name, "/run", features="ib", **typed))
    assert (small.nodes, small.tasks_per_node, small.gpus_per_node, small.nodelist) == shape
    assert (small.exclusive, small.time, small.memory, small.features) == (False, 300, 4096, "ib")


def test_a_template_needs_no_file_to_have_its_programs_looked_for(check, install, tmp_path):
    template = own(job=XHPL)
    assert check(template, program_folder="/no $(such)") == [
        "bad: /no $(such)/xhpl does not exist. Put it there, or give its folder under Software."
    ]
    install("xhpl", shell="/usr/bin/env python0")
    assert "is a script for python0, which is missing" in check(template)[0]
    install("xhpl", "touch ran")
    assert check(template) == [f"good: xhpl is at {tmp_path}/bin/xhpl."]
    install("ldd", "echo 'libblas.so.3 => not found'")
    assert "xhpl cannot find libblas.so.3. Load the modules" in check(template)[0]
    assert not (tmp_path / "ran").exists()


def test_a_program_that_the_job_may_load_itself_is_not_called_missing(check):
    (finding,) = check(own(job="module load mine\n{{ program('mine') }}"))
    assert finding.startswith("unknown: mine is not on the PATH.")


def test_each_module_is_tried(check, install):
    install("module", '[[ $2 == gcc ]] || echo "ERROR:105: Unable to locate $2"')
    bad, good = check(own(), modules="cuda gcc")
    assert bad.startswith("bad: The module cuda does not load.")
    assert (bad.rpartition(" | ")[2], good) == (
        "ERROR:105: Unable to locate cuda",
        "good: Modules that load: gcc.",
    )


@pytest.mark.parametrize(
    ("name", "site", "typed", "start", "end"),
    [
        ("custom", (), {"setup": "echo why; false; echo no"}, "The setup commands fail.", "why"),
        ("custom", ("echo why", "exit 3"), {}, "The setup commands in the cluster's", "why"),
        ("ior", (), {"directory": "$SCRATCH/x"}, "A variable is not set", "not set"),
    ],
)
def test_what_would_end_the_job_early_is_a_finding(check, name, site, typed, start, end):
    (finding,) = check(name, Software(setup=site), **typed)
    assert finding.startswith(f"bad: {start}")
    assert finding.endswith(end)


@pytest.mark.parametrize(
    ("options", "image", "words"),
    [
        ("", "image", "bad: This cluster's srun has no pyxis"),
        ("--container-image", "/no/image", "bad: The image /no/image does not exist on n1"),
        ("--container-image", "broken", "what it printed. | pyxis: failed to import"),
    ],
)
def test_a_container_that_cannot_start_hides_its_programs(check, options, image, words):
    first, second = check(own(job=XHPL), env={"OPTIONS": options}, container_image=image)
    assert words in first
    assert second == "unknown: Nothing was tried in the container."


def test_programs_are_looked_for_in_the_container(check, install, tmp_path):
    install("apptainer", 'echo "$*" > called; while [[ $1 != sh ]]; do shift; done; exec "$@"')
    template = own(job="{{ launch(mount='/data') }} {{ program('mine') }}")
    started, missing = check(template, container_image="i.sif", container_runtime="apptainer")
    assert started == "good: The image i.sif starts."
    assert missing.startswith("bad: mine is not on the PATH in the container. Use an image")
    assert "--bind /data:/data" in (tmp_path / "called").read_text()


@pytest.mark.parametrize(
    ("pmix", "pmi2", "words"),
    [
        ("joined exchanged", "", "good: Two ranks on two nodes join and exchange a message"),
        ("alone", "joined exchanged", "each rank runs alone. They join under pmi2, so give that"),
        ("joined", "joined exchanged", "but cannot exchange a message"),
        (
            "",
            "alone",
            "do not start under the MPI plugin pmix. No other plugin helps (tried: pmi2)",
        ),
        ("unloaded", "", "unknown: MPI was not tried"),
    ],
)
def test_a_plugin_that_works_is_named(check, pmix, pmi2, words):
    env = {"DEFAULT": "none", "PLUGINS": "pmix pmi2"}
    env |= {"RANKS_UNDER_pmix": pmix, "RANKS_UNDER_pmi2": pmi2}
    (finding,) = check(own(job=MPI), env=env, nodes=2)
    assert words in finding


def test_the_folder_to_test_under_is_tried_and_left_as_it_was(check, tmp_path):
    (folder := tmp_path / "scratch").mkdir()
    assert check("ior", directory=folder)[-1] == f"good: {folder} is writable."
    folder.rmdir()
    assert check("ior", directory=folder)[-1].startswith(f"bad: {folder} is not a folder on n1.")


@pytest.mark.parametrize(("version", "problems"), [("2.7.1+cu128", 1), ("2.8.0", 0), ("2.13.0", 0)])
def test_a_pytorch_too_old_for_the_transformer_is_named(
    check, install, tmp_path, version, problems
):
    (tmp_path / "torch.py").write_text(f"__version__ = {version!r}")
    install("torchrun", 'while [[ $1 == --* ]]; do shift; done; exec python3 "$@"')
    _, started, *others = check("transformer", gpus=0)
    assert started.startswith(f"good: PyTorch {version} starts under torchrun")
    assert [one[:45] for one in others] == problems * [
        "bad: The benchmark needs PyTorch 2.8 or later"
    ]


def test_probes_run_in_a_check_and_stay_out_of_a_benchmark(check):
    template = own(**{"check.sh.j2": "check_probes() { found_bad {{ 'No ' ~ nodes }}; }"})
    assert (check(template, nodes=3), render(template).files) == (["bad: No 3"], {})
    broken = own(**{"check.sh.j2": "check_probes() { if; }"})
    assert dry_run.fault(broken).startswith("bash cannot read its check.sh.j2")


def test_a_check_sh_without_probes_is_an_ordinary_file(check, tmp_path):
    template = own(job="bash check.sh", **{"check.sh.j2": "touch ran-{{ nodes }}"})
    assert (check(template), render(template).files) == ([], {"check.sh": "touch ran-1"})
    assert not (tmp_path / "ran-1").exists()
