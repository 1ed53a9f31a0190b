"""Trends, capacity and an account's report, from a history that Nodeglass never watched."""

import csv
import io
from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from portal.reports import capacity
from queues.collector import history
from queues.limits import periods
from queues.models import Split
from queues.past import coverage
from queues.scheduler.records import GpuRecord

HOUR = timedelta(hours=1)


@pytest.fixture
def day():
    return periods.midnight(timezone.now().date() - timedelta(days=4))


@pytest.fixture
def ran(slurm, day):
    slurm.add_node("h1", gpus=4)
    slurm.add_node("a1", gpus=4, model="a100")
    slurm.add_account("ml")

    def adding(node, gpus, start_h, end_h, waited_h=0, **fields):
        start, end = day + start_h * HOUR, day + end_h * HOUR
        times = dict.fromkeys(("submitted_at", "eligible_at"), start - waited_h * HOUR)
        times |= {"started_at": start, "ended_at": end, "ran_s": 3600 * (end_h - start_h)}
        held = {"nodelist": node, "gpus": gpus, "tres": f"cpu=4,gres/gpu={gpus}"}
        return slurm.add_past_job(**times | held | fields)

    return adding


def rows(response):
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


def test_trends_begin_before_nodeglass_did(slurm, ran, day, cluster, collect, visit):
    ran("h1", 4, -6, 6)
    slurm.add_event("a1", 0, started_at=day + 12 * HOUR, ended_at=day + 18 * HOUR)
    collect()
    sample = cluster.samples.get(span_s=86400, starts_at=day)
    assert (sample.gpus, sample.gpus_allocated, sample.gpus_out) == (8, 1, 1)
    page = visit("/clusters/alpha/trends/?period=month&by=model")
    assert "48 in total" in page.text()
    assert "from accounting" in page.response.text


def test_reading_the_past_shows_how_far_it_has_come(ran, collect, visit, monkeypatch):
    monkeypatch.setattr(history, "MAX_WINDOWS", 2)
    pages = "/admin/capacity/", "/clusters/alpha/accounts/ml/", "/admin/?period=30d"
    collect()
    assert all(visit(one).all(".reading progress") for one in pages)
    for _ in range(4):
        collect()
    assert not any(visit(one).all(".reading") for one in pages)


def test_capacity_names_the_model_to_buy(slurm, ran, day, cluster, collect, visit, web):
    for start_h, waited_h in ((0, 0), (6, 6), (12, 8), (18, 10)):
        ran("h1", 4, start_h, start_h + 6, waited_h)
    ran("a1", 1, 0, 12)
    slurm.add_event("a1", 0, started_at=day + 12 * HOUR, ended_at=day + 18 * HOUR)
    maintenance = {"type": "reservation", "state": "", "flags": ("MAINT",)}
    slurm.add_event("a1", 0, started_at=day + 15 * HOUR, ended_at=day + 20 * HOUR, **maintenance)
    collect()
    short, spare = capacity.models_of(cluster, day.date(), day.date())
    assert (short.name, short.verdict, short.held_hours) == ("H100", "short", 96)
    assert short.short_share == 0.75
    assert short.waits[1] == ("2–4 GPUs", 4, 6 * 3600, 10 * 3600)
    assert spare.verdict == "spare"
    assert spare.lost_hours == {"outages": 32, "fragmentation": None, "limits": None}
    query = f"?first={day.date()}&last={day.date()}"
    assert visit(f"/admin/capacity/{query}").text(".notice.warn").startswith("More H100 would")
    assert [one["held_hours"] for one in rows(web.get(f"/admin/capacity.csv{query}"))] == [
        "12",
        "96",
    ]


def test_capacity_is_not_made_up_from_one_users_history(ran, collect, visit, settings):
    settings.HISTORY = replace(settings.HISTORY, everyone=False)
    ran("h1", 4, 0, 6)
    collect()
    page = visit("/admin/capacity/")
    assert ("no history of all users" in page.text(), page.all("table")) == (True, [])


def test_an_account_is_reported_with_those_below_it(slurm, ran, day, collect, visit, web):
    slurm.add_account("vision", "ml")
    ran("h1", 4, -6, 6, waited_h=2)
    ran("a1", 1, 1, 11, waited_h=3, user="=bob", account="vision", partition="old")
    ran("a1", 2, 0, 24, account="physics")
    collect()
    query = f"?first={day.date()}&last={day.date()}"
    found = rows(web.get(f"/clusters/alpha/accounts/ml/use.csv{query}"))
    assert {(row["by"], row["name"]): row["gpu_hours"] for row in found} == {
        ("total", "All"): "34",
        ("month", f"{day:%Y-%m}"): "34",
        ("member", "ines"): "24",
        ("member", "'=bob"): "10",
        ("account", "ml"): "24",
        ("account", "vision"): "10",
        ("partition", "main"): "24",
        ("partition", "old"): "10",
        ("model", "h100"): "24",
        ("model", "a100"): "10",
    }
    assert (found[0]["jobs_started"], found[0]["mean_wait_hours"]) == ("1", "3")
    assert found[0]["used_gpu_hours"] == ""
    page = visit(f"/clusters/alpha/accounts/ml/{query}")
    assert page.column("GPU-hours", "#by-member") == ["24", "10"]
    visit("/clusters/alpha/accounts/nobody/", status=404)


