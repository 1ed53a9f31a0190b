"""This module decides which job an exporter's series belongs to. In doubt, it picks none."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from queues.scheduler.telemetry import Series
from queues.usage.series import IDLE_BELOW_PERCENT


class Holding(NamedTuple):
    """A job is known to have held this on one node, at least between these times."""

    job_pk: int
    job_ids: tuple[str, ...]  # as a label may spell it
    gpu_indices: tuple[int, ...]  # of whole GPUs; a shared one's readings cannot be split
    start_s: float
    end_s: float
    has_ended: bool = False
    counts_from_s: float = 0  # if it may have been suspended before that


class Credit(NamedTuple):
    series: Series
    holding: Holding
    gpu_index: int = -1  # Slurm's index of the GPU on which the map shows it
    is_matched: bool = False  # whether that is surely this GPU, and not another of the job's


class Matching(StrEnum):
    """These are the ways to match a node's GPUs to jobs, in the words that `doctor` prints."""

    BY_INDEX = "by their index"
    BY_LABEL = "by the job that they are labelled with"
    WHOLE_NODE = "only to a job that holds them all"
    AMBIGUOUS = "to no job, since more GPUs report than Slurm has there"
    CONTRADICTED = "only to a job that holds them all, since the readings contradict Slurm"


@dataclass
class NodeCredits:
    matching: Matching
    credits: list[Credit] = field(default_factory=list)
    gpu_percent: float | None = None  # the mean of its GPUs, if all have a latest reading
    is_contradicted_now: bool = False


@dataclass(frozen=True)
class Percents:
    """This class holds an exporter's readings of GPU usage. NaN means no reading."""

    latest: Mapping[Series, float]
    by_step: Callable[[Series], Sequence[float]]
    ends_s: Sequence[float]  # of the steps


def of_job_series(series: Iterable[Series], held: Sequence[Holding]) -> list[Credit]:
    """Credits a node's series of CPUs and memory, each of which names its job."""
    return [
        Credit(one, holding) for one in series for holding in held if one.job in holding.job_ids
    ]


def of_gpus(
    series: Sequence[Series],
    held: Sequence[Holding],
    readings: Percents,
    gpu_count: int,
    busy_count: int,
    order: str,
    *,
    lists_all_gpus: bool = True,
    was_contradicted: bool = False,
) -> NodeCredits:
    """Credits one exporter's series of one node, of whose GPUs Slurm calls `busy_count` busy.

    `order` is the setting `gpu_order`.
    """
    if not lists_all_gpus:
        return NodeCredits(Matching.BY_LABEL, _by_label(series, held, are_apart=True))
    devices = {(one.gpu, one.uuid) for one in series}
    percents = {one.gpu: readings.latest[one] for one in series if one in readings.latest}
    names = {gpu for gpu, _ in devices}
    # Another cluster's node of the same name, or a GPU that Slurm does not manage.
    is_ambiguous = len(names) < len(devices)
    is_surplus = len(names) > gpu_count
    if is_ambiguous or (is_surplus and not any(one.job for one in series)):
        return NodeCredits(Matching.AMBIGUOUS)
    is_whole = len(percents) == gpu_count == len(names)
    mean = sum(percents.values()) / gpu_count if is_whole else None
    indices = None if is_surplus else _indices(series, gpu_count, order)
    whole = [] if is_surplus else [one for one in held if len(one.gpu_indices) == gpu_count]
    rest = [one for one in held if one.gpu_indices and one not in whole]
    if indices is not None:
        matching = Matching.BY_INDEX
        certain, some = _by_index(series, whole, indices), _by_index(series, rest, indices)
    else:
        matching = Matching.BY_LABEL if any(one.job for one in series) else Matching.WHOLE_NODE
        certain = [credit for one in whole for credit in _in_any_order(series, one)]
        some = _by_label(series, rest, are_apart=False)
    credits = certain + some
    is_contradicted = bool(some) and (
        _is_contradicted(credits, percents, busy_count)
        or (indices is not None and _are_mislabelled(series, rest, indices))
    )
    if is_contradicted or was_contradicted:
        return NodeCredits(Matching.CONTRADICTED, certain, mean, is_contradicted)
    is_doubted = bool(some) and _was_mostly_contradicted(series, credits, readings, busy_count)
    return NodeCredits(matching, certain if is_doubted else credits, mean)


