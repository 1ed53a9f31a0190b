"""This module finds the largest jobs on a map, which are listed beside it."""

from dataclasses import dataclass

import numpy as np

from queues.capacity.classes import Use
from queues.capacity.details import RunningJob, Segment, running_jobs, segment_objects
from queues.capacity.segments import Segments
from queues.snapshot.columns import Ints
from queues.snapshot.tables import Jobs


@dataclass(frozen=True, slots=True)
class Holder:
    """A holder is a job, or all the tasks of an array, with what it holds of the map."""

    job: RunningJob  # Of an array, this is the task that ends last.
    amount: int
    tasks: int  # It is 0 unless the job is an array.
    first: Segment  # Its marker in the list looks like this, the first of its cells.

    def use(self, user: str) -> Use:
        """Holders are cached for all viewers, so only this knows whether one is the viewer's."""
        if self.first.use not in (Use.MINE, Use.OTHERS):
            return self.first.use
        is_mine = any(job.user == user and job.state != "SUSPENDED" for job in self.first.jobs)
        return Use.MINE if is_mine else Use.OTHERS


def largest(jobs: Jobs, segments: Segments, entries: Ints, most: int) -> tuple[list[Holder], Ints]:
    """Returns the largest holders, and the lead ids of all holders.

    `entries` index the segments' holder arrays, in the order in which the map draws them.
    """
    held_by = segments.holder_job[entries]
    first_entry = np.full(len(jobs), len(entries))
    np.minimum.at(first_entry, held_by, np.arange(len(entries)))
    firsts = np.sort(first_entry[first_entry < len(entries)])
    rows = held_by[firsts]  # Each job is here once.
    lead_ids, leaders, lead = np.unique(jobs.lead_id[rows], return_index=True, return_inverse=True)
    amounts = np.bincount(lead, np.bincount(held_by, segments.holder_amount[entries])[rows])
    top = np.argsort(-amounts, kind="stable")[:most]

    tasks = np.flatnonzero(np.isin(lead, top))
    tasks = tasks[np.lexsort((-jobs.ends_by_s[rows[tasks]], lead[tasks]))]
    last = rows[tasks[np.searchsorted(lead[tasks], top)]]
    counts = np.where(jobs.array_job_id[last] > 0, np.bincount(lead)[top], 0)
    cells = segment_objects(jobs, segments, segments.holder_segment[entries[firsts[leaders[top]]]])
    sizes = map(round, amounts[top].tolist())
    return list(map(Holder, running_jobs(jobs, last), sizes, counts.tolist(), cells)), lead_ids
