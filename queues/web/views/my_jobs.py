"""The home page lists the viewer's own jobs: those in the queue, and those of the last day."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from django.utils import timezone

from queues.access import acting
from queues.access.identities import Viewer
from queues.access.permissions import Access
from queues.jobs import listing
from queues.jobs.failures import Failure
from queues.jobs.filters import JobFilter
from queues.jobs.job_list import JobList
from queues.jobs.listing import Row
from queues.web.jobs import causes
from queues.web.jobs.columns import Column, default_columns

LAST_DAY = timedelta(days=1)
_ROWS, _PENDING_ROWS = 8, 3


class Table(NamedTuple):
    name: str
    heading: str
    rows: list[Row]
    columns: list[Column]
    has_more: bool
    query: str  # of the job list that shows them all


def tables(
    viewer: Viewer, accesses: Sequence[Access], *, has_failures: bool
) -> tuple[list[Table], list[Failure]]:
    """Returns the tables and their failures. If any job failed, completed ones are left out."""
    state, heading = ("unsuccessful", "Failed") if has_failures else ("ended", "Ended")
    queued, has_more_queued = _first_rows(accesses, JobFilter(), _ROWS)
    if has_more_queued:
        queued = _with_pending(accesses, queued)
    last_day = JobFilter(state=state, ended_since=timezone.now() - LAST_DAY)
    ended, has_more_ended = _first_rows(accesses, last_day, _ROWS, with_ended=True)
    # An array with failed tasks may still be in the queue, and is then listed there.
    arrays = {row.job.family for row in queued if row.tasks}
    ended = [row for row in ended if row.job.family not in arrays]

    readable = (one for one in accesses if not acting.why_denied(viewer, one.cluster))
    users = {one.cluster.pk: one.identity.user for one in readable}
    rows, failures = causes.added([*queued, *ended], users)
    columns = [one for one in default_columns([a.cluster for a in accesses]) if one.key != "user"]
    return [
        Table(
            name="live",
            heading="My jobs in the queue",
            rows=rows[: len(queued)],
            columns=columns,
            has_more=has_more_queued,
            query="state=live",
        ),
        Table(
            name=state,
            heading=f"{heading} in the last 24 hours",
            rows=rows[len(queued) :],
            columns=[one for one in columns if one.key != "gpu_use"],
            has_more=has_more_ended,
            query=f"state={state}&since=1d",
        ),
    ], failures


def _first_rows(
    accesses: Sequence[Access], which: JobFilter, count: int, *, with_ended: bool = False
) -> tuple[list[Row], bool]:
    """Returns the first rows of the viewer's own jobs, and whether more follow."""
    jobs = JobList(accesses, which, only_own=True, with_ended=with_ended)
    page = jobs.page(size=count, folded=True)
    return listing.rows(jobs, page), page.has_next


def _with_pending(accesses: Sequence[Access], first: list[Row]) -> list[Row]:
    """Makes room among the first rows of the queue for jobs that cannot start, or are pending."""
    stuck, _ = _first_rows(accesses, JobFilter(state="stuck"), _PENDING_ROWS)
    pending, _ = _first_rows(accesses, JobFilter(state="waiting"), _PENDING_ROWS)
    # An array has one row, whichever of its jobs stands for it.
    rows = (*stuck, *first[: _ROWS - len(pending)], *pending)
    return list({row.job.family if row.tasks else -row.job.pk: row for row in rows}.values())
