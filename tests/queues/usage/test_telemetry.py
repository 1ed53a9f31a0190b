"""What comes of readings over a job's life, whatever their source."""

from datetime import timedelta

import numpy as np
import pytest
from django.utils import timezone

from queues.limits import ledger, periods
from queues.models import Job, JobUsage, LedgerLine, Split, UsageSeries
from queues.scheduler.backend import BackendError
from queues.scheduler.usage import Metric
from queues.usage import pruning
from tests.support.fake import now
from tests.support.telemetry import started


def test_without_readings_every_figure_is_null(slurm, usage):
    slurm.add_node("n1", gpus=4)
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0], **started(60))
    assert set(usage().values()) == {None}


def test_a_job_has_the_mean_of_its_own_gpus_since_its_start(slurm, telemetry, usage):
    job = slurm.add_job(job_id=1, on="n1", gpu_indices=[1, 2], **started(60))
    slurm.add_job(job_id=2, on="n1", gpu_indices=[3], **started(60))
    start_s = job.started_at.timestamp()
    telemetry.set_gpus("n1", 0, lambda at: np.where(at <= start_s + 1800, 100, 60), 0, 33)
    telemetry.set_gpus("n1", 50, 300, 100, 50, metric=Metric.GPU_POWER)
    found = usage()
    assert (found["gpu_percent"], found["gpu_peak_percent"]) == (pytest.approx(40, abs=0.2), None)
    assert (found["idle_gpus"], found["gpu_source"]) == (1, "prometheus")
    assert found["gpu_coverage"] > 0.98
    assert found["gpu_energy_j"] == pytest.approx(400 * 3600, rel=0.02)
    assert (usage(2)["gpu_percent"], usage(2)["idle_gpus"]) == (33, 0)


def test_the_previous_jobs_readings_never_count_for_the_next(
    slurm, telemetry, usage, wait, cluster
):
    first = slurm.add_job(job_id=1, on="n1", gpu_indices=[0], **started(20))
    change_s = timezone.now().timestamp() + 100
    telemetry.set_gpus("n1", lambda at: np.where(at - 5 < change_s, 90, 10), 0, 0, 0)
    usage()
    wait(minutes=5)
    at = first.started_at + timedelta(seconds=int(change_s - first.started_at.timestamp()))
    slurm.change_job(1, state="COMPLETED", ended_at=at, ran_s=1300)
    slurm.add_job(job_id=2, on="n1", gpu_indices=[0], started_at=at + timedelta(seconds=1))
    assert usage(2)["gpu_percent"] == 10
    ended = usage(1)
    assert (ended["gpu_percent"], ended["idle_gpus"]) == (90, None)
    assert ended["gpu_coverage"] > 0.98  # its last minutes were read after it had ended


def test_a_gpu_is_idle_only_after_a_while_and_only_while_that_is_known(
    slurm, telemetry, usage, wait
):
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0], **started(10))
    telemetry.set_gpus("n1", 0, 0, 0, 0)
    assert usage()["idle_gpus"] == 0
    wait(minutes=6)
    assert usage()["idle_gpus"] == 1
    telemetry.set_gpus("n1", np.nan, 0, 0, 0)
    wait(minutes=6)
    assert (usage()["idle_gpus"], usage()["idle_since"], usage()["gpu_percent"]) == (None, None, 0)
    telemetry.set_gpus("n1", 0, 0, 0, 0)
    wait(minutes=1)
    assert usage()["idle_gpus"] == 0


def test_it_fails_alone_and_catches_up(slurm, telemetry, usage, wait, cluster):
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0], **started(10))
    telemetry.set_gpus("n1", 80, 0, 0, 0)
    usage()
    telemetry.failure = BackendError("Prometheus is away.")
    wait(minutes=30)
    assert usage()["gpu_coverage"] == pytest.approx(0.25, abs=0.02)
    assert list(cluster.sources.exclude(error="").values_list("name")) == [("telemetry",)]
    telemetry.failure = None
    assert usage()["gpu_coverage"] > 0.98


def test_nothing_is_credited_for_a_time_of_which_the_queue_is_not_known(
    slurm, telemetry, usage, wait, collect
):
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0], **started(10))
    telemetry.set_gpus("n1", 80, 0, 0, 0)
    usage()
    slurm.failures["jobs"], at_s = BackendError("squeue made no sense."), now().timestamp()
    telemetry.set_gpus("n1", lambda at: np.where(at > at_s + 2, 0, 80), 0, 0, 0)
    wait(minutes=30)
    collect()
    assert (JobUsage.objects.get().gpu_percent, JobUsage.objects.get().idle_now) == (80, None)


def test_a_suspended_job_is_not_idle(slurm, telemetry, usage):
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0], **started(60))
    telemetry.set_gpus("n1", 0, 0, 0, 0)
    assert usage()["idle_gpus"] == 1
    slurm.change_job(1, state="SUSPENDED")
    assert usage()["idle_gpus"] is None


