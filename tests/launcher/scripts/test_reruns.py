"""A job's script and its rerun, however it was submitted."""

import shlex
import uuid

import pytest

from queues.jobs import actions
from queues.scheduler.actions import ActionType
from queues.scheduler.scripts import JobScriptRecord
from tests.launcher.scripts.conftest import FORM, SCRIPT, typed_in

JOB = "/clusters/alpha/jobs/1/"
WRAPPED = "#!/bin/sh\n# This script was created by sbatch --wrap.\n\ntrain -p 1 x\n"


@pytest.fixture
def job(slurm, script, collect):
    def adding(line, kept=SCRIPT, command="", **fields):
        usual = {"job_id": 1, "name": "go.sh", "time_limit_s": 3600, "memory_mib": 4096}
        slurm.add_past_job(0, **usual | {"directory": str(script.parent)} | fields)
        slurm.scripts[1] = JobScriptRecord(script=kept.encode(), submit_line=line, command=command)
        collect()

    return adding


@pytest.mark.parametrize(
    ("line", "fields", "command"),
    [
        ("-t 30:00 --parsable go.sh a", {"time_limit_s": 1800}, "--time=00:30:00 go.sh a"),
        ("--comment two words go.sh", {}, "'--comment=two words' go.sh"),
        ("--comment=try other.sh go.sh", {}, "'--comment=try other.sh' go.sh"),
        ("-d afterok:7 -H ./go.sh", {}, "go.sh"),
        ("gone.sh other.sh", {"name": "gone.sh"}, "gone.sh other.sh"),
        (
            "--comment=on stdin -c 2",
            {"name": "sbatch"},
            "--cpus-per-task=2 '--comment=on stdin' --job-name=sbatch script.sh",
        ),
        (
            "--wrap train -p 1 x -c 2",
            {"name": "wrap", "kept": WRAPPED, "time_limit_s": None},
            "--cpus-per-task=2 --job-name=wrap script.sh",
        ),
        (
            "go.sh",  # changed while it waited, or by variables
            {"partition": "debug", "time_limit_s": 540, "memory_mib": 8192},
            "--time=00:09:00 --mem=8G --partition=debug go.sh",
        ),
    ],
)
def test_a_rerun_repeats_what_the_job_had(job, script, follow, line, fields, command):
    (script.parent / "other.sh").write_text("#!/bin/sh\n")
    job(f"/usr/bin/sbatch {line}", **fields)
    shown = follow(f"{JOB}again/").text("#command")
    assert sorted(shlex.split(shown)) == sorted(shlex.split(f"cd ~/proj sbatch {command}"))


def test_a_fixed_script_with_chdir_is_found_where_sbatch_ran(job, script, follow):
    (script.parent / "sub").mkdir()
    job("sbatch -D sub go.sh", SCRIPT.replace("train", "old"), directory=f"{script.parent}/sub")
    assert follow(f"{JOB}again/").text("#command") == "cd ~/proj sbatch --chdir=sub go.sh"


def test_a_change_that_was_made_here_is_repeated_unless_the_header_has_one(
    job, script, cluster, owner, follow
):
    job("sbatch go.sh")
    stored, settings = cluster.jobs.get(), "CPUsPerTask=4 MinMemoryNode=8192"
    actions.create(owner, uuid.uuid4(), ActionType.CHANGE, [actions.Target(stored)], settings)
    cluster.actions.update(state="done")
    script.write_text(SCRIPT.replace("4G", "6G"))
    assert follow(f"{JOB}again/").text("#command").endswith("sbatch --cpus-per-task=4 go.sh")


def test_a_file_that_has_changed_is_said_to_and_either_can_run(job, script, follow):
    job("sbatch go.sh", old := SCRIPT.replace("train", "old"))
    page = follow(f"{JOB}script/")
    assert (page.html.select_one("#script").string, page.all("#changed")) == (
        old,
        ["changed since"],
    )
    assert "has changed" in follow(page.link("#again")).text("#notes")
    assert typed_in(follow(page.link("#as-it-ran")))["script"] == old


def test_a_script_that_slurm_has_lost_is_labelled_as_the_present_file(job, follow):
    job("sbatch go.sh", kept="")
    assert follow(f"{JOB}script/").text("#source") == "The file as it is now"


def test_without_its_command_line_the_form_says_what_to_check(job, script, follow):
    job("", command=f"{script} an argument")
    page = follow(f"{JOB}again/")
    assert "command line is not kept" in page.text("#notes")
    assert (typed_in(page)["path"], typed_in(page)["option-time"]) == ("~/proj/go.sh", "01:00:00")


def test_an_interactive_job_has_no_script(job, follow):
    job("srun --pty go.sh", kept="")
    assert "srun or salloc" in follow(f"{JOB}again/").text(".empty")


def test_a_job_from_here_is_repeated_with_its_exact_arguments(slurm, collect, follow, press):
    press(follow(f"{FORM}?path=proj/go.sh"), action="submit", arguments="'a b'")
    slurm.change_job(101, time_limit_s=3600, memory_mib=4096)
    slurm.scripts[101] = JobScriptRecord(submit_line="sbatch --parsable go.sh a b")
    collect()
    page = follow("/clusters/alpha/jobs/101/again/?flags=--mem=8G")
    assert page.text("#command").endswith("sbatch --mem=8G go.sh 'a b'")
