"""This module moves the world forward in time."""

import math
from random import Random

from queues.backends.demo import accounts, past, site, workload
from queues.backends.demo.scheduler import schedule
from queues.backends.demo.world import DAY, HOUR, MINUTE, Job, World

TICK_S = 10
FINISHED_SHOWN_S = 30 * MINUTE

_MAX_STEPS = 20  # per call: a longer gap is crossed in longer strides
_MAX_GAP_S = HOUR
_MAX_AGE_S = 14 * DAY  # before any budget runs out
_REAL_JOBS_KEPT_S = 30 * DAY
_VIEWERS_JOBS_KEPT = 400  # the latest to end, whose logs and scripts can still be read
_FIRST_PAST_ID, _FIRST_ID = 1000, 48_200


def bring_up_to(world: World | None, seed: int, now: int) -> World:
    now -= now % TICK_S
    if (
        world is None
        or not -MINUTE <= now - world.now <= _MAX_GAP_S
        or now - world.began_at > _MAX_AGE_S
    ):
        world = _begin(world, Random(seed), now - FINISHED_SHOWN_S)
    stride = TICK_S * math.ceil((now - world.now) / TICK_S / _MAX_STEPS)
    while world.now < now:
        _step(world, seed, min(now, world.now + stride))
    return world


def reschedule(world: World, now: int) -> None:
    """Runs the scheduler between ticks, after something that a person did."""
    schedule(world, Random(world.last_id), max(now, world.now))


def _begin(old: World | None, rng: Random, now: int) -> World:
    """Returns a full cluster with back-dated jobs, since simulating days would take seconds."""
    world = World(began_at=now, now=now, last_id=old.last_id if old else _FIRST_ID)
    world.founded_at = (old and old.founded_at) or now - past.AGE_S
    gap_start, first_id = (old.now if old and old.founded_at else world.founded_at), _FIRST_PAST_ID
    if old:
        world.gaps, first_id = old.gaps, world.last_id + 1
        world.last_id += past.ids_needed(max(0, now - gap_start))
    ages = [
        (round(min(pattern.minutes, 1440) * MINUTE * rng.uniform(0.02, 0.6)), pattern)
        for pattern in workload.due(world)
    ]
    for age, pattern in sorted(ages, key=lambda pair: -pair[0]):
        workload.submit(world, pattern, rng, now - age)
    schedule(world, rng, now)
    for job in world.in_state("RUNNING"):
        job.started_at = max(job.submitted_at + 2, now - job.runs_s * 9 // 10)
    if gap_start < now:
        past.add_gap(world, gap_start, first_id)
    if old:
        _carry_over(old, world)
    return world


def _carry_over(old: World, world: World) -> None:
    """Ends the jobs that a person submitted, and keeps the viewer's ended jobs in the new world."""
    world.scripts = old.scripts
    for job in old.jobs:
        if job.script:
            old.end(job, "NODE_FAIL", old.now)
        elif job.batch and job.started_at:
            old.end(job, job.fate, job.started_at + job.runs_s)
        elif job.batch:
            old.end(job, "CANCELLED", old.now)
        if job.script or (job.user == accounts.VIEWER and 0 < job.ended_at < world.now):
            world.jobs.append(job)
        elif not job.ended_at:  # so that accounting can tell what became of it
            old.end(job, "COMPLETED" if job.started_at else "CANCELLED", old.now)
            world.cut_short.append(job)


def _step(world: World, seed: int, now: int) -> None:
    rng = Random(f"{seed}:{now}")
    before, world.now = world.now, now
    for job in world.in_state("RUNNING"):
        end = job.started_at + job.runs_s
        accounts.charge(world, job, max(0, min(now, end) - max(before, job.started_at)))
        if end <= now:
            world.end(job, job.fate, end)
    for job in world.in_state("PENDING"):
        if job.doomed_at and now - job.doomed_at > HOUR:  # its owner has noticed
            world.end(job, "CANCELLED", now)
    _forget(world)
    _roll_update(world, rng)
    for pattern in list(workload.due(world)):
        workload.submit(world, pattern, rng, now)
    schedule(world, rng, now)


def _forget(world: World) -> None:
    viewers = [job for job in world.jobs if job.user == accounts.VIEWER and job.ended_at]
    viewers.sort(key=lambda job: -job.ended_at)
    latest = {job.id for job in viewers[:_VIEWERS_JOBS_KEPT]}

    def is_kept(job: Job) -> bool:
        if not job.ended_at or (job.id in latest and not job.script):
            return True
        kept_s = _REAL_JOBS_KEPT_S if job.script else 0 if job.batch else FINISHED_SHOWN_S
        return world.now - job.ended_at <= kept_s

    if world.now - world.began_at > 2 * HOUR:
        world.cut_short = []
    world.maintenance = {
        name: one for name, one in world.maintenance.items() if one.end > world.now
    }
    world.jobs = list(filter(is_kept, world.jobs))
    leads = {job.lead_id for job in world.jobs}
    world.scripts = {lead: text for lead, text in world.scripts.items() if lead in leads}


def _roll_update(world: World, rng: Random) -> None:
    """When the draining node has emptied, it returns to service and another takes its turn."""
    holders = {place.node: job for job in world.in_state("RUNNING") for place in job.placements}
    if world.draining not in holders:
        # A job on several nodes would find no room for its successor.
        candidates = [
            node
            for node, job in holders.items()
            if "a100" in site.NODES[node].gpus and job.shape.nodes == 1
        ]
        world.draining = rng.choice(candidates) if candidates else ""
        world.draining_since = world.now
