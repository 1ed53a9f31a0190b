import re
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from queues.web.charts.axes import TimeAxis
from queues.web.charts.trends import PERIODS
from tests.support.fake import now

URL = "/clusters/alpha/trends/?period="


@pytest.fixture(autouse=True)
def _just_after_midnight(slurm, wait):
    wait(seconds=86400 - timezone.now().timestamp() % 86400 + 1)
    slurm.add_node("n1", gpus=4)
    slurm.add_node("n2", gpus=4, state="DOWN")


def tips(page, chart):
    return [tip.split("\n")[1] for tip in page.attributes(f"#chart-{chart} .tip", "aria-label")]


@pytest.mark.parametrize("period", PERIODS)
def test_every_period_shows_the_latest_reading(slurm, collect, visit, period):
    slurm.add_job(on="n1", gpu_indices=[0, 1, 2], cpus=8, memory_mib=65536)
    slurm.add_task(7, "[1-20]", task_count=20)
    collect()
    page = visit(URL + period)
    assert tips(page, "gpus") == ["3 of 8 GPUs allocated, 4 out of service"]
    assert tips(page, "cpus") == ["8 of 64 CPUs allocated, 32 out of service"]
    assert tips(page, "memory") == ["64 GiB of 512 GiB allocated, 256 GiB out of service"]
    assert tips(page, "jobs") == ["1 running, 20 pending"]


def test_means_are_weighted_by_time_not_by_readings(cluster, slurm, collect, wait):
    collect()
    for _ in range(19):
        wait(seconds=15)
        collect()
    slurm.add_job(on="n1", gpu_indices=[0, 1, 2, 3])
    wait(minutes=15)
    collect()
    assert cluster.samples.get(span_s=3600).gpus_allocated == pytest.approx(3, abs=0.2)


def test_an_outage_is_a_gap_and_not_a_zero(slurm, collect, visit, wait):
    slurm.add_job(on="n1", gpu_indices=[0])
    for minute in range(9):
        (slurm.go_down if 3 <= minute < 6 else slurm.come_back)()
        collect()
        wait(minutes=1)
    page = visit(URL + "hour")
    assert len(tips(page, "gpus")) == 6
    (path,) = page.attributes("#chart-gpus path.busy", "d")
    assert [round(float(x) * 0.6) for x in re.findall(r"M([\d.]+)", path)] == [50, 56]


def test_a_queue_that_cannot_be_read_is_a_gap_too(cluster, slurm, collect):
    slurm.failures["jobs"] = ValueError()
    collect()
    assert not cluster.samples.exists()


def test_each_wait_counts_once_and_from_when_the_job_was_eligible(slurm, collect, visit, wait):
    slurm.add_job(on="n1", submitted_at=now() - timedelta(days=3))  # it started before we looked
    collect()
    for minutes in (10, 30):
        start = now()
        eligible = start - timedelta(minutes=minutes)
        slurm.add_job(
            on="n1", submitted_at=start - timedelta(days=1), eligible_at=eligible, started_at=start
        )
    for _ in range(2):
        wait(seconds=15)
        collect()
    assert tips(visit(URL + "day"), "waits") == ["2 jobs waited 20 min on average, at most 30 min"]


def test_fine_samples_are_dropped_and_coarse_ones_stay(cluster, collect, wait):
    collect()
    first = {span: cluster.samples.filter(span_s=span).get().pk for span in (60, 86400)}
    for _ in range(22):
        wait(minutes=20)
        collect()
    assert [span for span, pk in first.items() if cluster.samples.filter(pk=pk)] == [86400]


def test_without_samples_or_with_a_wrong_period_it_says_so(cluster, visit):
    said = visit(URL + "century").text()
    assert "There is no period “century”" in said
    assert "Nothing was collected in this period" in said


@pytest.mark.parametrize(
    ("day", "labels"),
    [((2027, 3, 28), ["01:00", "03:00", "04:00"]), ((2027, 10, 31), ["02:00", "02:00", "03:00"])],
)
def test_an_axis_shows_the_hour_that_the_clocks_skip_or_repeat(day, labels):
    start = datetime(*day, tzinfo=UTC) - timedelta(minutes=30)
    with timezone.override("Europe/Berlin"):
        assert [tick.label for tick in TimeAxis(start, start + timedelta(hours=3)).ticks] == labels
