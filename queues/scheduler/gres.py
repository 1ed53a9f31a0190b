"""Generic resources: what a node has, what is in use, and what a job asks for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from queues.scheduler import numbers
from queues.scheduler.strings import present

SHARED = ("shard", "mps")
_MAX_COUNT = 2**63 - 1  # some count bytes

_ENTRY = re.compile(r"(?:[^,()]|\([^()]*\))+")
_NOTE = re.compile(r"\(([^()]*)\)")
_COUNT = re.compile(r"([0-9]+)([KMGTP]?)")
_SHARES = re.compile(r"([0-9]{1,20}|-)/([0-9]+)")


@dataclass(frozen=True, slots=True)
class Gres:
    name: str
    type: str | None
    count: int
    no_consume: bool = False
    indices: tuple[int, ...] = ()
    shares: tuple[tuple[int, int], ...] = ()  # shard and MPS from 23.11: (used, total) per device


@lru_cache(maxsize=4096)
def parse(text: str) -> tuple[Gres, ...]:
    text = present(text.strip())
    if re.search(r"[()]", _ENTRY.sub("", text)):
        raise ValueError(f"the parentheses in {text!r} do not match")
    return tuple(_entry(entry) for entry in _ENTRY.findall(text))


def gpu_count(items: Iterable[Gres]) -> int:
    return sum(item.count for item in items if item.name == "gpu")


def gpu_indices(items: Iterable[Gres]) -> tuple[int, ...]:
    return tuple(sorted({index for item in items if item.name == "gpu" for index in item.indices}))


def _entry(entry: str) -> Gres:
    notes = _NOTE.findall(entry)
    bare = re.sub(r"^gres[:/]", "", _NOTE.sub("", entry))
    name, *fields = re.split("[:=]", bare)
    no_consume = "no_consume" in fields
    fields = [field for field in fields if field not in ("", "no_consume")]

    indices: tuple[int, ...] = ()
    shares: tuple[tuple[int, int], ...] = ()
    count = None
    for note in notes:
        if note.startswith("IDX:"):
            indices = numbers.indices(note.removeprefix("IDX:"))
        elif note.startswith("CNT:"):
            count = _count(note.removeprefix("CNT:"))
        elif _SHARES.match(note):
            # "-" stands for a GPU that was given out whole.
            pairs = _SHARES.findall(note.replace("-", "0"))
            shares = tuple((numbers.whole(used), numbers.whole(total)) for used, total in pairs)
    if count is None and fields and _COUNT.fullmatch(fields[-1]):
        count = _count(fields.pop())
    if not name or len(fields) > 1:
        raise ValueError(f"{entry!r} is not a generic resource")
    if count is None:
        count = len(indices) or 1
    return Gres(name, fields[0] if fields else None, count, no_consume, indices, shares)


def _count(text: str) -> int:
    match = _COUNT.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a count")
    if (count := int(match[1]) << 10 * " KMGTP".index(match[2] or " ")) > _MAX_COUNT:
        raise ValueError(f"no cluster has so many as {text[:40]}")
    return count
