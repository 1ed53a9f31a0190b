"""A job's script and its rerun, however it was submitted."""

import pytest

from queues.scheduler.scripts import JobScriptRecord
from tests.launcher.scripts.conftest import FORM, SCRIPT, typed_in

JOB = "/clusters/alpha/jobs/1/"
WRAPPED = "#!/bin/sh\n# This script was created by sbatch --wrap.\n\ntrain -p 1 x\n"


@pytest.fixture
def job(slurm, script, collect):
    def adding(line, kept=SCRIPT, command="", **fields):
        slurm.add_past_job(0, **{"job_id": 1, "directory": str(script.parent), **fields})
        slurm.scripts[1] = JobScriptRecord(script=kept.encode(), submit_line=line, command=command)
        collect()

    return adding


@pytest.mark.parametrize(
    ("line", "kept", "command"),
    [
        ("sbatch -t 30:00 --parsable go.sh a", SCRIPT, "sbatch --time=00:30:00 go.sh a"),
        ("sbatch --comment two words go.sh", SCRIPT, "sbatch '--comment=two words' go.sh"),
        ("/usr/bin/sbatch -d afterok:7 -H ./go.sh", SCRIPT, "sbatch go.sh"),
        ("sbatch gone.sh go.txt", SCRIPT, "sbatch gone.sh go.txt"),
        ("sbatch -J train", SCRIPT, "sbatch --job-name=train script.sh"),
        (
            "sbatch --wrap train -p 1 x -c 2",
            WRAPPED,
            "sbatch --cpus-per-task=2 --job-name=train script.sh",
        ),
    ],
)
def test_a_rerun_repeats_the_command_line(job, script, follow, line, kept, command):
    (script.parent / "go.txt").write_text("an input")
    job(line, kept)
    assert follow(f"{JOB}again/").text("#command") == f"cd ~/proj {command}"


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
    assert (typed_in(page)["path"], typed_in(page)["option-time"]) == ("~/proj/go.sh", "02:00:00")


def test_an_interactive_job_has_no_script(job, follow):
    job("srun --pty go.sh", kept="")
    assert "srun or salloc" in follow(f"{JOB}again/").text(".empty")


def test_a_job_from_here_is_repeated_with_its_exact_arguments(slurm, collect, follow, press):
    press(follow(f"{FORM}?path=proj/go.sh"), action="submit", arguments="'a b'")
    slurm.scripts[101] = JobScriptRecord(submit_line="sbatch --parsable go.sh a b")
    collect()
    page = follow("/clusters/alpha/jobs/101/again/?flags=--mem=8G")
    assert page.text("#command").endswith("sbatch --mem=8G go.sh 'a b'")
