"""A short list of jobs on the page of a node, a partition or a reservation."""

from typing import Any

from django.db.models import Q

from queues.access.permissions import Access
from queues.access.visibility import jobs_on
from queues.capacity import summaries
from queues.jobs import listing
from queues.jobs.forms import usual_columns
from queues.jobs.paging import Selection
from queues.web import search

_ROWS = 20


def job_table(
    access: Access, which: Q, *, with_ended: bool = True, **filters: str
) -> dict[str, Any]:
    """`filters` select the same jobs in the full list."""
    visible, cluster = jobs_on(access), access.cluster
    jobs = Selection.of(visible.filter(which), [cluster], with_ended=with_ended)
    found, rows = listing.folded(jobs, visible, per_page=_ROWS)
    return {
        "rows": rows,
        "columns": [column for column in usual_columns([cluster]) if column.key not in filters],
        "jobs_are_private": "jobs" in access.identity.private,
        "has_more": found.has_next,
        "queue": summaries.queue(jobs.queue),
        "all_jobs_url": search.job_list_url(cluster=cluster.name, **filters),
    }
