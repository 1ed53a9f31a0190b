"""This module finds the limits and licences with no room for a job, who fills them and how long."""

import bisect
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from queues.forecast.answer import UNKNOWN, Obstacle, ObstacleType, clock, name_jobs
from queues.forecast.candidates import Candidate
from queues.forecast.cluster_view import ClusterView
from queues.forecast.node_steps import ends_of
from queues.limits import demand as demands
from queues.limits.demand import A_YEAR_S, Demand
from queues.limits.descriptions import Quota
from queues.models import Association, Job
from queues.scheduler import hostlist, sbatch_options, states, tres
from queues.scheduler.records import LimitRecord
from queues.snapshot.columns import Floats, Ints, Mask
from queues.snapshot.tables import Jobs
from queues.units import counted

_PER_JOB_OR_NODE = ("PJ", "PN")


class _Usage:
    """This class adds up how much of a limit some jobs fill, now and as they end."""

    def __init__(self, jobs: Jobs, rows: Ints, amounts: Floats, now: float) -> None:
        self._jobs, self._now = jobs, now
        self.rows, self._amounts = rows[amounts != 0], amounts[amounts != 0]
        self._ends = ends_of(jobs.deadline_s[self.rows], now)

    @cached_property
    def total(self) -> float:
        return self._count(np.arange(len(self.rows)), self._now)

    def falls_to(self, most: float) -> tuple[float, list[int]]:
        """Returns when enough of the jobs have ended, and the row of the one that ends then."""
        order = np.argsort(self._ends, kind="stable")

        def has_room(ended: int) -> bool:
            return self._count(order[ended + 1 :], self._ends[order[ended]]) <= most

        known = range(np.count_nonzero(self._ends != UNKNOWN))
        if (at := bisect.bisect_left(known, True, key=has_room)) not in known:
            return UNKNOWN, []
        return self._ends.item(order[at]), [self.rows.item(order[at])]

    def _count(self, which: Ints, at: float) -> float:
        return float(self._amounts[which].sum())


class _RunMinutesUsage(_Usage):
    def _count(self, which: Ints, at: float) -> float:
        return float(self._amounts[which] @ (self._ends[which] - at).clip(max=A_YEAR_S)) / 60


class _NodeUsage(_Usage):
    """A node counts once, however many of the jobs run on it."""

    @cached_property
    def _hosts(self) -> list[list[str]]:
        return list(map(hostlist.expand, self._jobs.nodelist.at(self.rows)))

    @cached_property
    def names(self) -> set[str]:
        return set().union(*self._hosts)

    def _count(self, which: Ints, at: float) -> float:
        return len(set().union(*map(self._hosts.__getitem__, which.tolist())))


def reached(candidate: Candidate, demand: Demand, nodes: Sequence[str]) -> Iterator[Obstacle]:
    """Yields the limits and licences that have no room for this demand on these nodes."""
    for quota in candidate.quotas:
        name, amount = quota.limit.name, demand.charged_to(quota)
        if amount is None or (candidate.job and "Submit" in name):
            continue
        amount *= sbatch_options.task_count(candidate.request.array) if "Submit" in name else 1
        if name.endswith(_PER_JOB_OR_NODE):
            # The job can be over it on these nodes, though it would not be on others.
            if name != "MaxWallPJ" and (text := demand.why_never_allowed(quota)):
                yield Obstacle(ObstacleType.LIMIT, text, resource=quota.limit.resource, quota=quota)
        elif name in demands.BUDGETS:
            yield from _budget(candidate, quota, amount)
        else:
            yield from _shared_limit(candidate, quota, amount, nodes)
    yield from _licenses(candidate)


def _budget(candidate: Candidate, quota: Quota, amount: float) -> Iterator[Obstacle]:
    cluster, limit, used = candidate.view.cluster, quota.limit, quota.used or 0
    obstacle = partial(Obstacle, ObstacleType.LIMIT, resource=limit.resource, quota=quota)
    spent = f"{quota.label} of {quota.owner}: {quota.used_text} of {quota.cap_text} is used"
    recovers = bool(cluster.usage_half_life_s or cluster.usage_reset)
    then = " It waits until that use has decayed or is reset." if recovers else ""
    booked = limit.committed or 0
    if used >= limit.value:
        yield obstacle(f"{spent}.{then}", is_fatal=not recovers)
    elif "safe" in cluster.enforces and used + booked + amount > limit.value:
        more = f"; running jobs may use {quota.amount(booked)} more" if booked else ""
        text = f"{spent}{more}. This could use {quota.amount(amount)}."
        yield obstacle(text, is_fatal=not recovers and used + amount > limit.value)


