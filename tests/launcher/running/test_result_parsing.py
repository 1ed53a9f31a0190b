"""From a run's log on its cluster to its outcome."""

import pytest

from launcher.models import Run, Sweep
from launcher.running import dispatch, result_parsing
from queues.backends.slurm.text.backend import TextBackend
from queues.scheduler.transports.local import LocalTransport

START = "nodeglass: job 101 starts on n1\n"
DONE = "nodeglass: done\n"
FIGURES = "Items (sum) = done (\\d+) item\nPeak (max) = peak (\\d+)\nLoss = loss (\\S+)"
LINE = "done 1 item; peak 5; loss 0.5\n"


@pytest.fixture
def run(post):
    post("custom", figures=FIGURES)
    dispatch.release_runs(Sweep.objects.get().pk)
    return Run.objects.get()


@pytest.fixture
def job(run, advance, slurm):
    """Changes the job of a run that has been sent, and what its log holds."""

    def change(log=None, **fields):
        slurm.change_job(run.job_id, **fields)
        if log is not None:
            slurm.files[run.log_path] = log

    advance()
    return change


def test_a_run_that_diverged_does_not_win(measure):
    sweep = measure(
        lambda run: "loss 0.4\nloss nan" if run.values["$LR"] == "10" else "loss 0.9",
        variables="LR={0.001,10}",
        figures=r"Loss (last, lower) = loss (\S+)",
    )
    assert [(run.status, run.figures) for run in sweep.runs.all()] == [
        ("Succeeded", {"loss": 0.9}),
        ("Wrong result", {}),
    ]


def test_the_middle_of_a_large_log_counts(run, job, advance):
    half = (LINE + "x" * 20_000 + "\n") * 850
    job(START + half + LINE.replace("peak 5", "peak 999") + half + DONE, state="COMPLETED")
    assert (advance(), run.figures) == ("succeeded", {"items": 1701, "peak": 999, "loss": 0.5})
    assert len(run.output.log) < 1.1 * 2**20


def test_no_character_is_lost_between_the_pieces_of_a_file(
    run, job, advance, slurm, monkeypatch, tmp_path
):
    log = START + "█µ🚀 done 1 item; peak 5; loss 0.5\n" * 4 + DONE
    (tmp_path / "log").write_text(log)
    read = TextBackend(LocalTransport(), timeout_s=20).read_file
    monkeypatch.setattr(slurm, "read_file", lambda _, *at: read(str(tmp_path / "log"), *at))
    monkeypatch.setattr(result_parsing, "PIECE_BYTES", 19)
    job(state="COMPLETED")
    assert (advance(), run.output.log) == ("succeeded", log)


def test_a_log_that_shrinks_while_it_is_read_is_read_again(run, job, advance, slurm, monkeypatch):
    read = slurm.read_file

    def read_and_replace(*arguments):
        piece = read(*arguments)
        slurm.files[run.log_path] = START + LINE + DONE
        return piece

    monkeypatch.setattr(slurm, "read_file", read_and_replace)
    monkeypatch.setattr(result_parsing, "PIECE_BYTES", 150)
    job(START + LINE * 20 + DONE, state="COMPLETED")
    assert advance() == "ending"
    assert (advance(), run.figures["items"]) == ("succeeded", 1)


def test_the_end_of_a_running_log_is_not_passed_off_as_the_whole(run, job, advance, web):
    job(START + LINE * 2 + "loss 0.2", state="RUNNING")
    web.get(run.get_absolute_url())
    advance()
    assert run.figures == {"items": 2, "peak": 5, "loss": 0.5}
    job(START + LINE * 10_000, state="RUNNING")
    web.get(run.get_absolute_url())
    advance()
    assert run.figures == {"loss": 0.5}


def test_the_rest_of_a_late_log_is_waited_for_though_it_has_figures(run, job, advance):
    job(START + LINE, state="COMPLETED")
    assert advance() == "ending"
    job(START + LINE * 2 + DONE, state="COMPLETED")
    assert (advance(), run.figures["items"]) == ("succeeded", 2)


def test_a_script_that_leaves_early_succeeds_with_a_note(run, job, advance):
    job(START + LINE, state="COMPLETED")
    assert [advance(), advance(minutes=2)] == ["ending", "succeeded"]
    assert "the script left early" in run.output.notes[0]


@pytest.mark.parametrize(
    ("log", "state"),
    [
        (START + LINE + DONE, "succeeded"),
        (START + DONE, "invalid"),
        (START + LINE, "unknown"),
        (START + LINE + DONE + START + LINE, "unknown"),
    ],
)
def test_a_job_that_slurm_has_forgotten_counts_if_its_log_says_done(
    run, job, advance, slurm, log, state
):
    job(log, state="PENDING")
    slurm.all_jobs.clear()
    assert [advance(hours=8) for _ in range(3)][-1] == state
    assert (run.nodelist, run.hardware) == ("n1", "32 CPUs")


@pytest.mark.parametrize(("ending", "state"), [("COMPLETED", "unknown"), ("FAILED", "failed")])
def test_a_deleted_folder_is_named_and_what_was_seen_of_the_log_stays(
    run, job, advance, slurm, visit, ending, state
):
    job(START + LINE, state="RUNNING")
    visit(run.get_absolute_url())
    advance()
    slurm.files.clear()
    visit(run.get_absolute_url())
    assert (advance(), "folder is gone" in run.message) == ("running", True)
    job(state=ending)
    assert [advance(), advance(minutes=2)][-1] == state
    page = visit(run.get_absolute_url())
    assert f"folder is gone, and its log with it: {run.directory}" in page.text("#cause")
    assert "no value" not in page.text("#cause")
    assert (run.figures, LINE.strip() in page.text("#log")) == ({}, True)


def test_a_deleted_log_is_told_from_a_deleted_folder(run, job, advance, slurm):
    slurm.files[f"{run.directory}/job.sh"] = "#!/bin/bash"
    job(state="COMPLETED")
    assert [advance(), advance(minutes=2)][-1] == "unknown"
    assert run.message == f"It ended normally. Its log is gone: {run.log_path}"


def test_colour_codes_are_not_shown(run, job, advance, web):
    job(f"\x1b[1;32m{LINE}\x1b(B\x1b[0m{DONE}", state="COMPLETED")
    assert advance() == "succeeded"
    assert f">{LINE}{DONE}</pre>" in web.get(run.get_absolute_url()).text
    assert web.get(f"/runs/{run.pk}/log.txt").text == LINE + DONE
