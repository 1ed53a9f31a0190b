"""This module follows the dependencies that a person gives a job."""

import re

from queues.backends.demo.world import MINUTE, Job, Refusal, World
from queues.scheduler import dependencies
from queues.scheduler.dependencies import Dependency

_AFTER = r"after(any|ok|notok|corr)?(:[0-9]{1,10}(_([0-9]{1,10}|\*))?(\+[0-9]{1,6})?)+"
_MET, _OPEN, _FAILED = "", "unfulfilled", "failed"


def read(world: World, job: Job, text: str) -> str:
    """Returns the conditions with one job in each, as Slurm keeps them."""
    entries = []
    for entry in filter(None, re.split("[,?]", text.lower())):
        if not re.fullmatch(f"singleton|{_AFTER}", entry):
            raise Refusal(f"Job dependency problem: write {entry[:60]} like afterok:12.")
        kind, *ids = entry.split(":")
        entries += [f"{kind}:{one}" for one in ids] or [kind]
    text = ("?" if dependencies.one_is_enough(text) else ",").join(dict.fromkeys(entries))
    for one in dependencies.parse(text):
        if one.job_id is not None and not _awaited(world, job, one):
            raise Refusal(f"Job dependency problem: there is no other job {one.display_id}.")
    return text


def update(world: World, job: Job, now: int) -> None:
    """Drops the conditions that are met, and marks the others as Slurm does."""
    if not job.dependency:
        return
    entries = re.split("[,?]", re.sub(r"\(\w+\)", "", job.dependency))
    found = [_status(world, job, one, now) for one in dependencies.parse(job.dependency)]
    is_any = dependencies.one_is_enough(job.dependency)
    left = [f"{entry}({status})" for entry, status in zip(entries, found, strict=True) if status]
    job.dependency = "" if is_any and _MET in found else ("?" if is_any else ",").join(left)
    is_doomed = set(found) == {_FAILED} if is_any else _FAILED in found
    job.doomed_at = (job.doomed_at or now) if is_doomed else 0


def _awaited(world: World, job: Job, one: Dependency) -> list[Job]:
    others = (other for other in world.jobs if other.lead_id != job.lead_id)
    if one.job_id is None:
        own = job.user, job.name
        return [o for o in others if (o.user, o.name) == own and o.lead_id < job.lead_id]
    named = (other for other in others if one.job_id in (other.id, other.lead_id))
    return [other for other in named if not one.task.isdecimal() or int(one.task) in other.task_ids]


def _status(world: World, job: Job, one: Dependency, now: int) -> str:
    """An array's waiting tasks share a row, so aftercorr waits as afterok does."""
    awaited = _awaited(world, job, one)
    if one.has_failed:
        return _FAILED
    if one.kind == "after":
        times = (other.started_at or other.ended_at for other in awaited)
        return _MET if all(0 < at <= now - one.delay_min * MINUTE for at in times) else _OPEN
    if not all(other.ended_at for other in awaited):
        return _OPEN
    is_ok = all(other.state == "COMPLETED" for other in awaited)
    wanted = {"afterok": True, "aftercorr": True, "afternotok": False}.get(one.kind, is_ok)
    return _MET if is_ok == wanted else _FAILED
