"""This module counts the generic resources that a request names besides its first GPUs."""

from collections.abc import Iterable

import numpy as np

from queues.forecast.node_steps import Steps
from queues.forecast.node_table import Hardware
from queues.scheduler.records import GresRecord, GresRequest
from queues.snapshot.columns import Categorical, Ints, group_by
from queues.snapshot.tables import ALLOCATED, SHARED

PARTS = ("shard", "mps")  # each is a part of one GPU


def most(hardware: Hardware, wanted: GresRequest, *, spans_gpus: bool) -> int:
    """Returns how much of a generic resource one job can have on an idle node."""
    if wanted.name == "gpu":
        return hardware.gpus_of(wanted.type)
    found = _matching(hardware.gres, wanted)
    if wanted.name not in PARTS or spans_gpus:
        return sum(one.count for one in found)
    return max((one.count // (hardware.gpus_of(one.type) or 1) for one in found), default=0)


def free(steps: Steps, wanted: GresRequest, *, spans_gpus: bool) -> Ints:
    """Returns how much of a generic resource one job can have at each step."""
    if wanted.name == "gpu":
        return steps.gpus(wanted.type)
    if wanted.name in PARTS:
        return _free_shares(steps, wanted, spans_gpus)
    total, used = steps.nodes.other_gres.map(lambda all_: _sums(all_, wanted), int).reshape(-1, 2).T
    held = _held(steps, wanted.name, wanted.type)
    left: Ints = total[steps.node] - steps.still_used(used, held)
    return left


def _free_shares(steps: Steps, wanted: GresRequest, spans_gpus: bool) -> Ints:
    """Goes through the GPUs of all nodes at once, by their index."""
    nodes, holders, best = steps.nodes, steps.holders, np.zeros(len(steps.node), np.int64)
    sizes, used = _shares_of_gpus(steps, wanted)
    # A job that has parts of several GPUs is taken to have as much of each.
    counts = steps.placements.shared_gpu_indices.map(len, np.int64).clip(1)
    held = _held(steps, wanted.name, "") // counts
    placed = np.bincount(holders.gpu, held[holders.placement], len(sizes)).astype(np.int64)
    # Before 23.11 a node tells only its sum, and what no visible job explains may be on any GPU.
    sums = nodes.other_gres.map(lambda all_: _sums(all_, GresRequest(name=wanted.name))[1], int)
    unexplained = (sums - steps.on_nodes(held * counts)).clip(0)[steps.all_gpus.node]
    used = np.where(used < 0, placed + unexplained * (steps.all_gpus.use == SHARED), used)
    index = np.arange(len(sizes)) - nodes.first_gpu[steps.all_gpus.node]
    in_use = steps.still_used(sums, held * counts) > 0
    for at in range(index[sizes > 0].max(initial=-1) + 1):
        gpu = np.where(at < nodes.gpu_count, nodes.first_gpu + at, 0)
        on_it = np.zeros(len(held), np.bool_)
        on_it[holders.placement[index[holders.gpu] == at]] = True
        taken, of_step = steps.still_used(used[gpu], held * on_it), gpu[steps.node]
        is_open = (at < nodes.gpu_count)[steps.node]
        is_open &= (steps.all_gpus.use[of_step] != ALLOCATED) | steps.is_gpu_free(of_step)
        if wanted.name == "mps":  # a node runs it on one GPU at a time
            is_open &= ~in_use | (taken > 0)
        left = (sizes[of_step] - taken).clip(0) * is_open
        best = best + left if spans_gpus else np.maximum(best, left)
    return best


def _shares_of_gpus(steps: Steps, wanted: GresRequest) -> tuple[Ints, Ints]:
    """Returns the parts of each GPU, and how many are in use, which is -1 if Slurm does not say."""
    nodes, found = steps.nodes, []
    rows, groups = group_by(nodes.gpus.codes, nodes.other_gres.codes)
    for gpus, gres in zip(nodes.gpus.at(rows), nodes.other_gres.at(rows), strict=True):
        pairs = [(0, 0)] * len(gpus)
        for one in _matching(gres, wanted):
            alike = [gpu for gpu in gpus if gpu.type == one.type] or gpus
            for gpu in alike:
                used = -1 if gpu.shares_used is None else gpu.shares_used
                pairs[gpu.index] = gpu.shares or one.count // len(alike), used
        found.append(tuple(pairs))
    _, pairs_of_gpus = Categorical(groups.astype(np.int32), found).explode()
    sizes, used_ = pairs_of_gpus.map(tuple, np.int64).reshape(-1, 2).T
    return sizes, used_


def _held(steps: Steps, name: str, type_: str) -> Ints:
    """A job that named no type may hold any."""

    def count(held: Iterable[tuple[str, int]]) -> int:
        named = ((*key.partition(":"), amount) for key, amount in held)
        return sum(n for one, _, its, n in named if one == name and (not its or type_ in ("", its)))

    found: Ints = steps.placements.other_gres.map(count, np.int64)
    return found


def _sums(gres: Iterable[GresRecord], wanted: GresRequest) -> tuple[int, int]:
    found = _matching(gres, wanted)
    return sum(one.count for one in found), sum(one.used for one in found)


def _matching(gres: Iterable[GresRecord], wanted: GresRequest) -> list[GresRecord]:
    return [one for one in gres if one.name == wanted.name and wanted.type in ("", one.type)]
