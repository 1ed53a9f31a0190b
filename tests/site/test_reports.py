from datetime import timedelta

import pytest

from queues.scheduler.backend import BackendError
from queues.scheduler.usage import UsageRecord
from tests.support.fake import now


def ago(hours):
    return now() - timedelta(hours=hours)


@pytest.fixture
def figures(as_):
    def reading(query):
        header, *lines = (
            as_("sam").get(f"/admin/use.csv?{query}").content.decode("utf-8-sig").split()
        )
        rows = (dict(zip(header.split(","), line.split(","), strict=True)) for line in lines)
        return {row.get("user") or row["account"]: row for row in rows}

    return reading


def test_who_holds_and_who_waits_now(slurm, figures, as_):
    slurm.add_node("n1", gpus=8)
    slurm.add_job(on="n1", user="bob", gpu_indices=[0, 1])
    slurm.add_job(on="n1", user="alice", gpu_indices=[2])
    slurm.add_task(7, "[1-10]", user="alice", task_count=10, gpus=2, eligible_at=ago(3))
    slurm.add_past_job(user="carol", gpus=8)
    found = figures("")
    assert list(found) == ["bob", "alice"]
    assert [found["alice"][key] for key in ("gpus", "waiting_jobs", "gpus_awaited")] == [
        "1",
        "10",
        "20",
    ]
    assert float(found["alice"]["longest_wait_hours"]) == pytest.approx(3, abs=0.01)
    assert figures("by=account")["ml"]["gpus"] == "3"
    assert as_("sam").visit("/admin/").all("tfoot td")[1:5] == ["3", "8", "16", "2"]


def test_a_period_counts_only_its_own_part_of_each_job(slurm, figures):
    ran = {"submitted_at": ago(40), "started_at": ago(30), "ran_s": 36000}
    slurm.add_past_job(user="bob", hours_ago=20, gpus=2, **ran)
    slurm.add_past_job(user="carol", hours_ago=25, gpus=2)
    assert list(figures("period=1d")) == ["bob"]
    assert float(figures("period=1d")["bob"]["gpu_hours"]) == pytest.approx(8, abs=0.01)
    week = figures("period=7d")["bob"]
    assert [float(week[key]) for key in ("gpu_hours", "hours_waited")] == pytest.approx(
        [20, 10], abs=0.01
    )
    assert figures(f"first={ago(72):%Y-%m-%d}")["bob"] == week


def test_waste_is_counted_only_where_it_was_measured(slurm, figures):
    hour = {
        "started_at": ago(2),
        "submitted_at": ago(2),
        "ran_s": 3600,
        "cpus": 4,
        "memory_mib": 8192,
    }
    job = slurm.add_past_job(user="bob", **hour)
    slurm.add_past_job(user="carol", **hour)
    slurm.used = [
        UsageRecord(
            job_id=job.job_id, submitted_at=job.submitted_at, cpu_time_s=3600, peak_memory_mib=2048
        )
    ]
    found = figures("period=1d")
    assert [
        float(found["bob"][key]) for key in ("idle_cpu_hours", "unused_gib_hours")
    ] == pytest.approx([3, 6], abs=0.01)
    assert found["carol"]["idle_cpu_hours"] == ""
    figures("")
    assert slurm.calls.count("usage") == 1


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("period=365d", "so earlier jobs are missing"),
        ("first=2026-02-02&last=2026-02-01", "before the first day"),
        ("last=9999-12-31", "from the year 2000"),
        ("first=soon", "valid date"),
    ],
)
def test_a_period_that_cannot_be_served_says_so(as_, query, said):
    assert said in as_("dana").visit(f"/admin/?{query}").text()


def test_broken_nodes_are_grouped_by_reason_with_repeat_offenders_first(slurm, collect, as_, wait):
    def out(name, reason, hours):
        slurm.add_node(name, gpus=4, flags=("DRAIN",), reason=reason, reason_at=ago(hours))

    out("flaky", "fan", 30)
    collect()
    slurm.add_node("flaky", gpus=4)
    collect()
    out("flaky", "NVLink", 1)
    out("a", "ECC", 10)
    out("b", "ECC", 5)
    slurm.add_job(on="a", gpu_indices=[0], started_at=ago(20))  # it runs on, so one GPU is not lost
    page = as_("sam").visit("/admin/outages/")
    assert page.all("#cause-table td.text") == ["NVLink", "ECC2 nodes, 50 GPU-hours"]
    assert page.all("#offender-table td")[:3] == ["flaky on alpha", "2", "124"]


def test_an_error_that_several_sources_share_is_told_once(slurm, collect, as_):
    sam = as_("sam")
    slurm.failures["partitions"] = slurm.failures["licenses"] = BackendError("munge is unwell")
    collect()
    told = sam.visit("/admin/collectors/").all(".trouble.bad")
    assert told == ["Partitions, licenses: munge is unwell"]


def test_a_collectors_last_error_outlives_its_recovery(slurm, collect, as_):
    slurm.failures["nodes"] = BackendError("munge is unwell")
    collect()
    slurm.come_back()
    assert "munge is unwell" in as_("sam").visit("/admin/collectors/").text()


@pytest.mark.parametrize("query", ["first={0}", "first={0}&last={0}", "first=soon&last={0}"])
def test_use_from_a_future_or_unreadable_day_is_refused(slurm, as_, query):
    slurm.add_node("n1")
    slurm.add_job(on="n1", user="bob")
    dana, query = as_("dana"), query.format(f"{ago(-48):%Y-%m-%d}")
    page = dana.visit(f"/admin/?{query}")
    assert not page.all("#use-table, #list-head")
    assert page.text(".notice.bad").startswith("First day:")
    assert dana.get(f"/admin/use.csv?{query}").status_code == 400
