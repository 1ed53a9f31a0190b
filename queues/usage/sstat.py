"""This module samples running jobs with `sstat`, a few at a time, the oldest sample first.

Only a job's owner, root and Slurm's own user may ask. Each job costs the controller one request,
and each of its steps costs each of its nodes one.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import partial

import numpy as np
from django.conf import settings
from django.db.models import F
from django.utils import timezone

from queues.access import acting
from queues.db import bulk
from queues.models import Cluster, Job, Person, SstatSample
from queues.scheduler.backend import Backend, BackendError
from queues.scheduler.records import AllocationRecord
from queues.scheduler.usage import Metric, SstatRecord, UsageSource
from queues.snapshot.usage import CURRENT_FOR_S
from queues.usage import accounting, summaries
from queues.usage import series as job_series
from queues.usage.series import METRICS, SOURCES, Credited
from queues.usage.summaries import Allocated

MAX_JOBS, MAX_NODES, MAX_USERS = 40, 256, 5  # in one collection
BUDGET_S = 5  # after which no further user's jobs are asked about
ACTIVE_WITHIN = timedelta(days=14)  # a site acts only for those who have logged in this recently
_SAMPLE_S = 30  # what a sample with none before it stands for
_YOUNG_S = 120  # a job that is older may have had steps of which sstat shows no trace

Writes = list[Callable[[], object]]


def read(cluster: Cluster, backend: Backend) -> tuple[Writes, str]:
    """Returns the database writes to make, and a warning if someone's jobs gave no answer."""
    if not cluster.settings.telemetry.sstat or cluster.settings.read_only:
        return [], ""
    people, failing = _people(cluster), cluster.sources.filter(name="history", failures__gt=0)
    in_accounting = bool(cluster.has_accounting) and not failing.exists()
    deadline, asked, warning = time.monotonic() + BUDGET_S, list[Job](), ""
    found: dict[Job, SstatRecord] = {}
    for user, jobs in _due(cluster, people).items():
        if time.monotonic() > deadline:
            break
        asked += jobs
        try:
            theirs = acting.backend_for(people[user], cluster, user) if user in people else backend
            answer = theirs.sstat(list(map(_allocation, jobs)), in_accounting=in_accounting)
        except BackendError as error:
            warning = f"sstat failed for the jobs of {jobs[0].user}: {error}"
            continue
        records = {one.job_id: one for one in answer}
        found |= {job: records[job.job_id] for job in jobs if job.job_id in records}
    return _writes(cluster, asked, found) if asked else [], warning


def _asks_for_all(cluster: Cluster) -> bool:
    return cluster.login_user in ("root", "slurm")


def _people(cluster: Cluster) -> dict[str, Person]:
    """Returns, by Unix user, the people on whose behalf a site may run sstat."""
    if settings.PERSONAL or _asks_for_all(cluster) or not cluster.settings.acts_for_users:
        return {}
    linked = cluster.unix_users.filter(
        person__last_login__gt=timezone.now() - ACTIVE_WITHIN,
        name__in=cluster.jobs.filter(Job.HOLDING).values("user"),
    )
    linked = linked.exclude(sealed_key="") if cluster.settings.needs_user_keys else linked
    people = {one.name: one.person for one in linked.select_related("person")}
    return {name: one for name, one in people.items() if one.is_active and one.may_change}


def _due(cluster: Cluster, people: dict[str, Person]) -> dict[str, list[Job]]:
    """Groups the due jobs by the user who runs sstat for them. Blank is the collector's user."""
    running = cluster.jobs.filter(Job.HOLDING, state="RUNNING", node_count__lte=MAX_NODES)
    if not _asks_for_all(cluster):
        running = running.filter(user__in=[cluster.login_user, *people])
    ordered = running.order_by(F("sstatsample__asked_at").asc(nulls_first=True), "pk")
    due: defaultdict[str, list[Job]] = defaultdict(list)
    nodes = 0
    for job in ordered.select_related("sstatsample")[:MAX_JOBS]:
        user = job.user if job.user in people else ""
        if nodes + job.node_count <= MAX_NODES and (user in due or len(due) < MAX_USERS):
            due[user].append(job)
            nodes += job.node_count
    return due


