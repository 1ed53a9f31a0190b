"""Who may see what a job uses, and as whom it is asked for."""

from datetime import timedelta

import pytest
from django.utils import timezone

from portal.models import User
from queues.scheduler.records import JobDetailsRecord, StepRecord
from tests.support.telemetry import FakeTelemetry, configure, started

MAP = "/clusters/alpha/"


@pytest.fixture(autouse=True)
def _jobs(cluster, slurm):
    """Bob's job 1 leaves a GPU idle, and carol's job 2 is 12% busy."""
    slurm.add_node("n1", gpus=4)
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0, 1], user="bob", **started(60))
    hers = {"user": "carol", "account": "physics", **started(60)}
    slurm.add_job(job_id=2, on="n1", gpu_indices=[2], **hers)
    slurm.add_job(job_id=3, user="bob")
    step = StepRecord(step_id="0", name="x", state="COMPLETED", cpu_time_s=7, memory_mib=777)
    slurm.reports[1] = JobDetailsRecord(requested_tres="", steps=(step,))
    configure(cluster, FakeTelemetry()).set_gpus("n1", 0, 74, 12, 0)


@pytest.mark.parametrize("private", [(), ("usage",), ("jobs",)])
@pytest.mark.parametrize("name", ["alice", "bob", "carol", "sam"])
def test_usage_is_as_private_as_its_job_and_as_use(as_, make_private, name, private):
    make_private(*private)
    browser, sees = as_(name), name != "carol" or not private
    jobs = browser.get("/api/v1/jobs?sort=-gpu_use").json()["items"]
    known = [job["job_id"] for job in jobs if job["usage"]["gpu_percent"] is not None]
    assert (1 in known, 2 in known) == (sees, name in ("carol", "sam") or not private)
    assert [job["job_id"] for job in jobs][: len(known)] == known
    assert len(browser.get("/api/v1/jobs?state=idle").json()["items"]) == sees
    assert (b",37," in b"".join(browser.get("/jobs.csv?who=all").streaming_content)) == sees
    assert (
        b"\r\n1," in b"".join(browser.get("/jobs.csv?who=all&state=idle").streaming_content)
    ) == sees
    for path in ("", "?colour=usage", "?state=held_idle", "nodes/n1/", "nodes/"):
        text = browser.get(MAP + path).text
        assert ("held-idle" in text, "74% busy" in text) == (sees, sees), path
    (node,) = browser.get("/api/v1/clusters/alpha/nodes").json()["items"]
    assert (node["gpu_percent"] is not None) == (name == "sam" or not private)
    assert (node["gpus"][1]["percent"] == 74) == sees
    if "jobs" not in private:
        browser.visit(f"{MAP}jobs/1/")
        page = browser.visit(f"{MAP}jobs/1/")
        assert (bool(page.all("#efficiency")), bool(page.all("#usage"))) == (sees, sees)
        assert ("777 MiB" in page.text(), bool(page.all("#idle"))) == (sees, sees)
    users = browser.visit(f"{MAP}allocations/?members=ml").all("#gpu-hours-user tbody th")
    assert users == ["bob"] * sees


def test_a_personal_instance_hides_what_slurm_would(as_, make_private, settings, slurm, show):
    settings.PERSONAL = True
    make_private("usage")
    slurm.add_job(job_id=4, on="n1", gpu_indices=[3], user="portal", **started(60))
    as_("bob")
    assert [job["usage"]["gpu_percent"] for job in show("jobs")] == [None, None, None, 0]


def test_sstat_is_run_as_each_owner_who_has_logged_in_lately(as_, slurm, collect, wait):
    as_("bob")
    as_("carol")
    User.objects.filter(username="local:carol").update(
        last_login=timezone.now() - timedelta(days=15)
    )
    slurm.acted_as.clear()
    collect()
    assert slurm.acted_as == [("bob", "")]


@pytest.mark.parametrize(("name", "shown"), [("bob", True), ("carol", False)])
def test_the_row_of_an_array_counts_its_idle_gpus(as_, make_private, slurm, name, shown):
    make_private("usage")
    slurm.change_job(1, array_job_id=1, display_id="1_0")
    assert ("1 idle" in as_(name).visit("/jobs/?who=all").column("GPU usage")) == shown
