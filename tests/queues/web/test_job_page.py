import contextlib
from dataclasses import replace
from datetime import timedelta

import pytest

from queues import tasks
from queues.clusters import worker_slots
from queues.files import questions, requests
from queues.models import FileRequest
from queues.scheduler.backend import BackendError
from queues.scheduler.records import JobDetailsRecord, StepRecord
from queues.web.views import file_requests, job_output
from tests.support.fake import now

URL = "/clusters/alpha/jobs/1/"


@pytest.fixture
def look(collect, visit):
    """Looks twice: the first look sends the workers."""

    def looking(query=""):
        collect()
        visit(URL + query)
        return visit(URL + query)

    return looking


@pytest.fixture
def running(slurm):
    slurm.add_node("n1", gpus=4)
    return lambda **fields: slurm.add_job(job_id=1, on="n1", directory="/scratch", **fields)


def step(name, **fields):
    return StepRecord(step_id=name, name=name, state="COMPLETED", **fields)


@pytest.mark.parametrize(
    ("state", "code", "signal", "words"),
    [
        ("COMPLETED", 0, 0, "It ended normally, with exit code 0."),
        ("FAILED", 127, 0, "It exited with code 127 (a command was not found)."),
        (
            "FAILED",
            139,
            0,
            "It exited with code 139 (a command was ended by SIGSEGV, a segmentation fault).",
        ),
        ("FAILED", 0, 11, "It was ended by signal 11 (SIGSEGV, a segmentation fault)."),
        ("CANCELLED", 0, 0, "The job was cancelled."),
    ],
)
def test_its_end_is_told_in_words(slurm, look, state, code, signal, words):
    slurm.add_past_job(job_id=1, state=state, exit_code=code, exit_signal=signal)
    assert look().text("#ending") == words


def test_without_accounting_it_says_what_it_cannot_know(slurm, running, collect, look):
    slurm.about = replace(slurm.about, has_accounting=False)
    running()
    collect()
    slurm.all_jobs.clear()
    page = look()
    assert page.text("#job-state") == "Outcome unknown"
    assert "no accounting database" in page.text("#steps")
    assert "job_details" not in slurm.calls


def test_its_life_runs_from_submission_to_its_limit(running, look):
    ago = [now() - timedelta(hours=hours, seconds=30) for hours in (6, 4, 1)]
    running(
        submitted_at=ago[0],
        eligible_at=ago[1],
        started_at=ago[2],
        ends_by=now() + timedelta(minutes=59.5),
    )
    assert look().all("#life .legend li") == [
        "Not eligible for 2 h",
        "Waited 3 h",
        "Ran 1 h",
        "Time left 59 min",
    ]


def test_run_time_leaves_out_a_suspension(running, look):
    running(started_at=now() - timedelta(hours=5), ends_by=now() + timedelta(minutes=89.5))
    page = look()
    assert page.all("#resources tbody tr")[-1] == "Time limit2 h"
    assert "Ran 30 min" in page.all("#life .legend li")
    assert "Suspended, in all 4 h 29 min" in page.all("#life .legend li")


def test_a_job_that_is_renamed_keeps_its_output(slurm, running, collect, look):
    running(output_path="%x.out")
    collect()
    slurm.change_job(1, name="renamed")
    slurm.files["/scratch/train.out"] = "hello"
    assert look().text("#log") == "hello"


def test_the_request_seen_while_it_waited_stands_beside_the_allocation(
    slurm, running, collect, look
):
    waiting = slurm.add_job(job_id=1, tres="cpu=3,mem=4G,node=1,gres/gpu=2,license/ansys=1")
    collect()
    running(
        submitted_at=waiting.submitted_at,
        gpu_indices=[1, 3],
        gpu_types=("h100",),
        tres="license/ansys=1",
    )
    page = look()
    assert page.all("#resources tbody td")[:10] == [
        *("2 of any model", "2 H100", "3", "4", "4 GiB", "8 GiB", "1", "1", "1", "1")
    ]
    assert [("faded" in cell) for cell in page.attributes("#placement .cell", "class")] == [
        True,
        False,
        True,
        False,
    ]


def test_efficiency_comes_from_what_the_steps_measured(slurm, look):
    slurm.add_past_job(job_id=1, cpus=4, memory_mib=8192, ran_s=600)
    steps = (
        step("batch", cpu_time_s=60, memory_mib=100),
        step("0", cpu_time_s=540, memory_mib=4096),
    )
    slurm.reports[1] = JobDetailsRecord(requested_tres="cpu=4", steps=steps)
    page = look()
    assert page.all("#efficiency strong") == ["25%", "51%"]
    assert page.column("Step", "#steps") == ["batch", "0"]


