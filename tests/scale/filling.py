"""Fills a database with a year of finished jobs, their placements and their ledger."""

import contextlib
import sqlite3
from datetime import timedelta

from django.core.management.color import no_style
from django.db import connection, transaction
from django.utils import timezone

from queues.collector import jobs
from queues.db import bulk
from queues.jobs import search_index
from queues.limits import ledger
from queues.models import (
    Cluster,
    HistoryCoverage,
    Job,
    JobUsage,
    LedgerLine,
    Placement,
    SearchTerm,
)
from tests.scale.workload import Workload, node_name

YEAR = timedelta(days=365)


def fill(cluster, nodes, count, say=lambda text: None):
    end = timezone.now() - timedelta(hours=1)
    finished = Workload(nodes, seed=2).finished(1, count, end - YEAR, end)
    for batch in bulk.batches(finished, 25_000):
        with transaction.atomic():
            _store(cluster, batch)
        say(f"{batch[-1][0].job_id:,} of {count:,} finished jobs")
    HistoryCoverage.objects.create(cluster=cluster, since=end - YEAR, until=end, window_s=3600)


def _store(cluster, batch):
    """Stores jobs as the collector leaves those that it saw run, and whose use it has read."""
    search_index.add([job for job, _ in batch])
    usual = {"cluster_id": cluster.pk, "wait_counted": True, "usage_asked": True}
    rows = (
        jobs.columns_of(cluster, job)
        | usual
        | {"left_queue_at": job.ended_at, "requested_tres": job.tres}
        | {"cpu_time_s": job.ran_s * job.cpus * 0.6, "peak_memory_mib": job.memory_mib * 0.4}
        for job, _ in batch
    )
    for some in bulk.batches(rows, 2500):
        bulk.insert(Job, some)
    new = Job.objects.filter(job_id__range=(batch[0][0].job_id, batch[-1][0].job_id))
    pks = dict(new.values_list("job_id", "pk"))
    placements = (
        {"job_id": pks[job.job_id], "node": node_name(number), "cpus": job.cpus // len(numbers)}
        | {"memory_mib": job.memory_mib // len(numbers), "gpu_indices": (*range(min(8, job.gpus)),)}
        for job, numbers in batch
        for number in numbers
    )
    for some in bulk.batches(placements, 5000):
        bulk.insert(Placement, some)
    used = (
        {"job_id": pks[job.job_id], "gpu_percent": job.job_id % 97, "gpu_source": "prometheus"}
        | {"gpu_measured_s": job.ran_s * job.gpus, "cpu_percent": 60, "cpu_source": "sacct"}
        | dict.fromkeys(("peak_memory_mib", "node_peak_memory_mib"), job.memory_mib * 0.4)
        | {"memory_percent": 40, "memory_source": "sacct"}
        for job, _ in batch
    )
    for some in bulk.batches(used, 5000):
        bulk.insert(JobUsage, some)
    ledger.book(new)


def copy_to_postgresql(sqlite_file):
    """Copies the rows, which is several times quicker than generating them again."""
    source = sqlite3.connect(sqlite_file)
    with contextlib.closing(source), transaction.atomic(), connection.cursor() as cursor:
        models = (Cluster, HistoryCoverage, Job, Placement, SearchTerm, LedgerLine)
        models += (JobUsage,)
        for model in models:
            table = model._meta.db_table
            columns = ", ".join(f'"{one.column}"' for one in model._meta.concrete_fields)
            with cursor.copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
                for row in source.execute(f"SELECT {columns} FROM {table}"):
                    copy.write_row(row)
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)


@contextlib.contextmanager
def without_indexes():
    """Drops the jobs' indexes meanwhile, since they are much quicker to build at the end."""
    with connection.schema_editor() as editor:
        for index in Job._meta.indexes:
            editor.remove_index(Job, index)
    if connection.vendor == "sqlite":
        connection.cursor().execute("PRAGMA cache_size=-2000000")
    yield
    with connection.schema_editor() as editor:
        for index in Job._meta.indexes:
            editor.add_index(Job, index)
    if connection.vendor == "postgresql":  # as autovacuum would have
        connection.cursor().execute("VACUUM ANALYZE")
    connection.close()
