"""This module lists the viewer's jobs and the largest others beside a map."""

from collections.abc import Iterable
from html import escape
from typing import NamedTuple

import numpy as np
from django.urls import reverse
from django.utils.safestring import SafeString

from queues import formatting, units
from queues.capacity.classes import Status
from queues.capacity.details import RunningJob, Segment, running_jobs, segment_objects
from queues.capacity.segments import Segments
from queues.jobs.listing import Row
from queues.snapshot.columns import Ints, Mask, distinct
from queues.snapshot.tables import Jobs
from queues.web.formats import literal, state_tone
from queues.web.jobs import cells as job_cells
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
    """Returns the largest holders among the wanted jobs, and the lead ids of all wanted holders."""
    held_by = segments.holder_job
    rows = distinct(held_by if wanted is None else held_by[wanted[held_by]])
    firsts = np.full(len(jobs), len(held_by))
    np.minimum.at(firsts, held_by, np.arange(len(held_by)))
    firsts = firsts[rows]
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
        status = Status.MINE if is_mine and segment.status != Status.SHARED else segment.status
        end = job.deadline and f"ends by {cells.clock(job.deadline)}"
        count = [units.counted(tasks, "task")] if tasks else []
        note = ", ".join((job.user, *count, end or formatting.state_name(job.state).lower()))
        size = cells.resource.words(amount) if amount else "shares"
        href = (url := cells.job_url(job)) and f'href="{url}"'
        items.append(
            f'<li id="holder-{job.lead_id}"><a data-job="{job.lead_id}" '
            f'{href} tabindex="-1">'
            f'<i class="cell {status} {cells.colour(segment)}"></i> '
            f"{_entry(job.name, str(job.lead_id), size, escape(note))}</a></li>"
        )
    return SafeString("".join(items))


def render_own(rows: Iterable[Row], cells: CellRenderer) -> SafeString:
    items = []
    for row in rows:
        job, tasks = row.job, row.tasks
        name, url, number = str(job.pk), job.get_absolute_url(), job.display_id
        size = job_cells.gpus(job) if job.gpus else units.counted(job.cpus, "CPU")
        if tasks:
            name, number, size = f"array-{job.family}", str(job.array_job_id), f"{size} each"
            url = reverse("jobs", query={"cluster": job.cluster.name, "array": job.array_job_id})
        if job.is_stuck or (tasks and tasks.stuck_on):
            why = escape(job_cells.why_not(row))
            tone, note = "bad", f'<span class="reached">cannot start: {why}</span>'
        else:
            tone = "active" if tasks and tasks.is_running else state_tone(job.state)
            note = escape(_progress(row, cells))
        items.append(
            f'<li id="mine-{name}"><a data-job="{job.lead_id}" href="{escape(url)}">'
            f'<span class="state {tone}"></span> {_entry(job.name, number, size, note)}</a></li>'
        )
    return SafeString("".join(items))


def _progress(row: Row, cells: CellRenderer) -> str:
    job, name = row.job, formatting.state_name
    if row.tasks:
        return ", ".join(f"{count:,} {name(state).lower()}" for state, count in row.tasks.by_state)
    if job.is_waiting:
        return f"waits: {job_cells.why_not_with_term(row)}" if job.reason else "waits"
    return f"ends by {cells.clock(job.deadline)}" if job.deadline else name(job.state).lower()


def _entry(name: str, number: str, size_html: str, note_html: str) -> str:
    return (
        f'<span class="what">{literal(name)} <span class="quiet">{escape(number)}</span></span> '
        f'<span>{size_html}</span> <span class="note">{note_html}</span>'
    )
