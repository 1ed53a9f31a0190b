"""This module parses trackable resources, such as `cpu=4,mem=1.50G,gres/gpu=2,gres/gpu:a100=2`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from queues.scheduler import parsing
from queues.scheduler.parsing import names

_TYPED_GPU = "gres/gpu:"


@dataclass(frozen=True, slots=True)
class Tres:
    cpus: int | None
    memory_mib: int | None
    nodes: int | None
    gpus: int | None  # None also where the site does not track GPUs
    gpu_types: Mapping[str, int]


@lru_cache(maxsize=4096)
def amounts(text: str) -> Mapping[str, int]:
    """Returns the amount of each resource by its name, with memory in MiB."""
    found = {}
    for entry in names(text.strip()):
        name, _, value = entry.rpartition("=")
        if not name:
            raise ValueError(f"{entry!r} is not a resource with an amount")
        # Large counts carry the same binary suffixes as memory, whose base unit is M.
        amount = parsing.memory_mib(value)
        if amount and name not in ("mem", "vmem", "gres/gpumem") and value[-1].isalpha():
            amount = parsing.plausible(amount * 1024**2)
        if amount is not None:
            found[name] = round(amount)
    return found


@lru_cache(maxsize=4096)
def parse(text: str) -> Tres:
    found = amounts(text)
    types = {
        name.removeprefix(_TYPED_GPU): count
        for name, count in found.items()
        if name.startswith(_TYPED_GPU)
    }
    gpus = found.get("gres/gpu", sum(types.values()) if types else None)
    return Tres(found.get("cpu"), found.get("mem"), found.get("node"), gpus, types)
