"""Fit tries a request in each of a user's partitions, accounts and QOS, and ranks the results."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from queues.access.permissions import AccountChoice
from queues.access.visibility import partitions_in_sinfo, visible_partitions
from queues.forecast import (
    admission,
    blockers,
    empty_cluster,
    heterogeneous,
    near_misses,
    quotas,
    reservations,
)
from queues.forecast.answer import Answer, ObstacleType, StartVerdict
from queues.forecast.candidates import Candidate
from queues.forecast.cluster_view import ClusterView, Submitter
from queues.forecast.near_misses import NearMiss
from queues.forecast.start_estimator import StartEstimator
from queues.models import Partition
from queues.scheduler import sbatch_flags, sbatch_options
from queues.scheduler.sbatch_options import Request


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
        if self.answer.verdict == StartVerdict.NOW or self.lacks_gpus:
            return []
        if quotas.hidden_limit_holds(self.candidate, empty_cluster.demand(self.candidate)):
            return []  # the largest request that passes would tell how much of it is left
        least = near_misses.smallest(self.candidate)
        if not (_starts_now(least) or blockers.suspected(least)):
            return []  # which is usual on a busy cluster, and spares a search for each amount
        finders = near_misses.spread, near_misses.smaller
        return [miss for find in finders for miss in find(self.candidate, _starts_now)]

    @cached_property
    def possible(self) -> list[NearMiss]:
        """Returns the changes with which a request that can never start would start later."""
        if self.answer.verdict != StartVerdict.NEVER or self.lacks_gpus:
            return []
        found = list(near_misses.spread(self.candidate, _would_start))
        if not self.near_misses:
            unblocked = near_misses.smaller(self.candidate, lambda one: not blockers.of(one))
            found += (
                m for m in unblocked if _would_start(replace(self.candidate, request=m.request))
            )
        return [miss for miss in found if miss.text not in {one.text for one in self.near_misses}]

    @property
    def has_no_nodes(self) -> bool:
        return any(one.kind == ObstacleType.SHAPE for one in self.answer.blockers)

    @property
    def lacks_gpus(self) -> bool:
        """Says whether the partition has none at all of the GPUs that are asked for."""
        return self.has_no_nodes and self._gpus_there == 0 < self.candidate.request.shape.gpus

    @property
    def rank(self) -> tuple[object, ...]:
        """Returns a sort key. Of equal answers, the least trouble for the user and others wins."""
        candidate, answer, request = self.candidate, self.answer, self.candidate.request
        qos, own = candidate.submitter.limits.qos_named(request.qos), candidate.association
        return (
            answer.verdict == StartVerdict.NEVER,
            answer.verdict != StartVerdict.NEVER and answer.is_refused,
            *answer.rank,
            self.lacks_gpus,
            self.has_no_nodes,
            self.has_no_nodes and self._gpus_there < request.shape.gpus,
            len(answer.blockers),
            bool(candidate.reservation),
            any("preempt" in note for note in answer.notes),
            self._takes_gpu_nodes,
            any("boot" in note for note in answer.notes),
            not any(one.is_default for one in candidate.associations),
            bool(own) and request.qos != ((own and own.default_qos) or "normal"),
            not candidate.partition.is_default,
            qos.usage_factor if qos else 1,
        )

    @property
    def _gpus_there(self) -> int:
        request = self.candidate.request
        resource = f"gres/gpu:{request.shape.gpu_model}".removesuffix(":")
        return self.candidate.view.pool(request.partition).totals[resource]

    @property
    def _takes_gpu_nodes(self) -> bool:
        """Says whether a request without GPUs would be put on a node that has some."""
        view, shape = self.candidate.view, self.candidate.request.shape
        if shape.gpus or shape.gres or not self._gpus_there:
            return False
        rows = view.snapshot.nodes.rows(self.answer.nodes[:1])
        return not len(rows) or bool(view.nodes[rows.item()].hardware.gpus)


def ranked(submitters: Iterable[tuple[ClusterView, Submitter]], request: Request) -> list[Option]:
    candidates = (one for view, user in submitters for one in _candidates(view, user, request))
    options = (Option(one, _answer(one, request)) for one in candidates)
    return sorted(options, key=lambda one: one.rank)


def _answer(candidate: Candidate, typed: Request) -> Answer:
    """Each of several partitions is judged alone, so a note says what the list itself does."""
    if parts := candidate.request.other_parts:
        first = StartEstimator(candidate.changed(other_parts=())).answer()
        return heterogeneous.answer([first, *(_best_for(part, candidate) for part in parts)])
    answer, names = StartEstimator(candidate).answer(), typed.partition.split(",")
    if why := candidate.submitter.access.identity.why_no_user:  # as for an admin who only looks
        note = f"{why} So this is for a user whom no account limits, and you cannot submit it."
        answer = replace(answer, notes=(note, *answer.notes))
    if answer.verdict != StartVerdict.NEVER and (why := admission.of_lists(candidate, typed)):
        note = f"Use these flags, since sbatch refuses the list that was given. {why}"
        return replace(answer, notes=(*answer.notes, note))
    if len(names) == 1 or answer.verdict == StartVerdict.NEVER:
        return answer
    seen = {one.name for one in visible_partitions(candidate.view.access)}
    if strays := [name for name in names if name not in seen]:
        note = f"sbatch may refuse the list as it is, since you have no partition {strays[0]}."
    else:
        note = "With the whole list, Slurm would take the partition that can start it first."
    return replace(answer, notes=(*answer.notes, f"These flags name one partition. {note}"))


def _best_for(part: Request, first: Candidate) -> Answer | None:
    """A later part takes the first one's account and QOS, but not its partition."""
    view, asked = first.view, first.request
    usual = next((name for name, one in view.partitions.items() if one.is_default), "")
    account, qos = part.account or asked.account, part.qos or asked.qos
    part = replace(part, partition=part.partition or usual, account=account, qos=qos)
    answers = (StartEstimator(one).answer() for one in _candidates(view, first.submitter, part))
    return min(answers, key=lambda one: one.rank, default=None)


