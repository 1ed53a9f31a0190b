"""This module finds out how a job was submitted, from what Slurm keeps and what is on disk."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from launcher.models import ScriptSubmission
from launcher.scripts import submissions, submit_lines
from launcher.scripts.plan import MAX_BYTES, Plan, ScriptRequest
from launcher.scripts.submit_lines import Reading
from queues.files import paths
from queues.files.questions import Question
from queues.models import Job
from queues.scheduler.backend import Backend, BackendError, Unreachable
from queues.scheduler.sbatch.precedence import Options
from queues.scheduler.scripts import JobScriptRecord, starts_like_a_script


@dataclass(frozen=True)
class Origin:
    kept: JobScriptRecord
    reading: Reading | None = None  # of its command line, if that is known and makes sense
    path: str = ""  # of its script, if that is still there
    current: bytes = b""  # what that file holds now
    folder: str = ""  # in which sbatch ran, if that can be told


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
        if self.known_path is not None:
            current = _script_at(backend, self.known_path) if self.known_path else b""
            return Origin(kept, None, self.known_path if current else "", current)
        header = Plan(ScriptRequest(folder=""), kept.script, self.release).header
        readings = self._readings(kept, header)
        found = [
            Origin(kept, reading, path, data, folder)
            for reading, path, folder in self._places(kept, readings, header)
            if (data := _script_at(backend, path))
        ]
        same = [one for one in found if one.current.rstrip() == kept.script.rstrip()]
        # Where the folder is a guess, a file of that name may be another script altogether.
        if likely := same or [one for one in found if one.folder or kept.command]:
            return likely[0]
        reading = next(iter(readings), None)
        return Origin(kept, reading, folder=self._folder(reading, header))

    def _readings(self, kept: JobScriptRecord, header: Options) -> list[Reading]:
        """A job is named by --job-name or else after its script, which rules out most readings."""
        line = kept.submit_line
        found = [*submit_lines.readings(line, kept.script, self.release)] if line else []
        if submit_lines.is_wrapped(kept.script):
            found = [one for one in found if not one.script]

        def name(reading: Reading) -> str:
            by_script = posixpath.basename(reading.script) or "sbatch"
            return reading.options.get("job-name") or header.get("job-name") or by_script

        return [one for one in found if name(one) == self.name] or found

    def _folder(self, reading: Reading | None, header: Options) -> str:
        """A relative --chdir can be undone. After any other, sbatch's own folder is not known."""
        chdir = (reading and reading.options.get("chdir")) or header.get("chdir", "")
        within = paths.joined("", chdir).rstrip("/")
        is_undone = not chdir.startswith("/") and self.directory.endswith(within)
        return (self.directory.removesuffix(within) or "/") if is_undone else ""

    def _places(
        self, kept: JobScriptRecord, readings: list[Reading], header: Options
    ) -> Iterator[tuple[Reading | None, str, str]]:
        """Yields a reading, a path at which its script may be, and sbatch's folder."""
        for reading in (one for one in readings if one.script):
            script, folder = reading.script, self._folder(reading, header)
            own = kept.command.removesuffix("".join(f" {word}" for word in reading.arguments))
            if own.startswith("/") and posixpath.basename(own) == posixpath.basename(script):
                is_below = not script.startswith("/") and own.endswith(paths.joined("", script))
                above = own.removesuffix(paths.joined("", script)) if is_below else ""
                yield reading, own, folder or above
            if script.startswith("/"):
                yield reading, script, folder or self.directory
            else:
                yield reading, paths.joined(folder or self.directory, script), folder
        words = kept.command.split(" ") if kept.command.startswith("/") else []
        for count in range(1, min(len(words), 4) + 1):
            yield None, " ".join(words[:count]), self._folder(None, header)


def _script_at(backend: Backend, path: str) -> bytes:
    """Returns nothing for what is no script, since a guess may name one of the job's inputs."""
    try:
        chunk = backend.read_file(path, MAX_BYTES, 0)
    except Unreachable:
        raise
    except BackendError:
        return b""
    return chunk.data if chunk and starts_like_a_script(chunk.data) else b""
