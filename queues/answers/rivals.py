"""What the waiting jobs ahead of a job will take."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from queues.answers.cases import A_YEAR_S, Case, request_of
from queues.answers.floor import Block, Slot
from queues.answers.timing import Search
from queues.models import Job
from queues.slurm.values import hostlist

_TRIED = 50  # of those without a plan


def plans(case: Case, ahead: Sequence[Job]) -> dict[str, list[Block]]:
    """By node. The backfill scheduler keeps whole nodes for the jobs that it has planned."""
    found: dict[str, list[Block]] = defaultdict(list)
    for job in ahead:
        if job.planned_nodes and job.expected_start_at:
            start = max(case.scene.now, job.expected_start_at.timestamp())
            block = Block(start, start + min(job.time_limit_s or A_YEAR_S, A_YEAR_S), job=job)
            for name in hostlist.expand(job.planned_nodes):
                found[name].append(block)
    if not case.job:
        _start_those_that_fit(case, unplanned(case, ahead), found)
    return found


def unplanned(case: Case, ahead: Sequence[Job]) -> list[Job]:
    """Those that could want the same nodes."""
    partitions = {name for slot in case.eligible for name in slot.node.partitions}
    return [
        job
        for job in ahead
        if not (job.planned_nodes or job.is_stuck)
        and job.reservation == case.request.reservation
        and not partitions.isdisjoint(job.partition.split(","))
    ]


def reserved(case: Case, slot: Slot) -> list[Block]:
    """But for the reservation that it runs in, and those that would draw it in."""
    access = case.member.access
    return [
        block
        for block in case.scene.reserved.get(slot.node.name, ())
        if not (one := block.reservation)
        or not (one == case.reservation or ("MAGNETIC" in one.flags and access.may_use(one)))
    ]


def _start_those_that_fit(case: Case, jobs: Sequence[Job], found: dict[str, list[Block]]) -> None:
    """Slurm has not come to them yet, and will before it comes to a new job."""
    scene = case.scene
    for _, job in zip(range(_TRIED), _tasks(jobs), strict=False):
        partition = job.partition.partition(",")[0]
        if partition not in scene.partitions:
            continue
        rival = Case(scene, scene.viewer, request_of(job, partition), job)
        slots = [slot for slot in rival.eligible if slot.node.cpus_free and not slot.is_out]
        search = Search(rival.need, slots, rival.duration_s, partial(_blocks, rival, found))
        for slot, share in (search.at(scene.now) or {}).items():
            part = rival.need.takes(slot.node, share)
            end = scene.now + rival.duration_s
            found[slot.node.name].append(Block(scene.now, end, job=job, part=part))


def _blocks(case: Case, found: dict[str, list[Block]], slot: Slot) -> list[Block]:
    return [*reserved(case, slot), *found.get(slot.node.name, ())]


def _tasks(jobs: Sequence[Job]) -> Iterator[Job]:
    untried = (job for job in jobs if job.reason in ("", "Priority", "SchedDefer"))
    return (job for job in untried for _ in range(job.task_count or 1))
