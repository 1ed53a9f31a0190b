import pytest

from queues.access.identities import Identity
from queues.access.permissions import Access
from queues.jobs import job_list, sorting
from queues.jobs.job_list import JobList
from queues.jobs.sorting import Order
from queues.models import Job


@pytest.fixture
def page_of(cluster):
    def get(order, number=1):
        cluster.refresh_from_db()
        return JobList([Access(cluster, Identity())], order=order).page(number, folded=True)

    return get


@pytest.mark.parametrize(
    "order", [Order(), Order(sorting.by_field("cpus"), True), Order(sorting.NAME)]
)
def test_each_submission_is_on_one_page_however_long_its_array(slurm, collect, page_of, order):
    for task in range(1200):
        slurm.add_task(7, task, cpus=task % 9, name=f"t{task % 5}")
    for number in range(120):
        (slurm.add_job if number % 2 else slurm.add_past_job)(cpus=number % 9, name=f"t{number}")
    collect()
    pages = [page_of(order, number) for number in (1, 2, 3)]
    families = [Job.objects.get(pk=pk).family for page in pages for pk in page.pks]
    assert sorted(families) == sorted(set(Job.objects.values_list("family", flat=True)))
    assert [page.has_next for page in pages] == [True, True, False]
    assert pages[-1].count == 121


def test_a_long_list_says_what_it_is_longer_than(slurm, collect, visit):
    for _ in range(620):
        slurm.add_job()
    collect()
    assert visit("/jobs/").text("[role=status]") == "Over 500 rows: 0 running, 620 pending"
    assert "601–620 of 620" in visit("/jobs/?page=99").text(".pager")


def test_a_sort_says_when_it_leaves_out_old_jobs_and_can_take_them_in(
    slurm, collect, visit, monkeypatch
):
    monkeypatch.setattr(job_list, "ENDED_SORTED", 2)
    for hours, name in enumerate("cba", start=1):
        slurm.add_past_job(hours_ago=hours, name=name)
    collect()
    some = visit("/jobs/?sort=name")
    assert some.all("tbody bdi") == ["b", "c"]
    every = visit("/jobs/" + some.html.select_one("#sorted-among a")["href"])
    assert every.all("tbody bdi") == ["a", "b", "c"]
    assert not every.all("#sorted-among")


def test_jobs_that_ended_together_are_not_all_left_out_of_a_sort(
    slurm, collect, page_of, monkeypatch
):
    monkeypatch.setattr(job_list, "ENDED_SORTED", 2)
    ended_at = slurm.add_past_job().ended_at
    for _ in range(3):
        slurm.add_past_job(ended_at=ended_at)
    collect()
    assert page_of(Order(sorting.NAME)).count == 2


def test_a_name_is_found_in_any_case_of_any_alphabet(slurm, collect, visit):
    slurm.add_job(name="Größe-ÜBER")
    slurm.add_job(name="other")
    collect()
    assert visit("/jobs/?q=über").all("tbody bdi") == ["Größe-ÜBER"]
