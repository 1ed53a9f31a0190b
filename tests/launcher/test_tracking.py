from datetime import timedelta

import pytest

from launcher.models import Run
from queues.slurm.backend import Unreachable

LOG = """\
cpu_one: 1500.0 MB/s
cpu_all: 2900.0 MB/s
memory_copy: 21.50 GB/s
disk_write: 400.0 MB/s
disk_read: 900.0 MB/s
"""


@pytest.fixture
def job(run, advance, slurm):
    """Changes the job of a run that has been sent."""
    advance()
    return lambda **fields: slurm.change_job(run.job_id, **fields)


def test_a_finished_run_shows_its_figures_and_log(run, job, advance, slurm, web):
    job(state="COMPLETED", nodelist="n1")
    slurm.files[run.log_path] = LOG + "<b>\0"
    assert advance() == Run.State.SUCCEEDED
    page = web.get(run.get_absolute_url()).text
    assert "<b>21.5</b> GB/s" in page
    assert "&lt;b&gt;" in page
    assert "2,900 MB/s" in web.get("/runs/").text


def test_following_costs_slurm_no_call_of_its_own(job, advance, slurm):
    job(state="RUNNING")
    assert advance() == Run.State.RUNNING
    assert not {"find", "read_file"} & set(slurm.calls)


def test_the_log_is_followed_while_someone_watches(run, job, advance, slurm, web):
    job(state="RUNNING")
    slurm.files[run.log_path] = "cpu_one: 7.0 MB/s\n"
    web.get(run.get_absolute_url())
    advance()
    assert run.figures == {"cpu_one": 7.0}


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ({"state": "TIMEOUT"}, "It reached its time limit."),
        ({"state": "FAILED", "exit_code": 3}, "It exited with status 3."),
    ],
)
def test_slurms_state_decides_over_the_log(run, job, advance, slurm, ending, message):
    job(**ending)
    slurm.files[run.log_path] = LOG
    assert (advance(), run.message) == (Run.State.FAILED, message)


def test_a_late_log_is_waited_for(run, job, advance, slurm):
    job(state="COMPLETED")
    assert advance() == Run.State.ENDING
    slurm.files[run.log_path] = LOG
    assert advance() == Run.State.SUCCEEDED


def test_exiting_with_0_without_figures_is_no_success(run, job, advance):
    job(state="COMPLETED")
    advance()
    assert advance(minutes=2) == Run.State.FAILED
    assert "without measuring" in run.message


def test_a_dropped_connection_loses_no_result(run, job, advance, slurm):
    job(state="COMPLETED")
    slurm.files[run.log_path] = LOG
    slurm.failures["read_file"] = Unreachable("ssh failed")
    assert [advance(hours=1) for _ in range(2)][-1] == Run.State.ENDING
    slurm.come_back()
    assert advance() == Run.State.SUCCEEDED


def test_a_requeued_job_is_still_the_runs(run, job, advance, slurm):
    job(state="RUNNING")
    advance()
    job(
        state="PENDING", submitted_at=slurm.all_jobs[run.job_id].submitted_at + timedelta(minutes=1)
    )
    assert advance() == Run.State.QUEUED


def test_a_job_that_vanishes_is_not_called_finished(run, job, advance, slurm):
    slurm.all_jobs.clear()
    slurm.files[run.log_path] = LOG
    assert advance() == Run.State.QUEUED
    assert advance(minutes=2) == Run.State.UNKNOWN
    assert run.figures["cpu_one"] == 1500


def test_an_outage_does_not_end_a_run(job, advance, slurm):
    job(state="RUNNING")
    advance()
    slurm.go_down()
    assert {advance(hours=1) for _ in range(3)} == {Run.State.RUNNING}


def test_a_finished_runs_page_stops_polling(run, job, advance, web):
    job(state="CANCELLED")
    advance()
    assert web.get(run.get_absolute_url(), headers={"HX-Request": "true"}).status_code == 286
