"""This module averages each reading of the nodes into the samples that trends are drawn from."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

import numpy as np
from django.utils import timezone

from queues.db import bulk
from queues.forecast import idle_gpus
from queues.models import Cluster, Phase, Sample
from queues.snapshot import store
from queues.snapshot.columns import Ints
from queues.snapshot.tables import IDLE, Snapshot
from queues.snapshot.usage import MeasuredUsage

MINUTE, HOUR, DAY = 60, 3600, 86400
# Each length of a sample maps to how long such samples are kept.
SPANS = {
    MINUTE: 7 * HOUR,
    20 * MINUTE: 2 * DAY,
    HOUR: 8 * DAY,
    6 * HOUR: 32 * DAY,
    DAY: 3660 * DAY,
}
# A longer silence is a gap. An unwatched personal instance reads every 15 minutes.
MAX_SILENCE_S = 20 * MINUTE
_FIRST_WEIGHT_S = 15


def start_of(moment: datetime, span_s: int) -> datetime:
    return datetime.fromtimestamp(moment.timestamp() // span_s * span_s, UTC)


def add(cluster: Cluster, last: datetime | None) -> None:
    """Samples the snapshot that was just published. The nodes' previous reading was at `last`."""
    if not cluster.sources.filter(name="jobs", failures=0).exclude(read_at=None).exists():
        return
    now, snapshot = timezone.now(), store.get(cluster)
    silence_s = (now - last).total_seconds() if last else None
    unbroken_s = silence_s if silence_s and 0 < silence_s <= MAX_SILENCE_S else None
    levels = _levels(snapshot)
    # After a gap, the jobs that are new to us did not start in this span.
    waits = _new_waits(cluster)
    waits = waits if unbroken_s else []
    idle = idle_gpus.by_cause(cluster, MeasuredUsage(snapshot, now.timestamp()))
    causes = +Counter({cause.value: len(rows) for cause, rows in idle.items()})
    current = _current(cluster, now)
    for sample in current:
        weight_s = min(unbroken_s or _FIRST_WEIGHT_S, sample.span_s)
        if sample.span_s == DAY:
            _average_by_model(sample, snapshot, idle, weight_s)
        _average_in(sample, levels, causes, waits, weight_s)
    bulk.save(current, ("cluster_id", "span_s", "starts_at"))


def _current(cluster: Cluster, now: datetime) -> list[Sample]:
    """Returns the sample of each length that holds this moment. A new one is not yet saved."""
    starts = {span_s: start_of(now, span_s) for span_s in SPANS}
    near = cluster.samples.filter(span_s__in=starts, starts_at__in=starts.values())
    stored = {(one.span_s, one.starts_at): one for one in near}
    return [
        stored.get((span_s, start)) or Sample(cluster=cluster, span_s=span_s, starts_at=start)
        for span_s, start in starts.items()
    ]


def forget_old(cluster: Cluster, now: datetime) -> None:
    for span_s, kept_s in SPANS.items():
        oldest = now - timedelta(seconds=kept_s)
        cluster.samples.filter(span_s=span_s, starts_at__lt=oldest).delete()
    cluster.capacity_days.filter(day__lt=(now - timedelta(seconds=SPANS[DAY])).date()).delete()


def _average_by_model(
    sample: Sample, snapshot: Snapshot, idle: Mapping[idle_gpus.Cause, Ints], weight_s: float
) -> None:
    models = snapshot.gpus.model.recode(str.lower)
    share = weight_s / (sample.weight_s + weight_s)
    counts = {cause.value: Counter(models.at(rows)) for cause, rows in idle.items()}
    for model in {*models.values, *sample.idle_by_model}:
        means = sample.idle_by_model.setdefault(model, {})
        for cause, by_model in counts.items():
            if mean := (1 - share) * means.get(cause, 0) + share * by_model[model]:
                means[cause] = mean


def _average_in(
    sample: Sample, levels: dict[str, int], causes: Counter[str], waits: list[int], weight_s: float
) -> None:
    sample.weight_s += weight_s
    for name, level in levels.items():
        mean = getattr(sample, name)
        setattr(sample, name, mean + (level - mean) * weight_s / sample.weight_s)
    for cause in {*sample.idle_gpus, *causes}:
        mean = sample.idle_gpus.get(cause, 0)
        sample.idle_gpus[cause] = mean + (causes[cause] - mean) * weight_s / sample.weight_s
    sample.started += len(waits)
    sample.total_wait_s += sum(waits)
    sample.longest_wait_s = max([sample.longest_wait_s, *waits])


def _levels(snapshot: Snapshot) -> dict[str, int]:
    """Returns the present values of a sample's fields."""
    nodes, gpus, jobs = snapshot.nodes, snapshot.gpus, snapshot.jobs
    is_out = nodes.condition.map(lambda state: state.is_down or state.is_withdrawn)
    levels = {"running": jobs.running_tasks, "waiting": jobs.waiting_tasks}
    for name, total, free in (
        ("gpus", nodes.gpu_count, np.bincount(gpus.node[gpus.use == IDLE], minlength=len(nodes))),
        ("cpus", nodes.cpus, nodes.cpus_free),
        ("memory_mib", nodes.memory_mib, nodes.memory_free_mib),
    ):
        levels |= {name: total, f"{name}_allocated": total - free, f"{name}_out": free[is_out]}
    return {name: int(amounts.sum()) for name, amounts in levels.items()}


def _new_waits(cluster: Cluster) -> list[int]:
    """Measures from when a job became eligible, so that holds and dependencies do not count."""
    begun = cluster.jobs.filter(left_queue_at=None, phase__in=(Phase.RUNNING, Phase.OVER))
    started = begun.filter(wait_counted=False).exclude(started_at=None)
    times = list(started.values_list("started_at", "eligible_at", "submitted_at"))
    if times:
        started.update(wait_counted=True)
    return [
        max(0, int((start - (eligible or submitted)).total_seconds()))
        for start, eligible, submitted in times
        if start
    ]
