"""A job that was submitted after the queue was last read."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from queues import tasks
from queues.collector import cycle
from queues.models import Cluster
from queues.web.views import waiting
from tests.support.api import Api

URL = "/clusters/alpha/jobs/5/"


@pytest.fixture
def poll(visit):
    def polling(page, status=200):
        (query,) = page.attributes("#looking", "hx-get")
        return visit(URL + query, status, **{"HX-Request": "true"})

    return polling


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("by_api", [False, True])
def test_it_is_there_on_the_first_request(slurm, collect, web, owner, monkeypatch, by_api):
    collect()
    slurm.add_job(job_id=5, name="fresh")
    monkeypatch.setattr(tasks, "enqueue", lambda *_, **__: None)
    monkeypatch.setattr(waiting.time, "sleep", lambda _: collect())  # a worker, meanwhile
    if by_api:
        assert Api(owner).get(URL.rstrip("/"))["name"] == "fresh"
    else:
        assert b"fresh" in web.get(URL).content


@pytest.mark.django_db(transaction=True)
def test_a_script_gets_it_just_after_another_refresh(slurm, cluster, collect, owner, monkeypatch):
    messages = []
    monkeypatch.setattr(tasks, "enqueue", lambda *_, **__: messages.append(True))
    assert tasks.refresh(cluster)
    collect()
    messages.clear()
    slurm.add_job(job_id=5, name="fresh")

    def pass_time(_):
        if messages:
            collect()
        Cluster.objects.update(refresh_asked_at=F("refresh_asked_at") - timedelta(seconds=2))

    monkeypatch.setattr(waiting.time, "sleep", pass_time)
    assert Api(owner).get(URL.rstrip("/"))["name"] == "fresh"
    assert len(messages) == 1


def test_the_page_looks_for_it_and_then_becomes_the_job(slurm, collect, visit, poll):
    collect()
    slurm.add_job(job_id=5, name="fresh")
    page = visit(URL, 404)
    assert page.text("h1") == "Looking for this job…"
    assert poll(page).response["HX-Refresh"] == "true"
    assert visit(URL).text("h1") == "Job 5 fresh"


def test_it_is_said_to_be_absent_only_after_a_new_reading(slurm, collect, visit, poll):
    collect()
    slurm.go_down()
    page = visit(URL, 404)
    assert poll(page).text("h1") == "Looking for this job…"
    assert "cannot be read" in poll(page).text(".notice")
    slurm.come_back()
    collect()
    assert poll(page, 286).text("h1") == "There is nothing at this address"


def test_one_that_came_and_went_while_nobody_looked(slurm, cluster, collect, visit, poll):
    collect()
    earlier = timezone.now() - timedelta(minutes=10)
    cluster.sources.update(tried_at=earlier)
    Cluster.objects.update(watched_at=earlier)
    slurm.add_past_job(job_id=5, hours_ago=0.1, name="brief")
    page = visit(URL, 404)
    assert poll(page).response["HX-Refresh"] == "true"
    assert visit(URL).text("h1") == "Job 5 brief"


def test_it_is_not_said_to_be_absent_while_history_lags(cluster, collect, visit, poll, monkeypatch):
    collect()
    monkeypatch.setattr(tasks, "enqueue", lambda *_, **__: None)
    cluster.sources.update(tried_at=timezone.now() - timedelta(minutes=10))
    page = visit(URL, 404)
    cycle.collect(cluster, ["jobs"])
    assert poll(page).text("h1") == "Looking for this job…"
    cycle.collect(cluster, ["history"])
    assert poll(page, 286).text("h1") == "There is nothing at this address"


@pytest.mark.parametrize("typed", ["5", "5_2", "5%2B1"])
def test_a_search_for_its_id_leads_there(collect, visit, typed):
    collect()
    assert visit(f"/search/?q={typed}").link("#just-submitted a") == URL
