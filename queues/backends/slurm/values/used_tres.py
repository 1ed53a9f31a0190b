"""This module parses what a step has used, such as `cpu=00:02:37,mem=427376640,gres/gpuutil=98`."""

from collections.abc import Mapping

from queues.backends.slurm.values import numbers
from queues.scheduler import parsing


def amounts(text: str) -> dict[str, float]:
    """Returns CPU time in seconds and sizes in bytes. It leaves out a counter that has wrapped."""
    found: dict[str, float | None] = {}
    for entry in parsing.names(text):
        name, _, value = entry.partition("=")
        if name == "cpu":
            found[name] = parsing.duration_s(value)
        elif name in ("mem", "gres/gpumem"):  # a site's wrapper may convert them all the same
            is_plain = value.isdecimal()
            found[name] = int(value) if is_plain else (parsing.memory_mib(value) or 0) * 1024**2
        elif numbers.is_count(value):
            found[name] = int(value)
    return {
        name: one for name, one in found.items() if one is not None and one <= parsing.MAX_WHOLE
    }


def mib(used: Mapping[str, float], name: str) -> float | None:
    """Returns None for zero too, which is what Slurm prints where nothing gathers usage."""
    return used[name] / 1024**2 if used.get(name) else None
