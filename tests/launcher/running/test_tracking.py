from dataclasses import replace
from datetime import timedelta

import pytest

from launcher.models import Run
from queues.collector.sources import SOURCES
from queues.scheduler.backend import BackendError, NoAccounting, Unreachable
from queues.scheduler.usage import Metric
from tests.support.telemetry import FakeTelemetry, configure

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
    assert "2,900 MB/s" in web.get("/benchmarks/").text


def test_following_costs_slurm_no_call_of_its_own(job, advance, slurm):
    job(state="RUNNING")
    assert advance() == Run.State.RUNNING
    assert not {"find", "read_file"} & set(slurm.calls)


def test_the_log_is_followed_while_someone_watches(run, job, advance, slurm, web):
    job(state="RUNNING")
    slurm.files[run.log_path] = "cpu_one: 7.0 MB/s\n"
    web.get(run.get_absolute_url())
    advance()
    assert run.figures == {"cpu_one_mb_s": 7.0}


@pytest.mark.parametrize(
    ("ending", "said", "status"),
    [
        ({"state": "TIMEOUT"}, "", "Timed out"),
        ({"state": "FAILED", "exit_code": 3}, "", "Crashed"),
        ({"state": "FAILED"}, "torch.OutOfMemoryError: CUDA out of memory.", "Out of GPU memory"),
    ],
)
def test_slurms_state_decides_and_the_log_refines(
    run, job, advance, slurm, visit, ending, said, status
):
    job(**ending)
    slurm.files[run.log_path] = f"{said}\n{LOG}"
    assert (advance(), run.status) == (Run.State.FAILED, status)
    assert said in visit(run.get_absolute_url()).text("#cause")


def test_a_cause_far_from_the_end_is_found_and_the_kept_log_is_bounded(run, job, advance, slurm):
    job(state="FAILED")
    noise = ("." * 999 + "\n") * 1500
    slurm.files[run.log_path] = f"first\n{noise}CUDA out of memory\n{noise}last\n"
    advance()
    kept = run.output.log
    assert (run.cause, kept[:5], kept[-5:]) == ("gpu_oom", "first", "last\n")
    assert len(kept) < 1.1 * 2**20


def test_it_records_what_it_ran_on_and_outlives_its_directory(run, job, advance, slurm, visit):
    job(state="COMPLETED", nodelist="n1")
    slurm.files[run.log_path] = f"nodeglass: cpu Intel(R) Xeon(R) 8480 CPU @ 2GHz\n{LOG}"
    advance()
    slurm.files.clear()
    page = visit(run.get_absolute_url())
    assert (run.hardware, run.slurm_version) == ("32 CPUs (Intel Xeon 8480)", "24.11.5")
    assert page.text("#script pre") == " ".join(slurm.submissions[0].script.split())
    assert visit(f"/runs/{run.pk}/log.txt").response.text.endswith(LOG)


def test_only_the_last_start_of_a_requeued_job_counts(run, job, advance, slurm):
    job(state="COMPLETED")
    start = "nodeglass: job 101 starts on n1\n"
    slurm.files[run.log_path] = f"{start}{LOG}{start}cpu_one: 7.0 MB/s\nnodeglass: done\n"
    assert (advance(), run.figures) == (Run.State.INVALID, {"cpu_one_mb_s": 7.0})


def test_a_late_log_is_waited_for(run, job, advance, slurm):
    job(state="COMPLETED")
    assert advance() == Run.State.ENDING
    slurm.files[run.log_path] = LOG
    assert advance() == Run.State.SUCCEEDED


def test_exiting_with_0_without_figures_is_no_success(run, job, advance, slurm):
    job(state="COMPLETED")
    slurm.files[run.log_path] = "hello\n"
    advance()
    assert advance(minutes=2) == Run.State.INVALID
    assert "no value for: CPU, one core" in run.message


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
    assert [advance(minutes=2) for _ in range(2)] == [Run.State.QUEUED, Run.State.UNKNOWN]
    assert run.figures["cpu_one_mb_s"] == 1500


def test_accounting_that_has_just_come_back_is_given_time_to_catch_up(run, job, advance, slurm):
    ended = replace(slurm.all_jobs.pop(run.job_id), state="COMPLETED")
    slurm.files[run.log_path] = LOG
    advance()
    advance(minutes=2)
    slurm.failures["find"] = NoAccounting("It is down.")
    advance(minutes=2)
    slurm.come_back()
    assert {advance(minutes=2) for _ in range(2)} == {Run.State.QUEUED}
    slurm.forgotten.append(ended)
    assert advance(minutes=2) == Run.State.SUCCEEDED


def test_an_outage_does_not_end_a_run(job, advance, slurm):
    job(state="RUNNING")
    advance()
    slurm.go_down()
    assert {advance(hours=1) for _ in range(3)} == {Run.State.RUNNING}


def test_a_finished_runs_page_stops_polling(run, job, advance, web):
    job(state="CANCELLED")
    advance()
    advance()
    assert web.get(run.get_absolute_url(), headers={"HX-Request": "true"}).status_code == 286


def test_a_file_system_that_is_away_for_a_while_loses_no_result(run, job, advance, slurm):
    job(state="COMPLETED")
    slurm.files[run.log_path] = LOG
    slurm.failures["read_file"] = BackendError("Stale file handle")
    assert {advance(minutes=20) for _ in range(3)} == {Run.State.ENDING}
    slurm.come_back()
    assert advance() == Run.State.SUCCEEDED


@pytest.mark.parametrize("sources", [SOURCES], ids=["all sources"])
def test_a_run_shows_what_was_measured_of_its_job(run, job, advance, slurm, cluster, visit, web):
    slurm.add_node("g1", gpus=1)
    telemetry = configure(cluster, FakeTelemetry())
    telemetry.set_gpus("g1", 80)
    telemetry.set_gpus("g1", 500, metric=Metric.GPU_POWER)
    slurm.add_job(job_id=run.job_id, name=run.job_name, on="g1", gpu_indices=[0])
    advance(minutes=60)
    assert "80%" in visit(run.get_absolute_url()).text("#usage")
    (shown,) = web.get("/api/v1/runs").json()["items"]
    assert shown["usage"]["gpu_energy_j"] == pytest.approx(500 * 3600, rel=0.02)
