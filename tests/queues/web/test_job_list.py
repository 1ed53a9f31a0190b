import csv
import io
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from queues.collector import cycle
from queues.scheduler import states
from queues.scheduler.records import UNLIMITED
from queues.web.jobs.columns import COLUMNS
from tests.support.fake import FakeSlurm, now


@pytest.fixture
def look(collect, visit):
    def looking(query=""):
        collect()
        return visit(f"/jobs/?{query}")

    return looking


@pytest.fixture
def download(collect, web):
    def downloading(query=""):
        collect()
        content = b"".join(web.get(f"/jobs.csv?{query}").streaming_content)
        return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))

    return downloading


@pytest.fixture
def _queue(slurm):
    slurm.add_node("n1", gpus=4)
    slurm.add_past_job(job_id=1, name="old", hours_ago=30)
    slurm.add_past_job(job_id=2, name="Crashed", state="OUT_OF_MEMORY", cpus=64)
    slurm.add_job(job_id=3, name="waits 100%", partition="main,big", account="bio")
    slurm.add_job(job_id=4, name="runs", on="n1", gpu_indices=[0, 1])
    slurm.add_job(job_id=5, name="bobs", user="bob", partition="bigger")


queue = pytest.mark.usefixtures("_queue")


@queue
@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("", "4 3 2 1"),
        ("who=all", "4 5 3 2 1"),
        ("user=BOB", "5"),
        ("q=crash", "2"),
        ("q=%25", "3"),
        ("q=+4+", "4"),
        ("q=bob+bobs&who=all", "5"),
        ("q=" + "9" * 30, ""),
        ("state=Running", "4"),
        ("state=waiting", "3"),
        ("state=PENDING", "3"),
        ("state=ended", "2 1"),
        ("state=unsuccessful", "2"),
        ("since=1d", "4 3 2"),
        ("partition=big&who=all", "3"),
        ("account=bio", "3"),
        ("node=n1&state=running", "4"),
        ("sort=id", "1 2 3 4"),
        ("sort=name", "2 1 4 3"),
        ("sort=-cpus", "2 4 3 1"),
        ("sort=started", "1 2 4 3"),
        ("sort=-started", "4 2 1 3"),
    ],
)
def test_the_page_and_the_csv_filter_and_sort_alike(look, download, query, ids):
    page = look(query)
    assert (page.column("Job") if ids else page.all("#job-table")) == ids.split()
    assert [row["display_id"] for row in download(query)] == ids.split()


@queue
@pytest.mark.parametrize("key", [key for key, column in COLUMNS.items() if column.sort])
def test_every_column_can_be_chosen_and_sorted_by(look, key):
    page = look(f"columns={key}&sort=-{key}")
    assert page.all("th[aria-sort=descending]") == [COLUMNS[key].label]
    assert set(page.all("thead th")) == {"Select", "Job", COLUMNS[key].label}
    assert len(page.column("Job")) == 4


@queue
def test_a_bad_choice_is_named_and_exports_nothing(look, web):
    assert "There is no “bogus”" in look("state=bogus").text("main [role=alert]")
    assert web.get("/jobs.csv?state=bogus").status_code == 400


def test_one_list_covers_all_clusters(slurm, add_cluster, look):
    other = FakeSlurm()
    other.add_job(job_id=1)
    slurm.add_job(job_id=1)
    cycle.collect(add_cluster("beta", other))
    assert look("sort=cluster").column("Cluster") == ["alpha", "beta"]
    assert look("cluster=beta").column("Cluster") == ["beta"]


def test_pages_hold_every_job_once_and_cost_the_same_queries(slurm, collect, visit):
    def queries():
        collect()
        visit("/jobs/")
        with CaptureQueriesContext(connection) as captured:
            visit("/jobs/")
        return len(captured)

    slurm.add_task(7, 0)
    few = queries()
    for number in range(1, 60):
        slurm.add_task(7 + number, 0)
    assert queries() == few
    first = visit("/jobs/?sort=state")
    assert len({*first.column("Job"), *visit(first.link("#next")).column("Job")}) == 60


@pytest.fixture
def _array(slurm):
    slurm.add_task(7, 0, past=True)
    slurm.add_task(7, 1, past=True, state="OUT_OF_MEMORY")
    slurm.add_task(7, 2, past=True, job_id=50, state="NODE_FAIL")
    slurm.add_task(7, 2, job_id=50, state="RUNNING", restarts=1)
    slurm.add_task(7, "[3-499%2]", job_id=7, task_count=497, reason="JobArrayTaskLimit")


@pytest.mark.usefixtures("_array")
@pytest.mark.parametrize("query", ["", "state=unsuccessful"])
def test_an_array_folds_into_one_row_that_counts_each_task_once(look, query):
    page = look(query)
    assert page.column("Job") == ["7,500 tasks"]
    assert page.all(".tasks .state") == [
        "1 running",
        "497 pending",
        "1 completed",
        "1 out of memory",
    ]


