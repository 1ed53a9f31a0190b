"""These operations read clusters and their nodes, partitions, reservations and allocations."""

from dataclasses import asdict
from datetime import datetime
from functools import partial
from typing import Annotated

from django.http import Http404, HttpRequest
from ninja import Query, Router
from typing_extensions import TypedDict

from portal.api.validation import (
    Page,
    Paging,
    form_parameters,
    paginate,
    read_only,
    responses,
    validate,
)
from queues import models
from queues.access import acting, visibility
from queues.access.identities import identity
from queues.access.permissions import Access
from queues.capacity import totals
from queues.capacity.details import node_details
from queues.capacity.occupancy import Occupancy
from queues.collector.freshness import freshness
from queues.jobs.job_list import JobList
from queues.limits import budgets
from queues.schema import cluster_json
from queues.schema.fields import Description, Json
from queues.web.maps.options import NodeFilter
from queues.web.maps.rewind import MomentForm
from queues.web.views.pages import access_to

router = Router(tags=["Clusters"])

_NODE_FILTERS = {
    "partition": "A partition that it is in",
    "feature": "A feature that it has",
    "state": "A class that some of its GPUs, or else its CPUs, are in",
    "user": "Someone who has a job on it",
    "account": "An account that has a job on it",
    "nodes": "A list like n[01-04], or a prefix like n*",
}
_AT = form_parameters(MomentForm, at="A past moment, in ISO 8601. Without an offset it is UTC")


class Cluster(TypedDict):
    name: str
    slurm_version: str | None
    is_simulated: bool
    read_at: datetime | None
    is_stale: bool
    user: Annotated[str | None, Description("Your Unix user there")]
    obstacle: Annotated[str | None, Description("Why you cannot submit or cancel there")]
    nodes: dict[str, int]
    gpus: Annotated[dict[str, dict[str, int]], Description("By model, then by class")]
    cpus: Annotated[dict[str, int], Description("By class")]
    memory_mib: Annotated[dict[str, int], Description("By class")]
    jobs: Annotated[dict[str, int], Description("Running and pending, with each task of an array")]


def _cluster(request: HttpRequest, cluster: models.Cluster) -> Cluster:
    access = Access(cluster, identity(request.user, cluster))
    state, capacity = freshness(cluster), totals.cluster_capacity(access)
    return {
        "name": cluster.name,
        "slurm_version": cluster.version or None,
        "is_simulated": cluster.settings.simulated,
        "read_at": state.read_at,
        "is_stale": state.is_stale or state.read_at is None,
        "user": access.identity.user or None,
        "obstacle": acting.why_denied(request.user, cluster) or None,
        "nodes": asdict(capacity.nodes),
        "gpus": {model: cluster_json.classes(gpus.counts) for model, gpus in capacity.models},
        "cpus": cluster_json.classes(capacity.cpus.counts),
        "memory_mib": cluster_json.classes(capacity.memory.counts),
        "jobs": JobList([access]).counts,
    }


@router.get("/clusters", response=responses(Page[Cluster]))
@read_only()
def list_clusters(request: HttpRequest, paging: Query[Paging]) -> Json:
    clusters = list(visibility.visible_clusters(request.user))
    return paginate(request, paging, clusters, partial(_cluster, request))


@router.get("/clusters/{cluster}", response=responses(Cluster))
@read_only()
def get_cluster(request: HttpRequest, cluster: str) -> Json:
    return _cluster(request, access_to(request, cluster).cluster)


def _access_at(request: HttpRequest, cluster: str) -> Access:
    access = access_to(request, cluster)
    validate(when := MomentForm(request.GET))
    return access.at(when.moment)


@router.get(
    "/clusters/{cluster}/nodes",
    response=responses(Page[cluster_json.Node]),
    openapi_extra={
        "parameters": form_parameters(NodeFilter, **_NODE_FILTERS)["parameters"] + _AT["parameters"]
    },
)
@read_only(*_NODE_FILTERS, "at")
def list_nodes(request: HttpRequest, cluster: str, paging: Query[Paging]) -> Json:
    occupancy = Occupancy.of(_access_at(request, cluster))
    validate(options := NodeFilter(request.GET, occupancy))
    page = paginate(request, paging, options.matching(occupancy).rows.tolist(), lambda row: row)
    return {
        **page,
        "items": list(map(cluster_json.node, node_details(occupancy.at(page["items"])))),
    }


@router.get(
    "/clusters/{cluster}/nodes/{node}", response=responses(cluster_json.Node), openapi_extra=_AT
)
@read_only("at")
def get_node(request: HttpRequest, cluster: str, node: str) -> Json:
    for detail in node_details(Occupancy.of(_access_at(request, cluster)).named([node])):
        return cluster_json.node(detail)
    raise Http404


@router.get("/clusters/{cluster}/partitions", response=responses(Page[cluster_json.Partition]))
@read_only()
def list_partitions(request: HttpRequest, cluster: str, paging: Query[Paging]) -> Json:
    partitions = visibility.visible_partitions(access_to(request, cluster))
    return paginate(request, paging, partitions, cluster_json.partition)


@router.get("/clusters/{cluster}/reservations", response=responses(Page[cluster_json.Reservation]))
@read_only()
def list_reservations(request: HttpRequest, cluster: str, paging: Query[Paging]) -> Json:
    reservations = visibility.visible_reservations(access_to(request, cluster))
    return paginate(request, paging, reservations, cluster_json.reservation)


@router.get(
    "/clusters/{cluster}/allocations",
    response=responses(Page[cluster_json.Association | cluster_json.Qos]),
)
@read_only("account", "user")
def list_allocations(
    request: HttpRequest, cluster: str, paging: Query[Paging], account: str = "", user: str = ""
) -> Json:
    """Lists associations and QOS with their limits. A filter leaves out the QOS."""
    access = access_to(request, cluster)
    typed = {"account__iexact": account, "user__iexact": user}
    wanted = {lookup: text.replace("\0", " ") for lookup, text in typed.items() if text}
    associations = visibility.visible_associations(access).filter(**wanted)
    rows = [*associations, *(() if wanted else visibility.visible_qos(access))]
    shown = visibility.visible_holders(access)
    return paginate(
        request,
        paging,
        rows,
        lambda row: (
            cluster_json.qos(row, shown)
            if isinstance(row, models.Qos)
            else cluster_json.association(row)
        ),
    )


@router.get("/clusters/{cluster}/budgets", response=responses(Page[cluster_json.Budget]))
@read_only()
def list_budgets(request: HttpRequest, cluster: str, paging: Query[Paging]) -> Json:
    """Lists the budgets that come from Slurm's GrpTRESMins and from grants."""
    return paginate(
        request, paging, list(budgets.visible(access_to(request, cluster))), cluster_json.budget
    )