def test_what_was_not_measured_has_no_efficiency(slurm, look):
    slurm.add_past_job(job_id=1)
    slurm.reports[1] = JobDetailsRecord(requested_tres="", steps=(step("batch"),))
    assert "Accounting measured no usage" in look().text("#resources")


def test_many_looks_cost_slurm_one_question(slurm, running, look, wait, monkeypatch):
    for module in (file_requests, job_output):  # a slow machine is no fault
        monkeypatch.setattr(module, "FOLLOW_EVERY", file_requests.AGAIN_AFTER)
    running()
    for _ in range(3):
        look()
    assert (slurm.calls.count("job_details"), slurm.calls.count("read_file")) == (1, 1)
    wait(seconds=31)
    look()
    assert slurm.calls.count("job_details") == 2


def test_dependencies_link_both_ways(slurm, look, visit):
    slurm.add_job(job_id=2, name="first")
    slurm.add_job(job_id=22, name="unrelated")
    task = slurm.add_task(3, 4)
    slurm.add_job(
        job_id=1, dependency="afterok:2(failed)?after:3_4+10(unfulfilled)?afterany:9(unfulfilled)"
    )
    page = look()
    assert page.all("#awaited li") == [
        "2 first to succeedThat can no longer happen.",
        "3_4 train to start, and then 10 min",
        "Job 9 to end",
    ]
    assert page.attributes("#awaited a", "href")[1] == f"/clusters/alpha/jobs/{task.job_id}/"
    assert visit("/clusters/alpha/jobs/2/").link("#dependents a") == URL
    assert not visit("/clusters/alpha/jobs/22/").all("#dependents")


def test_output_is_followed_at_its_resolved_path(slurm, running, look, wait):
    running(output_path="logs/%x-%j.out")
    assert "There is no such file yet" in look().text("#output")
    slurm.files["/scratch/logs/train-1.out"] = "epoch 1\n"
    wait(seconds=2)
    assert look().text("#log") == "epoch 1"


def test_errors_have_their_own_tab_only_if_they_have_their_own_file(slurm, running, look, visit):
    running(output_path="out", error_path="out")
    assert not look().all("#stderr")
    slurm.change_job(1, error_path="err")
    slurm.files["/scratch/err"] = "Traceback"
    assert look("?stream=errors").text("#log") == "Traceback"


def test_a_long_log_is_paged_without_losing_a_byte(slurm, running, look):
    running()
    whole = slurm.files["/scratch/slurm-1.out"] = "".join(f"line {n}\n" for n in range(15_000))
    page = look()
    assert page.html.select_one("#log").string == whole[-questions.PIECE_BYTES :]
    link, pieces = page.attributes("#start", "href"), []
    while link:
        page = look(link[0])
        pieces.append(page.html.select_one("#log").string)
        link = page.attributes("#later", "href")
    assert "".join(pieces) == whole


def test_output_is_read_only_for_its_owner(slurm, running, look):
    running(user="bob")
    assert not look().all("#output")
    assert "read_file" not in slurm.calls


def test_a_log_that_cannot_be_read_says_why(slurm, running, look):
    running()
    slurm.failures["read_file"] = BackendError("you may not read it")
    assert "It could not be read.you may not read it" in look().text("#output")


def test_while_the_clusters_readers_are_busy_nothing_more_is_started(
    cluster, slurm, running, look, workers
):
    running(output_path="out")
    with contextlib.ExitStack() as held:
        for _ in range(worker_slots.FOR_READING):
            held.enter_context(worker_slots.to_read(cluster))
        assert "Reading it" in look().text("#output")
    with workers():
        tasks.recover_lost_work()
    assert "no such file" in look().text("#output")


def test_pieces_of_output_are_not_kept(running, look, wait):
    running()
    look()
    wait(minutes=11)
    requests.expire()
    assert not FileRequest.objects.exists()


@pytest.mark.parametrize(
    "path", ["2/", "1/?submitted=5", "1/?submitted=x", "1/?from=-1", "9" * 30 + "/"]
)
def test_a_job_that_is_not_there_is_not_found(running, collect, visit, path):
    running()
    collect()
    assert "nothing at this address" in visit(f"/clusters/alpha/jobs/{path}", status=404).text()
