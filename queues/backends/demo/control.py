"""This module cancels, holds, releases, requeues, changes and signals jobs."""

from signal import Signals

from queues.backends.demo import accounts, changes, simulation
from queues.backends.demo.world import Job, World
from queues.scheduler import job_ids
from queues.scheduler.actions import ActionType
from queues.scheduler.backend import BackendError

_ENDING_SIGNALS = ("TERM", "INT", "HUP", "QUIT")
_SIGNALS_KEPT = 50


def select(world: World, display_id: str) -> list[Job]:
    """A bare id names all of an array or of a heterogeneous job. Waiting tasks go together."""
    named = job_ids.parse(display_id)
    return [job for job in world.jobs if _is_named(job, named)]


def _is_named(job: Job, named: job_ids.JobId) -> bool:
    if named.tasks is None:
        return named.job_id in (job.id, job.array_id, job.het_id)
    return job.array_id == named.job_id and any(job.tasks[0] in span for span in named.tasks)


def apply(world: World, verb: ActionType, jobs: list[Job], now: int, reason: str = "") -> bool:
    """Returns False if the action applies to none of the jobs."""
    changed = [job for job in jobs if _apply(world, verb, job, now, reason)]
    simulation.reschedule(world, now)
    return bool(changed)


def _apply(world: World, verb: ActionType, job: Job, now: int, reason: str) -> bool:
    if verb == ActionType.CANCEL and not job.ended_at:
        world.end(job, "CANCELLED", now)
    elif verb in (ActionType.HOLD, ActionType.RELEASE) and job.state == "PENDING":
        job.held, job.fixed_priority = verb == ActionType.HOLD, 0
    elif verb == ActionType.REQUEUE and job.started_at and not job.script:
        job.submitted_at = max(now, job.submitted_at + 1)
        job.state, job.restarts = "PENDING", job.restarts + 1
        job.started_at, job.ended_at, job.exit, job.placements = 0, 0, None, ()
        job.signals = ()
    elif (
        verb == ActionType.CHANGE
        and not job.ended_at
        and (job.started_at or job.user != accounts.VIEWER)
    ):
        changes.adjust(world, job, reason, now)
    elif verb == ActionType.CHANGE and job.state == "PENDING":
        changes.apply(world, job, reason, now)
    elif verb == ActionType.SIGNAL and job.state == "RUNNING":
        _signal(world, job, reason, now)
    else:
        return False
    return True


def _signal(world: World, job: Job, reason: str, now: int) -> None:
    """A simulated job has no step but its batch script, so a signal for steps reaches nothing."""
    if job.script:
        raise BackendError("The demo cannot signal a node check. Cancel it instead.")
    name, _, reach = reason.partition(" ")
    if reach == "steps":
        return
    if len(job.signals) < _SIGNALS_KEPT:
        job.signals += ((now, name),)
    if name in _ENDING_SIGNALS:
        world.end(job, "FAILED", now, (0, Signals[f"SIG{name}"].value))
