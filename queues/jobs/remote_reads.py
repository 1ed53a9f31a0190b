"""A job's steps and output are read from the cluster only while someone has its page open.

The page asks again each time it refreshes, so a lost message or a busy worker only costs time.
"""

import contextlib
import re
from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from queues import text_files
from queues.access import acting
from queues.clusters import worker_slots
from queues.db import leases
from queues.db.sync import fields_of
from queues.models import Job, JobDetails, OutputChunk, RemoteRead
from queues.scheduler import output_paths
from queues.scheduler.backend import BackendError
from queues.scheduler.records import FileChunk

PIECE_BYTES = 64 << 10
FOLLOW_EVERY = timedelta(seconds=1.5)
AGAIN_AFTER = timedelta(seconds=30)
_UNANSWERED_AFTER = timedelta(seconds=3)
_SETTLED_AFTER = timedelta(minutes=2)  # by then accounting has a job's last step
_OUTPUT_KEPT = timedelta(minutes=10)

_JUNK = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufffd]")


def details_are_due(job: Job) -> bool:
    """Returns True to the one caller that should have a worker read the job's steps."""
    if not job.cluster.has_accounting or job.is_waiting:
        return False
    details, _ = JobDetails.objects.get_or_create(job=job)
    ended = job.ended_at or job.left_queue_at
    if ended and details.read_at and not details.error and details.read_at > ended + _SETTLED_AFTER:
        return False
    has_just_ended = ended and details.read_at and details.read_at < ended + _UNANSWERED_AFTER
    return _claim(details, _UNANSWERED_AFTER if has_just_ended else AGAIN_AFTER)


def output_is_due(chunk: OutputChunk) -> bool:
    job = chunk.job
    is_growing = (
        not job.ended_at or not chunk.read_at or chunk.read_at < job.ended_at + _UNANSWERED_AFTER
    )
    is_followed = chunk.wanted_start == OutputChunk.END and is_growing and job.state != Job.UNKNOWN
    if is_of_another_path(chunk):
        return _mark_asked(chunk, FOLLOW_EVERY)
    return _claim(chunk, FOLLOW_EVERY if is_followed or not chunk.path else AGAIN_AFTER)


def is_of_another_path(chunk: OutputChunk) -> bool:
    """Returns whether the output came from a guessed path that accounting has since corrected."""
    return bool(chunk.path) and chunk.path not in _candidates(chunk)


def _candidates(chunk: OutputChunk) -> list[str]:
    pattern = pattern_of(chunk.job, of_errors=chunk.of_errors)
    return output_paths.candidates(pattern, chunk.job, chunk.job.name_at_start)


def _claim(lookup: RemoteRead, every: timedelta) -> bool:
    now = timezone.now()
    if lookup.error:
        every = AGAIN_AFTER
    if lookup.read_at and now - lookup.read_at < every:
        return False
    return _mark_asked(lookup, every)


def _mark_asked(lookup: RemoteRead, every: timedelta) -> bool:
    now = timezone.now()
    row = type(lookup)._default_manager.filter(pk=lookup.pk)
    free = Q(asked_at=None) | Q(asked_at__lt=now - min(every, _UNANSWERED_AFTER))
    return row.filter(free).update(asked_at=now) == 1


@contextlib.contextmanager
def _storing_result(lookup: JobDetails | OutputChunk) -> Iterator[dict[str, object] | None]:
    """Yields the fields to fill in, or None if another worker has it or the cluster is busy."""
    with (
        leases.hold(f"{lookup._meta.model_name} {lookup.pk}") as lease,
        worker_slots.to_read(lookup.job.cluster) if lease else contextlib.nullcontext() as slot,
    ):
        fields: dict[str, object] = {"read_at": timezone.now(), "error": ""}
        try:
            yield fields if slot else None
        except BackendError as error:
            fields |= {"read_at": timezone.now(), "error": str(error)}
        if slot:
            type(lookup).objects.filter(pk=lookup.pk).update(**fields)


def read_details(details: JobDetails) -> None:
    job = details.job
    with _storing_result(details) as fields:
        if job.cluster.mismatch:
            raise BackendError(f"The name {job.cluster} now leads to another cluster.")
        if fields and (
            found := job.cluster.settings.backend.job_details(job.job_id, job.submitted_at)
        ):
            fields |= fields_of(found)


def pattern_of(job: Job, *, of_errors: bool) -> str:
    """Returns the pattern of the job's output path. Blank means Slurm's default, or unknown."""
    details = JobDetails.objects.filter(job=job).first()
    if of_errors:
        return job.error_path or (details.error_path if details else "")
    return job.output_path or (details.output_path if details else "")


def read_output(chunk: OutputChunk) -> None:
    job, start = (
        chunk.job,
        None if chunk.wanted_start == OutputChunk.END else chunk.wanted_start,
    )
    with _storing_result(chunk) as fields:
        if not fields:
            return
        candidates = _candidates(chunk)
        if chunk.path not in candidates:  # what was read elsewhere must not outlast an error
            fields |= {"path": candidates[0], "size_bytes": None, "text": "", "start": 0}
        backend = acting.backend_for(chunk.viewer, job.cluster, job.user)
        for path in candidates:
            if piece := backend.read_file(path, PIECE_BYTES, start):
                fields |= {"path": path, **_shown(piece)}
                return
        fields |= {"path": candidates[0], "size_bytes": None, "text": ""}


def _shown(piece: FileChunk) -> dict[str, object]:
    text = printable(piece.text)
    return {
        "text": text or "",
        "is_binary": text is None,
        "start": piece.start,
        "size_bytes": piece.size_bytes,
    }


def printable(raw: str) -> str | None:
    """Returns the text as a terminal would show it, without colours, or None if it is binary."""
    text = re.sub(r"\x00{16,}", lambda run: f"[{len(run[0]):,} zero bytes]", raw)
    text = text_files.without_escapes(text)
    if len(_JUNK.findall(text.replace("\b", ""))) > 0.3 * len(text) > 8:
        return None
    # A progress bar redraws its line after a carriage return or backspaces.
    lines = (re.split(r"[\r\x08]", line.rstrip("\r\b"))[-1] for line in text.split("\n"))
    return _JUNK.sub("\N{REPLACEMENT CHARACTER}", "\n".join(lines))


def forget_old_output() -> None:
    if (old := OutputChunk.objects.filter(asked_at__lt=timezone.now() - _OUTPUT_KEPT)).exists():
        old.delete()
