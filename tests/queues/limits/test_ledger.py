import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from queues.collector import history, pruning
from queues.collector.history_settings import HistorySettings
from queues.limits import ledger, periods
from queues.limits.usage_totals import Usage, by_job
from queues.models import Cluster, Job, LedgerLine, SearchTerm, Split
from queues.scheduler.usage import UsageRecord

HOUR = 3600


@pytest.fixture(autouse=True)
def _everyones_history(settings):
    settings.HISTORY = HistorySettings(everyone=True, backfill=timedelta(days=120))


def add(slurm, start, hours, waited_h=0, **fields):
    end, submitted = start + timedelta(hours=hours), start - timedelta(hours=waited_h)
    times = {"submitted_at": submitted, "started_at": start, "ended_at": end}
    return slurm.add_past_job(**times, ran_s=hours * HOUR, **fields)


def total(start, end):
    found = Usage()
    for usage in periods.between(start, end, Cluster.objects.all()).values():
        found = found.plus(usage)
    return found._replace(started=found.started + found.carried, carried=0)


def test_a_job_is_split_between_the_days_that_it_touched(slurm, collect):
    midnight = periods.midnight(timezone.now().date() - timedelta(days=5))
    add(slurm, midnight - timedelta(hours=2), hours=5, waited_h=1, gpus=2)
    collect()
    days = LedgerLine.objects.filter(split=Split.USER, is_month=False).order_by("day")
    assert list(days.values_list("gpu_s", "waited_s", "started", "carried")) == [
        (4 * HOUR, HOUR, 1, 0),
        (6 * HOUR, 0, 0, 1),
    ]


def test_any_period_comes_to_the_same_whether_its_jobs_are_booked_or_not(slurm, collect):
    draw, now = random.Random(1), timezone.now().replace(microsecond=0)
    for _ in range(60):
        start = now - timedelta(hours=draw.randrange(200, 2400))
        add(slurm, start, draw.randrange(1, 190), draw.randrange(50), gpus=draw.randrange(9))
    for _ in range(3):  # One collection reads only so many weeks.
        collect()
    assert Job.objects.filter(is_booked=True).count() == 60
    moments = [now - timedelta(hours=draw.randrange(2600)) for _ in range(16)]
    moments += [
        datetime(at.year, at.month, day, tzinfo=UTC) for at in moments[:4] for day in (1, 2)
    ]
    spans = [sorted(draw.sample(moments, 2)) for _ in range(40)]
    spans = [(start, end) for start, end in spans if start < end < now]

    def totals():
        to_the_present = [total(start, timezone.now()) for start in moments if start < now]
        return [total(*period) for period in spans], to_the_present

    booked = totals()
    ledger.withdraw(Job.objects.all())
    assert booked == totals()
    assert sum(one.gpu_s > 0 for one in booked[0]) > 10


def test_a_booked_job_that_accounting_tells_of_again_counts_once(slurm, cluster, collect):
    since = timezone.now().replace(microsecond=0) - timedelta(days=3)
    job = add(slurm, since, hours=2, gpus=1)
    collect()
    history.store(cluster, [replace(job, gpus=4)])
    pruning.book(cluster)
    assert total(since - timedelta(days=40), timezone.now()).gpu_s == 8 * HOUR


def test_use_that_is_measured_after_booking_counts(slurm, collect):
    since = timezone.now().replace(microsecond=0) - timedelta(days=3)
    job = add(slurm, since, hours=1, cpus=4)
    collect()
    Job.objects.update(usage_asked=False)
    key = {"job_id": job.job_id, "submitted_at": job.submitted_at}
    slurm.used.append(UsageRecord(**key, cpu_time_s=HOUR, peak_memory_mib=None))
    collect()
    found = total(since - timedelta(days=40), timezone.now())
    assert (found.cpu_s, found.idle_cpu_s) == (4 * HOUR, 3 * HOUR)


def test_jobs_past_their_retention_leave_nothing_behind(slurm, collect, wait, monkeypatch):
    monkeypatch.setattr("queues.collector.trusted_clock.BELIEVED_AFTER", timedelta())
    add(slurm, timezone.now().replace(microsecond=0) - timedelta(days=3), hours=1)
    collect()
    slurm.forgotten.clear()
    wait(days=410)
    collect()
    collect()
    assert not Job.objects.exists()
    assert not LedgerLine.objects.exists()
    assert list(SearchTerm.objects.values_list("kind", flat=True)) == ["partition"]


@pytest.mark.parametrize(
    ("hours", "ran_h"), [((30, 0), 5), ((4, 0), 4), ((7, 2), 3), ((7, 5.5), 0)]
)
def test_live_jobs_come_to_the_same_added_up_as_one_by_one(slurm, collect, hours, ran_h):
    now = timezone.now().replace(microsecond=0)
    slurm.add_node("n1", gpus=8)
    times = {
        name: now - timedelta(hours=h) for name, h in {"submitted_at": 9, "eligible_at": 6}.items()
    }
    slurm.add_job(**times, task_count=3)
    times |= {"started_at": now - timedelta(hours=5), "time_limit_s": 7 * HOUR}
    resumed = {"time_limit_s": 6 * HOUR}  # Its end is an hour later than its limit allows.
    for more in ({}, {"eligible_at": None}, resumed, {"state": "SUSPENDED", "ran_s": 600}):
        slurm.add_job(on="n1", gpus=2, **times | more)
    collect()
    start, end = (now - timedelta(hours=ago) for ago in hours)
    one_by_one = Usage()
    for _, usage in by_job(Job.objects.all(), start, end, Split.USER):
        one_by_one = one_by_one.plus(usage)
    found = total(start, end)
    assert found.started == one_by_one.started + one_by_one.carried
    assert found[2:7] == one_by_one[2:7]
    assert found.cpu_s == pytest.approx(4 * ran_h * HOUR * (2 + 4 / 5 + 600 / (5 * HOUR)))
    assert found.waited_s > 0
