"""What the migrations make of the jobs that were stored before usage was measured."""

from datetime import timedelta
from importlib import import_module

import pytest
from django.db import connection

from queues.models import JobUsage
from queues.scheduler.usage import UsageRecord
from tests.support.fake import now


@pytest.fixture(autouse=True)
def _ended(slurm, collect, wait):
    at = now() - timedelta(hours=30)
    times = {"submitted_at": at, "started_at": at, "ended_at": now(), "ran_s": 100_000}
    job = slurm.add_past_job(gpus=3, gpu_types=("h100",), **times)
    key = {"job_id": job.job_id, "submitted_at": at}
    slurm.used.append(UsageRecord(**key, cpu_time_s=123_456, peak_memory_mib=1000))
    for _ in range(2):
        collect()
        wait(hours=1)


def test_accountings_figures_become_the_summary():
    JobUsage.objects.all().delete()
    with connection.cursor() as cursor:
        migration = import_module("queues.migrations.0021_measured_usage")
        cursor.execute(migration._FROM_ACCOUNTING, [b""])
    found = JobUsage.objects.get()
    assert (found.cpu_percent, found.memory_percent) == pytest.approx((30.864, 12.207), abs=0.001)
