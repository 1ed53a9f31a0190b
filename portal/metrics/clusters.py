"""These metrics describe one cluster: its collection, hardware, jobs and budgets."""

from collections.abc import Callable, Iterator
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
from queues.models import Cluster, Phase
from queues.snapshot.columns import Categorical, Mask
from queues.snapshot.tables import ALLOCATED, SHARED, Nodes, Snapshot
from queues.snapshot.usage import MeasuredUsage

Add = Callable[..., None]

_USABLE = (Cause.LIMITED, Cause.MISFIT, Cause.UNWANTED)


def add_metrics(gauges: Gauges, cluster: Cluster) -> None:
    add, access = (
        partial(gauges.add, cluster=cluster.name),
        Access(cluster, collector_identity(cluster)),
    )
    if _collector(add, cluster):  # A cluster that was never read has no figures, not zeros.
        snapshot = visibility.visible_snapshot(access)
        if "nodes" not in cluster.withheld:
            _gpus(add, cluster, snapshot)
            _nodes(add, cluster, snapshot.nodes)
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


def _gpus(add: Add, cluster: Cluster, snapshot: Snapshot) -> None:
    """Counts as for someone who may use every partition and no reservation."""
    gpus, usage = snapshot.gpus, MeasuredUsage(snapshot, timezone.now().timestamp())
    idle = idle_gpus.by_cause(cluster, usage)
    held_idle = idle.pop(Cause.HELD_IDLE)  # which count as allocated
    if measured := np.count_nonzero(~np.isnan(usage.gpu_percent)):
        add("measured_gpus", int(measured))
        add("held_idle_gpus", len(held_idle))
    classes = {
        "allocated": np.flatnonzero(gpus.use == ALLOCATED),
        "shared": np.flatnonzero(gpus.use == SHARED),
        "usable": np.concatenate([idle[cause] for cause in _USABLE]),
        **{cause.value: rows for cause, rows in idle.items() if cause not in _USABLE},
    }
    for code, model in enumerate(gpus.model.values):
        for name, rows in classes.items():
            add("gpus", int(np.sum(gpus.model.codes[rows] == code)), model=model, **{"class": name})
    for cause in idle if len(gpus) else ():
        add("idle_gpus", len(idle[cause]), cause=cause.value)


def _nodes(add: Add, cluster: Cluster, nodes: Nodes) -> None:
    services = nodes.condition.recode(service_of)
    for state in Service:
        add("nodes", int(services.isin([state]).sum()), state=state.value)
    is_up, amounts = services.isin([Service.IN_SERVICE]), {"cpus": (nodes.cpus, nodes.cpus_free)}
    if cluster.allots_memory:
        amounts["memory_bytes"] = nodes.memory_mib << 20, nodes.memory_free_mib << 20
    for name, (total, free) in amounts.items():
        add(name, int((total - free).sum()), state="allocated")
        add(name, int(free[is_up].sum()), state="idle")
        add(name, int(free[~is_up].sum()), state="out_of_service")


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
    """Sums the amounts of the selected jobs by label, and yields each label with its sum."""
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
