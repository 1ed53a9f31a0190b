"""The output of a job that was never seen in the queue, whose path only accounting has."""

import pytest

from queues import tasks
from queues.scheduler.backend import NoAccounting
from queues.scheduler.records import JobDetailsRecord

URL = "/clusters/alpha/jobs/8/"


@pytest.fixture
def job(cluster, slurm, collect):
    slurm.add_task(7, 3, past=True, job_id=8, directory="/scratch")
    slurm.files["/scratch/logs/train_7_3.out"] = "loss 0.3"
    slurm.reports[8] = JobDetailsRecord(requested_tres="", output_path="logs/%x_%A_%a.out")
    collect()
    return cluster.jobs.get()


@pytest.mark.parametrize("default_file", [{}, {"/scratch/slurm-7_3.out": "another job's"}])
def test_no_guess_is_shown_while_accounting_is_asked(job, slurm, owner, web, visit, default_file):
    slurm.files |= default_file
    web.get(URL)
    tasks.answer_file_requests(owner.pk, job.cluster_id)  # it beats the worker that asks accounting
    assert visit(URL).text("#output") == "Output Looking for it…"
    tasks.read_details(job.pk)
    assert visit(URL).text("#output") == "Output Reading it…"
    assert visit(URL).text("#log") == "loss 0.3"


def test_while_accounting_is_down_the_path_is_said_to_be_unknown(job, slurm, visit):
    slurm.failures["job_details"] = NoAccounting("It does not answer.")
    visit(URL)
    assert "not known where the output went" in visit(URL).text("#output")


def test_another_cluster_under_the_same_name_is_not_asked(job, cluster, slurm, visit):
    cluster.mismatch = "It is now beta."
    cluster.save()
    visit(URL)
    assert "job_details" not in slurm.calls


def test_an_earlier_run_says_that_the_file_may_be_a_later_runs(job, cluster, look):
    cluster.jobs.update(state="WAS_REQUEUED")
    assert "A later run" in look(URL, 3).text("#later-run")
