from collections.abc import Sequence
from typing import Any

from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse

from queues import occupancy, summaries
from queues.access import Access
from queues.freshness import freshness
from queues.models import Job, Partition
from queues.occupancy import NodeView
from queues.views.pages import access_to, page, render_page
from queues.visibility import visible_jobs


@page
def partition_list(request: HttpRequest, name: str) -> HttpResponse:
    access = access_to(request, name)
    jobs = visible_jobs(request.user).filter(cluster=access.cluster)
    views = occupancy.survey(access, jobs)
    context = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster, ["partitions", "nodes", "jobs"]),
        "rows": [_row(access, partition, views, jobs) for partition in access.partitions],
    }
    return render_page(request, "queues/partitions.html", context)


def _row(
    access: Access, partition: Partition, views: Sequence[NodeView], jobs: QuerySet[Job]
) -> dict[str, Any]:
    members = [view for view in views if partition.name in view.node.partitions]
    name = partition.name
    named = (
        Q(partition=name)
        | Q(partition__startswith=f"{name},")
        | Q(partition__endswith=f",{name}")
        | Q(partition__contains=f",{name},")
    )
    return {
        "partition": partition,
        "barrier": access.barrier(partition),
        "nodes": summaries.nodes(members),
        "gpus": summaries.gpus(members),
        "cpus": summaries.cpus(members),
        "queue": summaries.queue(jobs.filter(named)),
    }
