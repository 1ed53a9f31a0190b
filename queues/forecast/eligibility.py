"""This module says when a new job may first and last start, by its own options."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import numpy as np
from django.db.models import Max

from queues import units
from queues.forecast.answer import UNKNOWN, Obstacle, ObstacleType, clock, fatal, name_jobs, refusal
from queues.forecast.candidates import Candidate
from queues.forecast.node_steps import end_of, ends_of
from queues.jobs import relatives
from queues.models import Job
from queues.scheduler import dependencies
from queues.scheduler.records import UNLIMITED
from queues.scheduler.sbatch import times

# So many jobs may have been submitted since the queue was read.
_UNSEEN_IDS = 1000


def blockers(candidate: Candidate) -> Iterator[Obstacle]:
    """Yields the time limits, deadlines and dependencies that keep a new job from ever starting."""
    request = candidate.request
    limit_s = request.time_s or candidate.partition.default_time_s
    if limit_s == 0:
        text = f"Partition {candidate.partition} takes only jobs that give a time limit."
        yield refusal(ObstacleType.LIMIT, text)
    if request.min_time_s and limit_s and request.min_time_s > limit_s:
        text = f"Its --time-min is more than the default time limit, {units.duration(limit_s)}."
        yield refusal(ObstacleType.LIMIT, text)
    first = max(int(candidate.view.now), _moment(candidate, request.begin))
    if late := past_deadline(candidate, first):
        is_refusal = candidate.view.cluster.version >= "23.02"
        yield replace(late, is_fatal=True, is_refusal=is_refusal)
    yield from (one for one in _dependencies(candidate) if one.is_fatal)


def waits(candidate: Candidate) -> Iterator[Obstacle]:
    """Yields the holds, begin times and dependencies that delay a new job."""
    if candidate.job:
        return
    if candidate.request.is_held:
        yield Obstacle(ObstacleType.HOLD, "With --hold, it waits until it is released.")
    if (begin := _moment(candidate, candidate.request.begin)) > candidate.view.now:
        yield Obstacle(ObstacleType.BEGIN, f"It may not start before {clock(begin)}.", begin)
    yield from _dependencies(candidate)


def past_deadline(candidate: Candidate, start: float) -> Obstacle | None:
    """Slurm cancels a waiting job once it could no longer end by its deadline."""
    request = candidate.request
    if candidate.job or not request.deadline or start == UNKNOWN:
        return None
    deadline = _moment(candidate, request.deadline)
    needed_s = request.min_time_s or candidate.time_s
    end = start + (0 if needed_s == UNLIMITED else needed_s)
    if end <= deadline:
        return None
    if int(end) == deadline:
        return Obstacle(ObstacleType.LIMIT, "Its deadline does not leave it a second to wait.")
    when = "now" if start <= candidate.view.now else f"at {clock(start)}"
    text = f"If it starts {when}, it cannot end by its deadline, {clock(deadline)}."
    return Obstacle(ObstacleType.LIMIT, text)


def _moment(candidate: Candidate, text: str) -> float:
    view = candidate.view
    now = datetime.fromtimestamp(int(view.now), view.cluster.zone)
    return times.moment(text, now).timestamp() if text else 0


def _dependencies(candidate: Candidate) -> list[Obstacle]:
    text = candidate.request.dependency
    if text in ("", "0"):
        return []
    return candidate.view.cached(("dependencies", text), lambda: _unmet(candidate, text))


def _unmet(candidate: Candidate, typed: str) -> list[Obstacle]:
    entries = []
    for entry in filter(None, re.split("[,?]", typed)):
        kind, *ids = f"afterany:{entry}".split(":") if entry[0].isdecimal() else entry.split(":")
        entries += [f"{kind}:{one}" for one in ids] or [kind]
    awaited = relatives.awaited(Job(dependency=",".join(entries)), candidate.view.jobs)
    each = [_check(candidate, one) for one in awaited]
    found = sorted(filter(None, each), key=lambda one: (one.is_fatal, one.until))
    if refused := [one for one in found if one.is_refusal]:
        return refused[:5]
    if dependencies.one_is_enough(typed):
        return found[:1] if all(each) else []
    return found[::-1][:5]


def _singleton(candidate: Candidate) -> Obstacle | None:
    """Returns an obstacle if --dependency=singleton may make the job wait.

    Without --job-name a job is named after its script, and the script's name is not known here.
    """
    view, name = candidate.view, candidate.request.name
    jobs = view.snapshot.jobs
    is_own = jobs.user.isin([candidate.submitter.user])
    rows = np.flatnonzero(is_own & jobs.name.isin([name]) if name else is_own)
    if not len(rows):
        return None
    if not name:
        return Obstacle(ObstacleType.DEPENDENCY, "It waits for any job of the same name to end.")
    ends = np.where(jobs.is_holding[rows], ends_of(jobs.deadline_s[rows], view.now), UNKNOWN)
    last = view.job(rows.item(ends.argmax()))
    text = f"It waits for {name_jobs([last])} of the same name to end."
    return Obstacle(ObstacleType.DEPENDENCY, text, float(ends.max()), jobs=(last,))


def _check(candidate: Candidate, awaited: relatives.Awaited) -> Obstacle | None:
    view, entry, other = candidate.view, awaited.dependency, awaited.job
    jobs, kind = view.snapshot.jobs, ObstacleType.DEPENDENCY
    if entry.job_id is None:
        return _singleton(candidate)
    text = f"It waits for job {entry.display_id} {awaited.condition}"
    is_array = not entry.task.isdecimal() and (jobs.array_job_id == entry.job_id).any()
    if is_array or (other and other.is_waiting):
        return Obstacle(kind, f"{text}.", jobs=(other,) if other else ())
    if other and other.started_at and (other.is_holding or entry.kind == "after"):
        since = other.started_at.timestamp() if entry.kind == "after" else end_of(other, view.now)
        until = since + 60 * entry.delay_min
        text += "." if until == UNKNOWN else f", by {clock(until)}."
        return Obstacle(kind, text, until, jobs=(other,)) if until > view.now else None
    if other is None:
        last = view.cached("last job", lambda: view.jobs.aggregate(id=Max("job_id"))["id"] or 0)
        is_task = (jobs.array_job_id == entry.job_id).any()
        if is_task or not view.sees_all_jobs or last < entry.job_id <= last + _UNSEEN_IDS:
            text += ", and the state of that job is not known."
            return Obstacle(kind, text, is_doubtful=True)
    if entry.kind not in ("afterok", "afternotok"):
        return None
    if other is None or other.left_queue_at:
        text = f"It depends on how job {entry.display_id} ended, and Slurm does not know that job."
        return refusal(kind, text) if view.cluster.version >= "23.02" else None
    has_failed = (other.state == "COMPLETED") != (entry.kind == "afterok")
    return fatal(kind, f"{text}, which can no longer happen.") if has_failed else None
