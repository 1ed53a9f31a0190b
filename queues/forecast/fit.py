"""Tries a request in every partition, account and QOS that a user has, and ranks the results."""

import bisect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from queues import formatting, units
from queues.access.permissions import AccountChoice
from queues.access.visibility import visible_partitions
from queues.forecast import blockers, jobs_ahead
from queues.forecast.answer import Answer, StartVerdict
from queues.forecast.candidates import Candidate
from queues.forecast.cluster_view import ClusterView, Submitter
from queues.forecast.start_estimator import StartEstimator
from queues.models import Partition
from queues.scheduler import sbatch_options
from queues.scheduler.sbatch_options import Request
from queues.units import counted


@dataclass(frozen=True, slots=True)
class NearMiss:
    text: str  # "3 GPUs"
    request: Request

    @property
    def flags(self) -> str:
        return sbatch_options.write(self.request)


@dataclass(frozen=True)
class Option:
    candidate: Candidate
    answer: Answer

    @property
    def flags(self) -> str:
        return sbatch_options.write(self.candidate.request)

    @cached_property
    def near_misses(self) -> list[NearMiss]:
        """Each near miss is a single change with which the request fits now."""
        if self.answer.verdict == StartVerdict.NOW:
            return []
        return list(
            _smaller(self.candidate, lambda candidate: StartEstimator(candidate).starts_now())
        )

    @cached_property
    def possible(self) -> list[NearMiss]:
        """If there is no near miss, each of these is a change that removes every blocker."""
        if self.answer.verdict != StartVerdict.NEVER or self.near_misses:
            return []
        return list(_smaller(self.candidate, lambda candidate: not blockers.of(candidate)))

    @property
    def rank(self) -> tuple[object, ...]:
        """Of equal answers, the one that needs no reservation, no boot and least budget wins."""
        qos = self.candidate.submitter.limits.qos_named(self.candidate.request.qos)
        is_asleep = any("boot" in note for note in self.answer.notes)
        severity = (
            len(self.answer.blockers),
            any(one.kind.name == "SHAPE" for one in self.answer.blockers),
        )
        extras = bool(self.candidate.reservation), is_asleep, qos.usage_factor if qos else 1
        return *self.answer.rank, *severity[::-1], *extras


def ranked(everywhere: Iterable[tuple[ClusterView, Submitter]], request: Request) -> list[Option]:
    candidates = (
        candidate
        for view, submitter in everywhere
        for candidate in _candidates(view, submitter, request)
    )
    return sorted(
        (Option(candidate, StartEstimator(candidate).answer()) for candidate in candidates),
        key=lambda one: one.rank,
    )


def _candidates(view: ClusterView, submitter: Submitter, request: Request) -> Iterator[Candidate]:
    if request.cluster and view.cluster.name.lower() not in request.cluster.lower().split(","):
        return
    access = submitter.access
    wanted = request.partition.lower().split(",")
    shown = [
        *access.open_partitions,
        *(visible_partitions(view.access) if request.partition else ()),
    ]
    for partition in dict.fromkeys(shown):
        if request.partition and partition.name.lower() not in wanted:
            continue
        for account, qos in _charges(access.account_choices(partition), request):
            for model in _models(view, partition, request.shape.gpu_model):
                shape = replace(request.shape, gpu_model=model)
                here = replace(
                    request, shape=shape, partition=partition.name, account=account, qos=qos
                )
                yield Candidate(view, submitter, here)
                if not request.reservation:
                    yield from _in_my_reservations(Candidate(view, submitter, here))


def _charges(charges: list[AccountChoice], request: Request) -> list[tuple[str, str]]:
    """An account or QOS that was named is kept even if it is not allowed, to say why not."""
    every = [(charge.account, qos) for charge in charges for qos in charge.qos or ("",)]
    account, qos = request.account.lower(), request.qos.lower()
    found = [(a, q) for a, q in every if account in ("", a.lower()) and qos in ("", q.lower())]
    usual = every[0] if every else ("", "")
    return found or [(account or usual[0], qos or usual[1])]


def _models(view: ClusterView, partition: Partition, typed: str) -> list[str]:
    """Finds GPU models by a word: `a100` finds `nvidia_a100_80gb`, unless it is one itself."""
    if not typed:
        return [""]
    if exact := [model for model in view.gpu_models if model.lower() == typed.lower()]:
        return exact
    here = {model for node in view.pool(partition.name).types for model in node.hardware.gpus}
    word = re.compile(rf"(?<![a-z0-9]){re.escape(typed.lower())}(?![a-z0-9])")
    return sorted(model for model in here if word.search(model.lower())) or [typed]


def _in_my_reservations(candidate: Candidate) -> Iterator[Candidate]:
    for reservation in candidate.view.reservations.values():
        if jobs_ahead.may_use(candidate, reservation) and not reservation.is_maintenance:
            within = replace(
                candidate, request=replace(candidate.request, reservation=reservation.name)
            )
            if reservation.is_under_way and blockers.nodes_when_empty(within):
                yield within


def _smaller(candidate: Candidate, is_good: Callable[[Candidate], bool]) -> Iterator[NearMiss]:
    for amount, step, change, write in _dimensions(candidate):

        def is_bad(steps: int, step: int = step, change: Callable[[int], Request] = change) -> bool:
            return not is_good(replace(candidate, request=change(steps * step)))

        smaller = range(1, -(-amount // step))
        if smaller and not is_bad(1) and (most := bisect.bisect_left(smaller, True, key=is_bad)):
            yield NearMiss(f"{write(most * step)} instead of {write(amount)}", change(most * step))


def _dimensions(
    candidate: Candidate,
) -> Iterator[tuple[int, int, Callable[[int], Request], Callable[[int], str]]]:
    """Yields for each amount: its size, its step, a way to set it, and a way to word it."""
    request, shape = candidate.request, candidate.needs.shape

    def setting(*fields: str) -> Callable[[int], Request]:
        def change(amount: int) -> Request:
            changes: dict[str, Any] = dict.fromkeys(fields, amount)
            return replace(request, shape=replace(request.shape, **changes))

        return change

    yield shape.gpus, 1, setting("gpus"), lambda n: formatting.gpus(n, shape.gpu_model)
    if not shape.nodelist:
        yield shape.min_nodes, 1, setting("min_nodes", "max_nodes"), lambda n: counted(n, "node")
    yield shape.tasks or 0, 1, setting("tasks"), lambda n: counted(n, "task")
    yield shape.cpus_per_task or 0, 1, setting("cpus_per_task"), lambda n: counted(n, "CPU")
    if request.shape.memory_mib:
        yield request.shape.memory_mib, 1024, setting("memory_mib"), units.size
    step = 3600 if candidate.duration_s > 4 * 3600 else 300

    def lasting(seconds: int) -> str:
        return (
            "no limit"
            if seconds == candidate.duration_s < candidate.time_s
            else units.duration(seconds)
        )

    yield int(candidate.duration_s), step, lambda seconds: replace(request, time_s=seconds), lasting
