"""This module finds out how a job was submitted, from what Slurm keeps and what is on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from launcher.models import ScriptSubmission
from launcher.scripts import submissions, submit_lines
from launcher.scripts.plan import MAX_BYTES
from launcher.scripts.submit_lines import Reading
from queues.files import paths
from queues.files.questions import Question
from queues.models import Job
from queues.scheduler.backend import Backend, BackendError, Unreachable
from queues.scheduler.scripts import JobScriptRecord


@dataclass(frozen=True)
class Origin:
    kept: JobScriptRecord
    reading: Reading | None = None  # of its command line, if that is known and makes sense
    path: str = ""  # of its script, if that is still there
    current: bytes = b""  # what that file holds now


class FindOrigin(Question[Origin], frozen=True):
    job_id: int
    display_id: str
    submitted_at: datetime
    name: str
    directory: str
    in_accounting: bool
    release: str
    known_path: str | None  # for a submission of ours; blank if that was a text

    @classmethod
    def of(cls, job: Job, submission: ScriptSubmission | None) -> "FindOrigin":
        """Only the first component of a heterogeneous job has the script."""
        return cls(
            job.het_job_id or job.job_id,
            str(job.het_job_id or job.display_id),
            *(job.submitted_at, job.name, job.directory),
            bool(job.cluster.has_accounting),
            submissions.release_of(job.cluster),
            submission.path if submission else None,
        )

    def answer(self, backend: Backend) -> Origin:
        kept = backend.job_script(
            self.job_id, self.display_id, self.submitted_at, in_accounting=self.in_accounting
        )
        if not submit_lines.is_of_sbatch(kept.submit_line):
            return Origin(kept)
        readings = [*self._readings(kept)] if self.known_path is None else []
        for reading, path in self._places(kept, readings):
            if data := _script_at(backend, path):
                return Origin(kept, reading, path, data)
        # Without a file, words that could belong to an option's value most likely do.
        named = [one for one in readings if one.options.get("job-name") == self.name]
        fileless = [one for one in readings if not one.script]
        is_fileless = submit_lines.is_wrapped(kept.script) or (named and fileless == named[:1])
        return Origin(kept, next(iter(fileless if is_fileless else named or readings), None))

    def _readings(self, kept: JobScriptRecord) -> Iterator[Reading]:
        """A job's name tells where the value of --job-name ends, unless it has been changed."""
        found = [*submit_lines.readings(kept.submit_line, kept.script, self.release)]
        fitting = [one for one in found if one.options.get("job-name", self.name) == self.name]
        yield from (fitting or found) if kept.submit_line else ()

    def _places(
        self, kept: JobScriptRecord, readings: list[Reading]
    ) -> Iterator[tuple[Reading | None, str]]:
        if self.known_path is not None:
            yield from [(None, self.known_path)] if self.known_path else []
            return
        for reading in (one for one in readings if one.script):
            own = kept.command.removesuffix("".join(f" {word}" for word in reading.arguments))
            if own.startswith("/") and own.endswith(f"/{reading.script.rpartition('/')[2]}"):
                yield reading, own
            # With --chdir, the folder in which sbatch ran is not known.
            elif reading.script.startswith("/") or "chdir" not in reading.options:
                yield reading, paths.joined(self.directory, reading.script)
        words = kept.command.split(" ")
        for count in range(1, min(len(words), 4) + 1) if kept.command.startswith("/") else ():
            yield None, " ".join(words[:count])


def _script_at(backend: Backend, path: str) -> bytes:
    """Returns nothing for what is no script, since a guess may name one of the job's inputs."""
    try:
        chunk = backend.read_file(path, MAX_BYTES, 0)
    except Unreachable:
        raise
    except BackendError:
        return b""
    is_script = chunk and (b"#!" in chunk.data[:20] or b"#SBATCH" in chunk.data[:2000])
    return chunk.data if chunk and is_script else b""
