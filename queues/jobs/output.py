"""This module says which files a job's output and its errors went to."""

import re
from dataclasses import dataclass

from queues.models import Job, JobDetails
from queues.scheduler import output_paths


@dataclass(frozen=True)
class Output:
    job: Job
    details: JobDetails | None

    @classmethod
    def of(cls, job: Job) -> "Output":
        return cls(job, JobDetails.objects.filter(job=job).first())

    def pattern(self, *, of_errors: bool = False) -> str:
        """Returns the pattern of a path. Blank means Slurm's default, or unknown."""
        name = "error_path" if of_errors else "output_path"
        return str(getattr(self.job, name) or getattr(self.details, name, ""))

    def paths(self, *, of_errors: bool = False) -> list[str]:
        """Returns the paths to try, likeliest first."""
        pattern = self.pattern(of_errors=of_errors and self.errors_are_apart)
        return output_paths.candidates(pattern, self.job, self.job.name_at_start)

    @property
    def exists(self) -> bool:
        return bool(self.job.started_at and self.job.directory)

    @property
    def errors_are_apart(self) -> bool:
        return self.pattern(of_errors=True) not in ("", self.pattern())

    @property
    def is_guessed(self) -> bool:
        return not self.pattern()

    @property
    def is_shared_by_tasks(self) -> bool:
        """Says whether an array's tasks all write their errors to one file."""
        job, path = self.job, self.paths(of_errors=True)[0]
        is_task = job.array_job_id is not None and job.task_id is not None
        return is_task and self._numbers_in(path).isdisjoint((job.task_id, job.job_id))

    def is_named_after_job(self, path: str) -> bool:
        return not self._numbers_in(path).isdisjoint((self.job.job_id, self.job.array_job_id))

    def _numbers_in(self, path: str) -> set[int]:
        """The pattern would not tell, since Slurm may have filled it in already."""
        return set(map(int, re.findall("[0-9]{1,18}", path.removeprefix(self.job.directory))))

    @property
    def awaits_accounting(self) -> bool:
        is_read = self.details and self.details.read_at
        return self.is_guessed and bool(self.job.cluster.has_accounting) and not is_read
