"""This module sends a signal to a running job, and tells what is known of where it went."""

from collections.abc import Sequence

from queues.models import Action
from queues.scheduler import job_ids, states
from queues.scheduler.backend import Backend, BackendError
from queues.scheduler.records import JobRecord

# KILL is left out: with it, scancel cancels the job, and also one that waits.
SIGNALS = {
    "USR1": "Often “save a checkpoint”",
    "USR2": "Up to the program",
    "TERM": "Asks it to clean up and end",
    "INT": "As Ctrl-C does",
    "HUP": "Often “read the settings again”",
    "QUIT": "Ends it, perhaps with a core dump",
    "STOP": "Pauses it; its time limit runs on",
    "CONT": "Lets it go on after STOP",
}
REACHES = {"steps": "steps", "batch": "batch script", "full": "batch script and steps"}


def reason(signal: str, reach: str) -> str:
    return f"{signal} {reach}"


def words(action: Action) -> str:
    signal, reach = action.reason.split()
    return f"{signal} to the {REACHES[reach]}"


def why_unsendable(backend: Backend, action: Action) -> str:
    """An older controller signals the task and then reports a failure, so scancel tries again."""
    named = job_ids.parse(action.target)
    if not named.is_array or action.cluster.version >= "24.05":
        return ""
    rest = [job for job in backend.queued(named.job_id) if job.job_id == named.job_id]
    if any(job.state in states.WAITING and ("[" in job.display_id or rest[1:]) for job in rest):
        return (
            "While other tasks of its array wait, Slurm before 24.05 would deliver the signal ten "
            "times. Send it when they have all started."
        )
    return ""


def doubt(backend: Backend, action: Action, records: Sequence[JobRecord]) -> tuple[bool, str]:
    """Returns whether the job has no step to receive the signal, and a sentence that says so.

    Slurm accepts a signal for the steps of a job that has none.
    """
    if action.reason.split()[1] != "steps":
        return False, ""
    parts = [job for job in records if job.het_job_id or job.display_id == action.target]
    try:
        found = [backend.job_details(job.job_id, job.submitted_at) for job in parts]
    except BackendError:
        found = []
    steps = (step for details in found if details for step in details.steps)
    if any(not s.step_id.startswith(("batch", "extern")) and s.state == "RUNNING" for s in steps):
        return False, ""
    if not found or None in found:
        return False, "Whether it had a step to receive it is not known."
    return True, (
        "Accounting lists no running step, so probably nothing received it. "
        "To reach a program that was not started by srun, signal the batch script and steps."
    )
