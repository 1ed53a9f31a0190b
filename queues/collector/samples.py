"""Folding each reading into the samples that trends are drawn from."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from django.utils import timezone

from queues.capacity import summaries
from queues.forecast import idle_gpus
from queues.models import Cluster, Phase, Sample
from queues.scheduler.records import NodeRecord
from queues.scheduler.states import NodeState

MINUTE, HOUR, DAY = 60, 3600, 86400
# Each span, and for how long its samples are kept.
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


def add(cluster: Cluster, nodes: Sequence[NodeRecord]) -> None:
    """Call it once the jobs are stored, and before the source of nodes is marked as read."""
    sources = {source.name: source for source in cluster.sources.all()}
    if "jobs" not in sources or sources["jobs"].failures or not sources["jobs"].read_at:
        return
    now, last = timezone.now(), sources["nodes"].read_at
    silence_s = (now - last).total_seconds() if last else None
    unbroken_s = silence_s if silence_s and 0 < silence_s <= MAX_SILENCE_S else None
    levels = {**_levels(nodes), **summaries.stored_queue(cluster)}
    # After a gap, the jobs that are new to us did not start in this span.
    waits = _new_waits(cluster)
    waits = waits if unbroken_s else []
    causes = idle_gpus.explain(cluster, nodes).counts
    for span_s in SPANS:
        sample, _ = cluster.samples.get_or_create(span_s=span_s, starts_at=start_of(now, span_s))
        _fold(sample, levels, causes, waits, min(unbroken_s or _FIRST_WEIGHT_S, span_s))


def forget_old(cluster: Cluster, now: datetime) -> None:
    for span_s, kept_s in SPANS.items():
        oldest = now - timedelta(seconds=kept_s)
        cluster.samples.filter(span_s=span_s, starts_at__lt=oldest).delete()


def _fold(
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
    sample.save()


def _levels(nodes: Sequence[NodeRecord]) -> dict[str, int]:
    levels: Counter[str] = Counter()
    for node in nodes:
        condition = NodeState(node.state, node.flags)
        for name, total, allocated in (
            ("gpus", len(node.gpus), sum(gpu.use != "idle" for gpu in node.gpus)),
            ("cpus", node.cpus, min(node.cpus, node.cpus_allocated)),
            ("memory_mib", node.memory_mib, min(node.memory_mib, node.memory_allocated_mib)),
        ):
            is_out = condition.is_down or condition.is_withdrawn
            levels[name] += total
            levels[f"{name}_allocated"] += allocated
            levels[f"{name}_out"] += total - allocated if is_out else 0
    return levels


def _new_waits(cluster: Cluster) -> list[int]:
    """From when a job could have started, so that holds and dependencies do not count."""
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
