"""This module lists the largest jobs of a map beside it."""

from collections.abc import Iterable
from html import escape
from typing import NamedTuple

import numpy as np
from django.utils.safestring import SafeString

from queues import formatting, units
from queues.capacity.classes import Use
from queues.capacity.details import RunningJob, Segment, running_jobs, segment_objects
from queues.capacity.segments import Segments
from queues.snapshot.columns import Ints, Mask
from queues.snapshot.tables import Jobs
from queues.web.formats import literal
from queues.web.maps.cells import CellRenderer


class Holder(NamedTuple):
    """A holder is a job, or all the tasks of an array, with what it holds of the map."""

    job: RunningJob  # Of an array, this is the task that ends last, or one with no known end.
    amount: int
    tasks: int  # It is 0 unless the job is an array.
    segment: Segment  # This is one of that job's, and its marker in the list looks like it.


def largest(
    jobs: Jobs, segments: Segments, wanted: Mask | None, most: int
) -> tuple[list[Holder], Ints]:
    """Returns the largest of the wanted holders, and the lead ids of all of them."""
    held_by = segments.holder_job
    rows, firsts = np.unique(held_by, return_index=True)
    if wanted is not None:
        rows, firsts = rows[wanted[rows]], firsts[wanted[rows]]
    lead_ids, lead = np.unique(jobs.lead_id[rows], return_inverse=True)
    amounts = np.bincount(lead, np.bincount(held_by, segments.holder_amount)[rows])
    top = np.argsort(-amounts, kind="stable")[:most]
    tasks = np.flatnonzero(np.isin(lead, top))
    ends_s = np.nan_to_num(jobs.ends_by_s[rows[tasks]], nan=np.inf)
    tasks = tasks[np.lexsort((firsts[tasks], -ends_s, lead[tasks]))]
    last = tasks[np.searchsorted(lead[tasks], top)]
    holders = map(
        Holder,
        running_jobs(jobs, rows[last]),
        map(round, amounts[top].tolist()),
        np.where(jobs.array_job_id[rows[last]] > 0, np.bincount(lead)[top], 0).tolist(),
        segment_objects(jobs, segments, segments.holder_segment[firsts[last]]),
    )
    return list(holders), lead_ids


def render(holders: Iterable[Holder], cells: CellRenderer, user: str) -> SafeString:
    items = []
    for job, amount, tasks, segment in holders:
        # Holders are cached for all viewers, so they do not know the class "mine".
        is_mine = any(one.user == user and one.state != "SUSPENDED" for one in segment.jobs)
        use = Use.MINE if is_mine and segment.use != Use.SHARED else segment.use
        end = job.deadline and f"ends by {cells.clock(job.deadline)}"
        count = [units.counted(tasks, "task")] if tasks else []
        note = ", ".join((job.user, *count, end or formatting.state_name(job.state).lower()))
        items.append(
            f'<li id="holder-{job.lead_id}"><a data-job="{job.lead_id}" '
            f'href="{cells.job_url(job)}" tabindex="-1">'
            f'<i class="cell {use} {cells.colour(segment)}"></i> <span class="what">'
            f'{literal(job.name)} <span class="quiet">{job.lead_id}</span></span> '
            f"<span>{cells.resource.words(amount) if amount else 'shares'}</span> "
            f'<span class="note">{escape(note)}</span></a></li>'
        )
    return SafeString("".join(items))
