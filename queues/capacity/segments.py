"""This module divides the GPUs, CPUs or memory of nodes into segments that are each in one class.

The node decides how much is busy. Placements only say whose it is, so whatever is busy without a
placement counts as others'. That is also how a job looks that the viewer may not see.
"""

from dataclasses import dataclass, replace

import numpy as np

from queues.capacity.classes import STATUSES, Resource, Status
from queues.capacity.idle import IdleCapacity
from queues.snapshot.columns import Floats, Ints, ranges, starts
from queues.snapshot.tables import ALLOCATED, IDLE, SHARED, Jobs, Snapshot, Unknown


@dataclass(frozen=True, eq=False)
class Segments:
    """A segment is one GPU, or some of a node's CPUs or memory. A node's add up to what it has."""

    node: Ints
    status: Ints
    amount: Ints
    gpu: Ints  # This is a row of the snapshot's GPUs. It is empty for CPUs and memory.
    # These two have an entry for each job in each segment, and are sorted by segment.
    holder_segment: Ints
    holder_job: Ints

    @property
    def holder_amount(self) -> Ints:
        """Counts each segment to its first job, and a shared GPU to none of its jobs."""
        held = self.holder_segment
        is_first = np.diff(held, prepend=-1) > 0
        return np.where(is_first & (self.status[held] != Status.SHARED.code), self.amount[held], 0)

    def held_until_s(self, jobs: Jobs) -> Floats:
        """Returns when each segment's last job ends. It is -inf for a segment that has no job."""
        until_s = np.full(len(self.node), -np.inf)
        np.maximum.at(until_s, self.holder_segment, deadlines_s(jobs, self.holder_job))
        return until_s


def deadlines_s(jobs: Jobs, rows: Ints) -> Floats:
    """Returns the jobs' deadlines, with infinity for a job whose end is not known."""
    deadlines = jobs.deadline_s[rows]
    return np.where(np.isnan(deadlines), np.inf, deadlines)


def divide(
    snapshot: Snapshot,
    resource: Resource,
    idle: IdleCapacity,
    user: str,
    nodes: Ints,
    placements: Ints,
) -> Segments:
    """Divides these nodes into segments as this user sees them, using the given placements.

    Both are rows in ascending order.
    """
    is_unknown = snapshot.nodes.lack(Unknown[resource.name]) & (idle.status != Status.DOWN.code)
    idle = replace(idle, status=np.where(is_unknown, Status.UNKNOWN.code, idle.status))
    if resource == Resource.GPU:
        return _divide_gpus(snapshot, idle, user, nodes, placements)
    return _divide_amounts(snapshot, resource, idle, user, nodes, placements)


def job_statuses(snapshot: Snapshot, rows: Ints, user: str) -> Ints:
    """Returns the class of what each of these jobs holds."""
    jobs = snapshot.jobs
    is_mine = jobs.user.codes[rows] == jobs.user.code(user)
    is_suspended = jobs.state.codes[rows] == jobs.state.code("SUSPENDED")
    running = np.where(is_mine, Status.MINE.code, Status.OTHERS.code)
    return np.where(is_suspended, Status.SUSPENDED.code, running)


def _divide_gpus(
    snapshot: Snapshot, idle: IdleCapacity, user: str, nodes: Ints, placements: Ints
) -> Segments:
    gpus, holders = snapshot.gpus, snapshot.holders
    rows = ranges(snapshot.nodes.first_gpu[nodes], snapshot.nodes.gpu_count[nodes])
    node, reported = gpus.node[rows], gpus.use[rows]
    status = np.where(reported == IDLE, idle.status[node], Status.OTHERS.code)

    is_given = np.zeros(len(snapshot.placements), np.bool_)
    is_given[placements] = True
    named = np.flatnonzero(is_given[holders.placement])
    claimed = np.where(holders.is_shared[named], SHARED, ALLOCATED)
    named = named[gpus.use[holders.gpu[named]] == claimed]
    held, job = np.searchsorted(rows, holders.gpu[named]), holders.job[named]
    statuses = job_statuses(snapshot, job, user)
    for one in (
        Status.SUSPENDED,
        Status.OTHERS,
        Status.MINE,
    ):  # Where jobs overlap, the last one wins.
        status[held[statuses == one.code]] = one.code
    status[reported == SHARED] = Status.SHARED.code
    return Segments(node, status, np.ones(len(rows), np.int64), rows, held, job)


def _divide_amounts(
    snapshot: Snapshot,
    resource: Resource,
    idle: IdleCapacity,
    user: str,
    nodes: Ints,
    placements: Ints,
) -> Segments:
    """If the jobs on a node claim more than is busy, the user's own are served first.

    Suspended jobs are served last, so that they get the same whoever is looking.
    """
    table, jobs = snapshot.nodes, snapshot.jobs
    place = np.searchsorted(nodes, snapshot.placements.node[placements])  # among these nodes
    job = snapshot.placements.job[placements]
    status = job_statuses(snapshot, job, user)
    if resource == Resource.CPU:  # A suspended job keeps its memory, but gives up its CPUs.
        total, free, reserved = table.cpus[nodes], table.cpus_free[nodes], idle.cpus_reserved[nodes]
        wanted = snapshot.placements.cpus[placements] * (status != Status.SUSPENDED.code)
    else:
        total, free = table.memory_mib[nodes], table.memory_free_mib[nodes]
        reserved = np.zeros_like(nodes)
        wanted = snapshot.placements.memory_mib[placements]

    # The snapshot has the highest job id first. One key is much quicker to sort by than three.
    order = np.argsort((place * len(STATUSES) + status) * len(jobs) - job, kind="stable")
    place, job, status, wanted = place[order], job[order], status[order], wanted[order]
    busy, before = total - free, starts(wanted)
    before_on_node = before - before[np.searchsorted(place, place)]
    given = np.clip(busy[place] - before_on_node, 0, wanted)
    unclaimed = busy - np.bincount(place, given, len(nodes)).astype(np.int64)

    is_given = given > 0
    parts = [(nodes[place[is_given]], status[is_given], given[is_given])]
    for statuses, amounts in (
        (np.full(len(nodes), Status.OTHERS.code), unclaimed),
        (np.full(len(nodes), Status.RESERVED.code), reserved),
        (idle.status[nodes], free - reserved),
    ):
        some = np.flatnonzero(amounts > 0)
        parts.append((nodes[some], statuses[some], amounts[some]))
    node, status, amount = map(np.concatenate, zip(*parts, strict=True))
    no_gpus = np.empty(0, np.int64)
    return Segments(node, status, amount, no_gpus, np.arange(is_given.sum()), job[is_given])
