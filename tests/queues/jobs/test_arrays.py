"""An array is one thing. The records are shaped as real Slurm prints them."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.db.migrations.loader import MigrationLoader

from queues.limits import usage_totals
from queues.models import Job, LedgerLine
from queues.scheduler import job_ids, states
from tests.support.arrays import Readers
from tests.support.fake import now

SUBMITTED = now() - timedelta(hours=1)
LATER = SUBMITTED + timedelta(minutes=30)
PLAIN = {"display_id": "127", "array_job_id": None, "task_count": 1}


@pytest.fixture
def readers(web, owner):
    return Readers(web, owner)


@pytest.fixture
def add(slurm):
    """Adds a task, or a range of them, to array 127."""

    def adding(task, state="PENDING", past=False, **fields):
        is_range = isinstance(task, str)
        usual = {"job_id": 127 if is_range else 200 + task, "submitted_at": SUBMITTED}
        usual |= {"task_count": job_ids.parse(f"127_{task}").task_count, "nodelist": ""}
        usual |= {"started_at": None if is_range or state == "PENDING" else SUBMITTED}
        usual |= {"ended_at": now() if state in states.ENDED else None, "ran_s": None}
        return slurm.add_task(127, task, past, state=state, **usual | fields)

    return adding


@pytest.fixture
def size(collect, readers):
    def reading():
        collect()
        return readers.size("alpha", 127, "train")

    return reading


def cancel_the_range(slurm, in_accounting=True):
    slurm.change_job(127, state="CANCELLED", ended_at=now())
    cancelled = slurm.all_jobs[127]
    slurm.change_job(127, **PLAIN)
    slurm._ended = lambda: [  # accounting has its own words for the record
        *slurm.forgotten,
        *(job for job in slurm.all_jobs.values() if job.ended_at and job.job_id != 127),
        *([cancelled] if in_accounting else []),
    ]


@pytest.mark.parametrize("was_seen_waiting", [True, False])
def test_cancelled_waiting_tasks_stay_in_their_array(
    slurm, add, size, collect, readers, was_seen_waiting
):
    add(1, "FAILED"), add(2, "RUNNING"), add(3, "RUNNING"), add("[4-20%2]")
    if was_seen_waiting:
        assert size() == "20 tasks"
    cancel_the_range(slurm)
    assert size() == "20 tasks"
    assert readers.found("alpha", "127_10") == ["127_[4-20%2]"]
    assert readers.page("/search/", q="127_10").all(".hits a") == [
        "Job 127_[4-20%2] train cancelled, ines, on alpha"
    ]
    del slurm.all_jobs[127]
    collect()
    assert size() == "20 tasks"
    assert readers.states("alpha", 127) == {"FAILED": 1, "RUNNING": 2, "CANCELLED": 17}


def test_a_cancelled_range_is_of_unknown_size_until_accounting_names_it(slurm, add, size):
    add(1, "RUNNING"), add("[2-20]")
    cancel_the_range(slurm, in_accounting=False)
    assert size() == "at least 2 tasks"


@pytest.mark.parametrize(("was_seen", "told"), [(True, "20 tasks"), (False, "at least 2 tasks")])
def test_a_range_that_accounting_has_lost_too_is_not_asked_about_for_ever(
    slurm, add, size, collect, was_seen, told
):
    add(1, "RUNNING"), add("[2-20]")
    if was_seen:
        collect()
    slurm.forget_job(127, state="CANCELLED", ended_at=now(), **PLAIN)
    assert size() == told
    slurm.calls.clear()
    assert size() == told
    assert "recall" not in slurm.calls


def test_accounting_is_asked_about_the_cancelled_range_of_another_user(slurm, add, size):
    add(1, "RUNNING", user="bob"), add("[2-20]", user="bob")
    cancel_the_range(slurm)
    assert size() == "at least 20 tasks"
    slurm.calls.clear()
    size()
    assert "recall" not in slurm.calls


def test_a_held_array_that_was_cancelled_unseen_is_an_array(slurm, add, size):
    add("[0-30:3]")
    cancel_the_range(slurm)
    assert size() == "11 tasks"


def test_a_task_that_started_just_before_the_rest_were_cancelled_counts_once(
    slurm, add, size, readers
):
    add("[1-9]")
    size()
    add(1, "RUNNING")
    cancel_the_range(slurm)
    assert size() == "9 tasks"
    assert readers.states("alpha", 127) == {"RUNNING": 1, "CANCELLED": 8}
    assert readers.found("alpha", "127_1") == ["127_1"]


@pytest.mark.parametrize("has_accounting", [True, False])
def test_a_requeued_task_that_squeue_lists_within_the_range_counts_once(
    slurm, add, size, readers, has_accounting
):
    slurm.about = replace(slurm.about, has_accounting=has_accounting)
    add(1, "RUNNING"), add("[2-6%1]")
    before = size()
    slurm.forget_job(201, state=states.WAS_REQUEUED, ended_at=now())
    add("[1-6]")
    assert size() == before
    assert readers.states("alpha", 127) == {"PENDING": 6}
    assert Job.objects.get(job_id=201).state == states.WAS_REQUEUED
    assert readers.page("/search/", q="127_1").all(".hits a")[0].startswith("Job 127_[1-6]")
    add(1, "RUNNING", submitted_at=LATER, restarts=1), add("[2-6%1]")
    assert size() == before
    assert readers.states("alpha", 127) == {"RUNNING": 1, "PENDING": 5}


def test_a_task_that_accounting_has_before_the_queue_is_read_again_counts_once(add, size, readers):
    add("[1-6]"), add(1, "COMPLETED", past=True)
    assert size() == "6 tasks"
    add("[2-6]")
    assert size() == "6 tasks"
    assert readers.states("alpha", 127) == {"COMPLETED": 1, "PENDING": 5}


def test_requeuing_a_cancelled_range_adds_no_task(slurm, add, size):
    add(1, "RUNNING"), add("[2-9]", states.WAS_REQUEUED, past=True)
    size()
    slurm.add_job(job_id=127, submitted_at=LATER, restarts=1)
    assert size() == "9 tasks"


def test_tasks_that_slurm_forgets_when_they_are_cancelled_are_not_counted(add, size, readers):
    add("[1-20]")
    size()
    add("[1-7,13-20]")
    assert size() == "15 tasks"
    assert readers.found("alpha", "127_10") == []


def test_without_accounting_tasks_that_came_and_went_unseen_are_kept(slurm, add, size, readers):
    slurm.about = replace(slurm.about, has_accounting=False)
    add("[1-20%2]")
    size()
    add(8, "RUNNING"), add("[9-20%2]")
    assert size() == "at least 20 tasks"
    add(20, "RUNNING", job_id=127)
    assert size() == "at least 20 tasks"
    assert readers.states("alpha", 127) == {"RUNNING": 2, Job.UNKNOWN: 18}
    assert readers.found("alpha", "127_10") == ["127_[1-7,9-19]"]


def test_a_list_of_tasks_that_was_cut_short_is_no_exact_count(add, size):
    add(1, "RUNNING"), add("[2,4,7,9,1...]")
    assert size() == "at least 2 tasks"


def test_an_array_that_began_before_the_history_may_lack_tasks(add, size):
    add(9, "COMPLETED", past=True, job_id=127, submitted_at=now() - timedelta(days=40))
    assert size() == "at least 1 task"


def test_a_task_that_was_moved_to_another_folder_stays_in_its_array(add, size):
    add(1, directory="/scratch"), add("[2-4]", directory="/home/ines")
    assert size() == "4 tasks"


@pytest.mark.parametrize("is_an_array", [True, False])
def test_a_later_use_of_the_id_is_another_thing(slurm, add, collect, visit, is_an_array):
    long_ago = now() - timedelta(days=20)
    then = {"past": True, "submitted_at": long_ago, "ended_at": long_ago}
    add(1, "FAILED", **then), add("[2-3]", "CANCELLED", **then)
    add("[1-5]", "CANCELLED")
    slurm.change_job(127, **({} if is_an_array else PLAIN))
    for _ in range(2):
        collect()
        latest = "127,5 tasks" if is_an_array else "127"
        assert visit("/jobs/").column("Job") == [latest, "127,3 tasks"]


def test_the_ledger_follows_a_range_whose_count_is_corrected(cluster, add, collect, wait):
    ended = now() - timedelta(minutes=30)
    add("[1-9]", "CANCELLED", past=True, ended_at=ended, eligible_at=SUBMITTED)
    collect()
    assert Job.objects.get().is_booked
    add(1, "COMPLETED", past=True)
    collect()
    wait(hours=1)
    collect()
    booked = LedgerLine.objects.filter(split="user", is_month=False).values_list(
        "waited_s", flat=True
    )
    assert sum(booked) == sum(
        one.waited_s for one in usage_totals.by_day(cluster.jobs.all()).values()
    )


@pytest.mark.parametrize("sort", ["", "id", "-id"])
def test_an_unfolded_array_is_in_task_order(add, collect, visit, readers, sort):
    for job_id, task in enumerate((23, 30, 11, 17, 4), start=400):
        add(task, "FAILED", past=True, job_id=job_id)
    add(100, "RUNNING"), add("[12-16]")
    collect()
    tasks = [f"127_{task}" for task in (4, 11, "[12-16]", 17, 23, 30, 100)]
    tasks = tasks[::-1] if sort == "-id" else tasks
    assert visit(f"/jobs/?array=127&sort={sort}").column("Job") == tasks
    assert [line["display_id"] for line in readers.exported(array=127, sort=sort)] == tasks
    query = {"array": 127, **({"sort": sort} if sort else {})}
    assert [job["display_id"] for job in readers.api.items("/jobs", **query)] == tasks


@pytest.mark.parametrize("columns", [[], ["exit"], ["exit", "where"]])
def test_an_export_of_failed_jobs_has_their_exit_codes(slurm, collect, web, readers, columns):
    slurm.add_past_job(1, state="FAILED", exit_code=3)
    slurm.add_past_job(2, state="FAILED", exit_signal=11)
    collect()
    query = {"state": "unsuccessful", "columns": columns}
    lines = readers.exported(**query)
    assert [(one["exit_code"], one["exit_signal"]) for one in lines] == [("3", "0"), ("0", "11")]
    assert b"".join(web.get("/jobs.csv", query).streaming_content).count(b",exit_code") == 1


@pytest.fixture
def migrate():
    """Runs the migration on the rows that are stored, less the columns that 0.1.0 lacked."""

    def migrating():
        Job.objects.update(task_id=None, recall_at=None)
        loader = MigrationLoader(None)
        (key,) = (key for key in loader.disk_migrations if key[1].endswith("count_tasks_once"))
        loader.disk_migrations[key].operations[0].code(loader.project_state(key).apps, None)

    return migrating


def test_an_array_that_was_stored_as_two_is_one_after_an_upgrade(add, size, readers, migrate):
    add(2, "FAILED", past=True), add("[3-20%2]", "CANCELLED", past=True)
    add(1, states.WAS_REQUEUED, past=True), add(1, "FAILED", past=True, submitted_at=LATER)
    add(3, "COMPLETED", past=True)
    size()
    Job.objects.update(task_count=1)
    Job.objects.filter(job_id=127).update(family=1, task_count=18)
    migrate()
    assert readers.size("alpha", 127, "train") == "20 tasks"
    assert readers.states("alpha", 127) == {"FAILED": 2, "COMPLETED": 1, "CANCELLED": 17}
    assert [line["job_id"] for line in readers.exported(array=127)][:3] == ["201", "201", "202"]


@pytest.mark.parametrize("has_started", [True, False])
def test_a_range_that_was_stored_as_a_plain_job_is_read_again_after_an_upgrade(
    add, size, readers, migrate, has_started
):
    ended = {"past": True, "ended_at": LATER}
    add("[2-20%2]", "CANCELLED", **ended)
    if has_started:
        add(1, "FAILED", **ended)
    size()
    Job.objects.filter(job_id=127).update(family=1, digest=5, **PLAIN)
    migrate()
    if has_started:
        assert readers.size("alpha", 127, "train") == "at least 2 tasks"
    assert size() == f"{19 + has_started} tasks"
