"""This module reads a cluster's telemetry from where it last stopped, and credits it to jobs.

Its times are by our own clock, to which those of Slurm are moved.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import numpy as np
from django.utils import timezone

from queues.db import bulk
from queues.models import Cluster, NodeUsage, Placement
from queues.scheduler import clocks, hostlist, suspension
from queues.scheduler.backend import Backend
from queues.scheduler.telemetry import (
    ExporterReadings,
    Readings,
    Series,
    Steps,
    TelemetryReport,
    last_known,
)
from queues.scheduler.usage import Metric
from queues.snapshot import store
from queues.snapshot.columns import Floats
from queues.snapshot.tables import IDLE, Snapshot
from queues.snapshot.usage import node_key
from queues.usage import crediting, nodes, summaries
from queues.usage import series as job_series
from queues.usage.crediting import Credit, Holding, Matching, NodeCredits, Percents
from queues.usage.series import METRICS, SOURCES, Array, Credited
from queues.usage.summaries import Allocated

# A collection reads at least one whole scrape interval, and catches up on a day at most. The more
# series there are, the fewer and longer are its steps.
SHORTEST_SPAN_S, LONGEST_SPAN_S = 75, 86_400
SHORTEST_STEP_S, LONGEST_STEP_S = 5, 300
MAX_POINTS, MAX_STEPS, STEPS_TO_CATCH_UP = 100_000, 720, 6
BRIDGED_S = 150  # a longer silence of an exporter is a gap, of which nothing is known
DOUBTED_FOR_S = 3600  # after a node's readings have contradicted Slurm
_SCRAPED_WITHIN_S = 2
_SUSPENDED_BEYOND_S = 60  # by which the end of a job that has been suspended is put off
_JOBS_AT_ONCE = 1000

Holdings = Mapping[str, Sequence[Holding]]  # by node


@dataclass(frozen=True)
class NodeGpus:
    count: int
    busy: int  # as Slurm sees them


@dataclass(frozen=True)
class Crediting:
    """Each exporter has its credits. A node's GPUs, and its CPUs, are read from one exporter."""

    credits: Mapping[ExporterReadings, Sequence[Credit]]
    by_node: Mapping[str, tuple[ExporterReadings, NodeCredits]]  # for the GPUs


def read(cluster: Cluster, backend: Backend) -> tuple[list[Callable[[], object]], str]:
    """Reads the telemetry, and returns the database writes to make and any warning."""
    if (source := cluster.settings.telemetry.source) is None:
        return [], ""
    jobs = cluster.sources.filter(name="jobs").exclude(read_at=None).first()
    if jobs is None or jobs.read_at is None:
        return [], ""
    snapshot, ahead_s = store.get(cluster), _ahead_s(backend)
    names = host_names(cluster.nodes.values_list("name", "host_names"))
    last, now_s = cluster.node_usage.filter(source="telemetry").first(), timezone.now().timestamp()
    # A job is known to have run only until the queue was last read.
    end_s = math.floor(min(now_s - _SCRAPED_WITHIN_S, jobs.read_at.timestamp()))
    steps = _steps(snapshot, last, end_s, ahead_s)
    report = source.read(steps, now_s, names)
    held, given = _holdings(cluster, snapshot, steps, ahead_s)
    before = last.contradicted_s if last else {}
    doubted = {node: at_s for node, at_s in before.items() if end_s - at_s < DOUBTED_FOR_S}
    order = cluster.settings.telemetry.gpu_order
    found = credit(report, steps, held, _gpus(snapshot), order, doubted)
    doubted |= {node: end_s for node, (_, one) in found.by_node.items() if one.is_contradicted_now}
    percents = {
        node: one.gpu_percent
        for node, (_, one) in found.by_node.items()
        if one.gpu_percent is not None
    }
    writes: list[Callable[[], object]] = [
        *(
            summaries.with_readings(cluster, given, some)
            for some in _credited(report, steps, found)
        ),
        partial(nodes.store_gpus, cluster, percents, datetime.fromtimestamp(end_s, UTC), doubted),
    ]
    return writes, f"{report.warning} {_contradictions(found)}".strip()


def _ahead_s(backend: Backend) -> int:
    """Returns how far the cluster's clock is ahead, which is known only to about a second."""
    before_s, theirs_s = timezone.now().timestamp(), backend.clock().timestamp()
    return clocks.ahead_s(theirs_s, before_s, timezone.now().timestamp())


def _contradictions(found: Crediting) -> str:
    some = [
        name for name, (_, one) in found.by_node.items() if one.matching == Matching.CONTRADICTED
    ]
    if not some:
        return ""
    return (
        f"On {hostlist.compress_sorted(some)[:200]}, a job seemed "
        "idle while a GPU that Slurm calls free was busy, or its label was on a GPU that it does "
        "not hold. Such readings are not credited. Check gpu_order, or the GPUs' job labels."
    )


