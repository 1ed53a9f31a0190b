"""This module stores what accounting, and Jobstats through it, measured of ended jobs."""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta

import numpy as np
from django.utils import timezone

from queues.db import bulk
from queues.limits import ledger
from queues.models import Cluster, Job
from queues.scheduler import hostlist
from queues.scheduler.usage import Metric, Statistic, UsageRecord, UsageSource
from queues.snapshot.usage import node_key
from queues.usage import series as job_series
from queues.usage import summaries
from queues.usage.series import METRICS, SOURCES, Array
from queues.usage.summaries import Allocated, Row

JOBS_PER_CALL = 500
_SETTLED_AFTER = timedelta(seconds=30)  # by then accounting has a job's last step


def trusts_gpus(cluster: Cluster, job: Allocated) -> bool:
    """Slurm's GPU figures were wrong before 23.02.6, and of a node's last GPU before 24.05.1."""
    version = tuple(map(int, re.findall("[0-9]+", cluster.version)[:3]))
    return job.gpus > 0 and version >= ((23, 2, 6) if job.gpus <= job.node_count else (24, 5, 1))


def unmeasured(cluster: Cluster) -> list[Job]:
    """Returns the ended jobs whose usage has not been asked for yet, latest first."""
    ended = cluster.jobs.filter(usage_asked=False, ended_at__lt=timezone.now() - _SETTLED_AFTER)
    return list(ended.order_by("-ended_at")[:JOBS_PER_CALL])


def store(cluster: Cluster, asked: Sequence[Job], found: Sequence[UsageRecord]) -> None:
    by_key = {(record.job_id, record.submitted_at): record for record in found}
    told = {
        job: record
        for job in asked
        if job.started_at and (record := by_key.get((job.job_id, job.submitted_at)))
    }
    given = {job.pk: Allocated.of(job, has_ended=True) for job in told}
    rows = summaries.stored(list(given))
    series = _with_jobstats(told)
    summaries.sum_up(rows, given, series)
    alone = _with_whole_nodes(cluster, [job for job, one in told.items() if one.node_energy_j])
    jobs = Job.objects.filter(pk__in=[job.pk for job in asked])
    ledger.withdraw(jobs)
    jobs.update(usage_asked=True)
    for job, record in told.items():
        row = rows[job.pk]
        _note(cluster, row, job, given[job.pk], record)
        row["node_energy_j"] = record.node_energy_j if job in alone else None
        cpu_time_s = record.cpu_time_s
        if row["cpu_source"] == UsageSource.JOBSTATS:
            cpu_time_s = row["cpu_percent"] / 100 * job.cpus * job.ran_s
        jobs.filter(pk=job.pk).update(cpu_time_s=cpu_time_s, peak_memory_mib=row["peak_memory_mib"])
    known = {pk: row for pk, row in rows.items() if any(list(row.values())[1:])}
    summaries.store(known, job_series.packed(series), [])


def _note(cluster: Cluster, row: Row, job: Job, given: Allocated, record: UsageRecord) -> None:
    sacct = (UsageSource.SIMULATION if cluster.settings.simulated else UsageSource.SACCT).value
    if record.cpu_time_s is not None and job.ran_s:
        summaries.note_cpus(row, given, record.cpu_time_s / job.ran_s, sacct)
    if record.peak_memory_mib is not None:
        summaries.note_memory(row, given, record.peak_memory_mib, sacct)
    on_nodes = [one.value for one in record.jobstats if one.metric == Metric.MEMORY]
    if record.node_peak_memory_mib is not None or len(on_nodes) >= job.node_count:
        series = job_series.preferred(job_series.load([job.pk]), Metric.MEMORY)
        sampled = series["peak"][(series["node"] != 0) | (job.node_count == 1)].tolist()
        row["node_peak_memory_mib"] = max([record.node_peak_memory_mib or 0, *on_nodes, *sampled])
    # These are peaks. Accounting has no mean over time, whatever it calls an average.
    if record.gpu_peak_memory_mib and trusts_gpus(cluster, given):
        row["gpu_source"] = row["gpu_source"] or sacct
        percent = record.gpu_peak_percent and min(100, record.gpu_peak_percent / given.gpus)
        peaks = {"gpu_peak_percent": percent, "gpu_peak_memory_mib": record.gpu_peak_memory_mib}
        row |= {key: max(one, row[key] or 0) for key, one in peaks.items() if one is not None}


def _with_jobstats(told: Mapping[Job, UsageRecord]) -> Array:
    """Returns all series of the jobs that Jobstats has summed up. Its own have no points."""
    jobstats, parts = SOURCES.index(UsageSource.JOBSTATS), []
    for job, record in told.items():
        nodes = set(hostlist.expand(job.nodelist)) if record.jobstats and job.ran_s else ()
        if found := [one for one in record.jobstats if one.node in nodes]:
            assert job.started_at
            values = np.array([one.value for one in found])
            is_peak = np.array([one.statistic == Statistic.PEAK for one in found])
            series = job_series.blank(
                len(found),
                job=job.pk,
                node=[node_key(one.node) for one in found],
                gpu=[job_series.gpu_label(one.gpu) for one in found],
                metric=[METRICS.index(one.metric) for one in found],
                source=jobstats,
                total=np.where(is_peak, np.nan, values * job.ran_s),
                measured_s=job.ran_s,
                peak=np.where(is_peak, values, np.nan),
                origin_s=job.started_at.timestamp(),
            )
            parts.append(series)
    earlier = job_series.load(int(part["job"][0]) for part in parts)
    series = np.concatenate([earlier[earlier["source"] != jobstats], *parts])
    return series[np.argsort(series["job"], kind="stable")]


def _with_whole_nodes(cluster: Cluster, jobs: Sequence[Job]) -> set[Job]:
    """Returns the jobs that held every CPU of their nodes. Slurm meters only whole nodes."""
    names = {job: hostlist.expand(job.nodelist) for job in jobs}
    wanted = bulk.in_batches(cluster.nodes.all(), set().union(*names.values()), "name")
    cpus = {name: count for nodes in wanted for name, count in nodes.values_list("name", "cpus")}
    return {job for job in jobs if job.cpus >= sum(cpus.get(name, np.inf) for name in names[job])}
