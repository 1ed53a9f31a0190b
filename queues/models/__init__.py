from queues.models.allocations import Association, BudgetReading, Grant, Qos
from queues.models.clusters import Call, Cluster, Collected, Coverage, Source
from queues.models.jobs import Job, Phase, Placement, Term, Wait
from queues.models.leases import Lease
from queues.models.ledger import LedgerLine
from queues.models.node_checks import NodeResult, NodeSurvey
from queues.models.nodes import Node, NodeEvent, Partition, Reservation, Switch
from queues.models.people import AuditEntry, Person, Role, UnixUser
from queues.models.remote_requests import Action, Excerpt, Lookup, Report
from queues.models.retention import Retention
from queues.models.samples import Sample

__all__ = [
    "Action",
    "Association",
    "AuditEntry",
    "BudgetReading",
    "Call",
    "Cluster",
    "Collected",
    "Coverage",
    "Excerpt",
    "Grant",
    "Job",
    "Lease",
    "LedgerLine",
    "Lookup",
    "Node",
    "NodeEvent",
    "NodeResult",
    "NodeSurvey",
    "Partition",
    "Person",
    "Phase",
    "Placement",
    "Qos",
    "Report",
    "Reservation",
    "Retention",
    "Role",
    "Sample",
    "Source",
    "Switch",
    "Term",
    "UnixUser",
    "Wait",
]
