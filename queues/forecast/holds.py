"""Holds, begin times, dependencies and array throttles keep a job from competing for nodes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from queues import formatting
from queues.forecast import reasons
from queues.forecast.answer import UNKNOWN, Obstacle, ObstacleType, clock, name_jobs
from queues.forecast.cluster_view import ClusterView
from queues.forecast.job_blockers import JobBlockers
from queues.forecast.node_steps import end_of, ends_of
from queues.jobs import relatives
from queues.models import Job
from queues.scheduler import dependencies

_MAX_CHAIN = 6
_MAX_AWAITED = 20


def of(view: ClusterView, job: Job) -> Iterator[Obstacle]:
    reason = reasons.explain(job.reason)
    if job.is_held and not (reason and reason.is_fatal):
        is_hold = reason and reason.kind == ObstacleType.HOLD
        text = reason.text if reason and is_hold else "It is held until it is released."
        yield Obstacle(ObstacleType.HOLD, text)
    begin = job.eligible_at or (job.expected_start_at if job.reason == "BeginTime" else None)
    if begin and begin.timestamp() > view.now and not job.dependency:
        text = f"It may not start before {formatting.clock(begin)}."
        yield Obstacle(ObstacleType.BEGIN, text, begin.timestamp())
    if job.dependency:
        yield from _dependencies(view, job, (job,))
    throttle = re.search(r"%([0-9]+)\]", job.display_id)
    if job.array_job_id and (throttle or job.reason == "JobArrayTaskLimit"):
        yield from _throttle(view, job, int(throttle[1]) if throttle else None)


def _throttle(view: ClusterView, job: Job, most: int | None) -> Iterator[Obstacle]:
    """Slurm does not print the throttle for an array's last task. It is then what runs now."""
    jobs = view.snapshot.jobs
    running = np.flatnonzero(jobs.is_holding & (jobs.array_job_id == job.array_job_id))
    most = len(running) if most is None else most
    if 0 < most <= len(running):
        times = ends_of(jobs.deadline_s[running], view.now)
        decisive = np.lexsort((jobs.id[running], times))[-most]
        first, until = view.job(running.item(decisive)), times.item(decisive)
        text = f"Its array may run {most} at once, and runs {len(running)}."
        if until != UNKNOWN:
            text += f" The next goes when {name_jobs([first])} ends, by {clock(until)}."
        yield Obstacle(ObstacleType.THROTTLE, text, until, jobs=(first,), holders=running)


def _dependencies(view: ClusterView, job: Job, chain: tuple[Job, ...]) -> list[Obstacle]:
    def each() -> list[Obstacle]:
        awaited = relatives.awaited(job, view.jobs)[:_MAX_AWAITED]
        return [_dependency(view, job, one, chain) for one in awaited]

    # In a pipeline many jobs wait for the same few, which are then looked up only once.
    found = view.cached(("awaited", job, len(chain)), each)
    if dependencies.one_is_enough(job.dependency) and len(found) > 1:
        best = min(found, key=lambda one: (one.is_fatal, one.until))
        count = len(dependencies.parse(job.dependency))
        text = f"{best.text} Any one of its {count} dependencies will do."
        return [replace(best, text=text, is_fatal=best.is_fatal and count == len(found))]
    return sorted(found, key=lambda one: (not one.is_fatal, -one.until))[:5]


def _dependency(
    view: ClusterView, job: Job, awaited: relatives.Awaited, chain: tuple[Job, ...]
) -> Obstacle:
    entry, other = awaited.dependency, awaited.job
    if entry.kind == "singleton":
        same = view.jobs.filter(Job.ACTIVE, user=job.user, name=job.name, job_id__lt=job.job_id)
        other = same.order_by("job_id").last()
        wanted = f"job {other} of the same name to end" if other else "earlier jobs of its name"
    else:
        wanted = f"job {entry.display_id} {awaited.condition}" if entry.job_id else entry.kind
    text, jobs = f"It waits for {wanted}", (other,) if other else ()
    obstacle = partial(Obstacle, ObstacleType.DEPENDENCY, jobs=jobs)
    if entry.has_failed:
        text += ", which can no longer happen"
        if other and other.has_ended:
            text += f": that job's state is “{formatting.state_name(other.state)}”"
        return obstacle(f"{text}.", is_fatal=True)
    # Slurm ends a job at its deadline, and each task of an array can have its own outcome.
    stays = bool(other and other.is_waiting and not other.deadline_at)
    stays &= entry.kind != "aftercorr"
    if other and stays and not other.dependency and JobBlockers(view, other).proven:
        return obstacle(f"{text}, and that cannot start.", is_fatal=True)
    # One record says too little about a whole array.
    if other is None or other.has_ended or (other.array_job_id and not entry.task.isdecimal()):
        return obstacle(f"{text}.")
    if other.is_holding:
        since = other.started_at.timestamp() if other.started_at and entry.kind == "after" else None
        end = end_of(other, view.now)
        ends = "" if since or end == UNKNOWN else f", and ends by {clock(end)}"
        return obstacle(f"{text}. That is running{ends}.", (since or end) + 60 * entry.delay_min)
    if other.dependency and other not in chain and len(chain) < _MAX_CHAIN:
        (link, *_) = _dependencies(view, other, (*chain, other))
        more = link.text.replace("It waits", "That in turn waits", 1)
        return obstacle(
            f"{text}. {more}", is_fatal=link.is_fatal and stays, jobs=(*jobs, *link.jobs)
        )
    return obstacle(f"{text}. That is {'held' if other.is_held else 'waiting too'}.")