@pytest.mark.usefixtures("_array")
def test_an_array_unfolds_into_all_its_records(look, visit):
    page = visit(look().link("#job-table tbody a"))
    assert sorted(page.column("Job")) == ["7_0", "7_1", "7_2", "7_2", "7_[3-499%2]"]


def test_a_heterogeneous_job_stays_together_in_any_order_or_filter(slurm, look):
    slurm.add_job(job_id=1, het_job_id=1, display_id="1+0", cpus=1)
    slurm.add_job(job_id=2, het_job_id=1, display_id="1+1", cpus=9, partition="big")
    slurm.add_job(job_id=3, cpus=5)
    assert look("sort=cpus").column("Job") == ["1+0", "1+1", "3"]
    assert look("partition=big").column("Job") == ["1+0", "1+1"]


def test_each_run_of_a_requeued_job_has_its_own_row_and_page(slurm, look, visit):
    slurm.add_past_job(job_id=7, state=states.WAS_REQUEUED)
    slurm.add_job(job_id=7, restarts=1)
    links = look().attributes("#job-table tbody a", "href")
    assert [visit(link).text("#job-state") for link in links] == ["Pending", "Requeued"]


def test_an_empty_list_says_where_to_look(slurm, look):
    slurm.add_job(user="bob")
    assert "You have no jobs Look among all users’ jobs" in look().text("#no-jobs")


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("=cmd|' /C calc'!A0", "'=cmd|' /C calc'!A0"),
        (" @SUM(1)", "' @SUM(1)"),
        ("-2+3", "'-2+3"),
        ("\t1", "'\t1"),
        ('a,"b"\nGröße', 'a,"b"\nGröße'),
    ],
)
def test_a_name_stays_text_in_a_spreadsheet(slurm, download, name, cell):
    slurm.add_job(name=name)
    assert [row["name"] for row in download()] == [cell]


def test_the_csv_has_the_chosen_columns_and_my_time_zone(slurm, download, web):
    web.cookies["zone"] = "Asia/Tokyo"
    slurm.add_job(job_id=1, time_limit_s=UNLIMITED, memory_mib=None)
    (row,) = download("columns=limit&columns=memory&columns=submitted")
    assert row.pop("submitted_at").endswith("+09:00")
    assert row == {
        "display_id": "1",
        "job_id": "1",
        "task_count": "1",
        "memory_mib": "",
        "time_limit_s": "unlimited",
    }


def test_anothers_array_stays_whole_while_it_runs_and_admits_what_it_may_lack(slurm, look, wait):
    done = slurm.add_task(7, 0, user="bob", state="COMPLETED")
    slurm.add_task(7, 1, user="bob")
    look()
    del slurm.all_jobs[done.job_id]
    look()
    wait(hours=2)
    assert look("who=all").column("Job") == ["7,at least 2 tasks"]


def test_run_time_sorts_by_what_it_shows(slurm, look):
    slurm.add_past_job(job_id=1, ran_s=60)  # suspended for the rest of its ten minutes
    slurm.add_past_job(job_id=2, ran_s=300, started_at=now() - timedelta(minutes=65))
    slurm.add_job(job_id=3, state="RUNNING", started_at=now() - timedelta(minutes=3))
    assert look("sort=-elapsed").column("Job") == ["2", "3", "1"]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("Priority", "jobs ahead of it"),
        ("QOSMaxGRESPerUser", "its QOS's limit on GPUs per user"),
        ("AssocGrpCpuLimit", "its account's limit on CPUs"),
        ("Prolog", "its nodes are being prepared"),
        ("Gremlins", "Gremlins"),
    ],
)
def test_lists_say_why_a_job_waits_in_words_with_slurms_term_beside_them(
    slurm, look, visit, code, words
):
    slurm.add_node("n1", gpus=2)
    slurm.add_job(reason=code, gpus=1, priority=5, qos="normal")
    page, is_rephrased = look(), code != words
    assert page.all(".reason") == [words[0].upper() + words[1:]]
    assert page.all(".term") == [code] * is_rephrased
    note = visit("/clusters/alpha/").text("#my-jobs .note")
    assert note == f"waits: {words}" + f" ({code})" * is_rephrased


def test_a_failed_job_shows_its_exit_beside_its_nodes(slurm, look):
    slurm.add_past_job(hours_ago=1, state="FAILED", exit_code=2)
    slurm.add_past_job(hours_ago=2, state="FAILED", exit_signal=6)
    slurm.add_past_job(hours_ago=3)
    assert look().column("Where, or why") == ["Exit code 2 on n1", "Signal 6 on n1", "n1"]


def test_the_overview_leads_to_my_failures_of_the_last_day(slurm, collect, visit):
    slurm.add_past_job(job_id=1, hours_ago=8, state="OUT_OF_MEMORY")
    slurm.add_past_job(job_id=2, hours_ago=9)
    slurm.add_past_job(job_id=3, hours_ago=30, state="FAILED")
    slurm.add_job(job_id=4, user="bob", state="FAILED", ended_at=now())
    collect()
    page = visit("/")
    assert page.text("#last-day-alpha") == "1 completed, 1 failed"
    assert visit(page.link("#last-day-alpha .reached")).column("Job") == ["1"]