def _starts_now(candidate: Candidate) -> bool:
    return StartEstimator(candidate).starts_now()


def _would_start(candidate: Candidate) -> bool:
    return near_misses.would_start(StartEstimator(candidate).answer())


def _candidates(view: ClusterView, submitter: Submitter, request: Request) -> Iterator[Candidate]:
    if request.cluster and view.cluster.name.lower() not in request.cluster.lower().split(","):
        return
    access, request = submitter.access, sbatch_options.for_version(request, view.cluster.version)
    wanted = request.partition.lower().split(",")
    visible = partitions_in_sinfo(view.access) if request.partition else ()
    for partition in dict.fromkeys([*access.open_partitions, *visible]):
        if request.partition and partition.name.lower() not in wanted:
            continue
        for account, qos in _accounts_and_qos(access.account_choices(partition), request):
            here = replace(request, partition=partition.name, account=account, qos=qos)
            for model in _models(view, partition, request.shape.gpu_model):
                candidate = Candidate(view, submitter, sbatch_options.with_model(here, model))
                yield candidate
                if not request.reservation:
                    yield from _in_my_reservations(candidate)


def _accounts_and_qos(choices: list[AccountChoice], request: Request) -> list[tuple[str, str]]:
    """An account or QOS that was named is kept even if it is not allowed, to say why not."""
    every = [(choice.account, qos) for choice in choices for qos in choice.qos or ("",)]
    account, named = request.account.lower(), request.qos.lower().split(",")
    mine = [(a, q) for a, q in every if account in ("", a.lower())]
    found = [(a, q) for a, q in mine if not request.qos or q.lower() in named]
    usual = every[0] if every else ("", "")
    return found or [(account or usual[0], qos or usual[1]) for qos in named]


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
