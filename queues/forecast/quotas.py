"""This module finds the limits with no room for a job, who fills them and for how long."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from queues.forecast import empty_cluster, licenses, usage
from queues.forecast.answer import UNKNOWN, Obstacle, ObstacleType, name_jobs
from queues.forecast.candidates import Candidate
from queues.forecast.usage import NodeUsage, Usage
from queues.limits.demand import BUDGETS, Demand, jobs_counted
from queues.limits.descriptions import Quota
from queues.models import Association
from queues.scheduler import sbatch_options
from queues.snapshot import store

_PER_JOB_OR_NODE = ("PJ", "PN")


def obstacle(quota: Quota, text: str) -> Obstacle:
    return Obstacle(ObstacleType.LIMIT, text, resource=quota.limit.resource, quota=quota)


def reached(candidate: Candidate, demand: Demand, nodes: Sequence[str]) -> Iterator[Obstacle]:
    """Yields the limits and licences that have no room for this demand on these nodes."""
    found = list(_reached(candidate, demand, nodes))
    yield from (
        found
        or _on_other_nodes(candidate, demand, nodes)
        or _divided_otherwise(candidate, demand, nodes)
    )


def _divided_otherwise(
    candidate: Candidate, demand: Demand, nodes: Sequence[str]
) -> list[Obstacle]:
    """Returns the limits that the job may reach if Slurm divides it differently among nodes.

    On more nodes than the job's minimum, Slurm may leave threads of each node's last core idle.
    """
    needs, table = candidate.needs, candidate.view.snapshot.nodes
    if len(nodes) <= needs.min_nodes or not needs.tasks or needs.is_exclusive:
        return []
    threads = int(table.threads_per_core[table.rows(nodes)].max())
    spare = threads - math.gcd(threads, needs.shape.cpus_per_task or 1)
    if not (spare and candidate.view.cluster.scheduling.whole_cores):
        return []
    most = replace(demand, cpus=max(demand.cpus, candidate.asked.cpus + spare * len(nodes)))
    most = replace(most, cpus=most.cpus // threads * threads)
    for one in _reached(candidate, most, nodes):
        text = f"Whole cores on each node may come to {most.cpus} CPUs, and it would then wait."
        text = f"{text} {one.text}"
        return [replace(one, text=text, until=UNKNOWN, is_fatal=False, is_doubtful=True)]
    return []


def _on_other_nodes(candidate: Candidate, demand: Demand, nodes: Sequence[str]) -> list[Obstacle]:
    """Slurm picks nodes without regard to limits, and whole ones of another kind count for more."""
    needs, table = candidate.needs, candidate.view.snapshot.nodes
    if not (nodes and needs.is_exclusive and any(one.limit.resource for one in candidate.quotas)):
        return []
    weight = table.weight[table.rows(nodes[:1])].max(initial=0)
    rows = candidate.pool.available
    idle = rows[(table.cpus_allocated[rows] == 0) & (table.weight[rows] <= weight)]
    for node in empty_cluster.offers_when_empty(candidate, candidate.view.nodes.count_alike(idle)):
        there = candidate.demand(Counter({(node, needs.least): demand.nodes}))
        for one in _reached(candidate, there, nodes) if there != demand else ():
            text = f"It may be given nodes like {node}, and would then wait. {one.text}"
            return [replace(one, text=text, until=UNKNOWN, is_fatal=False, is_doubtful=True)]
    return []


def _reached(candidate: Candidate, demand: Demand, nodes: Sequence[str]) -> Iterator[Obstacle]:
    for quota in candidate.quotas:
        name, amount = quota.limit.name, demand.charged_to(quota)
        if name.endswith(_PER_JOB_OR_NODE):
            if demand.breaks(quota):  # on these nodes, though it may not on others
                yield replace(obstacle(quota, demand.compared_with(quota)), may_stay=True)
        elif amount and "Submit" not in name:
            is_budget = name in BUDGETS
            yield from (_budget if is_budget else _shared_limit)(candidate, quota, amount, nodes)
    if hidden := _hidden_limit_that_holds(candidate, demand, nodes):
        yield _without_its_use(candidate, hidden)
    yield from (replace(one, is_doubtful=True) for one in _unknown(candidate, demand))
    yield from licenses.in_use(candidate)


def queue_is_full(candidate: Candidate, quota: Quota) -> Iterator[Obstacle]:
    """Checks a new job against a limit on the number of jobs in the queue."""
    for one in _shared_limit(candidate, quota, sbatch_options.task_count(candidate.request.array)):
        yield replace(one, is_fatal=True, is_refusal=True)


def headroom(candidate: Candidate, demand: Demand) -> float:
    """Returns how many jobs of this demand the limits and licences would let start at present."""
    counts = [licenses.headroom(candidate)]
    for quota in candidate.quotas:
        if quota.limit.name.endswith(_PER_JOB_OR_NODE):
            counts.append(0 if demand.breaks(quota) else math.inf)
        elif (amount := demand.charged_to(quota)) and "Submit" not in quota.limit.name:
            room = _room(candidate, quota)
            counts.append(room if room == math.inf else max(0, room // amount))
    return min(counts)


def filled_by(
    candidate: Candidate, demand: Demand, others: Sequence[tuple[int, Demand]]
) -> tuple[Quota, list[int]] | None:
    """Finds a limit that is full once these jobs run, and the rows of the jobs that it counts."""
    view, whose = candidate.view, (candidate.submitter.user, candidate.request.account)
    jobs = view.snapshot.jobs.take(np.array([row for row, _ in others], np.int64))
    for quota in candidate.quotas:
        name, amount = quota.limit.name, demand.charged_to(quota)
        if amount and not name.endswith(_PER_JOB_OR_NODE) and "Submit" not in name:
            counted = itertools.compress(others, jobs_counted(quota, *whose).mask(jobs))
            theirs = [(row, each) for row, one in counted if (each := one.charged_to(quota))]
            if theirs and amount + sum(each for _, each in theirs) > _room(candidate, quota):
                return quota, list(dict(theirs))
    return None


def allows_another_job(candidate: Candidate) -> bool:
    """Slurm checks the limits on the number of running jobs before it looks for nodes."""
    names = "GrpJobs", "MaxJobs", "MaxJobsPU", "MaxJobsPA"
    return all(_room(candidate, one) >= 1 for one in candidate.quotas if one.limit.name in names)


def _room(candidate: Candidate, quota: Quota) -> float:
    """Returns how much of a limit is left.

    Without `safe`, any job may start as long as a minute of a budget is left.
    """
    limit = quota.limit
    if limit.name not in BUDGETS:
        counted, hidden = _in_use(candidate, quota)
        return limit.value - counted.total - hidden
    left = limit.value - (quota.used or 0)
    if "safe" in candidate.view.cluster.enforces:
        return left - (limit.committed or 0)
    return math.inf if left > 0 else 0


def _budget(candidate: Candidate, quota: Quota, amount: float, _: object) -> Iterator[Obstacle]:
    if amount <= _room(candidate, quota):
        return
    cluster, limit, used = candidate.view.cluster, quota.limit, quota.used or 0
    decays = "NoDecay" not in getattr(quota.holder, "flags", ())
    recovers = bool(used and decays and (cluster.usage_half_life_s or cluster.usage_reset))
    text = f"{quota.label} of {quota.owner}: {quota.amount(used)} of {quota.cap_text} is used"
    if used >= limit.value:
        text += ". It waits until that usage has decayed or is reset." if recovers else "."
    else:
        booked = limit.committed or 0
        text += f"; running jobs may use {quota.amount(booked)} more" if booked else ""
        text += f". This could use {quota.amount(amount)}."
    yield replace(obstacle(quota, text), is_fatal=not recovers and used + amount > limit.value)


def _shared_limit(
    candidate: Candidate, quota: Quota, amount: float, nodes: Sequence[str] = ()
) -> Iterator[Obstacle]:
    limit, (counted, hidden) = quota.limit, _in_use(candidate, quota)
    if isinstance(counted, NodeUsage):
        amount -= len(counted.names.intersection(nodes))
    if not amount or counted.total + hidden + amount <= limit.value:
        return
    until, last, first = usage.holders(candidate.view, counted, limit.value - hidden - amount)
    by = [name_jobs(first, len(counted.rows) - len(first))] if first else []
    by += ["jobs that you cannot see"] if hidden else []
    text = quota.allowance
    if by:
        text += f", with {quota.amount(counted.total + hidden)} in use by {' and '.join(by)}"
    is_plain = "Jobs" in limit.name and amount == 1
    text += "." if is_plain else f", and this asks for {quota.amount(amount)}."
    text += usage.when_there_is_room(last, until)
    found = replace(obstacle(quota, text), may_stay=amount > limit.value)
    yield replace(found, until=until, jobs=(*first, *last), holders=counted.rows)


def _in_use(candidate: Candidate, quota: Quota, *, by_all: bool = False) -> tuple[Usage, float]:
    """Counts the use from the snapshot, and takes only hidden jobs from Slurm's older count."""
    view, whose = candidate.view, (candidate.submitter.user, candidate.request.account)

    def count() -> Usage:
        jobs = (store.get(view.cluster) if by_all else view.snapshot).jobs
        return usage.of_limit(view, jobs, quota.limit, jobs_counted(quota, *whose).mask(jobs))

    counted = view.cached((quota.holder, quota.limit, by_all, *whose), count)
    is_whole = by_all or _sees_its_jobs(candidate, quota)
    return counted, 0 if is_whole else max(0, (quota.used or 0) - counted.total)


