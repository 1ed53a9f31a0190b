"""These views list a cluster's partitions and show one partition."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from queues.access.visibility import visible_partitions
from queues.capacity import totals
from queues.capacity.classes import Resource
from queues.capacity.occupancy import Occupancy
from queues.collector.freshness import freshness
from queues.jobs.filters import JobFilter
from queues.jobs.job_list import JobList
from queues.models import Partition
from queues.web.views.embedded import job_table
from queues.web.views.pages import access_to, collected_page, find_or_404, render_page


@collected_page
def partition_list(request: HttpRequest, name: str) -> HttpResponse:
    access = access_to(request, name)
    occupancy = Occupancy.of(access)
    context = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster, ["partitions", "nodes", "jobs"]),
        "jobs_are_private": "jobs" in access.identity.private,
        "nodes_are_private": "nodes" in access.identity.private,
        "rows": [_row(occupancy, partition) for partition in visible_partitions(access)],
    }
    return render_page(request, "queues/partitions.html", context)


@collected_page
def partition_detail(request: HttpRequest, name: str, partition_name: str) -> HttpResponse:
    access = access_to(request, name)
    partition = find_or_404(visible_partitions(access), partition_name)
    members = Occupancy.of(access).through(partition)
    context = {
        "cluster": access.cluster,
        "freshness": freshness(access.cluster, ["partitions", "nodes", "jobs"]),
        "partition": partition,
        "barrier": access.why_denied(partition),
        "nodes_are_private": "nodes" in access.identity.private,
        "charges": access.account_choices(partition),
        "capacity": totals.capacity(members),
        "kinds": totals.by_hardware(members),
        **job_table(access, with_ended=False, partition=partition.name),
    }
    return render_page(request, "queues/partition.html", context)


def _row(occupancy: Occupancy, partition: Partition) -> dict[str, Any]:
    access, members = occupancy.access, occupancy.through(partition)
    return {
        "partition": partition,
        "barrier": access.why_denied(partition),
        "nodes": totals.nodes(members),
        "gpus": totals.by_class(members, Resource.GPU),
        "cpus": totals.by_class(members, Resource.CPU),
        "queue": JobList([access], JobFilter(partition=partition.name)).counts,
    }
