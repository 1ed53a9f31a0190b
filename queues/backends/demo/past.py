"""This module makes up accounting's records for times when the simulation was not running.

Simulating a year would take minutes. So each group of nodes simply runs one job after another, with
pauses that follow the demand for its kind.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from queues.backends.demo import accounts, site, workload
from queues.backends.demo.world import DAY, EXITS, HOUR, MINUTE, Gap, Job, World
from queues.scheduler import hostlist
from queues.scheduler.events import EventRecord, EventType
from queues.scheduler.records import PlacementRecord

AGE_S = 370 * DAY  # of the cluster, when the demo first starts
_IDS_A_DAY, _SPARE_IDS = 120, 400
_ADDED, _ADDED_AFTER_S = hostlist.expand("h100-[13-24]"), 230 * DAY
_SUSPECT, _SUSPECT_FOR_S = "a100-05", 3 * DAY
_MAINTENANCE_EVERY_S, _MAINTENANCE_S = 63 * DAY, 8 * HOUR
_OUTAGE_EVERY_S = 250 * DAY  # for each node
_FAULTS = ("Not responding", "NHC: /scratch is not mounted", "Kill task failed", "PSU replaced")

_PATTERNS = {pattern.name: pattern for pattern in workload.PATTERNS}
# Each has nodes, how many of them a job takes, how many jobs share them, and the jobs' names.
_GROUPS = (
    ("h100-[01-08]", 4, 1, ("pretrain-30b",)),
    ("h100-[09-12]", 2, 1, ("rlhf-ppo", "video-diffusion")),
    ("h100-[13-16]", 1, 2, ("distill", "vit-ablation", "downscale")),
    ("h100-[17-24]", 1, 1, ("long-context", "video-diffusion", "vit-ablation", "neural-wavefn")),
    ("a100-[01-04]", 2, 1, ("coupled-model",)),
    ("a100-[05-16]", 1, 1, ("grasp-policy", "gromacs", "jet-tagger", "embed-corpus")),
    ("a100-[17-20]", 1, 1, ("alphafold", "cryoem-refine")),
    ("l40s-[01-09]", 1, 1, ("nerf-train", "ray-trace")),
    ("mig-[01-02]", 1, 1, ("cellpose", "fit-spectra")),
    ("cpu-[01-18]", 3, 1, ("wrf-ensemble",)),
    ("cpu-[19-30]", 2, 1, ("lattice-qcd",)),
    ("cpu-[31-36]", 1, 1, ("vasp-relax", "regrid", "sim-rollouts")),
    ("bigmem-[01-04]", 1, 1, ("assembly",)),
)
# By GPU model: the share of the time that it is in use, and the usual wait when it is.
_DEMAND = {"h100": (0.95, 5 * HOUR), "a100": (0.7, 40 * MINUTE), "l40s": (0.4, 5 * MINUTE)}
_OTHER_DEMAND = 0.75, 20 * MINUTE


class _Outage(NamedTuple):
    start: int
    end: int
    nodes: Sequence[str]
    reason: str  # blank for maintenance


def add_gap(world: World, start: int, first_id: int) -> None:
    """Notes that the simulation did not run until now. Call it once the jobs are back-dated."""
    busy_from = {name: outage.since for name, outage in site.outages(world).items()}
    for job in world.in_state("RUNNING"):
        for node in (one.node for one in job.placements):
            busy_from[node] = min(busy_from.get(node, world.now), job.started_at)
    world.gaps = [one for one in world.gaps if one.end > world.now - 2 * AGE_S]
    world.gaps.append(Gap(start, world.now, first_id, tuple(busy_from.items())))


def ids_needed(seconds: int) -> int:
    return _IDS_A_DAY * seconds // DAY + _SPARE_IDS


def jobs(world: World, since: float = 0) -> Iterator[Job]:
    for gap in (one for one in world.gaps if one.end >= since):
        yield from _made_up(gap, world.founded_at)[0]


def events(world: World) -> Iterator[EventRecord]:
    grown_at = world.founded_at + _ADDED_AFTER_S
    if world.founded_at:
        yield _size([name for name in site.NODES if name not in _ADDED], world.founded_at, grown_at)
        yield _size(list(site.NODES), grown_at, None)
    for gap in world.gaps:
        for start, end, nodes, reason in _made_up(gap, world.founded_at)[1]:
            kind = EventType.NODE if reason else EventType.RESERVATION
            yield EventRecord(
                type=kind.value,
                started_at=site.moment(start),
                ended_at=site.moment(end),
                nodelist=hostlist.compress(nodes),
                state="DOWN" if reason else "",
                flags=() if reason else ("MAINT",),
                reason=reason or "firmware-update",
                reason_user="slurm" if reason else "",
            )
    for name, outage in site.outages(world).items():
        if name != world.draining:  # which still has a job
            yield EventRecord(
                type=EventType.NODE.value,
                started_at=site.moment(outage.since),
                ended_at=None,
                nodelist=name,
                state="DOWN" if outage.down else "IDLE",
                flags=() if outage.down else ("DRAIN",),
                reason=outage.reason,
                reason_user=outage.user,
            )


def _size(nodes: list[str], start: int, end: int | None) -> EventRecord:
    return EventRecord(
        type=EventType.CLUSTER.value,
        started_at=site.moment(start),
        ended_at=site.moment(end) if end else None,
        nodelist=hostlist.compress(nodes),
        tres=f"gres/gpu={sum(len(site.NODES[name].gpus) for name in nodes)}",
    )


@lru_cache(maxsize=64)
def _made_up(gap: Gap, founded_at: int) -> tuple[list[Job], list[_Outage]]:
    rng, busy_from = Random(gap.start), dict(gap.busy_from)
    first = gap.start + _MAINTENANCE_EVERY_S
    outages = [
        _Outage(start, start + _MAINTENANCE_S, list(site.NODES), "")
        for start in range(first // DAY * DAY + 8 * HOUR, gap.end - 7 * DAY, _MAINTENANCE_EVERY_S)
    ]
    found: list[Job] = []
    for nodelist, width, sharing, names in _GROUPS:
        members = hostlist.expand(nodelist)
        for nodes in (members[at : at + width] for at in range(0, len(members), width)):
            start = max(gap.start, founded_at + _ADDED_AFTER_S * (nodes[0] in _ADDED))
            end = min(busy_from.get(node, gap.end) for node in nodes) - MINUTE
            outages += [one for node in nodes for one in _faults(rng, node, start, end)]
            own = sorted(one for one in outages if not set(nodes).isdisjoint(one.nodes))
            for _ in range(sharing):
                found += _one_after_another(rng, nodes, sharing, names, (start, end, gap.end), own)
    found.sort(key=lambda job: job.submitted_at)
    found = found[-ids_needed(gap.end - gap.start) :]
    for job_id, job in enumerate(found, start=gap.first_id):
        job.id = job_id
    return found, outages


def _faults(rng: Random, node: str, start: int, end: int) -> Iterator[_Outage]:
    while (start := start + round(rng.expovariate(1 / _OUTAGE_EVERY_S))) < end - 4 * DAY:
        yield _Outage(
            start, start := start + rng.randrange(HOUR, 4 * DAY), [node], rng.choice(_FAULTS)
        )


def _one_after_another(
    rng: Random,
    nodes: list[str],
    sharing: int,
    names: Sequence[str],
    times: tuple[int, int, int],
    outages: list[_Outage],
) -> Iterator[Job]:
    """`times` are from when and until when the nodes are free, and when the gap ends."""
    (at, end, now), hardware = times, site.NODES[nodes[0]]
    load, usual_wait_s = _DEMAND.get(next(iter(hardware.gpus), ""), _OTHER_DEMAND)
    while at < end - 10 * MINUTE:
        pattern = _PATTERNS[rng.choice(names)]
        is_faulty = nodes == [_SUSPECT] and at > now - _SUSPECT_FOR_S - 2 * DAY
        limit_s = HOUR * (6 if is_faulty else rng.choice((24, 36, 48, 48)))
        runs_s, fate = workload.draw_end(
            rng, limit_s, "FAILED" * (is_faulty and rng.random() < 0.8)
        )
        # Demand falls at weekends, and swells every few months as deadlines near.
        pressure = load * (0.85 if at // DAY % 7 in (2, 3) else 1.04) + 0.08 * math.sin(
            at / 17 / DAY
        )
        wait_s = round(rng.expovariate(1 / usual_wait_s) * math.sqrt(len(nodes)))
        if rng.random() > pressure and not is_faulty:
            at += round(runs_s * rng.uniform(0.3, 1.7))
            continue
        stop = min(at + runs_s, end)
        if outage := next((one for one in outages if one.start < stop and at < one.end), None):
            if at >= outage.start - HOUR:
                at = outage.end
                continue
            stop, fate = outage.start, "NODE_FAIL" if outage.reason else "COMPLETED"
        fate = "COMPLETED" if fate == "TIMEOUT" and stop < at + runs_s else fate
        yield _job(pattern, nodes, sharing, limit_s, (at - wait_s - 1, at, stop), fate)
        at = stop + rng.randrange(2, 40)


def _job(
    pattern: workload.JobPattern,
    nodes: list[str],
    sharing: int,
    limit_s: int,
    times: tuple[int, int, int],
    fate: str,
) -> Job:
    """Makes up a past job that follows the pattern, but fills its whole share of the nodes."""
    hardware, usual = site.NODES[nodes[0]], pattern.shape
    shape = replace(
        usual,
        nodes=len(nodes),
        gpus=hardware.gpus.count(usual.gpu_type) // sharing,
        cpus=hardware.cpus // sharing,
        memory_mib=hardware.memory_mib // sharing,
        reservation="",
    )
    return Job(
        id=0,
        name=pattern.name,
        user=pattern.user,
        account=accounts.USERS[pattern.user][0],
        qos=pattern.qos,
        shape=shape,
        limit_s=limit_s,
        submitted_at=times[0],
        started_at=times[1],
        ended_at=times[2],
        runs_s=times[2] - times[1],
        fate=fate,
        state=fate,
        exit=EXITS.get(fate, (0, 0)),
        placements=tuple(PlacementRecord(node=node, cpus=0, memory_mib=0) for node in nodes),
    )
