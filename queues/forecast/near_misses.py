"""This module finds single changes to a request with which it would start."""

import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from queues import formatting, units
from queues.forecast.answer import UNKNOWN, Answer, ObstacleType, StartVerdict
from queues.forecast.candidates import Candidate
from queues.forecast.estimates import NODE_OBSTACLES
from queues.scheduler import sbatch_flags
from queues.scheduler.sbatch_options import Request
from queues.units import counted

Test = Callable[[Candidate], bool]

_OWN_CHOICES = (ObstacleType.HOLD, ObstacleType.DEPENDENCY)


@dataclass(frozen=True)
class NearMiss:
    text: str  # "3 GPUs instead of 4"
    request: Request

    @cached_property
    def offer(self) -> sbatch_flags.Offer:
        return sbatch_flags.offer(self.request)


def would_start(answer: Answer) -> bool:
    """Says whether sbatch takes the job, and only other jobs or the clock are in its way."""
    undated = (one for one in answer.obstacles if one.until == UNKNOWN and one.holders is None)
    is_taken = answer.verdict != StartVerdict.NEVER and not answer.is_refused
    return is_taken and all(one.kind in (*NODE_OBSTACLES, *_OWN_CHOICES) for one in undated)


def smallest(candidate: Candidate) -> Candidate:
    """Returns the request with every amount at its least. No single change starts sooner."""
    shape = candidate.request.shape
    return candidate.changed(time_s=min(candidate.duration_s, 300), min_time_s=None).reshaped(
        **dict.fromkeys(("min_nodes", "max_nodes", "cpus_per_task"), 1),
        **dict.fromkeys(("tasks", "tasks_per_node", "cpus_per_gpu")),
        gpus=min(shape.gpus, 1),
        memory_mib=256,
        memory_per="node",
        exclusive=False,
    )


def spread(candidate: Candidate, is_good: Test) -> Iterator[NearMiss]:
    """Yields a request that divides the GPUs asked of one node over as few nodes as possible."""
    shape = candidate.request.shape
    if shape.gpus < 2 or shape.gpus_per in ("task", "socket") or candidate.needs.max_nodes > 1:
        return
    types = candidate.pool.available_types
    if not (most := max((node.hardware.gpus_of(shape.gpu_model) for node in types), default=0)):
        return
    nodes = max(2, -(-shape.gpus // most))
    wider = candidate.reshaped(min_nodes=nodes, max_nodes=nodes, gpus_per="job")
    evenly = wider.reshaped(gpus=shape.gpus // nodes, gpus_per="node")
    text = f"{formatting.gpus(shape.gpus, shape.gpu_model)} over {nodes} nodes"
    for changed in [wider] if shape.gpus % nodes else [evenly, wider]:
        if found := _confirmed(text, changed, is_good):
            yield found
            return


def smaller(candidate: Candidate, is_good: Test) -> Iterator[NearMiss]:
    """Lowers each amount in turn, defaults too, and yields the largest that passes the test."""
    asked, shape = candidate.request.shape, candidate.needs.shape

    def shrink(
        amount: int | None,
        step: int,
        change: Callable[[int], Candidate],
        text: Callable[[int], str],
    ) -> Iterator[NearMiss]:
        if amount and (choices := range(step, amount, step)) and is_good(change(step)):
            most = step * bisect.bisect_left(choices, True, key=lambda n: not is_good(change(n)))
            yield from filter(None, [_confirmed(text(most), change(most), is_good)])

    def count(field: str, write: Callable[[int], str], *more: str) -> Iterator[NearMiss]:
        amount = getattr(shape, field)
        default = "" if getattr(asked, field) else "the default of "
        return shrink(
            amount,
            1,
            lambda n: candidate.reshaped(**dict.fromkeys((field, *more), n)),
            lambda n: f"{write(n)} instead of {default}{write(amount)}",
        )

    yield from count("gpus", lambda n: formatting.gpus(n, shape.gpu_model))
    if not shape.nodelist:
        yield from count("min_nodes", lambda n: counted(n, "node"), "max_nodes")
    yield from count("tasks", lambda n: counted(n, "task"))
    yield from count("tasks_per_node", lambda n: f"{counted(n, 'task')} per node")
    yield from count("cpus_per_task", lambda n: counted(n, "CPU"))
    yield from count("cpus_per_gpu", lambda n: f"{counted(n, 'CPU')} per GPU")

    memory_mib, per, before = _memory(candidate)
    each = "" if per == "node" else f" per {per.upper()}"
    yield from shrink(
        memory_mib,
        1024 if memory_mib > 2048 else 256,
        lambda n: candidate.reshaped(memory_mib=n, memory_per=per),
        lambda n: f"{units.size(n)}{each} instead of {before}",
    )
    if asked.exclusive:
        shared = candidate.reshaped(exclusive=False)
        yield from filter(None, [_confirmed("shared nodes instead of whole ones", shared, is_good)])

    duration_s = int(candidate.duration_s)
    before = "no limit" if duration_s < candidate.time_s else units.duration(duration_s)
    before = before if candidate.request.time_s else f"the default of {before}"
    yield from shrink(
        duration_s,
        3600 if duration_s > 4 * 3600 else 300,
        lambda n: candidate.changed(time_s=n),
        lambda n: f"{units.duration(n)} instead of {before}",
    )


def _memory(candidate: Candidate) -> tuple[int, str, str]:
    """Returns the memory to lower, what it is given for, and the words for it."""
    asked, needs = candidate.request.shape, candidate.needs
    if asked.memory_mib:
        return asked.memory_mib, asked.memory_per, units.size(asked.memory_mib)
    default = "the default of " if asked.memory_mib is None else ""
    if mib := needs.shape.memory_mib:
        return mib, needs.shape.memory_per, f"{default}{units.size(mib)}"
    sizes = (node.hardware.memory_mib for node in candidate.pool.available_types)
    whole = "a whole node's memory" + ", the default" * bool(default)
    return max(sizes, default=0) if mib == 0 else 0, "node", whole


def _confirmed(text: str, changed: Candidate, is_good: Test) -> NearMiss | None:
    """sbatch derives some amounts from others, so the test is made again on what it would read."""
    request = sbatch_flags.accepted(changed.request)
    return (
        NearMiss(text, request) if request and is_good(replace(changed, request=request)) else None
    )
