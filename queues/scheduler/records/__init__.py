"""Backends return these frozen records.

Unknown is None, unlimited is UNLIMITED, and zero is zero. Times are aware and in UTC.
"""

from queues.scheduler.records.actions import (
    JOB_VERBS,
    NODE_VERBS,
    ActionType,
    FileChunk,
    Outcome,
    StagedFile,
    Submission,
    SubmitResult,
)
from queues.scheduler.records.clusters import (
    PRIVATE_KINDS,
    UNKNOWN_UID,
    CallRecord,
    ClusterRecord,
    DiagnosticsRecord,
    IdentityRecord,
    LicenseRecord,
    PolicyRecord,
    SchedulingRecord,
    TokenRecord,
    UnixUserRecord,
    Unreported,
    Weights,
)
from queues.scheduler.records.jobs import (
    AllocationRecord,
    JobDetailsRecord,
    JobRecord,
    PlacementRecord,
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
