"""This module cancels, holds, releases and requeues the viewer's jobs."""

from queues.backends.demo import accounts, simulation
from queues.backends.demo.world import Job, World
from queues.scheduler import job_ids
from queues.scheduler.backend import BackendError
from queues.scheduler.records import ActionType


def select(world: World, display_id: str) -> list[Job]:
    """A bare id names all of an array or of a heterogeneous job. Waiting tasks go together."""
    named = job_ids.parse(display_id)
    jobs = [job for job in world.jobs if _is_named(job, named)]
    for job in jobs:
        if job.user != accounts.VIEWER:
            raise BackendError(f"Job {display_id} is {job.user}'s, so you cannot change it.")
    return jobs


def _is_named(job: Job, named: job_ids.JobId) -> bool:
    if named.tasks is None:
        return named.job_id in (job.id, job.array_id, job.het_id)
    return job.array_id == named.job_id and any(job.tasks[0] in span for span in named.tasks)


def apply(world: World, verb: ActionType, jobs: list[Job], now: int) -> bool:
    """Returns False if the action applies to none of the jobs."""
    changed = [job for job in jobs if _apply(world, verb, job, now)]
    simulation.reschedule(world, now)
    return bool(changed)


def _apply(world: World, verb: ActionType, job: Job, now: int) -> bool:
    if verb == ActionType.CANCEL and not job.ended_at:
        world.end(job, "CANCELLED", now)
    elif verb in (ActionType.HOLD, ActionType.RELEASE) and job.state == "PENDING":
        job.held = verb == ActionType.HOLD
    elif verb == ActionType.REQUEUE and job.started_at and not job.script:
        job.submitted_at = max(now, job.submitted_at + 1)
        job.state, job.restarts = "PENDING", job.restarts + 1
        job.started_at, job.ended_at, job.exit, job.placements = 0, 0, None, ()
    else:
        return False
    return True
