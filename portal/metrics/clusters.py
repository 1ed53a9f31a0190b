"""These metrics describe one cluster: its collection, hardware, jobs and budgets."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
from django.conf import settings
from django.db.models import Count
from django.utils import timezone

from portal.metrics.gauges import Gauges
from queues.access import visibility
from queues.access.identities import collector_identity
from queues.access.permissions import Access
from queues.collector.freshness import freshness
from queues.collector.node_events import Service, service_of
from queues.forecast import idle_gpus
from queues.forecast.idle_gpus import Cause
from queues.limits import budgets
from queues.models import Cluster, Node, Phase
from queues.snapshot import census
from queues.snapshot.columns import Categorical, Mask

Add = Callable[..., None]

_USABLE = (Cause.LIMITED, Cause.MISFIT, Cause.UNWANTED)
_CLASSES = ("allocated", "shared", "usable", *(c.value for c in Cause if c not in _USABLE))


def add_metrics(gauges: Gauges, cluster: Cluster) -> None:
    add, access = (
        partial(gauges.add, cluster=cluster.name),
        Access(cluster, collector_identity(cluster)),
    )
    if _collector(add, cluster):  # A cluster that was never read has no figures, not zeros.
        nodes = [one.node for one in census.of(cluster).tenancies.values()]
        if "nodes" not in cluster.withheld:
            _gpus(add, cluster, nodes)
            _nodes(add, cluster, nodes)
        _jobs(add, access)
        _budgets(add, access)


def _collector(add: Add, cluster: Cluster) -> bool:
    state = freshness(cluster)
    add("cluster_stale", state.is_stale or state.read_at is None)
    for source in cluster.sources.all():
        add("source_failures", source.failures, source=source.name)
        add("source_duration_seconds", source.took_s, source=source.name)
        if source.read_at:
            add("source_read_timestamp_seconds", source.read_at.timestamp(), source=source.name)
    calls = cluster.calls.filter(at__gt=timezone.now() - timedelta(minutes=5))
    for command, failed, count in calls.values_list("command", "failed").annotate(Count("pk")):
        add("slurm_recent_calls", count, command=command, outcome="failed" if failed else "ok")
    return state.read_at is not None


def _gpus(add: Add, cluster: Cluster, nodes: Sequence[Node]) -> None:
    """Counts GPUs as they look to someone who may use every partition and no reservation."""
    counts = Counter[tuple[str | None, str]]((g.type, g.use) for node in nodes for g in node.gpus)
    idleness = idle_gpus.explain(cluster, nodes)
    for (model, cause), count in idleness.models.items():
        counts[model, "usable" if cause in _USABLE else cause.value] += count
    for model in sorted({model for model, _ in counts}, key=str):
        for name in _CLASSES:
            add("gpus", counts[model, name], model=model or "", **{"class": name})
    for cause in Cause if counts else ():
        add("idle_gpus", idleness.counts[cause.value], cause=cause.value)


def _nodes(add: Add, cluster: Cluster, nodes: Sequence[Node]) -> None:
    services, cpus, memory = Counter[str](), Counter[str](), Counter[str]()
    for node in nodes:
        services[service := service_of(node.condition)] += 1
        free = "idle" if service == Service.IN_SERVICE else "out_of_service"
        cpus.update({free: node.cpus_free, "allocated": node.cpus - node.cpus_free})
        memory[free] += node.memory_free_mib
        memory["allocated"] += node.memory_mib - node.memory_free_mib
    for state in Service.values:
        add("nodes", services[state], state=state)
    for state in ("allocated", "idle", "out_of_service"):
        add("cpus", cpus[state], state=state)
        if cluster.allots_memory:
            add("memory_bytes", memory[state] << 20, state=state)


def _jobs(add: Add, access: Access) -> None:
    """A job that waits in several partitions counts in the first, so that the sums hold."""
    jobs, now = visibility.visible_snapshot(access).jobs, timezone.now().timestamp()
    for partition in access.partitions:
        add("stuck_jobs", 0, partition=partition.name)
        for state in ("running", "waiting"):
            add("jobs", 0, partition=partition.name, state=state)
    partitions = jobs.partition.recode(lambda names: names.partition(",")[0])
    is_waiting, is_stuck = jobs.phase == Phase.WAITING, ~jobs.stuck_on.isin([""])
    for state, mask in (("running", jobs.is_holding), ("waiting", is_waiting)):
        for name, count in _sums(partitions, mask, jobs.tasks):
            add("jobs", count, partition=name, state=state)
        if settings.NAMES_USERS_IN_METRICS:
            for user, count in _sums(jobs.user, mask, jobs.tasks):
                add("user_jobs", count, user=user, state=state)
            for user, gpus in _sums(jobs.user, mask, jobs.tasks * np.nan_to_num(jobs.gpus)):
                add("user_gpus", gpus, user=user, state=state)
    for name, count in _sums(partitions, is_waiting, jobs.tasks * is_stuck):
        add("stuck_jobs", count, partition=name)
    could_start = is_waiting & ~is_stuck & (jobs.priority > 0) & (jobs.eligible_s <= now)
    for name in partitions.values:
        if len(waits := int(now) - jobs.eligible_s[could_start & partitions.isin([name])]):
            add("longest_wait_seconds", int(waits.max()), partition=name)
            add("median_wait_seconds", float(np.median(waits)), partition=name)


def _sums(labels: Categorical[str], mask: Mask, amounts: Any) -> Iterator[tuple[str, int]]:
    """Pairs each label that a marked job has with the sum of those jobs' amounts."""
    labels = labels.take(np.flatnonzero(mask))
    return zip(labels.values, map(int, np.bincount(labels.codes, amounts[mask])), strict=True)


def _budgets(add: Add, access: Access) -> None:
    for budget in budgets.visible(access):
        is_of_one_user = budget.key.startswith("account/") and not budget.account
        if is_of_one_user and not settings.NAMES_USERS_IN_METRICS:
            continue
        labels = {"budget": budget.key, "account": budget.account, "resource": budget.resource}
        for figure in ("allocated", *(() if budget.is_private else ("used", "committed"))):
            add(f"budget_{figure}_seconds", round(3600 * getattr(budget, figure)), **labels)
        if budget.runs_out_at:
            add("budget_end_timestamp_seconds", int(budget.runs_out_at.timestamp()), **labels)
