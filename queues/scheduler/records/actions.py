"""These records describe what is sent to a cluster, and what it answers."""

from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True, slots=True)
class StagedFile:
    path: str  # relative, and never leading out of its folder
    data: bytes
    is_program: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Submission:
    name: str  # unique, so that the job can be found again by it
    script: str  # with its resources in #SBATCH lines
    directory: str  # made if need be; the job starts there
    log_path: str
    files: tuple[StagedFile, ...] = ()  # written to the directory first


class Outcome(StrEnum):
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    UNKNOWN = "unknown"  # the job may exist
    TEST_ONLY = "test_only"


@dataclass(frozen=True, slots=True, kw_only=True)
class SubmitResult:
    outcome: Outcome
    job_id: int | None = None
    cluster: str | None = None
    message: str = ""  # in the scheduler's words
    may_pass_later: bool = False  # it was rejected for the moment, and not for what it asks


@dataclass(frozen=True, slots=True, kw_only=True)
class FileChunk:
    text: str
    start: int  # in bytes
    size_bytes: int  # of the whole file


class ActionType(StrEnum):
    CANCEL = "cancel"
    HOLD = "hold"
    RELEASE = "release"
    REQUEUE = "requeue"
    CHANGE = "change"  # one setting of a waiting job, given as the reason
    DRAIN = "drain"
    RESUME = "resume"


JOB_VERBS = (ActionType.CANCEL, ActionType.HOLD, ActionType.RELEASE, ActionType.REQUEUE)
NODE_VERBS = (ActionType.DRAIN, ActionType.RESUME)
