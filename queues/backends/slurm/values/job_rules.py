"""Derives the fields of a JobRecord that follow the same rules however Slurm was asked."""

from datetime import datetime
from typing import Any

from queues.scheduler import job_ids, states


def identity(job_id: int, display_id: str, submitted_at: datetime | None) -> dict[str, Any]:
    """Returns the fields that tell the job from others, and its array or heterogeneous job."""
    printed_id = job_ids.parse(display_id)
    if submitted_at is None:
        raise ValueError("it has no submit time")
    return {
        "job_id": job_id,
        "display_id": display_id,
        "submitted_at": submitted_at,
        "array_job_id": printed_id.job_id if printed_id.is_array else None,
        "task_count": printed_id.task_count,
        "het_job_id": None if printed_id.het_offset is None else printed_id.job_id,
    }


def has_started(state: str, nodelist: str) -> bool:
    """The start time cannot tell, since a job that is cancelled while it waits gets one too."""
    return state not in states.WAITING and bool(nodelist or state not in states.ENDED)


def times(state: str, ran: bool, start: datetime | None, end: datetime | None) -> dict[str, Any]:
    """Sorts the queue's start and end into what has happened and what is only expected."""
    return {
        "expected_start_at": start if state in states.WAITING else None,
        "started_at": start if ran else None,
        "ends_by": end if state in states.HOLDING else None,
        "ended_at": end if state in states.ENDED else None,
    }
