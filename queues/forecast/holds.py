"""What keeps a job out of the race for nodes: holds, begin times, dependencies and throttles."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from queues import formatting
from queues.forecast import reasons
from queues.forecast.answer import UNKNOWN, Obstacle, ObstacleType, clock, named
from queues.forecast.cluster_view import ClusterView
from queues.forecast.node_timeline import end_of
from queues.jobs import relatives
from queues.models import Job
from queues.scheduler import dependencies

_DEEPEST = 6

IsBarred = Callable[[Job], bool]


def of(view: ClusterView, job: Job, is_barred: IsBarred) -> Iterator[Obstacle]:
    reason = reasons.explain(job.reason)
    if job.is_held and not (reason and reason.is_fatal):
        is_hold = reason and reason.kind == ObstacleType.HOLD
        yield Obstacle(
            ObstacleType.HOLD,
            reason.text if reason and is_hold else "It is held until it is released.",
        )
    begin = job.eligible_at or (job.expected_start_at if job.reason == "BeginTime" else None)
    if begin and begin.timestamp() > view.now and not job.dependency:
        yield Obstacle(
            ObstacleType.BEGIN,
            f"It may not start before {formatting.clock(begin)}.",
            begin.timestamp(),
        )
    if job.dependency:
        yield from _dependencies(view, job, is_barred, (job,))
    if job.array_job_id and (throttle := re.search(r"%([0-9]+)\]", job.display_id)):
        yield from _throttle(view, job, int(throttle[1]))


def _throttle(view: ClusterView, job: Job, most: int) -> Iterator[Obstacle]:
    tasks = (one for one in view.census.jobs.values() if one.array_job_id == job.array_job_id)
    running = sorted(tasks, key=lambda one: end_of(one, view.now))
    if 0 < most <= len(running):
        first, until = running[len(running) - most], end_of(running[len(running) - most], view.now)
        ends = (
            ""
            if until == UNKNOWN
            else f" The next goes when {named([first])} ends, by {clock(until)}."
        )
        text = f"Its array may run {most} at once, and runs {len(running)}.{ends}"
        yield Obstacle(ObstacleType.THROTTLE, text, until, jobs=(first,))


def _dependencies(
    view: ClusterView, job: Job, is_barred: IsBarred, chain: tuple[Job, ...]
) -> list[Obstacle]:
    # In a pipeline, many jobs wait for the same few.
    def each() -> list[Obstacle]:
        awaited = relatives.awaited(job, view.jobs)[:20]
        return [_one(view, job, one, is_barred, chain) for one in awaited]

    found = view.memo(("awaited", job, len(chain)), each)
    if dependencies.one_is_enough(job.dependency) and len(found) > 1:
        best = min(found, key=lambda one: (one.is_fatal, one.until))
        return [
            replace(best, text=f"{best.text} Any one of its {len(found)} dependencies will do.")
        ]
    return sorted(found, key=lambda one: (not one.is_fatal, -one.until))[:5]


def _one(
    view: ClusterView,
    job: Job,
    awaited: relatives.Awaited,
    is_barred: IsBarred,
    chain: tuple[Job, ...],
) -> Obstacle:
    entry, other = awaited.dependency, awaited.job
    if entry.kind == "singleton":
        same = view.queue.filter(user=job.user, name=job.name, job_id__lt=job.job_id)
        other = same.order_by("job_id").last()
        wanted = (
            f"{named([other])} of the same name to end" if other else "earlier jobs of its name"
        )
    else:
        wanted = f"job {entry.display_id} {awaited.condition}" if entry.job_id else entry.kind
    text, jobs = f"It waits for {wanted}", (other,) if other else ()
    if entry.has_failed:
        ended = (
            f": that job's state is “{formatting.state_name(other.state)}”"
            if other and other.has_ended
            else ""
        )
        return Obstacle(
            ObstacleType.DEPENDENCY,
            f"{text}, which can no longer happen{ended}.",
            is_fatal=True,
            jobs=jobs,
        )
    if other and other.is_waiting and is_barred(other) and not other.dependency:
        text += ", and that cannot start."
        return Obstacle(ObstacleType.DEPENDENCY, text, is_fatal=True, jobs=jobs)
    # Of a whole array, one record says too little.
    if other is None or other.has_ended or (other.array_job_id and not entry.task.isdecimal()):
        return Obstacle(ObstacleType.DEPENDENCY, f"{text}.", jobs=jobs)
    if other.is_holding:
        since = other.started_at.timestamp() if other.started_at and entry.kind == "after" else None
        end = end_of(other, view.now)
        ends = "" if since or end == UNKNOWN else f", and ends by {clock(end)}"
        until = (since or end) + 60 * entry.delay_min
        return Obstacle(
            ObstacleType.DEPENDENCY, f"{text}. That is running{ends}.", until, jobs=jobs
        )
    if other.dependency and other not in chain and len(chain) < _DEEPEST:
        (link, *_) = _dependencies(view, other, is_barred, (*chain, other))
        more = link.text.replace("It waits", "That in turn waits", 1)
        return Obstacle(
            ObstacleType.DEPENDENCY,
            f"{text}. {more}",
            is_fatal=link.is_fatal,
            jobs=(*jobs, *link.jobs),
        )
    state = "held" if other.is_held else "waiting too"
    return Obstacle(ObstacleType.DEPENDENCY, f"{text}. That is {state}.", jobs=jobs)