def _sees_its_jobs(candidate: Candidate, quota: Quota) -> bool:
    holder = quota.holder
    is_own = quota.limit.name.endswith("PU") or (isinstance(holder, Association) and holder.user)
    return candidate.view.sees_all_jobs or bool(is_own)


def hidden_limit_holds(candidate: Candidate, demand: Demand, nodes: Sequence[str] = ()) -> bool:
    """Slurm tells this much of a hidden limit to whoever submits the job, and no more."""
    return bool(_hidden_limit_that_holds(candidate, demand, nodes))


def _hidden_limit_that_holds(
    candidate: Candidate, demand: Demand, nodes: Sequence[str]
) -> Quota | None:
    hidden = (quota for quota in _hidden_quotas(candidate) if _tells(candidate, quota))
    return next((quota for quota in hidden if _holds(candidate, quota, demand, nodes)), None)


def _without_its_use(candidate: Candidate, hidden: Quota) -> Obstacle:
    """Names the limit only if the viewer sees its size."""
    key = hidden.holder, hidden.limit.name, hidden.limit.resource
    for one in candidate.quotas:
        if (one.holder, one.limit.name, one.limit.resource) == key:
            text = f"{one.allowance}, and too little is left. What uses it is hidden from you."
            return obstacle(one, text)
    text = "A limit of its account, or of one above, holds it. That limit is hidden from you."
    return Obstacle(ObstacleType.LIMIT, text)


