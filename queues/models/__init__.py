from queues.models.allocations import Association, BudgetReading, Grant, Qos
from queues.models.clusters import Cluster, HistoryCoverage, SlurmCall, SourceStatus, SyncedModel
from queues.models.jobs import Job, JobDependency, Phase, Placement, SearchTerm
from queues.models.leases import Lease
from queues.models.ledger import LedgerLine
from queues.models.node_checks import NodeCheckSummary, NodeResult
from queues.models.nodes import Node, NodeEvent, Partition, Reservation, Switch
from queues.models.people import AuditEntry, Person, Role, UnixUser
from queues.models.remote_requests import Action, JobDetails, OutputChunk, RemoteRead
from queues.models.retention import Retention
from queues.models.samples import Sample

__all__ = [
    "Action",
    "Association",
    "AuditEntry",
    "BudgetReading",
    "Cluster",
    "Grant",
    "HistoryCoverage",
    "Job",
    "JobDependency",
    "JobDetails",
    "Lease",
    "LedgerLine",
    "Node",
    "NodeCheckSummary",
    "NodeEvent",
    "NodeResult",
    "OutputChunk",
    "Partition",
    "Person",
    "Phase",
    "Placement",
    "Qos",
    "RemoteRead",
    "Reservation",
    "Retention",
    "Role",
    "Sample",
    "SearchTerm",
    "SlurmCall",
    "SourceStatus",
    "Switch",
    "SyncedModel",
    "UnixUser",
]
