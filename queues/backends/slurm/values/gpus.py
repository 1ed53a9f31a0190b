"""This module works out each of a node's GPUs from its Gres and GresUsed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from queues.backends.slurm.values import gres
from queues.scheduler.records import GpuRecord

MAX_GPUS = 1024  # per node; MIG reaches 56 on eight cards


@lru_cache(maxsize=4096)
def devices(configured_text: str, used_text: str) -> tuple[GpuRecord, ...]:
    configured, used = gres.parse(configured_text), gres.parse(used_text)
    if gres.gpu_count(configured) > MAX_GPUS:
        raise ValueError(f"{configured_text} is more than {MAX_GPUS} GPUs")
    gpus = _whole(
        [item for item in configured if item.name == "gpu"],
        [item for item in used if item.name == "gpu"],
    )
    for item in used:
        if item.name in gres.SHARED:
            _share(gpus, item)
    sockets = {item.type: item.sockets for item in configured if item.name == "gpu"}
    return tuple(replace(gpu, sockets=sockets[gpu.type]) for gpu in gpus)


def _whole(configured: Sequence[gres.Gres], used: Sequence[gres.Gres]) -> list[GpuRecord]:
    """Slurm names the model at an index only while it is in use; the rest follow in order."""
    unplaced = [item.type for item in configured for _ in range(item.count)]
    total = len(unplaced)
    busy = {}
    for item in used:
        for index in item.indices:
            if index < total and index not in busy:
                model = item.type if item.type in unplaced else unplaced[0]
                unplaced.remove(model)
                busy[index] = GpuRecord(index=index, type=model, use="allocated")
    idle = iter(unplaced)
    gpus = [busy.get(index) or GpuRecord(index=index, type=next(idle)) for index in range(total)]

    for item in used:
        if not item.indices:  # where they have no model or no device file, Slurm only counts
            free = [gpu for gpu in gpus if gpu.use == "idle" and item.type in (None, gpu.type)]
            for gpu in free[: item.count]:
                gpus[gpu.index] = replace(gpu, use="allocated", is_guessed=True)
    return gpus


def _share(gpus: list[GpuRecord], item: gres.Gres) -> None:
    if not item.shares:  # up to 23.02: which GPUs are lent out, but not how much of each
        for gpu in gpus:
            if gpu.index in item.indices and gpu.use == "idle":
                gpus[gpu.index] = replace(gpu, use="shared")
        return
    alike = [gpu for gpu in gpus if gpu.type == item.type] or list(gpus)
    for gpu, (used, total) in zip(alike, item.shares, strict=False):
        use = "shared" if used and gpu.use == "idle" else gpu.use
        gpus[gpu.index] = replace(gpu, use=use, shares=total, shares_used=used)