@pytest.mark.parametrize("is_told", [True, False])
def test_a_suspension_frees_cpus_in_its_own_hours_and_never_gpus(
    slurm, ran, day, cluster, collect, is_told
):
    job = ran("h1", 2, 12, 36, ran_s=18 * 3600)
    if is_told:
        slurm.suspended[job.job_id] = [(day + 25 * HOUR, day + 31 * HOUR)]
    for _ in range(3):
        collect()
    spans = (day, day + 24 * HOUR), (day + 24 * HOUR, day + 48 * HOUR)
    days = [next(iter(periods.between(*one, [cluster], by=Split.USER).values())) for one in spans]
    assert [one.cpu_s / 4 / 3600 for one in days] == ([12, 6] if is_told else [9, 9])
    assert [one.gpu_s / 2 / 3600 for one in days] == [12, 12]
    slurm.calls.clear()
    collect()
    assert "run_times" not in slurm.calls


def test_purged_days_do_not_water_down_capacity(slurm, ran, day, cluster, collect, visit, web):
    slurm.add_event("h1,a1", 9000, type="cluster", state="", tres="gres/gpu=8")
    ran("h1", 4, -1, 0)
    ran("h1", 4, 0, 96, waited_h=1)
    collect()
    assert cluster.capacity_days.earliest("day").day == day.date()
    assert "history of alpha begins" in visit("/admin/capacity/").text()
    total = rows(web.get("/clusters/alpha/accounts/ml/use.csv"))[0]
    assert total["incomplete"] == f"Jobs before {day:%F} 00:00 UTC are missing."


def test_a_cluster_has_all_its_gpus_on_its_first_day(slurm, ran, day, cluster, collect):
    began = {"started_at": day + 21 * HOUR + timedelta(seconds=30)}
    slurm.add_event("h1,a1", 0, type="cluster", state="", tres="gres/gpu=8", **began)
    ran("h1", 4, 22, 24)
    collect()
    found = capacity.models_of(cluster, day.date(), day.date())
    assert [(one.name, round(one.count, 2)) for one in found] == [("A100", 4), ("H100", 4)]


def test_outages_that_may_have_been_purged_are_not_counted_as_none(
    slurm, cluster, collect, settings
):
    settings.HISTORY = replace(settings.HISTORY, backfill=timedelta(days=140))
    slurm.add_event("n1", 9000, type="cluster", state="")
    slurm.add_event("n1", 24 * 60, 5)
    collect()
    times = (timezone.now() - timedelta(days=days) for days in (100, 50))
    assert [coverage.has_events_at(cluster, at) for at in times] == [False, True]


def test_a_deleted_account_still_counts_for_those_above_it(slurm, ran, collect, web):
    slurm.parents = {"ml": "root", "old": "ml", "older": "old"}
    ran("h1", 2, 0, 5, account="older")
    collect()
    assert rows(web.get("/clusters/alpha/accounts/ml/use.csv"))[0]["gpu_hours"] == "10"


def test_no_verdict_is_given_that_uncounted_jobs_could_overturn(slurm, ran, day, cluster, collect):
    shared = (GpuRecord(index=0, type="l40s", shares=8),)
    slurm.add_node("l1")
    slurm.change_node("l1", gpus=shared)
    for start_h in (0, 12):
        ran("a1,h1", 8, start_h, start_h + 12, waited_h=12, node_count=2)
    collect()
    found = capacity.models_of(cluster, day.date(), day.date())
    assert [one.verdict for one in found if one.supply_hours] == ["unknown"] * 3


def test_what_a_limit_holds_back_is_no_demand(slurm, ran, cluster, collect):
    since = dict.fromkeys(("submitted_at", "eligible_at"), timezone.now() - 60 * HOUR)
    for reason, gpus in (("QOSMaxGRESPerUser", 4), ("Resources", 1)):
        slurm.add_job(reason=reason, gpus=gpus, gpu_types=("h100",), priority=5, **since)
    ran("a1", 1, 0, 1)
    collect()
    yesterday = timezone.now().date() - timedelta(days=1)
    assert cluster.capacity_days.get(day=yesterday, resource="gres/gpu:h100").awaited_s == 86400


@pytest.fixture
def bars(db, time_machine, request):
    """Returns the tooltips of the bars of a chart, after one job has run some days before `at`."""

    def opened(at, period):
        time_machine.move_to(f"{at}+00:00", tick=False)
        ran, collect, visit = map(request.getfixturevalue, ("ran", "collect", "visit"))
        ran("h1", 4, 0, 6)
        collect()

        def read():
            page = visit(f"/clusters/alpha/trends/?by=user&period={period}")
            chart = page.html.select_one(":has(> .panel-head h2:-soup-contains('GPU-hours by'))")
            return [tip["aria-label"].partition("\n")[0] for tip in chart.select(".tip")]

        return read

    return opened


@pytest.mark.parametrize(
    ("at", "period", "count", "first"),
    [
        ("2027-03-01 12:00", "month", 30, "Sun 31 Jan: 0"),
        ("2027-01-31 12:00", "year", 12, "February 2026: 0"),
        ("2027-02-01 12:00", "year", 12, "March 2026: 0"),
        ("2028-03-31 12:00", "year", 12, "April 2027: 0"),
    ],
)
def test_the_bars_are_whole_at_the_turn_of_a_month(bars, at, period, count, first):
    found = bars(at, period)()
    assert (len(found), found[0]) == (count, first)


def test_usage_stays_on_its_day_when_midnight_passes_without_a_collection(bars, time_machine):
    read = bars("2027-01-20 23:59:50", "week")
    before = read()
    time_machine.shift(15)
    assert "Sat 16 Jan: 24" in before
    assert read()[:-1] == before[1:]
