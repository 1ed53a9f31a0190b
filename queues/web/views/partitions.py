from collections.abc import Sequence
from typing import Any

from django.http import HttpRequest, HttpResponse

from queues.access.permissions import Access
from queues.access.visibility import visible_partitions
from queues.capacity import occupancy, summaries
from queues.capacity.occupancy import NodeView
from queues.collector.freshness import freshness
from queues.jobs.filters import JobFilter
from queues.jobs.job_list import JobList
from queues.models import Partition
from queues.web.views.embedded import job_table
from queues.web.views.pages import access_to, collected_page, listed, render_page


@collected_page
def partition_list(request: HttpRequest, name: str) -> HttpResponse:
    access = access_to(request, name)
    views = occupancy.node_views(access)
    context = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster, ["partitions", "nodes", "jobs"]),
        "jobs_are_private": "jobs" in access.identity.private,
        "nodes_are_private": "nodes" in access.identity.private,
        "rows": [_row(access, partition, views) for partition in visible_partitions(access)],
    }
    return render_page(request, "queues/partitions.html", context)


@collected_page
def partition_detail(request: HttpRequest, name: str, partition_name: str) -> HttpResponse:
    access = access_to(request, name)
    partition = listed(visible_partitions(access), partition_name)
    views = occupancy.node_views(access)
    members = occupancy.through(partition, access, views)
    context = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster, ["partitions", "nodes", "jobs"]),
        "partition": partition,
        "barrier": access.why_denied(partition),
        "nodes_are_private": "nodes" in access.identity.private,
        "charges": access.account_choices(partition),
        "nodes": summaries.nodes(members),
        "models": summaries.gpus_by_model(members),
        "cpus": summaries.cpus(members),
        "memory": summaries.memory_mib(members),
        "kinds": summaries.kinds(members),
        **job_table(access, with_ended=False, partition=partition.name),
    }
    return render_page(request, "queues/partition.html", context)


def _row(access: Access, partition: Partition, views: Sequence[NodeView]) -> dict[str, Any]:
    members = occupancy.through(partition, access, views)
    return {
        "partition": partition,
        "barrier": access.why_denied(partition),
        "nodes": summaries.nodes(members),
        "gpus": summaries.gpus(members),
        "cpus": summaries.cpus(members),
        "queue": JobList([access], JobFilter(partition=partition.name)).counts,
    }
