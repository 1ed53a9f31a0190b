from queues.models.allocations import Association, Qos
from queues.models.clusters import Cluster, Collected, Source
from queues.models.jobs import Job, Placement
from queues.models.leases import Lease
from queues.models.nodes import Node, Partition, Reservation

__all__ = [
    "Association",
    "Cluster",
    "Collected",
    "Job",
    "Lease",
    "Node",
    "Partition",
    "Placement",
    "Qos",
    "Reservation",
    "Source",
]