def _indices(series: Sequence[Series], gpu_count: int, order: str) -> dict[str, int] | None:
    """Returns Slurm's index of each GPU, which is its place by PCI address or by device file."""
    if order == "minor":
        found = {one.gpu: one.minor for one in series}
    elif order == "pci" or all(one.pci_index == one.minor for one in series):
        found = {one.gpu: one.pci_index for one in series}
    else:
        return None
    known = {gpu: index for gpu, index in found.items() if index is not None and index < gpu_count}
    if len(known) < len(found) or len(set(known.values())) < len(known):
        return None
    # When a card drops out, those behind it move up by PCI address, and Slurm's indices do not.
    return known if order == "minor" or len(known) == gpu_count or _has_gap(known) else None


def _has_gap(indices: Mapping[str, int]) -> bool:
    return max(indices.values()) >= len(indices)


def _by_index(
    series: Sequence[Series], held: Sequence[Holding], indices: Mapping[str, int]
) -> list[Credit]:
    return [
        Credit(one, holding, index, True)
        for one in series
        for index in (indices[one.gpu],)
        for holding in held
        if index in holding.gpu_indices
    ]


def _by_label(
    series: Sequence[Series], held: Sequence[Holding], *, are_apart: bool
) -> list[Credit]:
    """A GPU that carries the ids of two jobs that ran at the same time is credited to neither."""
    labelled = defaultdict(list)
    for credit in of_job_series(series, held):
        labelled[credit.holding].append(credit.series)
    names = {holding: {one.gpu for one in theirs} for holding, theirs in labelled.items()}
    claims = Counter(gpu for theirs in names.values() for gpu in theirs)

    def is_disputed(holding: Holding) -> bool:
        return any(claims[gpu] > 1 for gpu in names[holding]) and any(
            names[holding] & names[other]
            for other in names
            if other != holding and other.start_s < holding.end_s and holding.start_s < other.end_s
        )

    return [
        credit
        for holding, theirs in labelled.items()
        if len(names[holding]) <= len(holding.gpu_indices)
        and (are_apart or not is_disputed(holding))
        for credit in _in_any_order(theirs, holding)
    ]


def _in_any_order(series: Sequence[Series], holding: Holding) -> list[Credit]:
    names = sorted({one.gpu for one in series}, key=lambda name: (len(name), name))
    indices = dict(zip(names, holding.gpu_indices, strict=False))
    return [Credit(one, holding, indices[one.gpu], len(holding.gpu_indices) == 1) for one in series]


def _is_contradicted(
    credits: Sequence[Credit], percents: Mapping[str, float], busy_count: int
) -> bool:
    """Says whether a job seems idle while a GPU that nobody can hold is busy.

    That is how a wrong `gpu_order` shows, and labels that a prolog wrote by Slurm's index.
    """
    running = {one.series.gpu for one in credits if not one.holding.has_ended}
    if not any(percents.get(gpu, 100) < IDLE_BELOW_PERCENT for gpu in running):
        return False
    others = percents.keys() - {one.series.gpu for one in credits}
    busy = sum(percents[gpu] >= IDLE_BELOW_PERCENT for gpu in others)
    return busy > max(0, busy_count - len(running))


def _are_mislabelled(
    series: Sequence[Series], held: Sequence[Holding], indices: Mapping[str, int]
) -> bool:
    """Says whether a GPU is labelled with a job to which Slurm gave other indices."""
    labelled = of_job_series((one for one in series if one.job), held)
    return any(indices[one.series.gpu] not in one.holding.gpu_indices for one in labelled)


def _was_mostly_contradicted(
    series: Sequence[Series], credits: Sequence[Credit], readings: Percents, busy_count: int
) -> bool:
    """Says whether the readings contradicted the job's GPUs in most of its steps.

    A job that the collector never saw may be the cause.
    """
    credited = {one.series.gpu for one in credits}
    others = {one.gpu: readings.by_step(one) for one in series if one.gpu not in credited}
    spare = max(
        0, busy_count - len({one.series.gpu for one in credits if not one.holding.has_ended})
    )
    are_busy = [
        sum(percent >= IDLE_BELOW_PERCENT for percent in step) > spare
        for step in zip(*others.values(), strict=True)
    ]
    for one in credits if any(are_busy) else ():
        steps = zip(readings.ends_s, readings.by_step(one.series), are_busy, strict=True)
        verdicts = [
            is_busy and percent < IDLE_BELOW_PERCENT
            for end_s, percent, is_busy in steps
            if one.holding.start_s < end_s <= one.holding.end_s and not math.isnan(percent)
        ]
        if 2 * sum(verdicts) > len(verdicts):
            return True
    return False
