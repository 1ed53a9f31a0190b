"""These records describe a job that is handed to sbatch, and what sbatch answers."""

from dataclasses import dataclass
from datetime import datetime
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

    @property
    def flags(self) -> tuple[str, ...]:
        """Returns the options for sbatch's command line."""
        return (
            *("--export=NONE", "--ignore-pbs", "--open-mode=append"),
            f"--job-name={self.name}",
            f"--chdir={self.directory}",
            f"--output={self.log_path.replace('%', '%%')}",
        )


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
class WillRunRecord:
    """This is what `sbatch --test-only` says of a script."""

    is_accepted: bool
    message: str = ""  # in the scheduler's words
    starts_at: datetime | None = None  # a guess, which can be wrong by days
    partition: str = ""
