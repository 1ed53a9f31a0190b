"""This module works out one past day's trends and capacity from the history, minute by minute."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache, cached_property
from itertools import chain
from typing import Any

import numpy as np

from queues.capacity.gpu_models import GpuModels
from queues.collector.samples import MINUTE
from queues.forecast import reasons
from queues.limits.usage_totals import model_shares
from queues.models import AccountingEvent, CapacityDay, Cluster, Job, Phase, Sample
from queues.past import jobs as past_jobs
from queues.scheduler import hostlist, tres
from queues.scheduler.events import EventType
from queues.snapshot import store
from queues.snapshot.columns import Floats, Ints, group_by

_CPU, _MEMORY, _GPU = "cpu", "mem", CapacityDay.GPU
_OF_JOBS = (
    *("task_count", "state", "stuck_on", "eligible_s", "ran_s", "cpus", "memory_mib", "gpus"),
    *("gpu_types", "tres", "nodelist", "partition"),
)

Intervals = tuple[Ints, Floats, Floats]  # rows of nodes, and from when until when


class RebuiltDay:
    """A level is an array with the mean of each minute. Resources are named as TRES are."""

    def __init__(self, cluster: Cluster, start: datetime, end: datetime, has_events: bool) -> None:
        self._cluster, self._start, self._has_events = cluster, start, has_events
        self._snapshot = store.get(cluster)
        minutes = int((end - start).total_seconds()) // MINUTE
        self._edges = start.timestamp() + MINUTE * np.arange(minutes + 1.0)
        events = cluster.events.filter(AccountingEvent.overlapping(start, end))
        self._sizes = list(events.filter(type=EventType.CLUSTER)) if has_events else []
        self._outages = list(events.filter(is_outage=True)) if has_events else []
        self._jobs = jobs = past_jobs.present_between(cluster, start, end, *_OF_JOBS)
        self._tasks = past_jobs.tasks(jobs)
        self._began = np.fmin(jobs["started_s"], jobs["over_s"])  # or gave up waiting
        # Of a job that left unseen, the time between its last sighting and its end is not known.
        self._has_run = (jobs["started_s"] > 0) & ~jobs["state"].isin([Job.UNKNOWN])
        lasted_s = np.maximum(1, jobs["over_s"] - jobs["started_s"])
        self._unsuspended = np.where(np.isfinite(lasted_s), np.fmin(1, jobs["ran_s"] / lasted_s), 1)
        self._eligible = np.where(
            np.isnan(jobs["eligible_s"]) & (jobs["started_s"] > 0),
            jobs["submitted_s"],
            np.nan_to_num(jobs["eligible_s"], nan=np.inf),
        )

    @property
    def is_empty(self) -> bool:
        """Says whether there is no sign that the cluster existed."""
        return len(self._edges) < 2 or not (self._sizes or len(self._tasks))

    @cached_property
    def _tracks_gpus(self) -> bool:
        had_them = all(_GPU in tres.amounts(one.tres) for one in self._sizes)
        return self._cluster.accounts_for_gpus and had_them

    def _level(self, starts: Floats, ends: Floats, amounts: Any) -> Floats:
        edges, amounts = self._edges - self._edges[0], np.nan_to_num(amounts)
        first = np.nan_to_num(starts - self._edges[0]).clip(0, edges[-1])
        last = np.nan_to_num(ends - self._edges[0]).clip(first, edges[-1])
        times, steps = np.concatenate([first, last]), np.concatenate([amounts, -amounts])
        minute = (times // MINUTE).astype(np.int64)
        whole = np.bincount(minute, steps, len(edges)).cumsum()
        before = np.bincount(minute, steps * (times % MINUTE) / MINUTE, len(edges))
        level: Floats = (whole - before)[:-1].round(6).clip(0)
        return level

    def _held(self, resource: str, amounts: Floats) -> Floats:
        """A suspended job gives up only its CPUs. Here that is spread evenly over its run."""
        share = self._has_run * (self._unsuspended if resource == _CPU else 1)
        return self._level(self._began, self._jobs["over_s"], amounts * share)

    @cached_property
    def _of_nodes(self) -> dict[str, Floats]:
        """Returns how much of each resource each of today's nodes has."""
        nodes, gpus = self._snapshot.nodes, self._snapshot.gpus
        found: dict[str, Any] = {_CPU: nodes.cpus, _MEMORY: nodes.memory_mib, _GPU: nodes.gpu_count}
        models = gpus.model.recode(str.lower)
        for code, model in enumerate(models.values):
            found[f"{_GPU}:{model}"] = np.bincount(gpus.node, models.codes == code, len(nodes))
        return found

    def _supply(self, resource: str) -> Floats:
        """Accounting's own total goes before that of the nodes that the cluster then had."""
        names = self._snapshot.nodes.name
        of_nodes = self._of_nodes.get(resource, np.zeros(len(names)))
        if not self._sizes:
            return np.full(len(self._edges) - 1, float(of_nodes.sum()))
        amounts = [
            tres.amounts(one.tres).get(resource)
            or of_nodes[names.isin(hostlist.expand(one.nodelist))].sum()
            for one in self._sizes
        ]
        return self._level_of_sizes(amounts)

    def _level_of_sizes(self, amounts: Sequence[float]) -> Floats:
        starts, ends = np.array(list(map(_times, self._sizes))).T
        return self._level(starts, ends, np.array(amounts, float))

    @cached_property
    def _covered_s(self) -> int:
        """Returns for how much of the day the cluster existed, which is less on its first day."""
        exists = self._level_of_sizes([1] * len(self._sizes)).clip(0, 1) if self._sizes else 0
        return round(MINUTE * float(np.sum(exists))) or MINUTE * (len(self._edges) - 1)

    def _out_of_service(self, events: Sequence[AccountingEvent]) -> Intervals:
        """Returns intervals that do not overlap. A node can be down during its maintenance."""
        row_of = self._snapshot.nodes.rows_by_name()
        found, out_until = [], defaultdict[int, float](float)
        for event in sorted(events, key=_times):
            start, end = _times(event)
            for row in (row_of[name] for name in hostlist.expand(event.nodelist) if name in row_of):
                if end > out_until[row]:
                    found.append((row, max(start, out_until[row]), end))
                    out_until[row] = end
        rows, starts, ends = np.array(found, float).reshape(-1, 3).T
        return rows.astype(np.int64), starts, ends

    def _out(self, resource: str, intervals: Intervals, unheld: Floats) -> Floats:
        rows, starts, ends = intervals
        amounts = self._of_nodes[resource][rows] if resource in self._of_nodes else 0 * starts
        out: Floats = np.minimum(self._level(starts, ends, amounts.astype(float)), unheld.clip(0))
        return out

    @cached_property
    def _starts(self) -> tuple[Ints, Floats]:
        """Returns the rows of the jobs that started, and how long each had been eligible."""
        started_s = self._jobs["started_s"]
        rows = np.flatnonzero((started_s >= self._edges[0]) & (started_s < self._edges[-1]))
        return rows, (started_s - self._eligible)[rows].clip(0)

    @cached_property
    def _sample_levels(self) -> dict[str, Floats]:
        jobs = self._jobs
        down = self._out_of_service([one for one in self._outages if one.type == EventType.NODE])
        levels = {
            "running": self._held(_CPU, np.ones(len(self._tasks))),
            "waiting": self._level(jobs["submitted_s"], self._began, self._tasks),
        }
        for name, resource in (("cpus", _CPU), ("memory_mib", _MEMORY), ("gpus", _GPU)):
            if resource != _GPU or self._tracks_gpus:
                held = self._held(resource, jobs[name])
                total = np.maximum(self._supply(resource), held)
                out = self._out(resource, down, total - held)
                levels |= {name: total, f"{name}_allocated": held, f"{name}_out": out}
        return levels

    def samples(self, span_s: int) -> Iterator[Sample]:
        """Yields those that lie wholly within the day, unsaved."""
        minutes, (rows, waits_s) = span_s // MINUTE, self._starts
        count = (len(self._edges) - 1) // minutes
        means = {
            name: level[: count * minutes].reshape(count, minutes).mean(axis=1).tolist()
            for name, level in self._sample_levels.items()
        }
        span = ((self._jobs["started_s"][rows] - self._edges[0]) // span_s).astype(np.int64)
        started, waited_s = np.bincount(span, None, count), np.bincount(span, waits_s, count)
        np.maximum.at(longest_s := np.zeros(len(started)), span, waits_s)
        for at in range(count):
            yield Sample(
                cluster=self._cluster,
                span_s=span_s,
                starts_at=self._start + timedelta(seconds=at * span_s),
                weight_s=span_s,
                rebuilt_from=Sample.JOBS_AND_EVENTS if self._has_events else Sample.JOBS,
                started=int(started[at]),
                total_wait_s=int(waited_s[at]),
                longest_wait_s=int(longest_s[at]),
                **{name: each[at] for name, each in means.items()},
            )

    def capacity(self) -> Iterator[CapacityDay]:
        """Yields a row for each GPU model, or one for CPUs where there are no GPUs, unsaved."""
        jobs, down = self._jobs, self._out_of_service(self._outages)
        wanted = self._gpus_by_model() if self._tracks_gpus else {}
        if self._cluster.lacks_gpus:
            wanted = {_CPU: jobs["cpus"]}
        could_start = jobs["stuck_on"].isin([""]) * (1 - self._limited())
        rows, waits_s = self._starts
        for resource, amounts in wanted.items():
            held = self._held(resource, amounts)
            supply = self._supply(resource)
            out = self._out(resource, down, supply - held)
            awaited = self._level(self._eligible, self._began, amounts * self._tasks * could_start)
            idle = (supply - out - held).clip(0)
            row = CapacityDay(
                cluster=self._cluster,
                day=self._start.date(),
                resource=resource,
                covered_s=self._covered_s,
                short_s=min(self._covered_s, MINUTE * int((awaited > idle + 0.5).sum())),
                supply_s=MINUTE * supply.sum(),
                out_s=MINUTE * out.sum() if self._has_events else None,
                held_s=MINUTE * held.sum(),
                awaited_s=MINUTE * awaited.sum(),
                idle_awaited_s=MINUTE * np.minimum(idle, awaited).sum(),
            )
            row.set_waits(amounts[rows][amounts[rows] > 0], waits_s[amounts[rows] > 0])
            if row.supply_s or row.held_s or row.awaited_s:
                yield row

    def _limited(self) -> Floats:
        """Returns the share of each job's wait that was seen to be due to a limit."""
        end = self._start + timedelta(minutes=len(self._edges))
        seen = self._cluster.jobs.filter(submitted_at__lt=end, waits__isnull=False).order_by()
        # These are asked for apart, so that each has an index.
        parts = seen.filter(Job.ACTIVE), seen.filter(over_at__gt=self._start)
        by_pk, is_limit = {}, cache(reasons.is_limit)
        for pk, phase, waits in chain(*(one.values_list("pk", "phase", "waits") for one in parts)):
            if waits and phase == Phase.WAITING and is_limit(waits[-1][0]):
                by_pk[pk] = 1.0
            elif limited_s := sum(seconds for code, seconds in waits or () if is_limit(code)):
                by_pk[pk] = limited_s / sum(seconds for _, seconds in waits)
        return np.array([by_pk.get(pk, 0.0) for pk in self._jobs["id"].tolist()])

    def _gpus_by_model(self) -> dict[str, Floats]:
        """Returns how many GPUs of each model each job had, or else asked for."""
        jobs, known = self._jobs, GpuModels.of(self._snapshot)
        gpus = np.nan_to_num(jobs["gpus"])
        found = {name: 0 * gpus for name in self._of_nodes if name.startswith(f"{_GPU}:")}
        is_unnamed = (gpus > 0) & (jobs["gpu_types"].map(len, np.int64) == 0)
        places = (jobs[name].codes * is_unnamed for name in ("nodelist", "partition"))
        is_mixed = jobs["gpu_types"].map(len, np.int64) > 1
        firsts, groups = group_by(
            jobs["gpu_types"].codes, jobs["tres"].codes * is_mixed, is_unnamed, *places
        )
        shares: defaultdict[str, Floats] = defaultdict(lambda: np.zeros(len(firsts)))
        for group, row in enumerate(firsts.tolist()):
            likely = ""
            if is_unnamed[row]:
                likely = known.on_nodes(jobs["nodelist"][row]) or known.in_partitions(
                    jobs["partition"][row]
                )
            for model, share in model_shares(
                jobs["tres"][row], jobs["gpu_types"][row], likely
            ).items():
                shares[f"{_GPU}:{model}"][group] = share
        return found | {name: gpus * each[groups] for name, each in shares.items()}


def _times(event: AccountingEvent) -> tuple[float, float]:
    return event.started_at.timestamp(), event.ended_at.timestamp() if event.ended_at else np.inf
