"""Fit tries a request in each of a user's partitions, accounts and QOS, and ranks the results."""

import bisect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from queues import formatting, units
from queues.access.permissions import AccountChoice
from queues.access.visibility import visible_partitions
from queues.forecast import blockers, empty_cluster, reservations
from queues.forecast.answer import Answer, ObstacleType, StartVerdict
from queues.forecast.candidates import Candidate
from queues.forecast.cluster_view import ClusterView, Submitter
from queues.forecast.start_estimator import StartEstimator
from queues.models import Partition
from queues.scheduler import sbatch_flags, sbatch_options
from queues.scheduler.sbatch_options import Request
from queues.units import counted


@dataclass(frozen=True)
class NearMiss:
    text: str  # "3 GPUs"
    request: Request

    @cached_property
    def offer(self) -> sbatch_flags.Offer:
        return sbatch_flags.offer(self.request)


@dataclass(frozen=True)
class Option:
    candidate: Candidate
    answer: Answer

    @cached_property
    def offer(self) -> sbatch_flags.Offer:
        return sbatch_flags.offer(self.candidate.request)

    @cached_property
    def near_misses(self) -> list[NearMiss]:
        """Each near miss is a single change with which the request fits now."""
        if self.answer.verdict == StartVerdict.NOW:
            return []
        return list(_near_misses(self.candidate, lambda one: StartEstimator(one).starts_now()))

    @cached_property
    def possible(self) -> list[NearMiss]:
        """If there is no near miss, each of these is a change that removes every blocker."""
        if self.answer.verdict != StartVerdict.NEVER or self.near_misses:
            return []
        return list(_near_misses(self.candidate, lambda candidate: not blockers.of(candidate)))

    @property
    def has_no_nodes(self) -> bool:
        return any(one.kind == ObstacleType.SHAPE for one in self.answer.blockers)

    @property
    def rank(self) -> tuple[object, ...]:
        """Of equal answers, the one that needs no reservation, no boot and least budget wins."""
        qos = self.candidate.submitter.limits.qos_named(self.candidate.request.qos)
        is_asleep = any("boot" in note for note in self.answer.notes)
        extras = bool(self.candidate.reservation), is_asleep, qos.usage_factor if qos else 1
        return *self.answer.rank, self.has_no_nodes, len(self.answer.blockers), *extras


def ranked(submitters: Iterable[tuple[ClusterView, Submitter]], request: Request) -> list[Option]:
    candidates = (one for view, user in submitters for one in _candidates(view, user, request))
    options = (Option(one, StartEstimator(one).answer()) for one in candidates)
    return sorted(options, key=lambda one: one.rank)


def _candidates(view: ClusterView, submitter: Submitter, request: Request) -> Iterator[Candidate]:
    if request.cluster and view.cluster.name.lower() not in request.cluster.lower().split(","):
        return
    access, request = submitter.access, sbatch_options.for_version(request, view.cluster.version)
    wanted = request.partition.lower().split(",")
    visible = visible_partitions(view.access) if request.partition else ()
    for partition in dict.fromkeys([*access.open_partitions, *visible]):
        if request.partition and partition.name.lower() not in wanted:
            continue
        for account, qos in _accounts_and_qos(access.account_choices(partition), request):
            here = replace(request, partition=partition.name, account=account, qos=qos)
            for model in _models(view, partition, request.shape.gpu_model):
                yield (candidate := Candidate(view, submitter, here).reshaped(gpu_model=model))
                if not request.reservation:
                    yield from _in_my_reservations(candidate)


def _accounts_and_qos(choices: list[AccountChoice], request: Request) -> list[tuple[str, str]]:
    """An account or QOS that was named is kept even if it is not allowed, to say why not."""
    every = [(choice.account, qos) for choice in choices for qos in choice.qos or ("",)]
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
        if reservations.may_use(candidate, reservation) and not reservation.is_maintenance:
            within = candidate.changed(reservation=reservation.name)
            if reservation.is_under_way and empty_cluster.nodes_when_empty(within):
                yield within


def _near_misses(candidate: Candidate, is_good: Callable[[Candidate], bool]) -> Iterator[NearMiss]:
    """Lowers each amount of the request in turn, and yields the largest that passes the test."""
    request, shape = candidate.request, candidate.needs.shape

    def shrink(
        amount: int | None, step: int, write: Callable[[int], str], *fields: str
    ) -> Iterator[NearMiss]:
        change = candidate.changed if "time_s" in fields else candidate.reshaped

        def is_bad(smaller: int) -> bool:
            return not is_good(change(**dict.fromkeys(fields, smaller)))

        if amount and (choices := range(step, amount, step)) and not is_bad(step):
            most = step * bisect.bisect_left(choices, True, key=is_bad)
            changed = change(**dict.fromkeys(fields, most)).request
            yield NearMiss(f"{write(most)} instead of {write(amount)}", changed)

    def duration(seconds: int) -> str:
        is_unlimited = seconds == candidate.duration_s < candidate.time_s
        return "no limit" if is_unlimited else units.duration(seconds)

    yield from shrink(shape.gpus, 1, lambda n: formatting.gpus(n, shape.gpu_model), "gpus")
    nodes = None if shape.nodelist else shape.min_nodes
    yield from shrink(nodes, 1, lambda n: counted(n, "node"), "min_nodes", "max_nodes")
    yield from shrink(shape.tasks, 1, lambda n: counted(n, "task"), "tasks")
    yield from shrink(shape.cpus_per_task, 1, lambda n: counted(n, "CPU"), "cpus_per_task")
    yield from shrink(request.shape.memory_mib, 1024, units.size, "memory_mib")
    step = 3600 if candidate.duration_s > 4 * 3600 else 300
    yield from shrink(int(candidate.duration_s), step, duration, "time_s")