def test_nor_was_it_while_nobody_looked(slurm, telemetry, usage):
    job = slurm.add_job(job_id=1, on="n1", gpu_indices=[0], **started(60))
    slurm.change_job(1, ends_by=job.ends_by + timedelta(minutes=50))
    resumed_s = timezone.now().timestamp() - 300
    telemetry.set_gpus("n1", lambda at: np.where(at < resumed_s, 0, 90), 0, 0, 0)
    assert usage()["gpu_percent"] == 90


def test_idleness_dates_from_the_first_gpu_to_fall_idle(slurm, telemetry, usage, visit):
    job = slurm.add_job(job_id=1, on="n1", gpu_indices=[0, 1], **started(120))
    late_s = job.started_at.timestamp() + 6000
    telemetry.set_gpus("n1", 0, lambda at: np.where(at < late_s, 90, 0), 0, 0)
    assert usage()["idle_gpus"] == 2
    assert JobUsage.objects.get().idle_since < job.started_at + timedelta(minutes=1)
    assert "idle, the first since" in visit("/clusters/alpha/jobs/1/").text("#idle")


def test_a_contradiction_outlasts_a_pause_and_the_jobs_end(slurm, telemetry, usage, wait):
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0], **started(60))
    telemetry.set_gpus("n1", 0, 90, 0, 0)
    assert usage()["gpu_percent"] is None
    telemetry.set_gpus("n1", 0, 0, 0, 0)
    wait(minutes=20)
    assert usage()["gpu_percent"] is None
    slurm.change_job(1, state="COMPLETED", ended_at=now(), ran_s=4800)
    wait(minutes=1)
    assert usage()["gpu_percent"] is None
    slurm.add_job(job_id=2, on="n1", gpu_indices=[0], **started(0))
    wait(minutes=45)
    assert usage(2)["idle_gpus"] == 1


def test_one_that_is_over_spoils_the_time_that_it_lasted(slurm, telemetry, usage, cluster):
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0], **started(60))
    paused_s = timezone.now().timestamp() - 100
    telemetry.set_gpus("n1", 0, lambda at: np.where(at < paused_s, 90, 0), 0, 0)
    assert (usage()["gpu_percent"], cluster.sources.get(name="telemetry").warning) == (None, "")


@pytest.mark.parametrize("minutes", [-6, 60])
def test_how_old_a_reading_is_does_not_depend_on_slurms_clock(
    slurm, telemetry, usage, wait, minutes
):
    slurm.clock_ahead = timedelta(minutes=minutes)
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0], **started(120))
    telemetry.set_gpus("n1", 0, 0, 0, 0)
    assert usage()["idle_gpus"] == 1
    telemetry.set_gpus("n1", np.nan, 0, 0, 0)
    wait(minutes=6)
    assert usage()["idle_gpus"] is None


def test_cpus_and_memory_need_every_node(slurm, telemetry, usage):
    slurm.add_job(job_id=1, on="n1", **started(60))
    slurm.add_job(job_id=2, on="n1", node_count=2, **started(60))
    telemetry.set_job("n1", 1, cpus=3, memory_mib=2048)
    telemetry.set_job("n1", 2, cpus=3, memory_mib=2048)
    assert [usage()[key] for key in ("cpu_percent", "memory_percent")] == [75, 25]
    assert [usage(2)[key] for key in ("cpu_percent", "memory_percent")] == [None, None]


def test_the_ledger_has_the_summary_which_outlives_the_series(
    slurm, telemetry, collect, wait, cluster
):
    job = slurm.add_job(job_id=1, on="n1", gpu_indices=[0, 1], gpu_types=("h100",), **started(60))
    telemetry.set_gpus("n1", 50, np.nan, 0, 0)

    def hours(by):
        span = job.started_at - timedelta(days=3), timezone.now()
        ((owner, one),) = periods.between(*span, [cluster], by=by).items()
        seconds = one.gpu_s, one.measured_gpu_s, one.used_gpu_s
        return owner[1], [round(each / 3600, 1) for each in seconds]

    for _ in ("running", "ended", "booked"):
        collect()
        assert hours(Split.USER) == ("ines", [2, 1, 0.5])
        assert hours(Split.MODEL) == ("h100", [2, 1, 0.5])
        if slurm.all_jobs:
            slurm.forget_job(1, state="COMPLETED", ended_at=now(), ran_s=3600)
        wait(hours=1)
    assert Job.objects.get().is_booked
    pruning.prune(cluster, timezone.now() + timedelta(days=29))
    assert UsageSeries.objects.exists()
    pruning.prune(cluster, timezone.now() + timedelta(days=31))
    assert (UsageSeries.objects.exists(), JobUsage.objects.get().gpu_percent) == (False, 50)
    ledger.withdraw(Job.objects.all())
    assert set(LedgerLine.objects.values_list("gpu_s", "measured_gpu_s", "used_gpu_s")) == {
        (0, 0, 0)
    }
