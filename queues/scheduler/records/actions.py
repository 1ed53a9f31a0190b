"""These records describe what is sent to a cluster, and what it answers."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from queues.scheduler.records.jobs import JobRecord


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
class FoundJob:
    """This is a job that was found by its name, in the queue or in accounting."""

    job_id: int
    state: str
    nodelist: str = ""
    started_at: datetime | None = None
    ended_at: datetime | None = None
    exit_code: int | None = None

    @classmethod
    def of(cls, job: JobRecord) -> "FoundJob":
        return cls(
            job_id=job.job_id,
            state=job.state,
            nodelist=job.nodelist,
            started_at=job.started_at,
            ended_at=job.ended_at,
            exit_code=job.exit_code,
        )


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
