"""This module notes the nodes of jobs that ran on several, and that Nodeglass never saw placed."""

from collections.abc import Iterable

from queues.db import bulk
from queues.models import Cluster, JobNode
from queues.scheduler import hostlist
from queues.scheduler.records import JobRecord


def store(cluster: Cluster, records: Iterable[JobRecord]) -> None:
    """Call it once the records are stored."""
    if not (ids := [job.job_id for job in records if job.ended_at and job.node_count > 1]):
        return
    unplaced = cluster.jobs.filter(job_id__in=ids, node_count__gt=1, placements=None, nodes=None)
    rows = (
        {"job_id": pk, "node": node}
        for pk, nodelist in list(unplaced.exclude(ended_at=None).values_list("pk", "nodelist"))
        for node in hostlist.expand(nodelist)
    )
    for batch in bulk.batches(rows, 5000):
        bulk.insert(JobNode, batch)
