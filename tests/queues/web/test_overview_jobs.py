"""The home page lists the viewer's own jobs, and leads to the rest."""

import pytest
from django.utils import timezone

from queues.models import Cluster


def test_it_lists_my_jobs_with_slurms_terms_and_puts_failures_before_successes(
    slurm, collect, visit, wait
):
    slurm.add_node("n1")
    slurm.add_job(job_id=1, name="mine", reason="Dependency")
    slurm.add_job(job_id=2, name="theirs", user="omar")
    slurm.add_past_job(job_id=3, name="done")
    collect()
    page = visit("/")
    assert page.column("Where, or why", "#live-table") == ["Needs another job first Dependency"]
    assert page.column("Name", "#ended-table") == ["done"]
    slurm.add_job(job_id=4, name="slow", on="n1", state="TIMEOUT", ended_at=timezone.now())
    wait(seconds=20)
    collect()
    page = visit("/")
    assert page.column("State", "#unsuccessful-table") == ["Timed out TIMEOUT"]
    assert visit(page.link("#all-unsuccessful")).column("Name") == ["slow"]


def test_without_jobs_it_says_where_to_start(slurm, collect, visit):
    slurm.add_node("n1")
    collect()
    assert "You have no jobs in the queue." in visit("/").text("#no-jobs")


def test_only_an_operator_of_slurm_gets_the_admin_tab(slurm, collect, visit):
    collect()
    Cluster.objects.update(is_read_by_operator=False)
    assert "Admin" not in visit("/").all("header nav a")
    by_account = visit(visit("/").link("#reports-alpha a:nth-child(2)"))
    assert by_account.text("h1") == "Reports"
    assert by_account.all("[name=by] option[selected]") == ["By account"]
    Cluster.objects.update(is_read_by_operator=True)
    assert "Admin" in visit("/").all("header nav a")


def test_running_jobs_do_not_crowd_out_pending_ones(slurm, collect, visit):
    slurm.add_node("n1")
    slurm.add_job(job_id=1, name="pending", reason="Dependency")
    slurm.add_job(job_id=2, name="stuck", reason="DependencyNeverSatisfied")
    for number in range(10, 22):
        slurm.add_job(job_id=number, name="running", on="n1")
    collect()
    assert visit("/").column("Name", "#live-table") == ["stuck", *["running"] * 6, "pending"]


@pytest.mark.parametrize("is_operator", [True, False])
def test_only_an_operator_is_offered_to_resume_a_node(slurm, collect, visit, is_operator):
    slurm.add_node("n1", state="DOWN", reason="fan")
    collect()
    Cluster.objects.update(is_read_by_operator=is_operator)
    for path in ("/admin/outages/", "/clusters/alpha/nodes/n1/"):
        assert ("Resume" in visit(path).text()) == is_operator
