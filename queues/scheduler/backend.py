"""Every backend implements this protocol, and reports failures with these exceptions."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, Protocol, TypeVar

from queues.scheduler.actions import ActionType
from queues.scheduler.events import EventRecord
from queues.scheduler.files import FileSystem
from queues.scheduler.records import (
    AllocationRecord,
    AssociationRecord,
    CallRecord,
    ClusterRecord,
    DiagnosticsRecord,
    IdentityRecord,
    JobDetailsRecord,
    JobRecord,
    LicenseRecord,
    NodeRecord,
    PartitionRecord,
    PlacementRecord,
    PriorityRecord,
    QosRecord,
    ReservationRecord,
    SwitchRecord,
    TokenRecord,
    UnixUserRecord,
)
from queues.scheduler.scripts import JobScriptRecord, SbatchCall
from queues.scheduler.submissions import Submission, SubmitResult, WillRunRecord
from queues.scheduler.usage import NodeLoadRecord, NodeSample, SstatRecord, UsageRecord

Record = TypeVar("Record")
Raw = TypeVar("Raw")


class BackendError(Exception):
    """A call failed. The message is written for the person who will read it on a page."""


class Unreachable(BackendError):
    """The cluster or its controller does not answer, so other calls would fail as well."""


class NotConnected(Unreachable):
    """No connection could be made, so nothing was sent."""


class Denied(BackendError):
    """The controller answers, but not this question from this user."""


class NoAccounting(BackendError):
    """The accounting database does not answer, though the controller may."""


@dataclass(frozen=True, slots=True)
class ReadResult(Generic[Record]):
    """A result holds a reply's records and, by name or id, why any others could not be read."""

    records: Sequence[Record]
    unreadable: Mapping[str, str] = field(default_factory=dict)
    # The next two are set only for jobs, by a backend that can tell a known row without parsing it.
    digests: Sequence[int] = ()  # one for each record, leaving out its priority
    unchanged: Mapping[int, int] = field(default_factory=dict)  # priorities, by known digest
    passed_over: int = 0  # others' jobs, which came too because Slurm could not leave them out
    # This is set only for nodes, by name. It changes all the time, unlike their records.
    loads: Mapping[str, NodeLoadRecord] = field(default_factory=dict)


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


