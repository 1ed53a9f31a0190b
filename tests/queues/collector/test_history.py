from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from queues.collector import history, history_windows
from queues.collector.freshness import freshness
from queues.collector.history_settings import HistorySettings
from queues.jobs.failures import Failure
from queues.models import HistoryCoverage, Job
from queues.scheduler import states
from queues.scheduler.backend import NoAccounting
from queues.schema import job_json
from tests.support.fake import now


@pytest.fixture
def stored(cluster, collect):
    def read(*fields):
        collect()
        return list(
            cluster.jobs.order_by("submitted_at").values_list(*fields, flat=len(fields) == 1)
        )

    return read


def test_my_jobs_are_read_as_far_back_as_the_backfill(slurm, stored):
    slurm.add_past_job(name="too old", hours_ago=31 * 24)
    slurm.add_past_job(name="old", hours_ago=29 * 24)
    slurm.add_past_job(name="new", hours_ago=0.01)
    slurm.add_past_job(name="not mine", user="bob")
    assert stored("name") == ["old", "new"]
    assert max(end - start for start, end in slurm.windows) <= timedelta(days=7)


def test_once_caught_up_it_asks_only_for_the_last_minutes(slurm, collect, wait):
    collect()
    slurm.windows.clear()
    wait(minutes=1)
    collect()
    ((start, end),) = slurm.windows
    assert end - start < timedelta(minutes=12)


def test_it_catches_up_after_downtime_longer_than_the_backfill(slurm, stored, wait):
    stored("name")
    for days in (1, 20, 45):
        slurm.add_past_job(name=f"day {days}", hours_ago=-24 * days)
    wait(days=50)
    assert stored("name") == ["day 1", "day 20", "day 45"]


def test_a_record_that_reaches_accounting_late_is_not_missed(slurm, stored, wait):
    stored("name")
    slurm.add_past_job(name="late", hours_ago=0.1)
    wait(minutes=1)
    assert stored("name") == ["late"]


@pytest.mark.parametrize("hours", [-3, 3])
def test_a_cluster_whose_clock_differs_has_no_hole(slurm, stored, wait, hours):
    slurm.clock_ahead = timedelta(hours=hours)
    stored("name")
    slurm.add_past_job(name="just now", hours_ago=-hours)
    wait(minutes=1)
    assert stored("name") == ["just now"]


def test_what_accounting_learns_only_after_its_outage_is_not_missed(slurm, stored, wait):
    stored("name")
    wait(hours=2)
    stored("name")
    slurm.add_past_job(name="from the controller's backlog", hours_ago=-1)
    for _ in range(3):
        wait(minutes=4)
        names = stored("name")
    assert names == ["from the controller's backlog"]
    slurm.windows.clear()
    wait(minutes=1)
    stored("name")
    assert len(slurm.windows) == 1


def test_one_collection_reads_a_bounded_amount_and_the_next_goes_on(slurm, stored, monkeypatch):
    monkeypatch.setattr(history_windows, "JOBS_PER_WINDOW", 4)
    monkeypatch.setattr(history, "MAX_JOBS", 10)
    for hours in range(60):
        slurm.add_past_job(hours_ago=hours / 2)
    counts = [len(stored("job_id")) for _ in range(8)]
    assert 10 < counts[0] < 25
    assert counts[-1] == 60


def test_a_window_that_fails_is_halved_and_nothing_is_skipped(cluster, slurm, stored):
    slurm.add_past_job(hours_ago=0.1)
    slurm.failures["history"] = NoAccounting("sacct gave no answer within 20 s.")
    assert stored("state") == []
    assert HistoryCoverage.objects.get().window_s == history_windows.FIRST_WINDOW_S / 2
    assert not freshness(cluster).is_stale
    slurm.come_back()
    assert stored("state") == ["COMPLETED"]


def test_a_silent_database_is_waited_for_once(cluster, slurm, collect):
    slurm.failures["allocations"] = NoAccounting("It is down.")
    collect()
    assert "history" not in slurm.calls
    assert freshness(cluster).warnings == (
        "Its allocations and history could not be read. It is down.",
    )


@pytest.mark.parametrize("user", ["ines", "bob"])
def test_a_job_that_left_unseen_gets_its_outcome_and_keeps_what_the_queue_knew(slurm, stored, user):
    job = slurm.add_job(state="RUNNING", user=user, output_path="out.txt", nice=5)
    stored("state")
    slurm.forget_job(
        job.job_id, state="FAILED", exit_code=3, ended_at=now(), output_path="", nice=0
    )
    assert stored("state", "exit_code", "output_path", "nice") == [("FAILED", 3, "out.txt", 5)]


@pytest.mark.parametrize(("code", "printed"), [(3, 3), (128, 0), (137, 9), (255, 127)])
def test_the_exit_code_that_the_queue_told_outlasts_saccts(slurm, stored, code, printed):
    job = slurm.add_job(state="FAILED", nodelist="n1", exit_code=code, ended_at=now())
    stored("state")
    slurm.forget_job(job.job_id, exit_code=printed, is_exit_code_in_doubt=True, name="new")
    stored("state")
    assert stored("name", "exit_code", "is_exit_code_in_doubt") == [("new", code, False)]


def test_an_exit_code_from_sacct_alone_names_no_cause(slurm, stored, visit):
    job = slurm.add_past_job(state="FAILED", exit_code=127, is_exit_code_in_doubt=True)
    stored("state")
    page = visit(f"/clusters/alpha/jobs/{job.job_id}/").text()
    assert "code 127 (a command was not found) or 255; sacct prints both alike" in page
    assert "Exit code 127 or 255" in visit("/jobs/?state=ended").text()
    assert Failure(Job.objects.get(), None).cause is None


