from queues.models.allocations import Association, BudgetReading, Grant, Qos
from queues.models.clusters import Cluster, HistoryCoverage, SlurmCall, SourceStatus, SyncedModel
from queues.models.jobs import (
    Job,
    JobDependency,
    JobNode,
    Phase,
    Placement,
    PriorityReading,
    SearchTerm,
)
from queues.models.leases import Lease
from queues.models.ledger import LedgerLine, Split
from queues.models.node_checks import NodeCheckSummary, NodeResult
from queues.models.nodes import Node, NodeEvent, Partition, Reservation, Switch
from queues.models.past import AccountingEvent, Recording, SuspectNode
from queues.models.people import AuditEntry, Person, Role, UnixUser
from queues.models.remote_requests import Action, Diagnosis, FileRequest, JobDetails, WillRunTest
from queues.models.retention import Retention
from queues.models.samples import CapacityDay, Sample
from queues.models.usage import JobMessage, JobUsage, NodeUsage, SstatSample, UsageSeries
