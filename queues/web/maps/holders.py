"""This module finds the largest jobs on a map, which are listed beside it."""

from dataclasses import dataclass

import numpy as np

from queues.capacity.classes import Use
from queues.capacity.details import RunningJob, Segment, running_jobs
from queues.capacity.segments import Segments
from queues.snapshot.columns import Ints
from queues.snapshot.tables import Jobs


@dataclass(frozen=True, slots=True)
class Holder:
    """A holder is a job, or all the tasks of an array, with what it holds of the map."""

    job: RunningJob  # Of an array, this is the task that ends last.
    amount: int
    tasks: int | None  # It is None unless the job is an array.
    first_jobs: tuple[RunningJob, ...]  # These hold its first cell, which its marker copies.
    is_shared: bool

    def first_segment(self, user: str) -> Segment:
        """Holders are cached for all viewers, so the class is decided only here."""
        users = {job.user for job in self.first_jobs if job.state != "SUSPENDED"}
        use = Use.MINE if user in users else Use.OTHERS if users else Use.SUSPENDED
        return Segment(Use.SHARED if self.is_shared else use, jobs=self.first_jobs)


def largest(jobs: Jobs, segments: Segments, entries: Ints, most: int) -> tuple[list[Holder], Ints]:
    """Returns the largest holders, and the lead ids of all holders.

    `entries` index the segments' holder arrays, in the order in which the map draws them.
    """
    rows = segments.holder_job[entries]
    lead_ids, firsts, lead = np.unique(jobs.lead_id[rows], return_index=True, return_inverse=True)
    amounts = np.bincount(lead, segments.holder_amount[entries])
    holders = []
    for index in np.argsort(-amounts, kind="stable")[:most].tolist():
        tasks = rows[lead == index]
        ends_s = jobs.ends_by_s[tasks]
        last = tasks[0 if np.isnan(ends_s[0]) else np.nanargmax(ends_s)]
        segment = segments.holder_segment[entries[firsts[index]]]
        sharing = slice(*np.searchsorted(segments.holder_segment, [segment, segment + 1]))
        job, *first_jobs = running_jobs(jobs, np.append(last, segments.holder_job[sharing]))
        count = len(set(tasks.tolist())) if jobs.array_job_id[last] > 0 else None
        is_shared = segments.use[segment] == Use.SHARED.code
        holders.append(Holder(job, round(amounts[index]), count, tuple(first_jobs), is_shared))
    return holders, lead_ids
