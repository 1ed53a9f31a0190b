"""Why a job failed: on its page, in the list and for an array."""

import os
from dataclasses import replace

import pytest

from queues.jobs import diagnoses
from queues.models import Diagnosis
from queues.scheduler.records import JobDetailsRecord, StepRecord
from queues.scheduler.scripts import JobScriptRecord

URL = "/clusters/alpha/jobs/1/"
GPU = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB. GPU 3 has a total\n"
MODULE = "Traceback (most recent call last):\nModuleNotFoundError: No module named 'scipy'\n"


@pytest.fixture
def failed(slurm, home, collect):
    slurm.add_node("n1", memory_mib=120 << 10)

    def adding(log="", **fields):
        job = slurm.add_past_job(
            **{"job_id": 1, "state": "FAILED", "exit_code": 1, "directory": str(home), **fields}
        )
        (home / "slurm-1.out").write_text(log)
        collect()
        return job

    return adding


def test_the_page_opens_with_the_cause_and_on_the_stream_that_holds_it(failed, home, look):
    (home / "1.err").write_text(
        f"UserWarning: no cuDNN\n{GPU}srun: error: n1: Exited with exit code 1\n"
    )
    failed("loss 0.3", output_path="slurm-1.out", error_path="%j.err")
    page = look(URL, 3)
    assert (page.text("#cause"), page.text("#marked")) == ("GPU 3 ran out of memory.", GPU.strip())
    assert page.text("#output [aria-current]") == "Errors"


@pytest.mark.parametrize(
    ("fields", "cause", "button", "flags"),
    [
        ({"state": "OUT_OF_MEMORY", "memory_mib": 64 << 10}, "its 64 GiB", " with 96 GiB", "96G"),
        ({"state": "OUT_OF_MEMORY", "memory_mib": 100 << 10}, "100 GiB", " with 120 GiB", "120G"),
        ({"state": "OUT_OF_MEMORY", "memory_mib": 120 << 10}, "120 GiB", "", ""),
        ({"state": "TIMEOUT"}, "time limit of 2 h", " with 3 h", "03%3A00%3A00"),
        ({"exit_code": 0, "exit_signal": 11}, "segmentation fault", "", ""),
        ({"exit_code": 0, "exit_signal": 53}, "could not be launched", "", ""),
        ({"exit_code": 3}, "No cause found.", "", ""),
    ],
)
def test_slurms_record_gives_a_next_step_that_the_cluster_allows(
    slurm, failed, look, fields, cause, button, flags
):
    slurm.add_partition("main", is_default=True, max_time_s=3 * 3600)
    failed("Warning: all is well\n", **fields)
    page = look(URL)
    assert cause in page.text("#cause")
    assert page.text("#next-step") == f"Run again{button}"
    assert flags in page.link("#next-step")


def test_a_step_that_ran_out_of_memory_goes_before_what_followed(slurm, failed, look):
    step = StepRecord(step_id="0", name="a", state="OUT_OF_MEMORY")
    slurm.reports[1] = JobDetailsRecord(requested_tres="", steps=(step,))
    failed("FileNotFoundError: [Errno 2] No such file or directory: 'result'\n")
    page = look(URL)
    assert page.text("#cause") == "Step 0 used more memory than it was given."
    assert "result" in page.text("#other-cause")


@pytest.mark.parametrize("is_overwritten", [False, True])
def test_a_log_that_a_later_job_has_overwritten_is_not_blamed(failed, home, look, is_overwritten):
    (home / "train.log").write_text(GPU)
    job = failed(output_path="train.log")
    if not is_overwritten:
        os.utime(home / "train.log", (0, job.ended_at.timestamp()))
    assert (look(URL).text("#cause") == "No cause found.") == is_overwritten


@pytest.fixture
def array(slurm, home, collect):
    def adding(logs, **fields):
        for task, log in enumerate(logs):
            ended = {"state": "FAILED", "exit_code": 1} if log is not None else {"state": "TIMEOUT"}
            slurm.add_task(
                50, task, past=True, job_id=51 + task, directory=str(home), **ended, **fields
            )
            (home / f"slurm-50_{task}.out").write_text(log or "")
        times = {job.submitted_at for job in slurm.forgotten}
        slurm.forgotten = [replace(job, submitted_at=min(times)) for job in slurm.forgotten]
        collect()

    return adding


def test_an_arrays_failures_are_grouped_by_cause(array, look):
    array([GPU, MODULE, GPU, "", None])
    (where,) = look("/jobs/").column("Where, or why")
    assert where == "GPU out of memory (2), Missing package (1), Time limit (1), No cause found (1)"
    assert look("/jobs/?cluster=alpha&array=50").all("#by-cause li")[0].endswith("Tasks 0, 2")


def test_tasks_that_share_a_log_are_not_given_each_others_cause(array, home, look):
    (home / "all.log").write_text(GPU)
    array(["", ""], output_path="all.log")
    assert look("/jobs/").column("Where, or why") == ["No cause found (2)"]


def test_a_list_reads_logs_within_its_budget_and_refreshes_until_it_has_them(
    array, look, visit, monkeypatch
):
    monkeypatch.setattr(diagnoses, "PER_MINUTE", 2)
    array([GPU] * 3)
    page = look("/jobs/")
    assert page.column("Where, or why") == ["GPU out of memory (2), Log not read (1)"]
    assert page.response["X-Revision"] == "none"
    assert Diagnosis.objects.filter(is_due=True).count() == 1


@pytest.mark.parametrize(("exit_code", "cause"), [(127, "module was not found"), (2, "No cause")])
def test_a_missing_command_that_the_script_survived_is_only_mentioned(
    failed, look, exit_code, cause
):
    failed(
        "/spool/slurm_script: line 3: module: command not found\nbad input\n", exit_code=exit_code
    )
    page = look(URL)
    assert cause in page.text("#cause")
    assert "module: command not found" in page.text("#failure")


@pytest.mark.parametrize("mode", ["truncate", "append"])
def test_a_log_that_earlier_jobs_have_added_to_is_not_blamed(slurm, failed, home, look, mode):
    slurm.add_past_job(hours_ago=5, job_id=9, directory=str(home), output_path="app.log")
    slurm.scripts[1] = JobScriptRecord(submit_line=f"sbatch --open-mode={mode} go.sh")
    (home / "app.log").write_text(MODULE)
    os.utime(home / "app.log", (0, failed(output_path="app.log").ended_at.timestamp()))
    assert ("scipy" in look(URL).text("#failure")) == (mode == "truncate")