def _allocation(job: Job) -> AllocationRecord:
    return AllocationRecord(*(getattr(job, name) for name in AllocationRecord.__slots__))


def _writes(cluster: Cluster, asked: Sequence[Job], found: Mapping[Job, SstatRecord]) -> Writes:
    now, samples = timezone.now(), []
    readings: list[tuple[float, ...]] = []
    given = {job.pk: Allocated.of(job, has_ended=False) for job in asked}
    for job in asked:
        earlier: SstatSample | None = getattr(job, "sstatsample", None)
        sample = {"job_id": job.pk, "asked_at": now, "cpu_times_s": None}
        sample["has_used_gpus"] = bool(earlier and earlier.has_used_gpus)
        samples.append(sample)
        if job not in found or not job.started_at or job.started_at >= now:
            continue
        record, origin_s = found[job], job.started_at.timestamp()
        sample["cpu_times_s"] = dict(record.cpu_times_s)
        sample["has_used_gpus"] = sample["has_used_gpus"] or record.has_used_gpus
        values = {Metric.MEMORY: record.memory_mib}
        # Where Slurm cannot read the GPUs it prints zeros, so they count only after another value.
        if sample["has_used_gpus"] and accounting.trusts_gpus(cluster, given[job.pk]):
            percent = record.gpu_percent and min(100, record.gpu_percent / given[job.pk].gpus)
            values |= {Metric.GPU: percent, Metric.GPU_MEMORY: record.gpu_memory_mib}
        readings += [
            (job.pk, METRICS.index(metric), origin_s, value, _SAMPLE_S, CURRENT_FOR_S)
            for metric, value in values.items()
            if value is not None
        ]
        if cpus := _busy_cpus(job, record, earlier, now.timestamp()):
            readings.append((job.pk, METRICS.index(Metric.CPUS), origin_s, *cpus, 0))
    replacing = ["asked_at", "cpu_times_s", "has_used_gpus"]
    writes: Writes = [partial(bulk.insert, SstatSample, samples, ["job_id"], replacing=replacing)]
    if readings:
        pk, metric, origin, value, span_s, bridged_s = np.array(readings, np.float64).T
        source = SOURCES.index(UsageSource.SSTAT)
        about = job_series.blank(len(pk), job=pk, metric=metric, source=source, origin_s=origin)
        new = Credited(about, np.array([now.timestamp()]), value[:, None], span_s, bridged_s)
        writes.append(summaries.with_readings(cluster, given, new))
    return writes


def _busy_cpus(
    job: Job, record: SstatRecord, earlier: SstatSample | None, now_s: float
) -> tuple[float, float] | None:
    """Returns the mean since the last sample or the start, and the seconds that it covers.

    Returns None if a step has ended meanwhile and accounting does not tell its CPU time.
    """
    now, before, span_s = dict(record.cpu_times_s), {}, job.elapsed_s or 0
    if earlier and earlier.cpu_times_s is not None:
        before, span_s = earlier.cpu_times_s, now_s - earlier.asked_at.timestamp()
    elif earlier or not (record.has_ended_steps or span_s < _YOUNG_S):
        return None
    first = 1 + max((int(step) for step in before if step.isdecimal()), default=-1)
    begun = sorted(int(step) for step in now if step.isdecimal() and step not in before)
    has_lost_steps = any(now.get(step, -1) < seconds for step, seconds in before.items())
    if has_lost_steps or begun != list(range(first, first + len(begun))) or span_s < 5 or not now:
        return None
    return (sum(now.values()) - sum(before.values())) / span_s, span_s