class Backend(FileSystem, Protocol):
    """A backend is one cluster, as one Unix user sees it.

    A failed call raises BackendError and never returns an empty answer instead. Calls may come
    from several threads and processes at once. The methods with a body, which come last, are
    optional: a backend that lacks the feature inherits them.
    """

    def as_user(self, user: str, private_key: str = "") -> "Backend":
        """Returns a backend for the same cluster that does everything as this Unix user."""

    def identify(self) -> IdentityRecord:
        """Says which cluster this is. It is called before each collection and each action."""

    def describe(self) -> ClusterRecord: ...

    def clock(self) -> datetime:
        """Returns the cluster's current time, by which its jobs are dated."""

    def unix_users(self, names: Sequence[str]) -> Sequence[UnixUserRecord]:
        """Returns a record for each of these users who exists."""

    def nodes(self) -> ReadResult[NodeRecord]: ...

    def partitions(self) -> ReadResult[PartitionRecord]: ...

    def reservations(self) -> ReadResult[ReservationRecord]: ...

    def jobs(self, known: Container[int] = ()) -> ReadResult[JobRecord]:
        """Returns every job that the controller knows, recently finished ones included.

        A job whose digest is in `known` may be listed as unchanged instead.
        """

    def placements(
        self, jobs: Sequence[AllocationRecord]
    ) -> Mapping[int, Sequence[PlacementRecord]]:
        """Returns what these running jobs hold on each node, by job id, unless it is in doubt."""

    def allocations(self) -> tuple[ReadResult[AssociationRecord], ReadResult[QosRecord]]:
        """Returns associations and QOS. Like `history` and `job_details`, it needs accounting."""

    def history(self, start: datetime, end: datetime, user: str | None) -> ReadResult[JobRecord]:
        """Returns the jobs of this user, or of all, that ended or were requeued in this period."""

    def recall(self, job_ids: Sequence[int]) -> ReadResult[JobRecord]:
        """Returns the ended jobs that have had these ids, and perhaps others of their arrays."""

    def job_details(self, job_id: int, submitted_at: datetime) -> JobDetailsRecord | None: ...

    def submit(self, submission: Submission) -> SubmitResult:
        """Sends a job, once. It raises only if the job was certainly not sent."""

    def submit_script(self, call: SbatchCall) -> SubmitResult:
        """Works like `submit`, for a person's own script and with their login's environment."""

    def job_script(
        self, job_id: int, display_id: str, submitted_at: datetime, *, in_accounting: bool
    ) -> JobScriptRecord:
        """Returns the script and command line of one of our jobs, as far as Slurm has kept them."""

    def will_run(
        self, script: str, flags: Sequence[str], utc_offset_s: int | None
    ) -> WillRunRecord:
        """Has the scheduler test a script without submitting it. Times are read in this zone."""

    def find(self, name: str, *, since: datetime, in_accounting: bool) -> JobRecord | None:
        """Returns our latest job of this name, or None if no source that was asked has it."""

    def cancel(self, job_id: int, name: str) -> None:
        """Cancels our job of this id, unless it has ended or the id is now another job's."""

    def queued(self, job_id: int) -> Sequence[JobRecord]:
        """Returns the controller's records of this id, with all parts of an array or a hetjob."""

    def act(self, verb: ActionType, target: str, reason: str = "", state: str = "") -> str:
        """Acts on a list of nodes, a reservation, a job, or all of an array by its bare id.

        It returns what Slurm said. `reason` holds the nodes' reason, new settings, or a signal and
        whom it reaches.
        With a `state` of PENDING, RUNNING or SUSPENDED, a cancel reaches only jobs in that state,
        and a requeue only those that have not ended. Slurm may pass over the others in silence.

        After Unreachable it may have happened all the same. Any other error is a refusal, though
        perhaps for only some of an array's tasks.
        """

    def connect(self, *, interactive: bool = False) -> bool:
        """Opens the lasting connection, if one is needed, and says whether this call opened it.

        Other calls connect by themselves, but only this one may ask for a password.
        """
        return False

    def disconnect(self) -> None:
        return

    def take_calls(self) -> Sequence[CallRecord]:
        """Returns and forgets the calls that this process has made, also as other users."""
        return ()

    def token(self) -> TokenRecord | None:
        return None

    def group_members(self, groups: Sequence[str]) -> Mapping[str, Sequence[str]]:
        """Returns each group's listed members, which omits users whose primary group it is."""
        return {}

    def licenses(self) -> Sequence[LicenseRecord]:
        return []

    def priorities(self) -> ReadResult[PriorityRecord]:
        """Returns the priorities of the eligible pending jobs. It needs multifactor priority."""
        return ReadResult([])

    def diagnostics(self) -> DiagnosticsRecord:
        return DiagnosticsRecord()

    def switches(self) -> ReadResult[SwitchRecord]:
        return ReadResult([])

    def accounting_private_data(self) -> tuple[str, ...] | None:
        """Returns slurmdbd's PrivateData, or None if it is not known. It needs accounting."""
        return None

    def is_operator(self, user: str) -> bool:
        """Says whether accounting makes the user an operator or administrator, who sees all."""
        return False

    def events(self, name: str, start: datetime, end: datetime) -> ReadResult[EventRecord] | None:
        """Returns accounting's events that overlap this period, for the cluster of this name.

        It returns None if it has no way to learn them, or if they are kept from this user.
        """
        return None

    def account_parents(self, name: str) -> Mapping[str, str]:
        """Returns the parent of each account of this cluster, deleted ones too, if it can."""
        return {}

    def run_times(
        self, job_ids: Sequence[int], start: datetime, end: datetime
    ) -> Mapping[tuple[int, datetime], int] | None:
        """Returns the seconds that each job ran in this period, by its id and submit time.

        That leaves out its suspensions. It returns None if it has no way to learn them.
        """
        return None

    def usage(self, job_ids: Sequence[int]) -> Sequence[UsageRecord]:
        """Returns what these ended jobs used, where accounting has measured it."""
        return ()

    def sstat(
        self, jobs: Sequence[AllocationRecord], *, in_accounting: bool
    ) -> Sequence[SstatRecord]:
        """Returns the current usage of our running jobs, except any that answer only in part."""
        return ()

    def sample_gpus(self, job_id: int, nodes: Sequence[str], gpus: int) -> Sequence[NodeSample]:
        """Starts a step in our running job, on nodes where it holds this many GPUs each."""
        return [NodeSample(node, problem="Nothing can be run in a job here.") for node in nodes]
