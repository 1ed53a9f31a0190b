"""What a backend returns.

Unknown is None, unlimited is UNLIMITED, and zero is zero. Times are aware and in UTC.
"""

from queues.scheduler.records.actions import (
    JOB_VERBS,
    NODE_VERBS,
    FilePiece,
    Outcome,
    Receipt,
    Sighting,
    StagedFile,
    Submission,
    Verb,
)
from queues.scheduler.records.clusters import (
    PRIVATE_KINDS,
    UNTOLD_UID,
    CallRecord,
    ClusterRecord,
    DiagnosticsRecord,
    IdentityRecord,
    LicenseRecord,
    PolicyRecord,
    SchedulingRecord,
    UnixUserRecord,
    Untold,
    Weights,
)
from queues.scheduler.records.jobs import (
    AllocationRecord,
    JobRecord,
    PlacementRecord,
    ReportRecord,
    ShapeRecord,
    StepRecord,
    UsageRecord,
)
from queues.scheduler.records.limits import UNLIMITED, AssociationRecord, LimitRecord, QosRecord
from queues.scheduler.records.nodes import (
    GpuRecord,
    NodeRecord,
    PartitionRecord,
    ReservationRecord,
    SwitchRecord,
)

__all__ = [
    "JOB_VERBS",
    "NODE_VERBS",
    "PRIVATE_KINDS",
    "UNLIMITED",
    "UNTOLD_UID",
    "AllocationRecord",
    "AssociationRecord",
    "CallRecord",
    "ClusterRecord",
    "DiagnosticsRecord",
    "FilePiece",
    "GpuRecord",
    "IdentityRecord",
    "JobRecord",
    "LicenseRecord",
    "LimitRecord",
    "NodeRecord",
    "Outcome",
    "PartitionRecord",
    "PlacementRecord",
    "PolicyRecord",
    "QosRecord",
    "Receipt",
    "ReportRecord",
    "ReservationRecord",
    "SchedulingRecord",
    "ShapeRecord",
    "Sighting",
    "StagedFile",
    "StepRecord",
    "Submission",
    "SwitchRecord",
    "UnixUserRecord",
    "Untold",
    "UsageRecord",
    "Verb",
    "Weights",
]
