"""This module drains and resumes the demo's nodes, and reserves them for maintenance."""

import shlex

from queues.backends.demo import simulation, site
from queues.backends.demo.world import Maintenance, Refusal, World
from queues.scheduler import hostlist
from queues.scheduler.actions import ActionType
from queues.scheduler.sbatch import times


def change_nodes(world: World, verb: ActionType, nodelist: str, reason: str, now: int) -> None:
    for name in hostlist.expand(nodelist):
        world.drained[name] = (reason, now) if verb == ActionType.DRAIN else None
    simulation.reschedule(world, now)


def change_reservation(world: World, verb: ActionType, name: str, reason: str, now: int) -> None:
    old = world.maintenance.pop(name, None)
    if old is None and verb != ActionType.RESERVE:
        raise Refusal("The demo’s own maintenance cannot be changed. Plan another one.")
    if verb != ActionType.UNRESERVE:
        settings = dict(word.split("=", 1) for word in shlex.split(reason))
        world.maintenance[name] = new = _changed(old or Maintenance(now, now, ""), settings, now)
        nodes = set(hostlist.expand(new.nodelist))
        running = (job for job in world.in_state("RUNNING") if job.ends_by > new.start)
        if not new.ignores_jobs and any(
            one.node in nodes for job in running for one in job.placements
        ):
            raise Refusal("Requested nodes are busy")
    simulation.reschedule(world, now)


def _changed(old: Maintenance, settings: dict[str, str], now: int) -> Maintenance:
    start, end = (
        int(times.moment(settings[name], site.moment(now)).timestamp()) if name in settings else was
        for name, was in (("StartTime", old.start), ("EndTime", old.end))
    )
    nodelist = settings.get("Nodes", old.nodelist).replace("ALL", hostlist.compress(site.NODES))
    return Maintenance(
        start, end, nodelist, old.ignores_jobs or "IGNORE_JOBS" in settings.get("Flags", "")
    )
