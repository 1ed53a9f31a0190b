"""sbatch in a fresh login, with a real login over ssh as the judge of what a job inherits."""

import contextlib
import subprocess

import pytest

from queues.backends.slurm.connect import text_backend
from queues.scheduler.backend import BackendError
from queues.scheduler.scripts import SbatchCall
from queues.scheduler.submissions import Outcome
from tests.end_to_end.test_own_scripts import HEADER, Project
from tests.support.machine import eventually

# Debian's .bashrc ends early unless the shell is interactive, and conda adds its lines below that.
PROFILE = """module() { echo "loaded $2"; }; export -f module
case $- in *i*) export CONDA_EXE=/opt/conda; ulimit -S -s 4096 ;; esac
umask 027; echo Welcome; sleep 20 &
"""
REPORT = "module load gcc; umask; ulimit -s; env | cut -d= -f1 | grep -E '^[A-Z]' | sort"
OF_A_TERMINAL = ("SSH_", "MOTD", "MAIL", "XDG_", "DBUS_", "OLDPWD")


@contextlib.contextmanager
def profile(lab, text):
    lab.run("sh", "-c", "cat >.bash_profile", user="carol", stdin=text)
    try:
        yield
    finally:
        lab.run("rm", ".bash_profile", user="carol")


@pytest.fixture
def project(lab):
    return Project(lab, "carol")


@pytest.fixture
def submit(lab, project, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/of/the/server")

    def submitting(script, timeout_s=60, **more):
        project.write("go.sh", script)
        commands = str(lab.commands_of("carol"))
        backend = text_backend(runtime_dir=tmp_path, slurm_bin=commands, timeout_s=timeout_s)
        paths = {
            "home": project.path.parent,
            "folder": project.path,
            "path": project.path / "go.sh",
        }
        return backend.submit_script(SbatchCall(**{k: str(v) for k, v in paths.items()}, **more))

    return submitting


def test_a_job_inherits_what_it_would_from_a_real_login(lab, project, submit):
    with profile(lab, PROFILE):
        ours = submit(HEADER + REPORT).job_id
        typed = f"cd '{project.name}'; sbatch --parsable go.sh >id; kill $!; exit\n"
        login = ["ssh", "-tt", "-F", lab.ssh_config, "carol@lab"]
        subprocess.run(login, input=typed.encode(), capture_output=True, timeout=60, check=True)
    theirs = int((project.path / "id").read_text())
    found, expected = (
        [line for line in project.output(one).splitlines() if not line.startswith(OF_A_TERMINAL)]
        for one in (ours, theirs)
    )
    assert found == expected
    assert found[:3] == ["loaded gcc", "0027", "4096"]


@pytest.mark.long
@pytest.mark.parametrize("text", ["exec sh", "case $- in *i*) exit;; esac", "read x", "PATH=/none"])
def test_an_odd_profile_still_gives_one_job(lab, project, submit, text):
    with profile(lab, text):
        assert submit(f"{HEADER}echo ran").outcome == Outcome.ACCEPTED
    assert lab.run("squeue", "-h", "-t", "all", "-o", "%Z").count(project.name) == 1


@pytest.mark.long
@pytest.mark.parametrize(
    ("text", "said"), [("echo No; exit", "refused.*No"), ("sleep 9", "in time")]
)
def test_a_login_that_never_gets_to_sbatch_sends_nothing(lab, project, submit, text, said):
    with profile(lab, text), pytest.raises(BackendError, match=said):
        submit(HEADER, timeout_s=2)
    assert project.name not in lab.run("squeue", "-h", "-t", "all", "-o", "%Z")


@pytest.mark.long
def test_a_controller_that_hangs_leaves_the_outcome_unknown(lab, project, submit):
    with lab.outage("pause"):
        assert submit(HEADER, timeout_s=3).outcome == Outcome.UNKNOWN


@pytest.mark.long
def test_only_old_releases_need_the_output_folder(lab, project, submit):
    job_id = submit(f"{HEADER}#SBATCH -o logs/a/out\ntrue").job_id
    eventually(lambda: lab.state_of(job_id) in ("COMPLETED", "FAILED"), 60)
    assert lab.state_of(job_id) == ("FAILED" if lab.version < "23.02" else "COMPLETED")
    made = submit(f"{HEADER}#SBATCH -o new/out\ntrue", new_folders=[str(project.path / "new")])
    eventually(lambda: lab.state_of(made.job_id) == "COMPLETED", 60)


def test_a_jobs_script_comes_from_the_controller_or_else_from_accounting(lab, project, tmp_path):
    script = f"{HEADER}# caf\u00e9\necho $1\n"
    project.write("go.sh", script)
    line = 'cd "$0" && sbatch --parsable -a 1-2 go.sh "a b"'
    array = int(lab.run("sh", "-c", line, project.name, user="carol"))
    backend = lab.backend("carol", tmp_path)
    eventually(lambda: len(backend.recall([array]).records) == 2, 60)
    for job in backend.recall([array]).records:
        for job_id, source in ((job.job_id, "controller"), (999_999, "accounting")):
            kept = backend.job_script(job_id, job.display_id, job.submitted_at, in_accounting=True)
            assert (kept.script.decode(), kept.kept_by) == (script, source)
            assert kept.submit_line == "sbatch --parsable -a 1-2 go.sh a b"
    backend.disconnect()


def test_a_wrapper_on_the_logins_path_is_used(lab, project, submit):
    project.write("sbatch", '#!/bin/sh\nexec /usr/bin/sbatch -p debug "$@"\n')
    (project.path / "sbatch").chmod(0o755)
    with profile(lab, f"PATH='{project.path}':$PATH"):
        job_id = submit(f"{HEADER}echo $SLURM_JOB_PARTITION").job_id
    assert project.output(job_id) == "debug\n"
