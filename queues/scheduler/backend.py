"""The boundary between Nodeglass and a batch system."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, Protocol, TypeVar

from queues.scheduler.records import (
    ActionType,
    AllocationRecord,
    AssociationRecord,
    CallRecord,
    ClusterRecord,
    DiagnosticsRecord,
    FileChunk,
    FoundJob,
    IdentityRecord,
    JobDetailsRecord,
    JobRecord,
    LicenseRecord,
    NodeRecord,
    PartitionRecord,
    PlacementRecord,
    QosRecord,
    ReservationRecord,
    Submission,
    SubmitResult,
    SwitchRecord,
    UnixUserRecord,
    UsageRecord,
)

Record = TypeVar("Record")
Raw = TypeVar("Raw")


class BackendError(Exception):
    """A call failed. The message is written for the person who will read it on a page."""


class Unreachable(BackendError):
    """The cluster or its controller does not answer, so other calls would fail as well."""


class NotConnected(Unreachable):
    """There was no way in, so nothing was sent."""


class Denied(BackendError):
    """The controller answers, but not this question from this user."""


class NoAccounting(BackendError):
    """The accounting database does not answer, though the controller may."""


@dataclass(frozen=True, slots=True)
class ReadResult(Generic[Record]):
    """The records of one reply, and for those that made no sense, their name or id and why."""

    records: Sequence[Record]
    unreadable: Mapping[str, str] = field(default_factory=dict)
    # Only for jobs, and only from a backend that can tell a known row without parsing it.
    digests: Sequence[int] = ()  # of each record, but for its priority
    unchanged: Mapping[int, int] = field(default_factory=dict)  # priorities, by known digest
    passed_over: int = 0  # others' jobs, which came too because Slurm could not leave them out


def read_each(
    items: Iterable[Raw], parse: Callable[[Raw], Record], name_of: Callable[[Raw], str]
) -> ReadResult[Record]:
    records, unreadable = [], {}
    for item in items:
        try:
            records.append(parse(item))
        except KeyError as error:
            unreadable[name_of(item)] = f"{error.args[0]} is missing"
        except ValueError as error:
            unreadable[name_of(item)] = str(error)
    return ReadResult(records, unreadable)


class Backend(Protocol):
    """One cluster, as one Unix user sees it.

    A failed call raises BackendError and never returns an empty answer instead. Calls may come
    from several threads and processes at once.
    """

    def connect(self, *, interactive: bool = False) -> bool:
        """Open whatever lasting connection it needs, and say whether this call opened one.

        Other calls connect by themselves, but only this one may ask for a password.
        """

    def disconnect(self) -> None: ...

    def as_user(self, user: str, private_key: str = "") -> "Backend":
        """The same cluster, where all that is done is done as this Unix user."""

    def take_calls(self) -> Sequence[CallRecord]:
        """What this process has asked since the last time, also as other users."""

    def identify(self) -> IdentityRecord:
        """Which cluster this is. It is asked before each collection and each action."""

    def describe(self) -> ClusterRecord: ...

    def clock(self) -> datetime:
        """The time there, by which its jobs are dated."""

    def unix_users(self, names: Sequence[str]) -> Sequence[UnixUserRecord]:
        """Those of them that exist."""

    def group_members(self, groups: Sequence[str]) -> Mapping[str, Sequence[str]]:
        """Those that each group lists, which leaves out whoever has it as their first."""

    def licenses(self) -> Sequence[LicenseRecord]: ...

    def diagnostics(self) -> DiagnosticsRecord: ...

    def nodes(self) -> ReadResult[NodeRecord]: ...

    def partitions(self) -> ReadResult[PartitionRecord]: ...

    def switches(self) -> ReadResult[SwitchRecord]: ...

    def reservations(self) -> ReadResult[ReservationRecord]: ...

    def jobs(self, known: Container[int] = ()) -> ReadResult[JobRecord]:
        """Every job that the controller knows, lately finished ones included.

        One whose digest is `known` may be listed as unchanged instead.
        """

    def placements(
        self, jobs: Sequence[AllocationRecord]
    ) -> Mapping[int, Sequence[PlacementRecord]]:
        """Where these running jobs are, by job id. A job in doubt is left out."""

    def allocations(self) -> tuple[ReadResult[AssociationRecord], ReadResult[QosRecord]]:
        """Like the next six, only for a cluster that has accounting."""

    def accounting_private_data(self) -> tuple[str, ...] | None:
        """None if it cannot be told."""

    def is_operator(self, user: str) -> bool:
        """Or an administrator. PrivateData hides nothing from either."""

    def usage(self, job_ids: Sequence[int]) -> Sequence[UsageRecord]: ...

    def history(self, start: datetime, end: datetime, user: str | None) -> ReadResult[JobRecord]:
        """The jobs of this user, or of all, that ended in this time. Each requeue ended one."""

    def recall(self, job_ids: Sequence[int]) -> ReadResult[JobRecord]:
        """The ended jobs that have had these ids, and perhaps their siblings."""

    def report(self, job_id: int, submitted_at: datetime) -> JobDetailsRecord | None: ...

    def submit(self, submission: Submission) -> SubmitResult:
        """Send a job, once. Raises only if it was certainly not sent."""

    def find(self, name: str, *, since: datetime, in_accounting: bool) -> FoundJob | None:
        """Our latest job of this name. None means that every place asked has answered."""

    def cancel(self, job_id: int, name: str) -> None:
        """Cancel our job of this id, unless it has ended or the id is now another job's."""

    def queued(self, job_id: int) -> Sequence[JobRecord]:
        """The controller's records of this id now, with all parts if the id is that of a whole."""

    def act(self, verb: ActionType, target: str, reason: str = "", state: str = "") -> str:
        """Acts on a node, a job, or all of an array by its bare id. Returns what Slurm said.

        With a `state` of PENDING, RUNNING or SUSPENDED, a cancel reaches only jobs in that state,
        and a requeue only those that have not ended. Slurm may pass over the others in silence.
        After Unreachable it may have happened all the same. Any other error is a refusal, though
        perhaps for only some of an array's tasks.
        """

    def read_file(self, path: str, max_bytes: int, start: int | None = None) -> FileChunk | None:
        """A piece of a file on the cluster, by default its end. None if there is no such file."""
