"""The page of a node, a partition or a reservation ends with a short list of its jobs."""

from typing import Any

from queues.access.permissions import Access
from queues.jobs import listing
from queues.jobs.filters import JobFilter
from queues.jobs.job_list import JobList
from queues.web import search
from queues.web.jobs.columns import default_columns

_ROWS = 20


def job_table(access: Access, *, with_ended: bool = True, **filters: Any) -> dict[str, Any]:
    """Returns the context of parts/embedded_jobs.html. `filters` are fields of JobFilter."""
    jobs, cluster = JobList([access], JobFilter(**filters), with_ended=with_ended), access.cluster
    page = jobs.page(size=_ROWS, folded=True)
    return {
        "rows": listing.rows(jobs, page),
        "columns": [column for column in default_columns([cluster]) if column.key not in filters],
        "jobs_are_private": "jobs" in access.identity.private,
        "has_more": page.has_next,
        "queue": jobs.counts,
        "all_jobs_url": search.job_list_url(cluster=cluster.name, **filters),
    }