def host_names(every: Iterable[tuple[str, Sequence[str]]]) -> dict[str, str]:
    """Maps each name that an exporter may use to its node, unless two nodes share the name."""
    own, others = {}, defaultdict(set)
    for node, hosts in every:
        own[node.lower()] = node
        for host in (name.lower() for name in (node, *hosts)):
            others[host].add(node)
            if not host.replace(".", "").isdecimal():
                others[host.partition(".")[0]].add(node)
    return {host: min(found) for host, found in others.items() if len(found) == 1} | own


def _steps(snapshot: Snapshot, last: NodeUsage | None, end_s: float, ahead_s: int) -> Steps:
    """The first collection goes back to the start of the jobs that are running."""
    started_s = snapshot.jobs.started_s[snapshot.jobs.is_holding] - ahead_s
    since_s = last.read_until.timestamp() if last else np.nanmin(started_s, initial=end_s)
    span_s = min(LONGEST_SPAN_S, max(SHORTEST_SPAN_S, end_s - since_s))
    affordable = MAX_POINTS // max(1, len(snapshot.gpus) + len(snapshot.placements))
    needed = min(STEPS_TO_CATCH_UP, math.ceil(span_s / LONGEST_STEP_S))
    count = min(max(affordable, needed), MAX_STEPS, math.ceil(span_s / SHORTEST_STEP_S))
    return Steps(end_s, min(LONGEST_STEP_S, math.ceil(span_s / count)), count)


def _gpus(snapshot: Snapshot) -> dict[str, NodeGpus]:
    nodes, gpus = snapshot.nodes, snapshot.gpus
    busy = np.bincount(gpus.node[gpus.use != IDLE], minlength=len(nodes)).tolist()
    each = map(NodeGpus, nodes.gpu_count.tolist(), busy)
    return dict(zip(nodes.name.at(slice(None)), each, strict=True))


def _holdings(
    cluster: Cluster, snapshot: Snapshot, steps: Steps, ahead_s: int
) -> tuple[Holdings, dict[int, Allocated]]:
    """Returns the holdings of the running jobs, and of jobs that ended within these steps.

    Slurm does not tell when a job was suspended, so only its latest steps count after that.
    """
    held: defaultdict[str, list[Holding]] = defaultdict(list)
    jobs, placements, given = snapshot.jobs, snapshot.placements, {}
    started_s = jobs.started_s - ahead_s
    is_running = jobs.state.isin(["RUNNING"]) & (started_s < steps.end_s)
    suspended_s = suspension.seconds(jobs.started_s, jobs.ends_by_s, jobs.time_limit_s)
    was_suspended = suspended_s > _SUSPENDED_BEYOND_S
    from_s = np.where(was_suspended, steps.end_s - BRIDGED_S, 0)
    placed = np.flatnonzero(is_running[placements.job])
    rows = placements.job[placed]
    numbers = (jobs.id, jobs.job_id, started_s, from_s, jobs.node_count, jobs.cpus)
    amounts = (np.nan_to_num(one).astype(np.int64) for one in (jobs.memory_mib, jobs.gpus))
    for node, indices, display_id, pk, job_id, start_s, first_s, *size in zip(
        placements.node_name.at(placed),
        placements.gpu_indices.at(placed),
        jobs.compound_id.at(rows),
        *(one[rows].tolist() for one in (*numbers, *amounts)),
        strict=True,
    ):
        ids = (str(job_id), display_id or str(job_id))
        held[node].append(Holding(pk, ids, indices, start_s, steps.end_s, False, first_s))
        given[pk] = Allocated(*size)
    since = datetime.fromtimestamp(steps.end_s - steps.step_s * steps.count + ahead_s, UTC)
    ended = cluster.jobs.filter(over_at__gt=since, ended_at__isnull=False, started_at__isnull=False)
    for one in Placement.objects.filter(job__in=ended).select_related("job"):
        job = one.job
        assert job.started_at
        assert job.ended_at
        start_s, end_s = (at.timestamp() - ahead_s for at in (job.started_at, job.ended_at))
        lost_s = 0 if job.ran_s is None else end_s - start_s - job.ran_s
        first_s = end_s if lost_s > _SUSPENDED_BEYOND_S else 0
        ids = (str(job.job_id), job.display_id)
        held[one.node].append(Holding(job.pk, ids, one.gpu_indices, start_s, end_s, True, first_s))
        given[job.pk] = Allocated.of(job, has_ended=True)
    return held, given