def _hidden_quotas(candidate: Candidate) -> list[Quota]:
    submitter, request = candidate.submitter, candidate.request
    key = request.account, request.qos, candidate.partition
    return candidate.view.cached((submitter, "hidden", key), lambda: submitter.limits.hidden(*key))


def _unknown(candidate: Candidate, demand: Demand) -> Iterator[Obstacle]:
    """Yields the limits that could hold the job, and that Slurm does not tell enough about."""
    cluster, own = candidate.view.cluster, candidate.association
    if not own or not cluster.enforces_limits or _hidden_quotas(candidate):
        return
    if "usage" in cluster.withheld and candidate.submitter.limits.has_hidden_parents(own):
        text = "The limits of the accounts above are hidden from you, and could hold it."
        yield Obstacle(ObstacleType.LIMIT, text)
    for quota in candidate.quotas:
        is_shared = not quota.limit.name.endswith(_PER_JOB_OR_NODE)
        if quota.limit.is_percent and demand.of(quota.limit.resource):
            yield obstacle(quota, f"{quota.allowance}, and Slurm has not told how much that is.")
        elif is_shared and quota.used is None and _tells(candidate, quota):
            text = f"{quota.allowance}, and how much of that is used is not known."
            yield from [obstacle(quota, text)] if demand.charged_to(quota) else []


def _tells(candidate: Candidate, quota: Quota) -> bool:
    """Says whether Slurm's count of a limit's use tells more than the visible jobs do."""
    is_shown = any(one.holder == quota.holder for one in candidate.quotas)
    return quota.limit.name in BUDGETS or not (is_shown and _sees_its_jobs(candidate, quota))


def _holds(candidate: Candidate, quota: Quota, demand: Demand, nodes: Sequence[str]) -> bool:
    amount = demand.charged_to(quota) or 0
    if quota.limit.name in BUDGETS:
        return amount > max(0, _room(candidate, quota))
    counted, _ = _in_use(candidate, quota, by_all=True)
    if isinstance(counted, NodeUsage):
        amount -= len(counted.names.intersection(nodes))
    return amount > max(0, quota.limit.value - counted.total)