def test_a_newer_sacct_leaves_no_doubt_about_an_exit_code(slurm, stored):
    slurm.about = replace(slurm.about, version="25.11.0")
    slurm.add_past_job(state="FAILED", exit_code=127, is_exit_code_in_doubt=True)
    assert stored("is_exit_code_in_doubt") == [False]


def test_accounting_never_overwrites_a_job_that_is_still_in_the_queue(slurm, stored):
    job = slurm.add_job(state="COMPLETING")
    slurm.forgotten.append(replace(job, state="FAILED", ended_at=now()))
    assert stored("state", "left_queue_at") == [("COMPLETING", None)]


def test_requeues_and_reused_ids_stay_separate_records(slurm, stored):
    slurm.add_past_job(job_id=7, hours_ago=200, name="another")
    slurm.add_past_job(job_id=7, hours_ago=2, state=states.WAS_REQUEUED)
    slurm.add_job(job_id=7, restarts=1)
    assert stored("job_id", "state") == [(7, "COMPLETED"), (7, states.WAS_REQUEUED), (7, "PENDING")]


def test_without_accounting_the_outcome_is_unknown_unless_it_was_seen(slurm, stored):
    slurm.about = replace(slurm.about, has_accounting=False)
    earlier = now() - timedelta(hours=1)
    for job_id, state in enumerate(("RUNNING", "FAILED", "RUNNING"), start=1):
        slurm.add_job(job_id=job_id, state=state, submitted_at=earlier + timedelta(seconds=job_id))
    stored("state")
    slurm.all_jobs.clear()
    slurm.add_job(job_id=3, restarts=1)
    assert stored("state") == [Job.UNKNOWN, "FAILED", states.WAS_REQUEUED, "PENDING"]
    assert not {"history", "recall"} & set(slurm.calls)


@pytest.mark.parametrize(("tracked", "gpus"), [(True, 0), (False, None)])
def test_past_gpus_are_unknown_where_accounting_does_not_record_them(slurm, stored, tracked, gpus):
    slurm.about = replace(slurm.about, accounts_for_gpus=tracked)
    slurm.add_past_job(gpus=None)
    assert stored("gpus") == [gpus]


def test_gpus_seen_in_the_queue_are_kept_there(slurm, stored):
    slurm.about = replace(slurm.about, accounts_for_gpus=False)
    job = slurm.add_job(gpus=4)
    stored("gpus")
    slurm.forget_job(job.job_id, state="COMPLETED", ended_at=now(), gpus=None)
    assert stored("state", "gpus") == [("COMPLETED", 4)]


def test_others_jobs_are_kept_for_an_hour_and_mine_stay(slurm, stored, wait):
    slurm.add_job(state="FAILED")
    slurm.add_job(state="FAILED", user="bob")
    stored("user")
    slurm.all_jobs.clear()
    assert sorted(stored("user")) == ["bob", "ines"]
    wait(hours=2)
    assert stored("user") == ["ines"]


def test_asking_for_everyone_or_for_more_reads_what_is_missing(slurm, stored, settings):
    slurm.add_past_job(user="bob", hours_ago=48)
    slurm.add_past_job(user="carol", hours_ago=60 * 24)
    assert stored("user") == []
    settings.HISTORY = HistorySettings(everyone=True)
    assert stored("user") == ["bob"]
    settings.HISTORY = HistorySettings(everyone=True, backfill=timedelta(days=90))
    assert stored("user") == ["carol", "bob"]
    assert timezone.now() - HistoryCoverage.objects.get().since >= timedelta(days=90)


def test_a_job_that_was_resized_long_before_its_end_counts_once(slurm, stored, collect, wait):
    job = slurm.add_job(state="RUNNING", started_at=now(), nodelist="n[1-2]", node_count=2)
    collect()
    wait(hours=1)
    at = timezone.now()
    first_part = replace(job, state=states.WAS_RESIZED, ended_at=at, ran_s=3600)
    rest = replace(job, node_count=1, submitted_at=at, started_at=at)
    slurm.forgotten.append(first_part)
    slurm._ended = lambda: slurm.forgotten  # Accounting has no record of the job as a whole.
    slurm.all_jobs[job.job_id] = job = replace(job, nodelist="n1", node_count=1)
    for _ in range(6):
        collect()
        wait(minutes=10)
    ending = {"state": "COMPLETED", "ended_at": timezone.now()}
    slurm.forgotten.append(replace(rest, ran_s=3600, **ending))
    slurm.all_jobs[job.job_id] = replace(job, ran_s=7200, **ending)
    for _ in range(6):  # MinJobAge can be much longer than the overlap between readings.
        assert stored("ran_s") == [7200]
        wait(minutes=10)
    del slurm.all_jobs[job.job_id]
    collect()
    assert stored("state", "node_count", "ran_s") == [
        (states.WAS_RESIZED, 2, 3600),
        ("COMPLETED", 1, 3600),
    ]


@pytest.mark.parametrize(("version", "other"), [("24.11.5", 137), ("25.11.0", None)])
def test_csv_and_json_name_the_other_code_that_sacct_may_mean(slurm, stored, web, version, other):
    slurm.about = replace(slurm.about, version=version)
    slurm.add_past_job(state="FAILED", exit_code=9, is_exit_code_in_doubt=True)
    stored("state")
    head, line = b"".join(web.get("/jobs.csv?state=ended").streaming_content).decode().splitlines()
    assert head.endswith(",exit_code,exit_signal,other_exit_code")
    assert line.endswith(f",9,0,{other or ''}")
    found = job_json.job(Job.objects.get())
    assert (found["exit_code"], found["other_exit_code"]) == (9, other)
