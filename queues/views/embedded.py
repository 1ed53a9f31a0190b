"""A short list of jobs on the page of a node, a partition or a reservation."""

from typing import Any

from django.db.models import Q
from django.http import HttpRequest

from queues import search, summaries
from queues.jobs import columns, listing
from queues.jobs.paging import Selection
from queues.models import Cluster
from queues.visibility import visible_jobs

_ROWS = 20


def job_table(
    request: HttpRequest, cluster: Cluster, which: Q, *, with_ended: bool = True, **filters: str
) -> dict[str, Any]:
    """`filters` select the same jobs in the full list."""
    visible = visible_jobs(request.user).filter(cluster=cluster)
    jobs = visible.filter(which)
    found, rows = listing.folded(Selection.of(jobs, with_ended=with_ended), visible, per_page=_ROWS)
    return {
        "rows": rows,
        "columns": [column for column in columns.usual() if column.key not in filters],
        "has_more": found.has_next,
        "queue": summaries.last_queue(jobs, [cluster]),
        "all_jobs_url": search.job_list_url(cluster=cluster.name, **filters),
    }
