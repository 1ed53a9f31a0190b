"""This module parses generic resources as Slurm prints them, with device indices and shares."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from queues.backends.slurm.values import numbers
from queues.scheduler import parsing
from queues.scheduler.gres import parse_count, split
from queues.scheduler.parsing import present
from queues.scheduler.records import GresRecord

SHARED = ("shard", "mps")

_ENTRY = re.compile(r"(?:[^,()]|\([^()]*\))+")
_NOTE = re.compile(r"\(([^()]*)\)")
_SHARES = re.compile(r"([0-9]{1,20}|-)/([0-9]+)")


@dataclass(frozen=True, slots=True)
class Gres:
    name: str
    type: str | None
    count: int
    no_consume: bool = False
    indices: tuple[int, ...] = ()
    shares: tuple[tuple[int, int], ...] = ()  # shard and MPS from 23.11: (used, total) per device
    sockets: tuple[int, ...] = ()


@lru_cache(maxsize=4096)
def parse(text: str) -> tuple[Gres, ...]:
    text = present(text.strip())
    if re.search(r"[()]", _ENTRY.sub("", text)):
        raise ValueError(f"the parentheses in {text!r} do not match")
    # An empty --gres leaves only its prefix.
    return tuple(_entry(entry) for entry in _ENTRY.findall(text) if entry not in ("gres/", "gres:"))


def gpu_count(items: Iterable[Gres]) -> int:
    return sum(item.count for item in items if item.name == "gpu")


def gpu_indices(items: Iterable[Gres]) -> tuple[int, ...]:
    return tuple(sorted({index for item in items if item.name == "gpu" for index in item.indices}))


@lru_cache(maxsize=4096)
def others(configured_text: str, used_text: str) -> tuple[GresRecord, ...]:
    """Returns a node's generic resources other than GPUs."""
    used = {(item.name, item.type): item.count for item in parse(used_text)}
    return tuple(
        GresRecord(
            name=item.name,
            type=item.type or "",
            count=item.count,
            used=used.get((item.name, item.type), 0),
            no_consume=item.no_consume,
        )
        for item in parse(configured_text)
        if item.name != "gpu"
    )


def _entry(entry: str) -> Gres:
    notes = _NOTE.findall(entry)
    bare = _NOTE.sub("", entry)
    indices: tuple[int, ...] = ()
    shares: tuple[tuple[int, int], ...] = ()
    sockets: tuple[int, ...] = ()
    count = None
    for note in notes:
        if note.startswith("IDX:"):
            indices = numbers.indices(note.removeprefix("IDX:"))
        elif note.startswith("S:"):
            sockets = numbers.indices(note.removeprefix("S:"))
        elif note.startswith("CNT:"):
            count = parse_count(note.removeprefix("CNT:"))
        elif _SHARES.match(note):
            # "-" stands for a GPU that was given out whole.
            pairs = _SHARES.findall(note.replace("-", "0"))
            shares = tuple((parsing.whole(used), parsing.whole(total)) for used, total in pairs)
    name, model, count = split(bare, count)
    if count is None:
        count = len(indices) or 1
    no_consume = "no_consume" in re.split("[:=]", bare)[1:]
    return Gres(name, model, count, no_consume, indices, shares, sockets)