def credit(
    report: TelemetryReport,
    steps: Steps,
    held: Holdings,
    gpus: Mapping[str, NodeGpus],
    order: str,
    doubted: Collection[str] = (),
) -> Crediting:
    """Credits the readings to jobs.

    If two exporters report on a node, the one that can be credited to more jobs is used.
    """
    by_node: dict[str, tuple[ExporterReadings, NodeCredits]] = {}
    credits: dict[ExporterReadings, list[Credit]] = {one: [] for one in report.exporters}
    with_cpus: set[str] = set()
    for exporter in report.exporters:
        percents = _percents(exporter, steps)
        for node, series in _by_node(exporter, of_gpus=True).items():
            has, theirs = gpus.get(node, NodeGpus(0, 0)), held.get(node, ())
            found = crediting.of_gpus(
                *(series, theirs, percents, has.count, has.busy, order),
                lists_all_gpus=exporter.lists_all_gpus,
                was_contradicted=node in doubted,
            )
            if node not in by_node or _worth(found) > _worth(by_node[node][1]):
                by_node[node] = exporter, found
        for node, series in _by_node(exporter, of_gpus=False).items():
            if node not in with_cpus:
                with_cpus.add(node)
                credits[exporter] += crediting.of_job_series(series, held.get(node, ()))
    for exporter, found in by_node.values():
        credits[exporter] += found.credits
    return Crediting(credits, by_node)


def _worth(found: NodeCredits) -> int:
    return len({(one.holding.job_pk, one.gpu_index) for one in found.credits})


def _by_node(exporter: ExporterReadings, *, of_gpus: bool) -> dict[str, list[Series]]:
    wanted = (one.series for one in exporter.readings if one.metric.is_of_gpus == of_gpus)
    found = defaultdict(list)
    for series in dict.fromkeys(one for some in wanted for one in some):
        found[series.node].append(series)
    return found


def _percents(exporter: ExporterReadings, steps: Steps) -> Percents:
    of_use = [one for one in exporter.readings if one.metric == Metric.GPU]
    series = [each for one in of_use for each in one.series]
    # The last row stands for any series that has no such readings.
    values = np.concatenate([*(one.values for one in of_use), np.full((1, steps.count), np.nan)])
    latest = last_known(values[:, steps.ends_s > steps.end_s - SHORTEST_SPAN_S])
    pairs, rows = zip(series, latest.tolist(), strict=False), dict(zip(series, itertools.count()))
    return Percents(
        {one: percent for one, percent in pairs if not math.isnan(percent)},
        lambda one: values[rows.get(one, -1)].tolist(),
        steps.ends_s.tolist(),
    )


def _credited(report: TelemetryReport, steps: Steps, found: Crediting) -> Iterator[Credited]:
    """Yields the readings of a few jobs at a time, which keeps the arrays small."""
    by_job = defaultdict(list)
    for exporter, credits in found.credits.items():
        for one in credits:
            by_job[one.holding.job_pk].append((exporter, one))
    rows = {
        readings: dict(zip(readings.series, itertools.count()))
        for exporter in found.credits
        for readings in exporter.readings
    }
    for pks in bulk.batches(sorted(by_job), _JOBS_AT_ONCE):
        parts = [
            part
            for exporter in found.credits
            if (credits := [one for pk in pks for its, one in by_job[pk] if its is exporter])
            for part in _within_their_jobs(report, steps, exporter, credits, rows)
        ]
        about, values = map(np.concatenate, zip(*parts, strict=True))
        span_s, bridged_s = (np.full(len(about), float(one)) for one in (steps.step_s, BRIDGED_S))
        yield Credited(about, steps.ends_s, values, span_s, bridged_s)


def _within_their_jobs(
    report: TelemetryReport,
    steps: Steps,
    exporter: ExporterReadings,
    credits: Sequence[Credit],
    row_of: Mapping[Readings, Mapping[Series, int]],
) -> Iterator[tuple[Array, Floats]]:
    """Keeps only the steps that lie wholly within a job's time, however late the exporter is."""
    series = job_series.blank(
        len(credits),
        job=[one.holding.job_pk for one in credits],
        node=[node_key(one.series.node) for one in credits],
        gpu=[job_series.gpu_label(one.series.gpu) for one in credits],
        index=[one.gpu_index for one in credits],
        is_matched=[one.is_matched for one in credits],
        source=SOURCES.index(report.source),
        origin_s=[one.holding.start_s for one in credits],
    )
    until_s, ends_s = np.array([one.holding.end_s for one in credits]), steps.ends_s
    from_s = np.maximum(series["origin_s"], [one.holding.counts_from_s for one in credits])
    for readings in exporter.readings:
        find = row_of[readings].get
        rows = np.array([find(one.series, -1) for one in credits], np.int64)
        some = series[rows >= 0]
        some["metric"] = METRICS.index(readings.metric)
        is_within = ends_s - steps.step_s - readings.lag_s >= from_s[rows >= 0, None]
        is_within &= ends_s <= until_s[rows >= 0, None]
        yield some, np.where(is_within, readings.values[rows[rows >= 0]], np.nan)
