from queues.models.allocations import Association, Qos
from queues.models.clusters import Cluster, Collected, Coverage, Source
from queues.models.errands import Action, Excerpt, Lookup, Report
from queues.models.jobs import Job, Placement
from queues.models.leases import Lease
from queues.models.nodes import Node, NodeEvent, Partition, Reservation, Switch
from queues.models.samples import Sample

__all__ = [
    "Action",
    "Association",
    "Cluster",
    "Collected",
    "Coverage",
    "Excerpt",
    "Job",
    "Lease",
    "Lookup",
    "Node",
    "NodeEvent",
    "Partition",
    "Placement",
    "Qos",
    "Report",
    "Reservation",
    "Sample",
    "Source",
    "Switch",
]