def _shared_limit(
    candidate: Candidate, quota: Quota, amount: float, nodes: Sequence[str]
) -> Iterator[Obstacle]:
    """Counts the use from the snapshot, and takes only hidden jobs from Slurm's older count."""
    view, limit, holder = candidate.view, quota.limit, quota.holder
    whose = candidate.submitter.user, candidate.request.account
    usage = view.cached(
        (holder, limit, *whose),
        lambda: _usage(view, limit, demands.jobs_counted(quota, *whose).mask(view.snapshot.jobs)),
    )
    if isinstance(usage, _NodeUsage):
        amount -= len(usage.names.intersection(nodes))
    is_own = limit.name.endswith("PU") or (isinstance(holder, Association) and holder.user)
    hidden = 0 if view.sees_all_jobs or is_own else max(0, (quota.used or 0) - usage.total)
    if not amount or usage.total + hidden + amount <= limit.value:
        return
    until, last, first = _holders(view, usage, limit.value - hidden - amount)
    by = [name_jobs(first, len(usage.rows) - len(first))] if first else []
    by += ["jobs that you cannot see"] if hidden else []
    text = quota.allowance
    if by:
        text += f", with {quota.amount(usage.total + hidden)} in use by {' and '.join(by)}"
    if "Submit" in limit.name:
        text += ", so sbatch would refuse this one."
    else:
        text += "." if "Jobs" in limit.name else f", and this asks for {quota.amount(amount)}."
    text += _when_there_is_room(last, until)
    is_fatal = "Submit" in limit.name and amount > limit.value
    yield Obstacle(
        ObstacleType.LIMIT,
        text,
        until,
        is_fatal,
        (*first, *last),
        limit.resource,
        quota,
        usage.rows,
    )


def _usage(view: ClusterView, limit: LimitRecord, counts: Mask) -> _Usage:
    jobs = view.snapshot.jobs
    rows = _oldest_first(jobs, counts & jobs.is_holding)
    if "Submit" in limit.name:
        rows = np.append(rows, _oldest_first(jobs, counts & jobs.state.isin(states.WAITING)))
    if "Jobs" in limit.name:
        return _Usage(jobs, rows, jobs.tasks[rows].astype(float), view.now)
    if limit.resource == "node" and "RunMins" not in limit.name:
        has_nodes = jobs.nodelist.codes[rows] != jobs.nodelist.code("")
        return _NodeUsage(jobs, rows, has_nodes.astype(float), view.now)
    columns = {"cpu": jobs.cpus, "mem": jobs.memory_mib, "gres/gpu": jobs.gpus}
    column = {**columns, "node": jobs.node_count}.get(limit.resource)
    recorded = jobs.tres.take(rows)
    amounts = np.where(
        recorded.isin([""]),
        0 if column is None else np.nan_to_num(column[rows]),
        recorded.map(lambda text: tres.amounts(text).get(limit.resource, 0), float),
    )
    kind = _RunMinutesUsage if "RunMins" in limit.name else _Usage
    return kind(jobs, rows, amounts, view.now)


def _oldest_first(jobs: Jobs, which: Mask) -> Ints:
    rows = np.flatnonzero(which)
    return rows[np.argsort(jobs.id[rows])]


def _holders(view: ClusterView, usage: _Usage, most: float) -> tuple[float, list[Job], list[Job]]:
    """Returns when the use falls to this much, the job that ends then, and the first few jobs."""
    until, last = view.cached((usage, most), lambda: usage.falls_to(most))
    return until, list(map(view.job, last)), list(map(view.job, usage.rows[:3].tolist()))


def _when_there_is_room(last: Sequence[Job], until: float) -> str:
    return f" There is room when {name_jobs(last)} ends, by {clock(until)}." if last else ""


def _licenses(candidate: Candidate) -> Iterator[Obstacle]:
    view = candidate.view
    known = {one.name.lower(): one for one in view.cluster.licenses}
    for name, count in candidate.licenses.items():
        if (pool := known.get(name.lower())) is None:
            continue
        usage = view.cached(pool, partial(_license_usage, view, name.lower()))
        held = round(usage.total)
        # The rest are in hidden jobs, in reservations, or in use outside this cluster.
        elsewhere = max(0, pool.total - pool.free - held)
        if (free := pool.total - elsewhere - held) >= count:
            continue
        until, last, first = _holders(view, usage, pool.total - elsewhere - count)
        text = f"It needs {counted(count, f'{name} licence')}, and {max(0, free)} of {pool.total} "
        text += "is free" if free == 1 else "are free"
        if first:
            verb = "holds" if len(first) == 1 else "hold"
            text += f": {name_jobs(first, len(usage.rows) - len(first))} {verb} {held}"
        text += f".{_when_there_is_room(last, until)}"
        yield Obstacle(ObstacleType.LICENSE, text, until, jobs=(*first, *last), holders=usage.rows)


def _license_usage(view: ClusterView, name: str) -> _Usage:
    jobs = view.snapshot.jobs
    rows = _oldest_first(jobs, jobs.is_holding & ~jobs.licenses.isin([""]))
    asked = jobs.licenses.take(rows)
    amounts = asked.map(lambda text: sbatch_options.licenses(text.lower()).get(name, 0), float)
    return _Usage(jobs, rows, amounts, view.now)
