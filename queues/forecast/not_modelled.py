"""This module finds the settings that are not modelled and that could matter to one candidate."""

from collections.abc import Callable, Iterator

import numpy as np

from queues.forecast import priority, recent_changes, selection_doubts
from queues.forecast.answer import Obstacle, ObstacleType
from queues.forecast.candidates import Candidate
from queues.forecast.earliest_start import Start
from queues.scheduler import sbatch_options, settings_table
from queues.scheduler.settings_table import Scope
from queues.snapshot.columns import Mask

_MATTERS: dict[Scope, Callable[[Candidate, Start], object]] = {
    Scope.ALL: lambda one, start: True,
    Scope.NEW: lambda one, start: not one.job,
    Scope.FIRST: lambda one, start: (
        not (
            one.job
            or one.view.jobs.filter(user=one.submitter.user, partition=one.partition).exists()
        )
    ),
    Scope.BY_ROOT: lambda one, start: one.submitter.user == "root",
    Scope.CLOSED: lambda one, start: not (one.job or one.partition.accepts_jobs),
    Scope.SHARES: lambda one, start: {"shard", "mps"} & {g.name for g in one.request.shape.gres},
    Scope.SEVERAL_NODES: lambda one, start: max(one.needs.min_nodes, len(start.allocation)) > 1,
    Scope.SLEEPING_NODES: lambda one, start: any(
        "POWERED_DOWN" in node.state.flags for node in start.allocation
    ),
    Scope.WAITS: lambda one, start: start.allocation and start.at > one.view.now,
    Scope.QUEUE: lambda one, start: one.view.queue.all.in_partition(one.partition.name).tasks,
    Scope.LIMITED: lambda one, start: _is_behind(one, start, _held_by_limits),
    Scope.LICENSES: lambda one, start: one.licenses and _is_behind(one, start, _wanting_licenses),
}


def obstacles(candidate: Candidate, start: Start) -> Iterator[Obstacle]:
    """Yields an obstacle if the request or the settings have something that is not modelled."""
    settings = (name for name, scope in _in_force(candidate) if _MATTERS[scope](candidate, start))
    if found := (*candidate.not_modelled, *dict.fromkeys(settings)):
        yield Obstacle(ObstacleType.OTHER, f"Nodeglass cannot judge {', '.join(found)}.")
    yield from selection_doubts.obstacles(candidate, start)


def may_lift(candidate: Candidate, blocker: Obstacle) -> bool:
    """Says whether something that is not modelled may be just what lets the job past a blocker."""
    if not candidate.job and not candidate.partition.accepts_jobs:
        return "Alternate" in candidate.partition.policy.not_modelled
    if blocker.kind in (ObstacleType.LIMIT, ObstacleType.SHAPE):
        return any(one.startswith("--") for one in candidate.not_modelled)
    return False


def _in_force(candidate: Candidate) -> Iterator[tuple[str, Scope]]:
    qos = candidate.qos
    flags = settings_table.not_modelled({"Flags": ",".join(qos.flags)}) if qos and qos.flags else ()
    for owner, entries in (
        ("this cluster's", candidate.view.cluster.scheduling.policy.not_modelled),
        ("the partition's", candidate.partition.policy.not_modelled),
        ("the QOS's", flags),
    ):
        # A later release of Nodeglass may model what an earlier one has stored.
        scopes = zip(entries, map(settings_table.scope_of, entries), strict=True)
        yield from ((f"{owner} {entry}", scope) for entry, scope in scopes if scope)


def _is_behind(candidate: Candidate, start: Start, which: Callable[[Candidate], Mask]) -> bool:
    """Says whether one of these waiting jobs could keep a new job from the room that it has now."""
    view, jobs = candidate.view, candidate.view.snapshot.jobs
    if candidate.job or start.at > view.now:
        return False
    rows = np.flatnonzero(jobs.state.isin(["PENDING"]) & (jobs.priority > 0) & which(candidate))
    place = priority.ahead(candidate).place
    return not view.sees_all_jobs or any(view.queue.outranks(row, place) for row in rows.data)


def _held_by_limits(candidate: Candidate) -> Mask:
    jobs, near = candidate.view.snapshot.jobs, candidate.pool.partitions
    is_near: Mask = jobs.partition.map(lambda names: not near.isdisjoint(names.split(",")))
    found: Mask = is_near & jobs.reason.map(recent_changes.is_a_limit) & jobs.stuck_on.isin([""])
    return found


def _wanting_licenses(candidate: Candidate) -> Mask:
    def shares_one(text: str) -> bool:
        return not candidate.licenses.keys().isdisjoint(
            sbatch_options.licenses(text.replace("|", ","))
        )

    jobs = candidate.view.snapshot.jobs
    found: Mask = jobs.licenses.map(shares_one) & jobs.dependency.isin([""])
    return found
