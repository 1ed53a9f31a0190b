"""This module fetches a run's log from its cluster, parses it and stores the result."""

import codecs
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from launcher.core import figures, log_markers
from launcher.logs.log import Log
from launcher.logs.log_result import LogResult, Status
from launcher.models import Run
from launcher.results import hardware, storage, system
from launcher.running import owner_access, retries, tracking
from queues import tasks as queue_tasks
from queues.models import Job
from queues.scheduler.backend import Backend, BackendError, Unreachable
from queues.scheduler.files import FileChunk

LIVE_BYTES = 256 << 10
PIECE_BYTES = 4 << 20
WATCHED_FOR = timedelta(seconds=30)
UNREADABLE_FOR = timedelta(hours=6)  # a file system may be away for a while
_NO_END = "The log lacks the job script's last line: the script left early, or the end is lost."


def parse_live_log(run: Run) -> None:
    """Updates the figures of a running job, if somebody is watching its page."""
    if not run.watched_at or timezone.now() - run.watched_at >= WATCHED_FOR:
        return
    tail = owner_access.backend(run).read_file(run.log_path, LIVE_BYTES)
    if tail is None:
        run.change(message=_folder_is_gone(run))
        return
    # The last line may still be being written, and end in half a number.
    lines = tail.text[: max(map(tail.text.rfind, "\r\n")) + 1]
    spec, requested = run.sweep.template.spec, _requested_values(run, run.values["gpu_model"])
    if tail.start:
        result = figures.parse_log_tail(spec, lines.partition("\n")[2], requested)
    else:
        result = figures.parse_log(spec, lines, requested)
    storage.save_output(run, tail.text, LogResult(curves=result.curves))
    run.change(figures=result.figures, message="")
    if log_markers.has_end(tail.text):
        queue_tasks.refresh(run.required_cluster)


def finish(run: Run) -> None:
    """Stores the outcome of an ended job, from Slurm's final state and the log."""
    log, unread = _fetch(run)
    attempt = log_markers.last_start(Log([]) if log is None else log)
    is_done, head = log_markers.has_end(attempt), attempt.read(0, log_markers.HEAD)
    if is_done and run.job_state == Job.UNKNOWN:  # the script stops at any command that fails
        run.change(job_state="COMPLETED", exit_code=0)
    if not run.nodelist:  # it was never seen running
        run.change(nodelist=log_markers.nodelist(head))
    described = hardware.describe(run, head)
    result = figures.parse_log(
        run.sweep.template.spec,
        attempt,
        _requested_values(run, described["gpu_model"]),
        None if run.job_state == Job.UNKNOWN else run.job_state,
        run.exit_code,
    )
    may_be_late = not is_done and (log_markers.nodelist(head) or result.status == Status.INVALID)
    if run.job_state == "COMPLETED" and may_be_late:
        if tracking.is_in_grace_period(run):
            return
        result = replace(result, notes=(*result.notes, _NO_END))
    outcome = storage.run_fields(result)
    if run.job_state == Job.UNKNOWN and outcome["state"] != Run.State.FAILED:
        lost = "The job left the queue, and Slurm has no record of its end."
        outcome |= {"state": Run.State.UNKNOWN, "cause": "", "message": lost}
    elif unread and outcome["state"] == Run.State.INVALID:
        outcome |= {"state": Run.State.UNKNOWN, "cause": "", "message": "It ended normally."}
    outcome["message"] = f"{outcome['message']} {unread}".strip()
    with transaction.atomic():
        if log is not None:  # otherwise what was seen while it ran is all that there is
            storage.save_output(run, log, result)
            outcome["system"] = system.of_run(run, log, result.details)
        run.change(
            **outcome, **described, slurm_version=run.required_cluster.version, doubted_at=None
        )
        retries.retry_if_transient(run, result.failed_node)


def _fetch(run: Run) -> tuple[Log | None, str]:
    """Returns the run's log, or else a sentence that says why there is none."""
    backend = owner_access.backend(run)
    try:
        if first := backend.read_file(run.log_path, PIECE_BYTES, 0):
            pieces = _pieces(backend, run.log_path, first)
            return Log(codecs.iterdecode(pieces, "utf-8", "replace")), ""
        missing = f"Its log is gone: {run.log_path}" if run.job_state == "COMPLETED" else ""
        return None, _folder_is_gone(run) or missing
    except BackendError as error:
        since = run.ended_at or run.sent_at or run.created_at
        if isinstance(error, Unreachable) or timezone.now() - since < UNREADABLE_FOR:
            raise
        return None, f"Its log could not be read: {error}"


def _folder_is_gone(run: Run) -> str:
    """Returns a sentence if the run's folder was deleted. It is always made with the script."""
    if owner_access.backend(run).read_file(f"{run.directory}/job.sh", 1):
        return ""
    return f"Its folder is gone, and its log with it: {run.directory}"


def _pieces(backend: Backend, path: str, piece: FileChunk) -> Iterator[bytes]:
    """Yields the file from its first piece on, up to the size that it had then."""
    size = piece.size_bytes
    yield piece.data
    while piece.end < size:
        following = backend.read_file(path, PIECE_BYTES, piece.end)
        if not following or following.size_bytes < size:
            raise BackendError("The log was removed or cut short while it was being read.")
        piece = following
        yield piece.data


def _requested_values(run: Run, gpu_model: str) -> dict[str, Any]:
    return {**run.sweep.constants, **run.values, "gpu_model": gpu_model}
