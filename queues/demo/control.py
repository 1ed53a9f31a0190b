"""Cancelling, holding, releasing and requeueing the viewer's jobs."""

from queues.demo import accounts, reports, simulation
from queues.demo.world import Job, World
from queues.slurm.backend import BackendError
from queues.slurm.records import Verb


def select(world: World, display_id: str) -> list[Job]:
    """A bare id names all of an array or of a heterogeneous job."""
    jobs = [
        job
        for job in world.jobs
        if display_id in (reports.display_id(job), *map(str, (job.id, job.array_id, job.het_id)))
    ]
    for job in jobs:
        if job.user != accounts.VIEWER:
            raise BackendError(f"Job {display_id} is {job.user}'s, so you cannot change it.")
    return jobs


def apply(world: World, verb: Verb, jobs: list[Job], now: int) -> bool:
    """False if it applies to none of them."""
    changed = [job for job in jobs if _apply(world, verb, job, now)]
    simulation.reschedule(world, now)
    return bool(changed)


def _apply(world: World, verb: Verb, job: Job, now: int) -> bool:
    if verb == Verb.CANCEL and not job.ended_at:
        world.end(job, "CANCELLED", now)
    elif verb in (Verb.HOLD, Verb.RELEASE) and job.state == "PENDING":
        job.held = verb == Verb.HOLD
    elif verb == Verb.REQUEUE and job.started_at and not job.script:
        job.submitted_at = max(now, job.submitted_at + 1)
        job.state, job.restarts = "PENDING", job.restarts + 1
        job.started_at, job.ended_at, job.exit, job.placements = 0, 0, None, ()
    else:
        return False
    return True
