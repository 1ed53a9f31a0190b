"""This module parses the ids, states, priorities and exit codes of both queued and past jobs."""

import re
from typing import Any

from queues.backends.slurm.rest import fields
from queues.backends.slurm.values import numbers
from queues.scheduler import job_ids, parsing

# As in Slurm's own text, the first of these flags takes the place of the base state.
_FLAGS = (
    *("COMPLETING", "STAGE_OUT", "CONFIGURING", "EXPEDITING", "RESIZING", "REQUEUED"),
    *("REQUEUE_FED", "REQUEUE_HOLD", "SPECIAL_EXIT", "STOPPED", "REVOKED", "RESV_DEL_HOLD"),
    "SIGNALING",
)


def state(item: object, path: str) -> str:
    if not (words := fields.words(item, path)):
        raise KeyError(path)
    return next((flag for flag in _FLAGS if flag in words), words[0])


def name_of(job: object) -> str:
    return str(fields.count(job, "job_id"))


def ids(job: object, array: tuple[str, str, str], het: tuple[str, str]) -> dict[str, Any]:
    """Returns the id fields of a JobRecord. The tuples hold paths to `display_id`'s arguments."""
    job_id = fields.required_count(job, "job_id", most=parsing.MAX_WHOLE)
    tasks = fields.count(job, array[0]), fields.count(job, array[1]), fields.text(job, array[2])
    parts = fields.count(job, het[0]), fields.count(job, het[1])
    printed_id = job_ids.parse(shown := display_id(job_id, tasks, parts))
    return {
        "job_id": job_id,
        "display_id": shown,
        "array_job_id": printed_id.job_id if printed_id.is_array else None,
        "task_count": printed_id.task_count,
        "het_job_id": parts[0] or None,
    }


def priority(job: object) -> int:
    """Raises if it is missing, since zero means held. Priorities can be as large as 2**32."""
    found = fields.amount(job, "priority")
    if found is None and fields.at(job, "priority") is None:
        raise KeyError("priority")
    return int(min(2**32 - 1, found or 0))


def display_id(
    job_id: int, array: tuple[int | None, int | None, str], het: tuple[int | None, int | None]
) -> str:
    """Writes the id as squeue does, from (array id, task, pending tasks) or (hetjob id, offset)."""
    array_id, task, tasks = array
    if array_id and tasks:
        return f"{array_id}_[{_ranges(tasks)}]"
    if array_id and task is not None:
        return f"{array_id}_{task}"
    return f"{het[0]}+{het[1] or 0}" if het[0] else str(job_id)


def _ranges(tasks: str) -> str:
    """Accounting may give an array's tasks as a hexadecimal mask."""
    if not tasks.startswith("0x"):
        return tasks
    return job_ids.expression(bit.start() for bit in re.finditer("1", f"{int(tasks, 16):b}"[::-1]))


def exit_status(item: object, ended_as: str) -> tuple[int | None, int | None]:
    """Returns the exit code and the signal."""
    status = fields.at(item, "exit_code.status")
    if status is None:  # up to v0.0.39, the queue has the raw wait status
        raw = fields.count(item, "exit_code")
        return numbers.exit_status("" if raw is None else str(raw))
    if signal := fields.small(item, "exit_code.signal.id", "exit_code.signal.signal_id"):
        return 0, signal
    if status == "SUCCESS" and ended_as != "COMPLETED":  # and accounting calls any exit a success
        return fields.small(item, "exit_code.return_code") or None, None
    code = fields.small(item, "exit_code.return_code")
    return (None, None) if code is None or status == "PENDING" else (code, 0)
