"""The home page lists the viewer's own jobs: those in the queue, and those of the last day."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.urls import reverse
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
from queues.web.jobs.columns import default_columns

LAST_DAY = timedelta(days=1)
_ROWS, _PENDING_ROWS = 8, 3


def tables(
    viewer: Viewer, accesses: Sequence[Access], *, has_failures: bool
) -> tuple[list[dict[str, Any]], list[Failure]]:
    """Returns the tables and their failures. If any job failed, completed ones are left out."""
    since, jobs = timezone.now() - LAST_DAY, reverse("jobs")
    state, heading = ("unsuccessful", "Failed") if has_failures else ("ended", "Ended")
    lists = {
        "My jobs in the queue": (JobFilter(), "state=live"),
        f"{heading} in the last 24 hours": (
            JobFilter(state=state, ended_since=since),
            f"state={state}&since=1d",
        ),
    }
    readable = (one for one in accesses if not acting.why_denied(viewer, one.cluster))
    users = {one.cluster.pk: one.identity.user for one in readable}
    columns = [one for one in default_columns([a.cluster for a in accesses]) if one.key != "user"]
    found, failures, listed = [], [], set[int]()
    for title, (which, query) in lists.items():
        own = JobList(accesses, which, only_own=True, with_ended=bool(which.state))
        page = own.page(size=_ROWS, folded=True)
        rows = listing.rows(own, page)
        if page.has_next and not which.state:
            rows = _with_pending(accesses, rows)
        # An array with failed tasks may still be in the queue, and is then listed there.
        rows = [row for row in rows if row.job.family not in listed]
        listed.update(row.job.family for row in rows if row.tasks)
        rows, more = causes.added(rows, users)
        failures += more
        found.append(
            {
                "name": which.state or "live",
                "heading": title,
                "rows": rows,
                "columns": [one for one in columns if not which.state or one.key != "gpu_use"],
                "has_more": page.has_next,
                "url": f"{jobs}?{query}",
            }
        )
    return found, failures


def _with_pending(accesses: Sequence[Access], first: list[Row]) -> list[Row]:
    """Makes room among the first rows of the queue for jobs that cannot start, or are pending."""
    stuck, pending = (
        listing.rows(jobs, jobs.page(size=_PENDING_ROWS, folded=True))
        for jobs in (
            JobList(accesses, JobFilter(state=state), only_own=True, with_ended=False)
            for state in ("stuck", "waiting")
        )
    )
    # An array has one row, whichever of its jobs stands for it.
    rows = (*stuck, *first[: _ROWS - len(pending)], *pending)
    return list({row.job.family if row.tasks else -row.job.pk: row for row in rows}.values())
